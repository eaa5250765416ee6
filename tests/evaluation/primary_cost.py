"""NIST's primary cost, computed the plain way from its definition."""

import numpy as np


def error_rates(scores, target, partition, threshold):
    """The miss and the false-accept rate, each the mean over the partitions that have trials of its class."""
    rates = []
    for side, wrong in ((target, scores < threshold), (~target, scores >= threshold)):
        rates.append(np.mean([wrong[side & (partition == one)].mean() for one in set(partition[side])]))
    return rates


def primary_costs(scores, llrs, target, partition, priors, c_miss=1):
    """The minimum and the actual cost."""
    curve = np.array([error_rates(scores, target, partition, t) for t in [*np.unique(scores), np.inf]])
    least, actual = [], []
    for prior in priors:
        beta = (1 - prior) / (c_miss * prior)
        p_miss, p_fa = error_rates(llrs, target, partition, np.log(beta))
        least.append(np.min(curve[:, 0] + beta * curve[:, 1]))
        actual.append(p_miss + beta * p_fa)
    return np.mean(least), np.mean(actual)
