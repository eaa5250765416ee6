"""The one path from recordings to decisions. Every command and Python call goes through it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rkhs_dask import quality
from rkhs_dask.calibration.base import Calibration
from rkhs_dask.calibration.builtin import BuiltinCalibration
from rkhs_dask.calibration.decision import (
    Decision,
    check_false_accept,
    decide_matches,
    decide_speakers,
    list_undecided,
)
from rkhs_dask.calibration.scored import Scored, Sides
from rkhs_dask.corpus.records import Intervals
from rkhs_dask.diarization.screen import SpeakerScreen
from rkhs_dask.errors import TooLittleSpeech, UserError
from rkhs_dask.extractors.base import Extractor
from rkhs_dask.inference.audio_input import Audio, extract_speech
from rkhs_dask.inference.diarizer import Diarizer
from rkhs_dask.inference.embeddings import Embedding, EmbeddingBatch, stack_items
from rkhs_dask.inference.gallery import Gallery
from rkhs_dask.inference.speaker_splitter import SpeakerSplitter
from rkhs_dask.inference.system import System
from rkhs_dask.settings import Arrays
from rkhs_dask.vector_math import squeeze_shape, to_numpy

MIN_SPEECH = 0.5
"""The default of `min_speech`, in seconds."""
SEARCH_CANDIDATES = 20_000
"""A search calibrates this many of its highest scores, unless more are requested. No other is accepted."""
UNCALIBRATED_NETWORK = (
    "the calibration that comes with rkhs-dask is for another network or front end; "
    "to calibrate this one, run the preset `neural` on labelled trials and export it"
)
UNCALIBRATED_VECTORS = (
    "the source holds only vectors, which have no calibration; for decisions, search the audio"
)
_TRIALS_PER_BLOCK = 1 << 18


@dataclass(frozen=True)
class Recognizer:
    """Embeds recordings, enrolls speakers, scores and decides. It is immutable, so threads may share it.

    A score is `offset` plus the sum of the systems' scores times their `weights`.
    """

    systems: Sequence[System]
    calibration: Calibration | None = None
    weights: Sequence[float] = (1.0,)
    offset: float = 0.0
    infers_gender: bool = False
    """Whether a speaker without a gender gets the nearer one, because all of dev's models had a gender."""
    diarizer: Diarizer | None = None
    splitter: SpeakerSplitter | None = None
    """For a model without a network. With neither, each channel is taken to have one speaker."""

    @property
    def reads_audio(self) -> bool:
        """Whether recordings are audio, and not only precomputed frames or embeddings."""
        return self.systems[0].design.lead_extractor.reads_audio

    @property
    def screen(self) -> SpeakerScreen | None:
        """The speaker screen, if recordings are diarized and the vectors are CAM++'s own."""
        system = self.systems[0]
        if not (self.diarizer and isinstance(self.calibration, BuiltinCalibration)):
            return None
        screen = system.design.lead_extractor.only(SpeakerScreen)
        return screen if screen.is_supported(system.prepared[0]) else None

    @property
    def gender_dependent_systems(self) -> list[int]:
        """The indices of the systems whose scores depend on a speaker's gender."""
        return [index for index, system in enumerate(self.systems) if set(system.pools.values()) != {"all"}]

    @property
    def uncalibrated_reason(self) -> str:
        """Why there is no decision if `calibration` is None."""
        return UNCALIBRATED_NETWORK if self.reads_audio else UNCALIBRATED_VECTORS

    def embed(
        self, recording: Audio, channel: int | None, min_speech: float, intervals: Intervals = ()
    ) -> EmbeddingBatch:
        """Return a batch of one `recording`. No extractor requires more than `min_speech` seconds of it.

        `channel` counts from 1. With `intervals`, only those parts of the audio are used. A stored embedding
        is checked, and returned as it is.
        """
        is_vector = isinstance(recording, np.ndarray) and self._takes_only_audio()
        if is_vector or isinstance(recording, Embedding):
            return self._import_embedding(recording)  # type: ignore[arg-type]
        extractors = [
            [_limit_min_speech(extractor, min_speech) for extractor in system.design.extractors]
            for system in self.systems
        ]
        pairs = list(zip(extractors, self.systems, strict=True))
        prepared = {
            extractor: state
            for parts, system in pairs
            for extractor, state in zip(parts, system.prepared, strict=True)
        }
        speech = extract_speech(recording, prepared, channel, intervals)
        items = [
            stack_items(system.embed([[speech[extractor].frames for extractor in parts]]), system.design)
            for parts, system in pairs
        ]
        lead_extractor = _limit_min_speech(self.systems[0].design.lead_extractor, min_speech)
        return EmbeddingBatch(items, speech[lead_extractor].quality[None])

    def load_networks(self) -> None:
        """Load the speaker networks now, so that several threads do not each load them."""
        for system in self.systems:
            system.prepared  # noqa: B018

    def describe_shortage(self, batch: EmbeddingBatch, min_speech: float) -> str | None:
        """Return a message if the audio of `batch` has under `min_speech` seconds of speech in total."""
        seconds = float(batch.quality[:, quality.SECONDS].sum())
        is_short = self.reads_audio and round(seconds, 4) < min_speech
        return f"too little speech: {seconds:.2f} s, and {min_speech:g} s are needed" if is_short else None

    def check_duration(self, name: str, batch: EmbeddingBatch, min_speech: float) -> None:
        """Raise `TooLittleSpeech` about `name` if `describe_shortage` has a message."""
        if shortage := self.describe_shortage(batch, min_speech):
            raise TooLittleSpeech(f"{name}: {shortage}")

    def enroll(self, batch: EmbeddingBatch, gender: str | None = None) -> Arrays:
        """Return the speaker of `batch`: a row under each system's index, the `gender` and the `quality`."""
        if not gender and self.infers_gender and (indices := self.gender_dependent_systems):
            gender = self.systems[indices[0]].nearer_gender(batch.items[indices[0]])
        rows = {
            str(index): system.enrol(batch.items[index], gender or "all")
            for index, system in enumerate(self.systems)
        }
        return rows | {"gender": np.array(gender or "all"), "quality": quality.pooled(batch.quality)}

    def score(self, gallery: Gallery, tests: EmbeddingBatch) -> np.ndarray:
        """Return the (speakers, tests) scores."""
        scores = np.full((len(gallery.names), len(tests.quality)), self.offset)
        for index, (system, weight) in enumerate(zip(self.systems, self.weights, strict=True)):
            scores += weight * system.score(
                gallery.arrays[str(index)], gallery.arrays["gender"], tests.items[index]
            )
        if not np.isfinite(scores).all():
            raise UserError("the recording's values are too extreme to be scored")
        return scores

    def create_trials(
        self, gallery: Gallery, tests: EmbeddingBatch, scores: np.ndarray | None = None
    ) -> Scored:
        """Return all trials as calibration takes them, test by test. `scores` is the result of `score`."""
        scores = self.score(gallery, tests) if scores is None else scores
        test, model = np.indices(scores.shape[::-1]).reshape(2, -1)
        embeddings = None
        if self.calibration and self.calibration.uses_embeddings:  # a cosine model starts with its embedding
            embeddings = gallery.arrays["0"][:, : tests.items[0].shape[1]], tests.items[0]
        return Scored(
            scores.T.ravel(), Sides(gallery.arrays["quality"], tests.quality, model, test, embeddings)
        )

    def decide(
        self,
        gallery: Gallery,
        tests: EmbeddingBatch,
        false_accept: float | None = None,
        speaker_count: int = 1,
    ) -> Iterator[list[Decision]]:
        """Yield, for each test, a decision for each speaker, best first. At most the first is accepted.

        `false_accept` is the share of strangers' recordings that may be accepted as any of the speakers.
        Each test is one of the `speaker_count` speakers of its recording.
        """
        check_false_accept(false_accept)
        rows, block_size = range(len(tests.quality)), _TRIALS_PER_BLOCK // len(gallery.names) + 1
        for block in (tests.select(rows[start : start + block_size]) for start in rows[::block_size]):
            if self.calibration:
                yield from decide_speakers(
                    self.calibration,
                    gallery.names,
                    self.create_trials(gallery, block),
                    false_accept,
                    speaker_count,
                )
            else:
                for scores in self.score(gallery, block).T:
                    yield list_undecided(gallery.names, scores, self.uncalibrated_reason)

    def search(
        self, speaker: Arrays, tests: EmbeddingBatch, recordings: np.ndarray, limit: int
    ) -> list[tuple[int, Decision]]:
        """Return decisions on `speaker` for the best `limit` recordings, and for all accepted ones.

        `recordings` (tests,) numbers the recording of each of `tests`, or is -1 to exclude it. Each decision
        comes with the row of the recording's likeliest speaker.
        """
        gallery, rows = Gallery.from_mapping({"": speaker}), np.flatnonzero(recordings >= 0)
        if not len(rows):
            return []
        (scores,), speaker_counts = self.score(gallery, tests), np.bincount(recordings[rows])
        count = min(len(rows), max(limit * int(speaker_counts.max()), SEARCH_CANDIDATES))
        rows = rows[np.sort(np.argpartition(-scores[rows], count - 1)[:count])]

        def select_best(priorities: np.ndarray) -> np.ndarray:
            order = rows[np.lexsort([-scores[rows], -priorities])]
            return np.sort(order[np.unique(recordings[order], return_index=True)[1]])

        def create_trials() -> Scored:
            return self.create_trials(gallery, tests.select(rows), scores[None, rows])

        if len(set(recordings[rows].tolist())) < len(rows):
            calibration = self.calibration
            rows = select_best(
                calibration.compute_evidence(create_trials()).unbounded_llrs if calibration else scores[rows]
            )
        names, counts = list(map(str, rows.tolist())), speaker_counts[recordings[rows]]
        if self.calibration:
            archive_size = int(np.count_nonzero(speaker_counts))
            decisions = decide_matches(self.calibration, names, create_trials(), archive_size, limit, counts)
        else:
            decisions = list_undecided(names, scores[rows], self.uncalibrated_reason, limit)
        return [(int(decision.name), decision) for decision in decisions]

    def get_vectors(self, batch: EmbeddingBatch, whitened: bool = False) -> np.ndarray:
        """Return the (recordings, size) vectors of all systems; or `whitened`, to compare by cosine."""
        self._check_has_vectors()
        parts = [
            system.whitened(vectors) if whitened else vectors
            for system, vectors in zip(self.systems, batch.items, strict=True)
        ]
        if len(parts) == 1:
            return parts[0]
        return np.hstack(
            [part / np.sqrt(np.vecdot(part, part).mean()) if whitened else part for part in parts]
        )

    def get_vector_size(self) -> int:
        """Return the length of the vectors of `get_vectors`."""
        self._check_has_vectors()
        return sum(system.design.size() for system in self.systems)

    def _check_has_vectors(self) -> None:
        if not all(system.design.mapped_parts for system in self.systems):
            raise UserError("this model scores frames, and has no vectors; use a network, or another model")

    def _takes_only_audio(self) -> bool:
        return all(extractor.reads_audio for system in self.systems for extractor in system.design.extractors)

    def _import_embedding(self, embedding: Embedding | np.ndarray) -> EmbeddingBatch:
        """Invert `get_vectors`. A bare vector is assumed to be of the calibration's typical quality."""
        self._check_has_vectors()
        if isinstance(embedding, np.ndarray):
            typical = self.calibration.get_typical_quality() if self.calibration else quality.of_length(4)
            embedding = Embedding(embedding, typical)
        ends = np.cumsum([system.design.size() for system in self.systems])
        vector, measures = to_numpy(embedding.vector), to_numpy(embedding.quality)
        if squeeze_shape(vector.shape) not in ((ends[-1],), (1, ends[-1])) or vector.dtype.kind != "f":
            raise UserError(
                f"an embedding of this model has {ends[-1]:,} floats, not {vector.dtype} of shape "
                f"{vector.shape}. Samples go in a pair with their rate: (samples, rate)"
            )
        if not (np.isfinite(vector).all() and vector.any()):
            raise UserError("the embedding is zero, or not finite")
        if measures.shape != (quality.WIDTH,) or not np.isfinite(measures).all():
            raise UserError(
                f"an embedding's `quality` has {quality.WIDTH} finite values, as `embed` returns them"
            )
        items = np.split(vector.astype(np.float32).reshape(1, -1), ends[:-1], axis=1)
        return EmbeddingBatch(items, measures.astype(np.float32)[None])


def _limit_min_speech(extractor: Extractor, min_speech: float) -> Extractor:
    """Return `extractor`, with its setting `min_speech` lowered to at most `min_speech`."""
    is_stricter = getattr(extractor, "min_speech", 0) > min_speech
    return extractor.replace(min_speech=min_speech) if is_stricter else extractor
