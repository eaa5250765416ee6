"""Verifying a candidate: how far two fingerprints agree at one offset, and whether that is beyond chance."""

from typing import NamedTuple

import numpy as np
from numba import njit

from rkhs_dask.archive.excerpt_index import BLOCK_FRAMES, count_bit_errors
from rkhs_dask.compiled.jit import jit
from rkhs_dask.extractors.fingerprint import HASH_BITS, LEVEL_MASK, SOUND_SHIFT

COPY, EXCERPT, PASSAGE, INTRODUCTION, REJECTED = range(5)
SEED_FRAMES = 40
"""The offset and the gain are estimated from this number of frames on each side of the candidate."""
NEUTRAL_ERRORS, MISSING_SCORE = 8.5, -3.5
"""A frame of sound scores NEUTRAL_ERRORS less its bit errors, so unrelated sound averages MISSING_SCORE."""
SAME_LEVEL_DB, SAME_LEVEL_MIN_SCORE = 3, -1.0
"""A codec may replace a noise with another of the same level, so such a frame loses little."""
MASKING_DB, MAX_MASKED_SHARE = 5, 0.5
"""A frame is not compared if the other recording is this much louder, as where a call's sides overlap."""
MAX_DROP, MAX_EDGE_DROP = 110, 50
"""A match ends where its score has dropped by MAX_DROP. It reaches an edge if it drops less on the way."""
EVIDENCE_ERRORS, EVIDENCE_PER_DB, BACKGROUND_ERRORS = 7.2, 0.5, 6
"""A frame of sound gives EVIDENCE_ERRORS less its bit errors, and less for each dB of difference beyond one.
Other frames give what they have below BACKGROUND_ERRORS, which may at most double the evidence."""
MIN_WHOLE_EVIDENCE, MIN_PARTIAL_EVIDENCE = 100, 180
"""Two takes of the same words reach about 80. A part is more often matched by chance than a whole."""
MAX_RETRY_FRAMES = 256
"""A longer rejected match is not verified again at other offsets, which is quadratic for periodic audio."""
SAMPLE_FRAMES, MAX_SELF_SIMILARITY = 24, 0.3
"""The frames of a beep repeat one pattern or its inverse: their mean squared correlation is high."""


class Tally(NamedTuple):
    """Sums over the frames of a scan."""

    frame_count: int
    error_count: int
    masked_count: int
    evidence: float
    background_evidence: float


class Extent(NamedTuple):
    """The frames from `start` to `stop` of one recording, whose sound another recording contains."""

    start: int
    stop: int
    reaches_start: bool
    is_whole: bool
    error_rate: float
    evidence: float


