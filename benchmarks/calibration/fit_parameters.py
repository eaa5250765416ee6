"""Fitting the parameters of `BuiltinCalibration` to embedded clips.

A compensation treats the corpus that it was fitted to differently from any other. So it is fitted to the
spoken words alone, and the score statistics to the other corpora, which are as new to it as a user's audio.
Only the telephone prototypes come from those; their trials are cross-validated by speaker.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from benchmarks.calibration.channels import COMMON_SETTINGS
from benchmarks.calibration.conditions import ClipTable, Condition
from rkhs_dask import quality
from rkhs_dask.calibration.channel_compensation import (
    ATTENUATED,
    CONSTANT,
    DEGRADED,
    FEATURE_COUNT,
    FEMALE,
    RETAINED,
    SHORT,
    TELEPHONE,
    TYPICAL,
    ChannelCompensation,
)
from rkhs_dask.evaluation.metrics import NIST
from rkhs_dask.mappings.blocks import grouped
from rkhs_dask.vector_math import cluster_means, unit_length

TELEPHONE_CORPORA = ("calls", "libri-phone")
PROJECTION_RANK, PROJECTION_STRENGTH = 32, 8
PROTOTYPE_COUNTS, SPEAKER_FOLDS = (64, 8), 4
SLOPE_TERMS = 2
IMPOSTOR_TERMS = [
    (CONSTANT, CONSTANT),
    (CONSTANT, SHORT),
    (SHORT, SHORT),
    *(
        (other, feature)
        for feature in (RETAINED, TYPICAL, ATTENUATED, DEGRADED)
        for other in (CONSTANT, feature)
    ),
    (TELEPHONE, TELEPHONE),
    (SHORT, TELEPHONE),
    *((feature, FEMALE) for feature in (FEMALE, ATTENUATED, TELEPHONE)),
]
"""Pairs of features. A term is the sum of their product and of its mirror image."""
ANCHOR_RATE, ANCHOR_SCORE = 0.01, 2.33
"""The impostor mean is tuned so that about this share of impostors passes this standard score everywhere."""
SMOOTHING, TARGET_REWARD = 0.1, 1.2
"""The width of the sigmoid that stands in for the threshold, and the weight of accepted targets."""
RIDGE = 1
"""The penalty on the mean square by which tuning moves standard scores from those of the regression."""
FREQUENT_CHANNEL_WEIGHTS = {
    "clean": 12,
    "8 kHz": 4,
    "opus-narrow": 3,
    "mp3": 3,
    "speex": 3,
    "clipped": 3,
    "aac": 2,
} | dict.fromkeys(COMMON_SETTINGS, 3)
RATE_MARGIN = 0.15
"""In standard deviations. It is added to the thresholds of rates, for populations that are more alike."""


class Trials(NamedTuple):
    """A row for each trial. `terms` holds the values of IMPOSTOR_TERMS."""

    score: np.ndarray
    terms: np.ndarray
    target: np.ndarray
    condition: np.ndarray
    """That of the test."""
    kind: np.ndarray
    """0: two clips on one channel. 1: several clips against one. 2: a clean clip against another channel."""


def fit_compensation(
    words: ClipTable, telephone: ClipTable, gender_weights: np.ndarray
) -> ChannelCompensation:
    """The channel covariance is that of the conditions' mean offsets from their speakers' mean embeddings."""
    units, speakers = unit_length(words.embedding), np.unique(words.speaker, return_inverse=True)[1]
    offsets = average_by_condition(units - cluster_means(units, speakers)[0][speakers], words)
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    variances[:-PROJECTION_RANK] = 0
    projection = axes / np.sqrt(1 + PROJECTION_STRENGTH * len(axes) * variances) @ axes.T
    prototypes = [
        KMeans(count, n_init=1, random_state=0)
        .fit(average_by_condition(unit_length(clips.embedding), clips))
        .cluster_centers_
        for count, clips in zip(PROTOTYPE_COUNTS, (words, telephone), strict=True)
    ]
    return ChannelCompensation(
        projection,
        unit_length(np.vstack(prototypes)),
        np.repeat([0.0, 1.0], PROTOTYPE_COUNTS),
        gender_weights,
    )


def fit_gender_weights(clips: ClipTable, conditions: list[Condition]) -> np.ndarray:
    is_female = np.array([condition.gender == "f" for condition in conditions])[clips.condition]
    weights = 1 / np.unique_counts(clips.speaker).counts[np.unique_inverse(clips.speaker).inverse_indices]
    model = LogisticRegression(alpha=1e-3, fit_intercept=False)
    return model.fit(unit_length(clips.embedding), is_female, np.sqrt(weights)).coef_[0]


def average_by_condition(vectors: np.ndarray, clips: ClipTable) -> np.ndarray:
    return cluster_means(vectors, np.unique(clips.condition, return_inverse=True)[1])[0]


def list_pairs(clips: ClipTable, groups: np.ndarray, is_clean: np.ndarray) -> tuple[ClipTable, np.ndarray]:
    """Return the clips followed by pooled enrollments, and rows of (model, test, kind).

    Trials across channels pair clips of one of the `groups`, which are by corpus and gender.
    """
    rng, pairs, pooled_rows = np.random.default_rng(0), [], []
    for rows in grouped(clips.condition):
        pairs += [(a, b, 0) for a, b in combinations(rows, 2)]
        for speaker in np.unique(clips.speaker[rows]):
            members = rows[clips.speaker[rows] == speaker]
            if len(enrolled := members[len(members) > 2 :]) > 1:
                pairs += [(len(groups) + len(pooled_rows), test, 1) for test in np.setdiff1d(rows, enrolled)]
                pooled_rows.append(enrolled)
    for members in (*grouped(groups), *grouped(np.unique(clips.speaker, return_inverse=True)[1])):
        clean, others = members[is_clean[members]], np.repeat(members[~is_clean[members]], 2)
        for a, b in zip(rng.choice(clean, len(others)), others, strict=True) if len(clean) else ():
            pairs += [(a, b, 2)] * bool(
                clips.speaker[a] != clips.speaker[b] or clips.part[a] != clips.part[b]
            )
    units = unit_length(clips.embedding)
    pooled = clips.select([rows[0] for rows in pooled_rows])._replace(
        embedding=np.array([units[rows].mean(0) for rows in pooled_rows]),
        quality=np.array([quality.pooled(clips.quality[rows]) for rows in pooled_rows]),
    )
    return ClipTable(*map(np.concatenate, zip(clips, pooled, strict=True))), np.array(pairs)


def cross_validate(words: ClipTable, clips: ClipTable, conditions: list[Condition]) -> Trials:
    """Score each trial under a compensation that has not seen its speakers."""
    corpus, gender = (np.array(column)[clips.condition] for column in list(zip(*conditions, strict=True))[:2])
    is_telephone, gender_weights = np.isin(corpus, TELEPHONE_CORPORA), fit_gender_weights(clips, conditions)
    is_clean = np.array([condition.channel_names == ("clean",) for condition in conditions])[clips.condition]
    table, pairs = list_pairs(clips, np.unique(corpus + gender, return_inverse=True)[1], is_clean)
    model, test, kind = pairs.T
    fold = np.unique(table.speaker, return_inverse=True)[1] % SPEAKER_FOLDS
    splits = [(is_telephone, ~is_telephone[test])]
    for folds in combinations(range(SPEAKER_FOLDS), 2):
        held_out = np.isin(fold, folds)
        splits.append(
            (is_telephone & ~held_out[: len(corpus)], is_telephone[test] & held_out[model] & held_out[test])
        )
    scores, terms = np.zeros(len(pairs)), np.zeros((len(pairs), len(IMPOSTOR_TERMS)))
    for training, trials in splits:
        compensation = fit_compensation(words, clips.select(training), gender_weights)
        units, features = compensation.apply(table.embedding, table.quality)
        scores[trials] = np.vecdot(units[model[trials]], units[test[trials]])
        left, right = features[model[trials]], features[test[trials]]
        terms[trials] = np.column_stack(
            [left[:, i] * right[:, j] + left[:, j] * right[:, i] for i, j in IMPOSTOR_TERMS]
        )
    return Trials(scores, terms, table.speaker[model] == table.speaker[test], table.condition[test], kind)


def regress_impostors(trials: Trials) -> np.ndarray:
    """Return the terms' weights (2, terms) in the mean and the deviation of impostor scores."""
    scores, terms, _, condition, kind = (column[~trials.target] for column in trials)
    # Least squares on the means of conditions, because one clip shows its channel only with noise.
    means = cluster_means(
        np.column_stack([terms, scores]), np.unique(3 * condition + kind, return_inverse=True)[1]
    )[0]
    mean_weights = np.linalg.lstsq(means[:, :-1].astype(float), means[:, -1])[0]
    deviation_weights = np.linalg.lstsq(terms, np.abs(scores - terms @ mean_weights))[0] * math.sqrt(
        math.pi / 2
    )
    return np.array([mean_weights, deviation_weights])


