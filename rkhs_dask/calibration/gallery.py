"""What a gallery of enrolled speakers says about strangers, where there are no labelled trials.

Each speaker is an impostor to the others. A few speakers show the level of impostors' scores only roughly,
so every estimate allows for its standard error, which falls with the square root of their number.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from rkhs_dask.calibration.builtin import BuiltinCalibration
from rkhs_dask.calibration.coverage import Coverage
from rkhs_dask.calibration.fitted import FittedCalibration, Impostors
from rkhs_dask.calibration.scored import Scored, Sides
from rkhs_dask.calibration.terms import Terms
from rkhs_dask.quality import RECORDINGS, SECONDS, pooled
from rkhs_dask.vector_math import cluster_means, unit_length

MIN_SPEAKERS = 4
"""With fewer, pairs of speakers are more likely to be relatives, or one person twice, than typical."""
REFERENCE_RATE = 0.01
"""A gallery is compared with the built-in calibration by the threshold that names this share of strangers."""
STANDARD_TAIL_FACTOR = 1.04
"""High standard scores are as frequent as under a Gaussian with the gallery's deviation times this."""
THRESHOLD_ERROR = 0.7
"""The standard error of the gallery's threshold for one speaker, in standard scores."""
DEFAULT_FALSE_ACCEPT = 0.013
"""The share of strangers' clips that the default threshold of `fit_calibration` is set to name."""
TAIL_FACTOR, TAIL_ERROR = 1.08, 2.4
"""Impostors reach high scores as often as a Gaussian would whose deviation is the gallery's times
TAIL_FACTOR + TAIL_ERROR / speakers."""
CENTRE_PRIOR_SPEAKERS = 4
"""The centre is shrunk towards zero as if by this many further speakers."""
NOISE_SECONDS = 1.5
"""With this much speech, half of an embedding's variance is noise. Its cosines shrink to match."""
MAX_IMPOSTOR_CLIPS = 2000


def adjust_calibration(
    calibration: BuiltinCalibration, trials: Scored, is_impostor: np.ndarray
) -> BuiltinCalibration:
    """Return `calibration`, moved towards a gallery's impostor scores by as much as exceeds their error.

    `trials` scores each of the gallery's clips against every speaker. Speakers who are unusually alike raise
    every threshold. Unusually distinct ones, as of both genders, only lower the allowance for their number in
    identification: one claimed speaker must still be told from impostors who resemble them.
    """
    if (speaker_count := len(trials.sides.models)) < MIN_SPEAKERS:
        return calibration
    trials = calibration.cache_trials(trials)
    rate, error = REFERENCE_RATE / speaker_count, THRESHOLD_ERROR / math.sqrt(speaker_count)

    def estimate_threshold(candidate: BuiltinCalibration) -> float:
        scores = candidate.normalise_scores(trials)[is_impostor]
        return float(scores.mean() - STANDARD_TAIL_FACTOR * scores.std() * ndtri(rate))

    shift = max(estimate_threshold(calibration) - error - calibration.get_rate_threshold(rate)[0], 0.0)
    adjusted = replace(
        calibration, shift=shift, gallery_mean=calibration.measure_gallery_mean(trials, is_impostor)
    )
    threshold = estimate_threshold(adjusted.for_identification()) + error
    return replace(adjusted, competitor_share=min(rate / calibration.get_rate(threshold), 1.0))


def fit_calibration(
    vectors: np.ndarray, labels: np.ndarray, quality: np.ndarray
) -> tuple[np.ndarray, FittedCalibration]:
    """Return a centre (size,) for a network without a calibration, and the calibration of centred cosines.

    `vectors` (clips, size) and `quality` have a row for each clip, and `labels` are its speakers' indices.
    Target and impostor scores are taken to be Gaussian. At least one speaker must have several clips.
    """
    means, counts = cluster_means(vectors, labels)
    speaker_count = len(counts)
    centre = means.sum(0) / (speaker_count + CENTRE_PRIOR_SPEAKERS)
    impostor_scores, target_scores = _compute_held_out_scores(
        vectors, labels, centre, _compute_gain(quality[:, SECONDS])
    )
    mean = float(impostor_scores.mean())
    deviation = max((TAIL_FACTOR + TAIL_ERROR / speaker_count) * float(impostor_scores.std()), 1e-6)
    gap = max(float(target_scores.mean()) - mean, deviation)
    slope, offset = gap / deviation**2, -gap * (mean + gap / 2) / deviation**2

    models = np.array([pooled(quality[labels == label]) for label in range(speaker_count)])
    terms = Terms.of(models, quality)
    gain, inverse_gain = _approximate_gain(terms, models, quality)
    rates = np.geomspace(0.999, 0.1 / (len(vectors) * (speaker_count - 1)), 40)
    impostors = Impostors(mean * inverse_gain, deviation * inverse_gain, rates, -ndtri(rates))
    score_threshold = mean - deviation * float(ndtri(DEFAULT_FALSE_ACCEPT / speaker_count))
    threshold = max(slope * score_threshold + offset - math.log(speaker_count), 0.0)
    upper_bound = max(math.log(len(impostor_scores) + 1), threshold + math.log(2 * speaker_count))
    bounds = (-math.log(len(target_scores) + 1), upper_bound)
    observed = Coverage.fit(quality, np.full(len(quality), ""), labels)
    coverage = Coverage(observed.most_tones, min(observed.least_snr, Coverage.least_snr))
    constant = np.eye(len(gain))[0]
    return centre, FittedCalibration(
        terms, slope * gain, offset * constant, bounds, threshold, coverage, impostors
    )


def _compute_gain(seconds: np.ndarray) -> np.ndarray:
    """Return the factor that makes up for the lower cosines of a test with `seconds` of speech."""
    return np.sqrt(1 + NOISE_SECONDS / seconds)


def _compute_held_out_scores(
    vectors: np.ndarray, labels: np.ndarray, centre: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores of clips as impostors, and against the other clips of their speaker."""
    units = unit_length(vectors - centre)
    means, counts = cluster_means(units, labels)
    remainders = unit_length((means * counts[:, None])[labels] - units)
    speakers, impostor_scores = cluster_means(vectors, labels)[0], []
    for label in range(0, len(counts), len(vectors) // MAX_IMPOSTOR_CLIPS + 1):
        others, clips = speakers[np.arange(len(counts)) != label], labels == label
        other_centre = others.sum(0) / (len(others) + CENTRE_PRIOR_SPEAKERS)
        scores = unit_length(vectors[clips] - other_centre) @ unit_length(others - other_centre).T
        impostor_scores.append((scores * gains[clips, None]).ravel())
    return np.concatenate(impostor_scores), (np.vecdot(units, remainders) * gains)[counts[labels] > 1]


def _approximate_gain(terms: Terms, models: np.ndarray, quality: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights of `terms` that come nearest to `_compute_gain`, and to its inverse."""
    seconds = np.geomspace(0.7, 30, 60)
    tests, model = np.tile(np.median(quality, axis=0), (len(seconds), 1)), np.median(models, axis=0)
    tests[:, SECONDS], tests[:, RECORDINGS] = seconds, 1
    values = terms.values(Sides(model[None], tests, np.zeros(len(seconds), int), np.arange(len(seconds))))
    weights, gains = np.zeros((2, values.shape[1])), _compute_gain(seconds)
    weights[:, Terms.OF_TEST_LENGTH] = np.linalg.lstsq(
        values[:, Terms.OF_TEST_LENGTH], np.column_stack([gains, 1 / gains])
    )[0].T
    return weights[0], weights[1]