@jit
def verify_candidates(
    words: np.ndarray, starts: np.ndarray, counts: np.ndarray, candidates: np.ndarray
) -> list[tuple[int, int, int, int, int, int, float]]:
    """Return the matches among the `candidates` of `find_candidates`, for the recordings at `starts`.

    Each is (kind, recording, source, start frame, stop frame, source frame less recording frame, error rate).
    """
    matches = [(0, 0, 0, 0, 0, 0, 0.0)][:0]
    for recording in range(len(starts)):
        x = words[starts[recording] : starts[recording] + counts[recording]]
        verified_stops = {-1: 0}  # by source
        for block in range(-(-len(x) // BLOCK_FRAMES)):
            for candidate in candidates[starts[recording] // BLOCK_FRAMES + block]:
                if not candidate:
                    continue
                position, seed = candidate // BLOCK_FRAMES, block * BLOCK_FRAMES + candidate % BLOCK_FRAMES
                source = np.searchsorted(starts, position, "right") - 1
                y = words[starts[source] : starts[source] + counts[source]]
                offset = position - starts[source] - seed
                if seed < verified_stops.get(source, 0):
                    continue
                offset, gain = _align_seed(x, y, seed, offset)
                kind, is_swapped, start, stop, error_rate = _classify_match(x, y, seed, offset, gain)
                if kind != REJECTED or stop - start > MAX_RETRY_FRAMES:
                    verified_stops[source] = stop
                if is_swapped:
                    matches.append(
                        (kind, source, recording, start + offset, stop + offset, -offset, error_rate)
                    )
                elif kind != REJECTED:
                    matches.append((kind, recording, source, start, stop, offset, error_rate))
    return matches


@jit
def _classify_match(
    x: np.ndarray, y: np.ndarray, seed: int, offset: int, gain: float
) -> tuple[int, bool, int, int, float]:
    """Return the kind, whether only `y` lies within `x`, the common frames of `x`, and the bit error rate."""
    forward, backward = (
        _extend_match(x, y, seed, offset, gain),
        _extend_match(y, x, seed + offset, -offset, -gain),
    )
    is_swapped = backward.is_whole and not forward.is_whole
    extent = backward if is_swapped else forward
    start, stop = max(forward.start, backward.start - offset), min(forward.stop, backward.stop - offset)
    kind = INTRODUCTION if forward.reaches_start and backward.reaches_start else PASSAGE
    if extent.is_whole:
        kind = COPY if forward.is_whole and backward.is_whole else EXCERPT
        start, stop = max(0, -offset), min(len(x), len(y) - offset)
    elif kind == INTRODUCTION:
        start = max(0, -offset)
    if (
        stop <= start
        or extent.evidence < (MIN_WHOLE_EVIDENCE if extent.is_whole else MIN_PARTIAL_EVIDENCE)
        or _measure_self_similarity(x[start:stop]) > MAX_SELF_SIMILARITY
    ):
        return REJECTED, False, start, stop, 0.5
    return kind, is_swapped, start, stop, extent.error_rate


@njit(inline="always")
def _get_level(word: np.uint32) -> int:
    return np.int64(word >> HASH_BITS & LEVEL_MASK)  # type: ignore[return-value]


@jit
def _align_seed(x: np.ndarray, y: np.ndarray, seed: int, offset: int) -> tuple[int, float]:
    """Return the best offset within a frame of `offset`, and the gain in dB from `x` to `y`, near `seed`."""
    best = (0.0, offset, 0.0)
    for shift in range(offset - 1, offset + 2):
        total = weighted_gain = 0.0
        for frame in range(
            max(seed - SEED_FRAMES, 0, -shift), min(seed + SEED_FRAMES, len(x), len(y) - shift)
        ):
            a, b = x[frame], y[frame + shift]
            weight = ((a & b) >> SOUND_SHIFT) * max(NEUTRAL_ERRORS - count_bit_errors(a, b), 0) ** 2
            total, weighted_gain = total + weight, weighted_gain + weight * (_get_level(b) - _get_level(a))
        if total > best[0]:
            best = (total, shift, weighted_gain / total)
    return best[1], best[2]


@jit
def _extend_match(x: np.ndarray, y: np.ndarray, seed: int, offset: int, gain: float) -> Extent:
    """Return the frames around `seed` in which `y` contains the sound of `x`, by X-drop extension."""
    start, reaches_start, head, whole_head = _scan_frames(x, y, seed - 1, -1, offset, gain)
    last, reaches_end, tail, whole_tail = _scan_frames(x, y, seed, 1, offset, gain)
    masked_count = whole_head.masked_count + whole_tail.masked_count
    sound_count = whole_head.frame_count + whole_tail.frame_count + masked_count
    is_whole = reaches_start and reaches_end and masked_count <= MAX_MASKED_SHARE * sound_count
    if is_whole:
        head, tail = whole_head, whole_tail
    bit_count, evidence = HASH_BITS * (head.frame_count + tail.frame_count), head.evidence + tail.evidence
    evidence += min(evidence, head.background_evidence + tail.background_evidence)
    error_rate = (head.error_count + tail.error_count) / max(bit_count, 1)
    return Extent(start, last + 1, reaches_start, is_whole, error_rate, evidence)


@jit
def _scan_frames(
    x: np.ndarray, y: np.ndarray, first: int, step: int, offset: int, gain: float
) -> tuple[int, bool, Tally, Tally]:
    """Score the sound of `x` from the frame `first` in the direction `step`.

    Return the frame with the best total, whether the match reaches the edge of `x`, and the tallies up to
    the best frame and up to the end of the scan.
    """
    total = best_total = evidence = background = 0.0
    frame_count = error_count = masked_count = 0
    best_frame, best_tally = first - step, Tally(0, 0, 0, 0.0, 0.0)
    for frame in range(min(first, len(x) - 1), len(x) if step > 0 else -1, step):
        is_sound = x[frame] >> SOUND_SHIFT
        if not 0 <= frame + offset < len(y):
            total += is_sound * MISSING_SCORE
        else:
            errors, level = count_bit_errors(x[frame], y[frame + offset]), _get_level(x[frame])
            excess = _get_level(y[frame + offset]) - level - gain
            if not is_sound:
                background += max(BACKGROUND_ERRORS - errors, 0) * (level > 0)
                total += level > 0 and errors <= BACKGROUND_ERRORS // 2  # a sustained note moves the boundary
            elif excess > MASKING_DB:
                masked_count += 1
            else:
                frame_count, error_count, score = (
                    frame_count + 1,
                    error_count + errors,
                    NEUTRAL_ERRORS - errors,
                )
                evidence += (
                    EVIDENCE_ERRORS - errors - EVIDENCE_PER_DB * min(max(abs(excess) - 1, 0), MASKING_DB)
                )
                total += max(score, SAME_LEVEL_MIN_SCORE) if abs(excess) <= SAME_LEVEL_DB else min(score, 0)
        if total > best_total:
            best_total, best_frame = total, frame
            best_tally = Tally(frame_count, error_count, masked_count, evidence, background)
        elif total < best_total - MAX_DROP:
            break
    tally = Tally(frame_count, error_count, masked_count, evidence, background)
    return best_frame, total >= best_total - MAX_EDGE_DROP, best_tally, tally


@jit
def _measure_self_similarity(x: np.ndarray) -> float:
    """Return the mean squared correlation between the hashes of evenly spaced frames of sound in `x`."""
    sound = x[x >> SOUND_SHIFT > 0]
    count, total = min(SAMPLE_FRAMES, len(sound)), 0.0
    for a in range(count):
        for b in range(a):
            errors = count_bit_errors(sound[a * len(sound) // count], sound[b * len(sound) // count])
            total += (1 - 2 * errors / HASH_BITS) ** 2
    return total / max(count * (count - 1) // 2, 1)
