"""Measuring a recording's noise and frequency response, as a row of `quality`."""

import numpy as np

from rkhs_dask import quality
from rkhs_dask.vad.partials import Partials

CHANCE_STEADINESS = 0.06
"""Pauses without any tone can be this much steadier than the speech."""
VOICED = 0.18
"""The `voicing` from which a frame's pitch is reliable."""


def measure_acoustics(partials: Partials, voice_mask: np.ndarray) -> np.ndarray:
    """Return a row of `quality` without its seconds. `voice_mask` (frames,) selects speech and pauses."""
    row = quality.of_length(0)
    if not voice_mask.any():
        return row
    bands, steadiness = partials.bands.compress(voice_mask, axis=1), partials.steadiness[voice_mask]
    energy = bands.sum(0)
    order = np.argsort(energy)
    quiet, loud = order[: len(order) // 4 + 1], order[len(order) // 2 :]
    min_energy = 1e-8 * (energy[order[-1]] + 1e-30)
    speech = 10 / len(loud) * np.log10(bands.take(loud, axis=1) + min_energy).sum(1)
    floor = 10 * np.log10(np.partition(bands, len(order) // 10)[:, len(order) // 10] + min_energy)

    row[quality.SNR], row[quality.RESPONSE] = speech - floor, speech - speech.mean()
    row[quality.STEADINESS] = steadiness[loud].mean()
    row[quality.VOICING] = (voicing := partials.voicing[voice_mask][loud]).mean()
    if len(pitches := np.sort(partials.pitch[voice_mask][loud][voicing > VOICED])):
        row[quality.PITCH] = pitches[len(pitches) // 2]
    if (tonal := steadiness[quiet].mean() - row[quality.STEADINESS] - CHANCE_STEADINESS) > 0:
        row[quality.TONES] = tonal * energy[quiet].mean() / (energy[loud].mean() + 1e-30)
    return row
