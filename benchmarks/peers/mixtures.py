"""Our GMM's arrays as the Python peers' objects."""

from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture

from rkhs_dask.mappings.blocks import Arrays


def scikit_learn_gmm(state: Arrays, iterations: int = 1) -> GaussianMixture:
    """In float32. It scores as `state`, and training starts from there."""
    weights, means, variances = (state[name].astype(np.float32) for name in ("weights", "means", "variances"))
    gmm = GaussianMixture(
        len(weights),
        covariance_type="diag",
        tol=0,
        max_iter=iterations,
        weights_init=weights / weights.sum(),
        means_init=means,
        precisions_init=1 / variances,
    )
    gmm.weights_, gmm.means_, gmm.precisions_cholesky_ = weights, means, variances**-0.5
    return gmm


def bob_gmm(state: Arrays, iterations: int = 1) -> Any:
    from bob.learn.em import GMMMachine

    gmm = GMMMachine(
        len(state["weights"]), max_fitting_steps=iterations, update_variances=True, update_weights=True
    )
    gmm.variance_thresholds = 1e-4  # as Kaldi gets; a component with one frame would otherwise collapse
    gmm.weights, gmm.means, gmm.variances = (
        state[name].astype(np.float32) for name in ("weights", "means", "variances")
    )
    return gmm
