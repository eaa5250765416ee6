"""Embedding a table of segments with a recognizer, through the cache."""

from typing import Literal, NamedTuple

import numpy as np

from rkhs_dask.archive.embedded import Observations
from rkhs_dask.engine.tasks import Graph, Ref
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Extractor
from rkhs_dask.extractors.fingerprint import Fingerprint
from rkhs_dask.extractors.measures import Measures
from rkhs_dask.extractors.network import Network
from rkhs_dask.extractors.tap import TapExtractor
from rkhs_dask.inference.embeddings import EmbeddingBatch
from rkhs_dask.inference.recognizer import Recognizer
from rkhs_dask.inference.system import System
from rkhs_dask.pipeline import sharding
from rkhs_dask.pipeline.cache.joined_vectors import ItemTable, JoinedTable
from rkhs_dask.pipeline.decoding import count_audio_seconds, store_frames
from rkhs_dask.pipeline.job import Job
from rkhs_dask.pipeline.memory import estimate_embedding_memory
from rkhs_dask.pipeline.rows import RowTable
from rkhs_dask.pipeline.scan import Scan
from rkhs_dask.pipeline.stages.frames import Frames, add_frame_tasks
from rkhs_dask.pipeline.stages.mapping import add_mapping
from rkhs_dask.pipeline.stages.network import FITTED, NETWORK, add_arrays
from rkhs_dask.storage.permissions import PUBLIC, Access

MAX_LOCAL_SECONDS, MAX_LOCAL_EXPENSIVE_SECONDS = 3600.0, 600.0
"""Up to so many seconds of uncached audio are processed in this process, sooner than workers could start."""
TAPS: tuple[type[TapExtractor], ...] = (Fingerprint, Measures)
"""The extractors whose frames an archive's job stores for `audit`, from the embedding's decoding pass."""


class EmbeddedSegments(NamedTuple):
    """What `embed_segments` returns. `batch` and `observations` have a row for each of `segment_ids`."""

    segment_ids: np.ndarray
    """The requested segments that could be embedded, in the order of the request."""
    batch: EmbeddingBatch
    errors: dict[int, BadRecording]
    """By segment id, for the others."""
    observations: Observations


def embed_segments(
    job: Job,
    scan: Scan,
    segment_ids: np.ndarray,
    recognizer: Recognizer,
    *,
    model_access: Access = PUBLIC,
    observe: Literal["never", "store", "return"] = "store",
) -> EmbeddedSegments:
    """Embed the segments `segment_ids` of `scan`, computing only what the work directory of `job` lacks.

    A job may call this several times, also on segments that an earlier step has emitted. What `recognizer`
    has learned is stored within `model_access`. Unless `observe` is `never`, what `audit` needs is stored
    for the segments that are decoded anyway. With `return`, it is completed and returned.
    """
    rows = RowTable.in_file_order(scan, segment_ids)
    job.fit_workers(lambda: estimate_embedding_memory(recognizer, rows.seconds))

    def compute_embeddings() -> EmbeddedSegments:
        embedder = _Embedder(job, rows, recognizer)
        frames = embedder.store_frames(observe != "never")
        errors = {
            segment_id: error for member in frames.values() for segment_id, error in member.errors.items()
        }
        is_embedded = ~np.isin(rows.segment_ids, list(errors))
        observed = embedder.store_observations(is_embedded, frames) if observe == "return" else []
        for member in observed:
            errors = member.errors | errors
        good_ids = segment_ids[~np.isin(segment_ids, list(errors))]
        good_rows = rows.find_rows(good_ids)
        items = [
            embedder.add_items(system, frames, model_access).select(good_rows)
            for system in recognizer.systems
        ]
        targets = [ref for selection in items for ref in selection.refs]
        job.store_entries(
            embedder.graph,
            targets,
            embedder.is_expensive or count_audio_seconds(targets) <= MAX_LOCAL_SECONDS,
        )
        quality = frames[recognizer.systems[0].design.lead_extractor].quality[good_rows]
        batch = EmbeddingBatch([selection.load() for selection in items], quality)
        observations = {
            type(member.extractor): list(member.table.select(good_rows).load()) for member in observed
        }
        return EmbeddedSegments(good_ids, batch, errors, observations)

    return job.retry_damaged(compute_embeddings)


