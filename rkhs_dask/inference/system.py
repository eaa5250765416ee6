"""A fitted system. Workers, model files and the scikit-learn transformer all compute with these classes.

Its state is groups of named arrays. Part N has `N/mapping`, `N/projection`, and for a network
`N/extractor`. Each pool of the background (`m`, `f` or `all`) has `POOL/scorer`, and for normalisation
`POOL/recordings`, `POOL/models` and `POOL/speakers`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from rkhs_dask.backends.base import BackEnd, Items
from rkhs_dask.backends.normalisation import Normalisation, normalised
from rkhs_dask.config.system_spec import Part, SystemSpec
from rkhs_dask.mappings.base import Mapping as SequenceMapping
from rkhs_dask.mappings.blocks import Blocks
from rkhs_dask.mappings.projection import Projection
from rkhs_dask.mappings.transform import transformed_runs, transformed_sample
from rkhs_dask.precision import StoredFrames, widened
from rkhs_dask.settings import Arrays

Load = Callable[[str], Arrays]
"""Returns a group of arrays by its name. Each is asked for only when it is first needed."""

ONE_POOL = dict.fromkeys(("m", "f", "all"), "all")
"""The pools of a system that does not match genders."""
_TESTS_AT_ONCE = 512


class Mapper:
    """A fitted transform and mapping: turns sequences of frames into (recordings, size) vectors."""

    def __init__(self, mapping: SequenceMapping, state: Arrays) -> None:
        self._mapping, self._state, self._prepared = mapping, state, mapping.prepare(state)
        self.note: str | None = getattr(self._prepared, "note", None)

    def __call__(self, sequences: Sequence[StoredFrames]) -> np.ndarray:
        changed = (transformed_runs(frames, self._state) for frames in sequences)
        return self._mapping.vectors(changed, self._prepared).astype(self._mapping.vector_type, copy=False)


def learn_mapping(part: Part, sequences: Sequence[np.ndarray]) -> Arrays:
    """Learn a part's transform and mapping from frames in memory, as the stage `learning` does on workers."""
    state: Arrays = {}
    for learner in filter(None, (part.transform_learner, part.learner)):
        share = min(1.0, learner.wanted / sum(map(len, sequences)))
        state |= learner.learn(Blocks.of(transformed_sample(sequences, share, 0, learner.context, state)))
    return state


def joined(parts: Sequence[tuple[np.ndarray, Projection, Arrays]]) -> np.ndarray:
    """Project each part's vectors and lay them end to end, so that inner products add up by weight.

    The given arrays may be overwritten.
    """
    projected = [own.apply(np.asarray(vectors, np.float32), state) for vectors, own, state in parts]
    for vectors, (_, own, _) in zip(projected, parts, strict=True):
        if own.weight != 1:
            vectors *= np.float32(np.sqrt(own.weight))
    return np.hstack(projected) if projected[1:] else projected[0]


