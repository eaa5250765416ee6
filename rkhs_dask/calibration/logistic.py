"""Logistic regression to log-likelihood ratios, for calibration and fusion."""

import numpy as np

LEAST_RIDGE = 1e-12
"""The penalty on unpenalised columns. It keeps the fit unique where columns are constant or equal."""


def sample_by_rank(values: np.ndarray, strata: int) -> tuple[np.ndarray, np.ndarray]:
    """Split values into strata by rank. Return the index of each stratum's median, and its size.

    Strata shrink to single trials towards both ends, where the errors lie.
    """
    order, count = np.argsort(values), len(values)
    if count <= strata:
        return order, np.ones(count)
    inner = count / (1 + np.exp(np.linspace(np.log(count), -np.log(count), strata)))
    edges = np.unique(np.r_[0, inner.round(), count].astype(np.int64))
    return order[(edges[:-1] + edges[1:]) // 2], np.diff(edges).astype(np.float64)


def standardisation(rows: np.ndarray, shares: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted mean and standard deviation, which is 1 for a constant column."""
    centre = rows[0] + np.average(rows - rows[0], axis=0, weights=shares)  # exact for a constant column
    spread = np.sqrt(np.average((rows - centre) ** 2, axis=0, weights=shares))
    return centre, np.where(spread > 0, spread, 1)


def soft_labels(target: np.ndarray, targets: float, nontargets: float) -> np.ndarray:
    """Return Platt's smoothed labels for these class sizes. They keep a fit to separable data finite."""
    return np.where(target, 1 - 1 / (targets + 2), 1 / (nontargets + 2))


def fit(
    design: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
    ridge: np.ndarray | float = 0.0,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Return the coefficients (columns,) that minimise the cross-entropy plus Σ ridge · coefficient² / 2.

    `design` is (rows, columns). Per row, `labels` is the probability of a target and `shares` its weight.
    """
    from sklearn.linear_model import LogisticRegression

    # scikit-learn takes one penalty and hard labels. So a column shrinks to be penalised more,
    # and each row occurs once in each class.
    used, coefficients = np.r_[True, design[:, 1:].any(0)], np.zeros(design.shape[1])
    scale = np.sqrt(LEAST_RIDGE / np.maximum(coefficients + ridge, LEAST_RIDGE))[used]
    model = LogisticRegression(
        alpha=LEAST_RIDGE, fit_intercept=False, solver="newton-cholesky", tol=1e-9, warm_start=True
    )
    if start is not None:
        model.coef_ = (start[used] / scale)[None]
    weights = np.r_[shares * (1 - labels), shares * labels]
    model.fit(np.tile(design[:, used] * scale, (2, 1)), np.repeat([0, 1], len(design)), weights)
    coefficients[used] = model.coef_[0] * scale
    return coefficients