class _Embedder:
    def __init__(self, job: Job, rows: RowTable, recognizer: Recognizer) -> None:
        self.graph, self._job, self._rows, self._recognizer = Graph(job.store), job, rows, recognizer
        self.is_expensive = all(system.design.costly for system in recognizer.systems)
        """If so, the mappings are trivial beside the networks."""
        sample_rate = recognizer.systems[0].design.lead_extractor.sample_rate
        self._taps = [tap(sample_rate=sample_rate) for tap in TAPS] if recognizer.reads_audio else []
        has_embeddings = rows.scan.metadata.has_embeddings
        self._shards = sharding.Shards.create_single(
            sharding.GROUP_EMBEDDINGS if has_embeddings else sharding.GROUP_SEGMENTS
        )

    def store_frames(self, with_observers: bool) -> dict[Extractor, Frames]:
        """Return each extractor's frames. The observers' are stored in the same pass."""
        states, systems = {}, self._recognizer.systems
        for system in systems:
            for index, extractor in enumerate(system.design.extractors):
                states[extractor] = add_arrays(self.graph, NETWORK, system.group(f"{index}/extractor"))
        self._job.store_entries(self.graph, filter(None, states.values()))
        is_required = np.ones(len(self._rows), bool)
        extractors = sorted(states, key=lambda extractor: extractor != systems[0].design.lead_extractor)
        frames = {
            extractor: self._create_frames(extractor, is_required, states[extractor])
            for extractor in extractors
        }
        optional = self._create_observers(is_required, frames) if with_observers else []
        targets = add_frame_tasks(self.graph, frames.values(), optional)
        self._run_tasks(list(frames.values()), targets, frames)
        return frames

    def add_items(self, system: System, frames: dict[Extractor, Frames], model_access: Access) -> ItemTable:
        """Return what the back end of `system` takes, by row."""
        parts = []
        for index, part in enumerate(system.design.mapped_parts):
            mapping_state, projection_state = (
                add_arrays(self.graph, FITTED, system.group(f"{index}/{step}"), model_access)
                for step in ("mapping", "projection")
            )
            vectors = add_mapping(
                self.graph, part, list(filter(None, [mapping_state])), frames[part.extractor]
            )
            parts.append((vectors, part.projection, projection_state))
        return JoinedTable(parts) if parts else frames[system.design.lead_extractor].table

    def store_observations(self, is_required: np.ndarray, frames: dict[Extractor, Frames]) -> list[Frames]:
        """Return the observers' frames for the rows `is_required`, decoding only rows that lack them."""
        if observers := self._create_observers(is_required, frames):
            self._run_tasks(observers, add_frame_tasks(self.graph, observers), frames)
        return observers

    def _run_tasks(self, members: list[Frames], targets: list[Ref], frames: dict[Extractor, Frames]) -> None:
        """Store `targets` for `members`. A small job shares the recognizer's loaded networks."""
        is_costly = any(member.extractor.costly for member in members)
        limit = MAX_LOCAL_EXPENSIVE_SECONDS if is_costly else MAX_LOCAL_SECONDS
        is_small = count_audio_seconds(targets) <= limit
        for system in self._recognizer.systems if targets and is_small and self._job.starts_workers else ():
            for extractor, prepared in zip(system.design.extractors, system.prepared, strict=True):
                if state := frames[extractor].prepared:
                    self._job.seed_cache(state.key, prepared)
        store_frames(self._job, self.graph, members, targets, is_small)

    def _create_observers(self, is_required: np.ndarray, frames: dict[Extractor, Frames]) -> list[Frames]:
        """Return the frames of TAPS, and of the speaker screen if the recognizer has one."""
        observers = [self._create_frames(tap, is_required, None) for tap in self._taps]
        if screen := self._recognizer.screen:
            network = frames[screen.only(Network)]
            observers.append(self._create_frames(screen, is_required, network.state))
            observers[-1].prepared = network.prepared
        return observers

    def _create_frames(self, extractor: Extractor, is_required: np.ndarray, state: Ref | None) -> Frames:
        return Frames(self.graph, self._rows, self._shards, extractor, is_required, state)