class Scorer:
    """A back end that is fitted to one pool of the background, with that pool's cohort.

    Where the groups `recordings` and `models` are empty, the cohort is the start of the back end's vectors.
    """

    def __init__(self, backend: BackEnd, norm: Normalisation, load: Load) -> None:
        self._backend, self._norm, self._load = backend, norm, cache(load)

    def enrol(self, models: Sequence[Items], speakers: Sequence[int] | None = None) -> np.ndarray:
        """Return a float32 row for each model's recordings."""
        return self._backend.enrol(self._fitted, models, speakers).astype(np.float32, copy=False)

    def score(self, models: np.ndarray, tests: Items) -> np.ndarray:
        """Return (models, tests) scores, before normalisation."""
        return self._backend.score(self._state, models, tests)

    def score_pairs(
        self, models: np.ndarray, tests: Items, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """Return `score(models, tests)[rows, columns]`."""
        return self._backend.score_pairs(self._state, models, tests, rows, columns)

    def model_statistics(self, models: np.ndarray) -> np.ndarray:
        """Return (models, 2): the mean and deviation of each model's scores on the cohort's recordings."""
        return np.concatenate([self._statistics(self.score(run, self.cohort), "z") for run in _runs(models)])

    def test_statistics(self, tests: Items) -> np.ndarray:
        """Return (tests, 2): the mean and deviation of each test's scores on the cohort's models."""
        return np.concatenate([self._statistics(self._cohort_scores(run).T, "t") for run in _runs(tests)])

    @cached_property
    def cohort(self) -> Items:
        """The cohort's recordings."""
        if not (stored := self._load("recordings")):
            return self._load("scorer")["vectors"][: len(self._load("speakers")["z"])]
        return np.split(stored["frames"], stored["starts"]) if "frames" in stored else stored["vectors"]

    def _cohort_scores(self, tests: Items) -> np.ndarray:
        if stored := self._load("models"):
            return self.score(stored["models"], tests)
        return self._backend.score_background(self._fitted, len(self._load("speakers")["t"]), tests)

    @cached_property
    def _fitted(self) -> Arrays:
        return self._backend.prepare(self._load("scorer"))

    @property
    def _state(self) -> Arrays:
        return self._fitted if self._backend.scores_with_state else {}

    def _statistics(self, scores: np.ndarray, side: str) -> np.ndarray:
        speakers = np.resize(self._load("speakers").get(side, []), scores.shape[1])
        return self._norm.statistics(scores, speakers)


def _runs(items: Any) -> Iterator[Any]:
    return (items[start : start + _TESTS_AT_ONCE] for start in range(0, len(items), _TESTS_AT_ONCE))


class System:
    """A whole fitted system: `embed` recordings, `enrol` a speaker, and `score` a test."""

    def __init__(self, design: SystemSpec, load: Load, pools: Mapping[str, str]) -> None:
        """`pools` names the pool of the background that serves each of the genders `m`, `f` and `all`."""
        self.design, self.pools = design, pools
        self.group = cache(lambda name: widened(load(name)) if design.compact else load(name))
        """`group` returns a group of arrays by its name."""
        self._scorer = cache(self._new_scorer)

    @cached_property
    def prepared(self) -> list[Any]:
        """For each part, what its extractor makes of its stored arrays."""
        return [one.prepare(self.group(f"{n}/extractor")) for n, one in enumerate(self.design.extractors)]

    def embed(self, recordings: Sequence[Sequence[StoredFrames]]) -> Items:
        """Return what the back end takes for each recording, from the frames of each part's extractor."""
        by_part = list(zip(*recordings, strict=True))
        if not self.design.mapped_parts:
            return [np.asarray(frames, np.float32) for frames in by_part[0]]
        parts = [
            (self._mappers[n](by_part[n]), part.projection, self.group(f"{n}/projection"))
            for n, part in enumerate(self.design.mapped_parts)
        ]
        return list(joined(parts))

    def enrol(self, items: Items, gender: str) -> np.ndarray:
        """Return the speaker model's row, followed by its two cohort statistics."""
        return self.with_statistics(self._scorer(self.pools[gender]).enrol([items])[0], gender)

    def with_statistics(self, model: np.ndarray, gender: str) -> np.ndarray:
        """Append to a speaker model's row the mean and deviation of its scores on the cohort."""
        scorer = self._scorer(self.pools[gender])
        statistics = scorer.model_statistics(model[None])[0] if "z" in self.design.norm.sides else [0, 1]
        return np.concatenate([model, statistics], dtype=np.float32)

    def nearer_gender(self, items: Items) -> str:
        """Return the gender whose background recordings score higher against these."""
        scorer = self._scorer("all")
        model = scorer.enrol([items])
        return max(
            "mf", key=lambda gender: scorer.score(model, self._scorer(self.pools[gender]).cohort).mean()
        )

    def score(self, enrolled: np.ndarray, genders: np.ndarray, tests: Items) -> np.ndarray:
        """Return (speakers, tests) normalised scores, for rows from `enrol`."""
        scores = np.empty((len(enrolled), len(tests)))
        for pool in set(self.pools.values()):
            served = np.isin(genders, [gender for gender, own in self.pools.items() if own == pool])
            scorer, rows = self._scorer(pool), enrolled if served.all() else enrolled[served]
            for start in range(0, len(tests) if len(rows) else 0, 8 * _TESTS_AT_ONCE):
                some = tests[(run := slice(start, start + 8 * _TESTS_AT_ONCE))]
                sides = self.design.norm.sides
                statistics = [
                    rows[:, None, -2:] if side == "z" else scorer.test_statistics(some) for side in sides
                ]
                scores[served, run] = normalised(scorer.score(rows[:, :-2], some), statistics)
        return scores

    def whitened(self, vectors: np.ndarray) -> np.ndarray:
        """Return the vectors in a form whose cosines resemble the back end's scores."""
        return self.design.backend.whitened(self.group(f"{self.pools['all']}/scorer"), vectors)

    @cached_property
    def _mappers(self) -> list[Mapper]:
        return [
            Mapper(part.mapping, self.group(f"{n}/mapping"))
            for n, part in enumerate(self.design.mapped_parts)
        ]

    def _new_scorer(self, pool: str) -> Scorer:
        return Scorer(self.design.backend, self.design.norm, lambda name: self.group(f"{pool}/{name}"))
