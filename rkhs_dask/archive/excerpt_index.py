"""The index of fingerprints: locality-sensitive hashing that proposes aligned positions to verify.

`words` holds all recordings' frames, longest first, each from a multiple of BLOCK_FRAMES. A position
is an index into it. Each block keeps two candidates, so their number is linear however often audio recurs.
"""

import numpy as np
from numba import njit

from rkhs_dask.compiled.jit import jit
from rkhs_dask.extractors.fingerprint import HASH_BITS, HASH_MASK, SOUND_SHIFT

BLOCK_FRAMES = 32
"""`words` also begins and ends with two blocks of zeros, so that the kernels need no bounds checks."""
TABLE_COUNT, KEY_STEP = 8, 2
"""A key has bits from four frames, KEY_STEP apart. Each table takes other bits."""
MIN_KEY_BITS, EXTRA_KEY_BITS = 24, 4
"""A key has EXTRA_KEY_BITS more than a position needs, so chance collisions stay equally rare at any size."""
POSITION_BITS, PARTITION_BITS = 33, 2
"""An entry is a hashed key above a position. One partition of one table is in memory at a time."""
MAX_CLUSTERS = 8
"""An entry is compared with the first entries of at most this number of clusters with its key."""
CONTEXT_FRAMES, NEUTRAL_ERRORS, MIN_CONTEXT_SCORE = 48, 7, 50
"""Two entries match if the frames of sound around them have this many bit errors fewer than neutral."""


def find_candidates(words: np.ndarray, recording_starts: np.ndarray) -> np.ndarray:
    """Return (blocks, 2) candidates: each block's match in the earliest and in the nearest earlier recording.

    `recording_starts` has the first position of each block's recording. A candidate is the matching position
    times BLOCK_FRAMES, plus the index of the frame in the block; 0 stands for none.
    """
    candidates = np.zeros((len(recording_starts), 2), np.int64)
    key_bits = max(len(words).bit_length() + EXTRA_KEY_BITS, MIN_KEY_BITS)
    for table in range(TABLE_COUNT):
        masks = _create_masks(table, key_bits)
        for partition, count in enumerate(_count_entries(words, masks).tolist()):
            entries = _list_entries(words, masks, partition, count)
            entries.sort()
            _match_entries(words, entries, recording_starts, candidates)
            del entries
    return candidates


def _create_masks(table: int, key_bits: int) -> np.ndarray:
    """Return the mask of each of a key's four frames in `table`. Together they select `key_bits` bits."""
    masks = np.zeros(4, np.uint64)
    for index in range(key_bits):
        bit, frame = divmod(index, 4)
        masks[frame] |= 1 << (3 * table + 6 * frame + bit) % HASH_BITS
    return masks


@njit(inline="always")
def count_bit_errors(a: np.uint32, b: np.uint32) -> int:
    """Return the Hamming distance of the hashes in the words `a` and `b`. LLVM makes it one instruction."""
    bits = np.uint64((a ^ b) & HASH_MASK)
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))  # type: ignore[return-value]


@njit(inline="always")
def _hash_key(words: np.ndarray, position: int, masks: np.ndarray) -> tuple[np.uint64, np.uint64]:
    """Return the 64-bit hash of the key at `position`, and 1 if its first and last frames are sound."""
    key = np.uint64(0)
    for frame in range(4):
        key = (key + (words[np.uint64(position + frame * KEY_STEP)] & masks[frame])) * np.uint64(
            0x9E3779B97F4A7C15
        )
    return key, np.uint64(
        (words[np.uint64(position)] & words[np.uint64(position + 3 * KEY_STEP)]) >> SOUND_SHIFT
    )


@jit
def _count_entries(words: np.ndarray, masks: np.ndarray) -> np.ndarray:
    counts = np.zeros(1 << PARTITION_BITS, np.uint64)
    for position in range(len(words) - BLOCK_FRAMES):
        key, is_sound = _hash_key(words, position, masks)
        counts[key >> np.uint64(64 - PARTITION_BITS)] += is_sound
    return counts


@jit
def _list_entries(words: np.ndarray, masks: np.ndarray, partition: int, count: int) -> np.ndarray:
    entries, index, shift = np.empty(count + 1, np.uint64), np.uint64(0), np.uint64(POSITION_BITS)
    for position in range(len(words) - BLOCK_FRAMES):
        key, is_sound = _hash_key(words, position, masks)
        # The entry is overwritten unless it is selected, which avoids a branch.
        entries[index] = key << np.uint64(PARTITION_BITS) >> shift << shift | np.uint64(position)
        index += is_sound & np.uint64(key >> np.uint64(64 - PARTITION_BITS) == np.uint64(partition))
    return entries[:count]


@njit(inline="always")
def _score_context(words: np.ndarray, a: np.int64, b: np.int64) -> int:
    score, lead = 0, (CONTEXT_FRAMES - 3 * KEY_STEP) // 2
    for frame in range(CONTEXT_FRAMES):
        x, y = words[np.uint64(a - lead + frame)], words[np.uint64(b - lead + frame)]
        score += ((x & y) >> SOUND_SHIFT) * (NEUTRAL_ERRORS - count_bit_errors(x, y))
    return score


@jit
def _match_entries(
    words: np.ndarray, entries: np.ndarray, recording_starts: np.ndarray, candidates: np.ndarray
) -> None:
    """Cluster the sorted `entries` of each key, and update `candidates` with each cluster's ends."""
    firsts, lasts = np.zeros(MAX_CLUSTERS, np.int64), np.zeros(MAX_CLUSTERS, np.int64)
    cluster_count, previous_key = 0, -1
    for entry in entries:
        key, position = (
            np.int64(entry >> np.uint64(POSITION_BITS)),
            np.int64(entry) & (1 << POSITION_BITS) - 1,
        )
        if key != previous_key:
            cluster_count, previous_key = 0, key  # type: ignore[assignment]
        for cluster in range(min(cluster_count, MAX_CLUSTERS)):
            if _score_context(words, position, firsts[cluster]) >= MIN_CONTEXT_SCORE:
                block, frame = divmod(position, BLOCK_FRAMES)
                if firsts[cluster] < recording_starts[block]:
                    candidate = firsts[cluster] * BLOCK_FRAMES + frame
                    candidates[block, 0] = min(candidates[block, 0] or candidate, candidate)
                if lasts[cluster] < recording_starts[block]:
                    candidates[block, 1] = max(candidates[block, 1], lasts[cluster] * BLOCK_FRAMES + frame)
                lasts[cluster] = position
                break
        else:
            firsts[cluster_count % MAX_CLUSTERS] = lasts[cluster_count % MAX_CLUSTERS] = position
            cluster_count += 1
