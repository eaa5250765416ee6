"""Imitating other channels on filter-bank energies, which is far cheaper than doing so on samples."""

import numpy as np

from rkhs_dask.dsp.spectrum import FilterBank

RIPPLE_DB, RIPPLES = 4.0, 6
SNR_DB = (10, 30)


def augment_energies(energies: np.ndarray, spectrum: FilterBank, copy_index: int) -> np.ndarray:
    """Return the `energies` (filters + 1, frames) of `spectrum` with a random equaliser and coloured noise.

    The random seed depends only on `energies` and `copy_index`.
    """
    bands, energy = energies[:-1], energies[-1]
    rng = np.random.default_rng([copy_index, len(energy), int(energy.max(initial=0).view(np.uint32))])
    orders = np.arange(1, RIPPLES + 1)
    ripples = (
        np.cos(np.outer(orders, np.arange(len(bands)) + 0.5) * np.pi / len(bands)) / np.sqrt(orders)[:, None]
    )
    equaliser, colour = (10 ** (RIPPLE_DB * rng.normal(size=(2, RIPPLES)) @ ripples / 10)).astype(np.float32)

    white, to_power = spectrum.white_noise, spectrum.widths / spectrum.white_noise
    filtered = bands * equaliser[:, None]
    noise = rng.standard_gamma(2, bands.shape, np.float32) * (colour * white)[:, None]
    level = (
        10 ** (-rng.uniform(*SNR_DB) / 10)
        * (to_power @ filtered).sum()
        / max((to_power @ noise).sum(), 1e-30)
    )
    filtered += np.float32(level) * noise
    return np.vstack([filtered, energy * (to_power @ filtered) / np.maximum(to_power @ bands, 1e-30)])
