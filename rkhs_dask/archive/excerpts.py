"""Finding the audio that recordings share: copies, excerpts, introductions and other passages."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl

from rkhs_dask.archive.excerpt_alignment import PASSAGE, verify_candidates
from rkhs_dask.archive.excerpt_index import BLOCK_FRAMES, find_candidates
from rkhs_dask.extractors.fingerprint import FRAME_SECONDS, HOP_SECONDS

KINDS = ("copy", "excerpt", "passage", "introduction")
"""The names of the kinds in `excerpt_alignment`, by value."""
MIN_REDUNDANT_SHARE = 0.8
"""A match may be redundant if another match of its recording covers this share of it."""
_MATCH = np.dtype(
    [(name, np.int32) for name in ("kind", "recording", "source", "start", "stop", "offset")]
    + [("error_rate", np.float32)]
)


def find_shared_audio(
    fingerprints: Iterable[np.ndarray], frame_counts: np.ndarray | None = None
) -> pl.DataFrame:
    """Return a row for each finding among `fingerprints`, the recordings' frames from `Fingerprint`.

    With `frame_counts`, which has each item's length, `fingerprints` is read once, in order, and not kept.

    The columns are `recording` and `source` (indices; `source` is the containing or else the longer one),
    `kind` (one of KINDS), `start` and `end` (the seconds of the common part in `recording`), `source_start`,
    and `score` (1 less twice the bit error rate). Audio in n recordings gives about n rows, which connect
    them. So do the rows of copies alone, and the rows without introductions.
    """
    if frame_counts is None:
        fingerprints = list(fingerprints)
        frame_counts = np.array(list(map(len, fingerprints)), np.int64)
    order = np.argsort(-frame_counts.astype(np.int64), kind="stable")
    counts = frame_counts[order].astype(np.int64)
    matches = _drop_redundant(_find_matches(fingerprints, order, counts), len(order))
    recordings, sources, offsets = matches["recording"], matches["source"], matches["offset"]
    # A boundary inside both recordings is at the centre of a frame, and any other at the edge of one.
    is_first = (matches["start"] == 0) | (matches["start"] + offsets == 0)
    is_last = (matches["stop"] == counts[recordings]) | (matches["stop"] + offsets == counts[sources])
    starts = matches["start"] * HOP_SECONDS + np.where(is_first, 0, FRAME_SECONDS / 2)
    ends = (matches["stop"] - 1) * HOP_SECONDS + np.where(is_last, FRAME_SECONDS, FRAME_SECONDS / 2)
    return pl.DataFrame(
        {
            "recording": order[recordings],
            "source": order[sources],
            "kind": pl.Series(KINDS).gather(matches["kind"]),
            "start": starts.round(3),
            "end": ends.round(3),
            "source_start": (starts + offsets * HOP_SECONDS).round(3),
            "score": (1 - 2 * matches["error_rate"].astype(float)).round(3),
        }
    ).sort("recording", "start", "source", maintain_order=True)


def _find_matches(fingerprints: Iterable[np.ndarray], order: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the verified matches. They number the recordings by their index in `order`, as `counts` does."""
    block_counts = np.r_[2, counts // BLOCK_FRAMES + 1, 2]
    bounds = BLOCK_FRAMES * np.r_[0, block_counts.cumsum()]
    words, starts = np.zeros(bounds[-1], np.uint32), bounds[1:-2]
    for frames, rank in zip(fingerprints, np.argsort(order).tolist(), strict=True):
        if frames.shape != (counts[rank], 4) or frames.dtype != np.int8:
            raise ValueError(
                f"fingerprint {order[rank]} is not ({counts[rank]}, 4) int8: {frames.shape} {frames.dtype}"
            )
        words[starts[rank] : starts[rank] + len(frames)] = frames.ravel().view("<u4")
    candidates = find_candidates(words, bounds[:-1].repeat(block_counts))
    return np.array(verify_candidates(words, starts, counts, candidates), _MATCH)


def _drop_redundant(matches: np.ndarray, recording_count: int) -> np.ndarray:
    """Return the `matches` that join two components, or cover a new part of their recording (Kruskal)."""
    matches = matches[np.lexsort([matches["start"] - matches["stop"], matches["source"], matches["kind"]])]
    parents, is_kept = list(range(recording_count)), np.zeros(len(matches), bool)
    spans: dict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def find_root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for index, match in enumerate(matches):
        kind, recording, source, start, stop, *_ = match.item()
        roots = find_root(recording), find_root(source)
        is_kept[index] = roots[0] != roots[1] or not any(
            min(stop, other_stop) - max(start, other_start) >= MIN_REDUNDANT_SHARE * (stop - start)
            for other_kind, other_start, other_stop in spans[recording]
            if kind in (other_kind, PASSAGE)
        )
        if is_kept[index]:
            parents[max(roots)] = min(roots)
            spans[recording].append((kind, start, stop))
    return matches[is_kept]