def assign_cells(trials: Trials, conditions: list[Condition]) -> tuple[np.ndarray, np.ndarray]:
    """Return each trial's cell, by corpus, gender, channel, length and kind, and the cells' weights."""
    keys = [
        (
            (condition.corpus, condition.gender),
            "two" if condition.channel_names[1:] else condition.channel_names[0],
            np.digitize(condition.seconds, (2.9, 7)),
        )
        for condition in conditions
    ]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    cell = np.array([numbers[key] for key in keys])[trials.condition] + len(numbers) * (trials.kind == 2)
    weights = np.outer(
        [1, 0.5], [FREQUENT_CHANNEL_WEIGHTS.get(channel, 1) for _, channel, _ in numbers]
    ).ravel()
    return cell, weights * np.minimum(np.bincount(cell, minlength=len(weights)) / 1000, 1)


def fit_impostors(trials: Trials, conditions: list[Condition]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the terms' weights in the impostors' mean and deviation, and all trials' standard scores.

    The regression's mean is tuned so that, at ANCHOR_SCORE, each cell has a false-accept rate near
    ANCHOR_RATE and accepts as many targets as it can.
    """
    initial, deviation_weights = regress_impostors(trials)
    deviations, (cell, weights) = trials.terms @ deviation_weights, assign_cells(trials, conditions)
    index = 2 * cell + trials.target
    sizes = np.bincount(index, minlength=2 * len(weights)).clip(1)
    standardised_terms = trials.terms / deviations[:, None]
    metric = RIDGE * weights.sum() * standardised_terms.T @ standardised_terms / len(deviations)

    def compute_loss(mean_weights: np.ndarray) -> tuple[float, np.ndarray]:
        passes = expit(((trials.score - trials.terms @ mean_weights) / deviations - ANCHOR_SCORE) / SMOOTHING)
        false_accepts, hits = (np.bincount(index, passes, len(sizes)) / sizes).reshape(-1, 2).T
        ratios = false_accepts / ANCHOR_RATE + 0.05
        loss = weights @ (ratios - np.log(ratios) - TARGET_REWARD * hits)
        change = metric @ (mean_weights - initial)
        by_rate = np.column_stack(
            [weights * (1 - 1 / ratios) / ANCHOR_RATE, -TARGET_REWARD * weights]
        ).ravel()
        return loss + change @ (mean_weights - initial), 2 * change - (
            (by_rate / sizes)[index] * passes * (1 - passes) / SMOOTHING / deviations
        ) @ trials.terms

    mean_weights = minimize(compute_loss, initial, jac=True, method="BFGS").x
    return mean_weights, deviation_weights, (trials.score - trials.terms @ mean_weights) / deviations


def fit_slopes(trials: Trials, standard_scores: np.ndarray) -> np.ndarray:
    """Return the weights of the first SLOPE_TERMS terms in the LLR's slope below and above ANCHOR_SCORE.

    The LLR is fixed to reach the default threshold at ANCHOR_SCORE. For Gaussian scores that is nearly exact
    at any equal error rate from 5% to 20%, and it keeps the default false-accept rate the same everywhere.
    """
    terms, distances = trials.terms[:, :SLOPE_TERMS], (standard_scores - ANCHOR_SCORE)[:, None]
    design = np.hstack([terms * np.minimum(distances, 0), terms * np.maximum(distances, 0)])
    signs, shares = 2 * trials.target - 1, 1 / np.bincount(trials.target)[trials.target * 1]

    def compute_loss(weights: np.ndarray) -> float:
        return shares @ np.logaddexp(0, -signs * (NIST.bayes_threshold + design @ weights))

    return minimize(compute_loss, np.zeros(2 * SLOPE_TERMS), method="BFGS").x.reshape(2, -1)


def to_form(weights: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix whose bilinear form is the sum of IMPOSTOR_TERMS times `weights`."""
    form = np.zeros((FEATURE_COUNT, FEATURE_COUNT))
    for weight, pair in zip(weights, IMPOSTOR_TERMS, strict=False):
        form[pair] = weight
    return form + form.T


def fit_parameters(clips: ClipTable, conditions: list[Condition]) -> dict[str, np.ndarray]:
    """Return the arrays that `BuiltinCalibration` takes."""
    clips = clips.select(clips.embedding.any(1))
    corpus = np.array([condition.corpus for condition in conditions])[clips.condition]
    words, others = clips.select(corpus == "words"), clips.select(corpus != "words")
    trials = cross_validate(words, others, conditions)
    mean, deviation, standard_scores = fit_impostors(trials, conditions)
    lower_slope, upper_slope = fit_slopes(trials, standard_scores)

    impostors = standard_scores[~trials.target & (trials.kind < 2)]
    rates = np.geomspace(0.999, 1e-4, 40)
    thresholds = np.quantile(impostors, 1 - rates) + RATE_MARGIN
    tail_scale = (thresholds[-1] - thresholds[-11]) / math.log(
        rates[-11] / rates[-1]
    )  # of an exponential tail
    compensation = fit_compensation(
        words, clips.select(np.isin(corpus, TELEPHONE_CORPORA)), fit_gender_weights(others, conditions)
    )
    forms = {
        "mean_form": mean,
        "deviation_form": deviation,
        "lower_slope_form": lower_slope,
        "upper_slope_form": upper_slope,
    }
    return {
        **{name: values.astype(np.float16) for name, values in vars(compensation).items()},
        **{name: to_form(weights) for name, weights in forms.items()},
        "min_deviation": np.quantile(trials.terms @ deviation, 0.001),
        "anchor_score": np.array(ANCHOR_SCORE),
        "rates": np.r_[rates, rates[-1] / 1000],
        "rate_thresholds": np.r_[thresholds, thresholds[-1] + tail_scale * math.log(1000)],
        "threshold": np.array(NIST.bayes_threshold),
        "bounds": np.array([-math.log(len(set(clips.speaker)) + 1), math.log(len(impostors) + 1)]),
        "least_snr": np.quantile(clips.quality[:, quality.SNR].mean(1), 0.005),
    }
