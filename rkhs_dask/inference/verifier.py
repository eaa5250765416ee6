"""`Verifier`: enrolling, verifying and identifying speakers."""

import logging
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from threading import Lock

import numpy as np

from rkhs_dask.calibration.coverage import REASONS
from rkhs_dask.calibration.decision import Decision
from rkhs_dask.calibration.scored import Sides
from rkhs_dask.corpus.audio.objects import split_annotations
from rkhs_dask.errors import ModelReplaced, TooLittleSpeech, UserError
from rkhs_dask.inference.audio_input import Audio, buffer_recording, get_recording_name
from rkhs_dask.inference.embeddings import Embedding, EmbeddingBatch
from rkhs_dask.inference.model_format import open_recognizer
from rkhs_dask.inference.network_recognizer import (
    NetworkName,
    load_network_recognizer,
    save_network_recognizer,
)
from rkhs_dask.inference.recognizer import MIN_SPEECH, Recognizer
from rkhs_dask.inference.segmentation_loader import SegmentationName
from rkhs_dask.inference.shared_speaker import select_shared_speaker
from rkhs_dask.inference.speaker_store import FileSpeakerStore, MemorySpeakerStore, SpeakerStore
from rkhs_dask.inference.track_batch import decide_recording, embed_speakers, export_speakers
from rkhs_dask.storage.model_file import ModelFile, check_name

MAX_ATTEMPTS = 20
"""A call is repeated this often at most, if the model file is replaced each time while it runs."""
_GENDERS = {"m": "m", "male": "m", "f": "f", "female": "f"}

log = logging.getLogger("rkhs_dask")


class Verifier:
    """A recognizer with enrolled speakers. Threads may share it.

    With `path`, it opens a model file and keeps the speakers there. If that file is replaced, the next call
    uses the new model. `allow_modules` names the modules that the file may import components from.
    Without `path`, it starts empty with `network` (by default CAM++), and keeps the speakers in memory
    until `save` is called. Each recording is diarized with the network `segmentation`: by default the model
    file's, or else pyannote's from the hub.

    A test, or an enrollment as a whole, with less than `min_speech` seconds of speech raises `UserError`.
    `channel` picks a channel, counted from 1. `false_accept` is the share of strangers' recordings that may
    be accepted; without it, the calibration's threshold applies.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        network: NetworkName = None,
        front_end: str | None = None,
        segmentation: SegmentationName = None,
        min_speech: float = MIN_SPEECH,
        allow_modules: Collection[str] = (),
    ) -> None:
        if path is not None and (network is not None or front_end is not None):
            raise UserError("a model file has its own network: give `path`, or `network` and `front_end`")
        self._min_speech, self._allow_modules, self._lock = min_speech, allow_modules, Lock()
        self._segmentation = segmentation
        self._state: tuple[Recognizer, SpeakerStore] = (
            (load_network_recognizer(network, front_end, segmentation=segmentation), MemorySpeakerStore())
            if path is None
            else self._open(Path(path))
        )

    @property
    def names(self) -> list[str]:
        """The enrolled speakers."""
        return self._run(lambda _, store: store.list_names())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a verifier that started empty, with its speakers, to the new model file `path`."""
        recognizer, store = self._get_state()
        if not isinstance(store, MemorySpeakerStore):
            raise UserError("this verifier has a model file, which holds every change already")
        save_network_recognizer(Path(path), recognizer, *store.export())

    def embed(self, recording: Audio, *, channel: int | None = None) -> Embedding:
        """Return the embedding of `recording`, which the other methods take in place of the audio.

        Of several speakers, its `vector` is that of the one who speaks most.
        """
        recording = buffer_recording(recording)

        def embed(recognizer: Recognizer, _: SpeakerStore) -> Embedding:
            return export_speakers(
                recognizer, embed_speakers(recognizer, recording, channel, self._min_speech)
            )

        return self._run(embed)

    def enroll(
        self,
        name: str,
        *recordings: Audio,
        gender: str | None = None,
        channel: int | None = None,
        speaker: int | None = None,
        replace: bool = False,
    ) -> str | None:
        """Add the speaker `name`. Return the gender that was used, if the system depends on it.

        The recordings must share exactly one speaker. In those that have several, `speaker` picks one by
        the number that `diarize` gives.
        A recording that is too short to use is left out, with a warning. If all of dev's models had a gender
        and `gender` is None, it is inferred from the voice.
        """
        check_name(name)
        if not recordings:
            raise UserError(f"{name!r} needs at least one recording")
        if gender is not None and gender.lower() not in _GENDERS:
            raise UserError(f"the gender is m or f, not {gender!r}")
        buffered = list(map(buffer_recording, recordings))
        sources = [*recordings, *(split_annotations(recording)[0] for recording in buffered)]

        def enroll(recognizer: Recognizer, store: SpeakerStore) -> str | None:
            batch = self._embed_enrollment(recognizer, buffered, channel, speaker)
            recognizer.check_duration(f"the recordings of {name!r}", batch, self._min_speech)
            arrays = recognizer.enroll(batch, gender and _GENDERS[gender.lower()])
            store.add({name: arrays}, replace, sources)
            if reason := _find_undecided_reason(recognizer, arrays["quality"]):
                log.warning("%s will get no decision on recordings like these: %s", name, reason)
            used_gender = str(arrays["gender"])
            return used_gender if recognizer.gender_dependent_systems and used_gender != "all" else None

        return self._run(enroll)

    def remove(self, name: str) -> None:
        """Delete the speaker `name`."""
        self._run(lambda _, store: store.remove(name))

    def verify(
        self, name: str, recording: Audio, *, channel: int | None = None, false_accept: float | None = None
    ) -> Decision:
        """Decide whether `name` speaks in `recording`."""
        return self._decide([name], recording, channel, false_accept)[0]

    def identify(
        self, recording: Audio, *, channel: int | None = None, false_accept: float | None = None
    ) -> list[Decision]:
        """Return a decision for every enrolled speaker, best first.

        At most one is accepted for each speaker in `recording`.
        """
        return self._decide(None, recording, channel, false_accept)

    def _decide(
        self, names: list[str] | None, recording: Audio, channel: int | None, false_accept: float | None
    ) -> list[Decision]:
        recording = buffer_recording(recording)

        def decide(recognizer: Recognizer, store: SpeakerStore) -> list[Decision]:
            gallery = store.load_gallery(names)
            test = embed_speakers(recognizer, recording, channel, self._min_speech)
            recognizer.check_duration(get_recording_name(recording), test.batch, self._min_speech)
            return decide_recording(recognizer, gallery, test, false_accept)

        return self._run(decide)

    def _run[Result](self, operation: Callable[[Recognizer, SpeakerStore], Result]) -> Result:
        """Call `operation` with a recognizer and a store of one and the same model."""
        for _ in range(MAX_ATTEMPTS - 1):
            try:
                return operation(*self._get_state())
            except ModelReplaced:
                continue
        return operation(*self._get_state())

    def _get_state(self) -> tuple[Recognizer, SpeakerStore]:
        with self._lock:
            if isinstance(store := self._state[1], FileSpeakerStore) and store.file.is_replaced():
                self._state = self._open(store.file.path)
            return self._state

    def _open(self, path: Path) -> tuple[Recognizer, SpeakerStore]:
        recognizer = open_recognizer(file := ModelFile(path), self._allow_modules, self._segmentation)
        return recognizer, FileSpeakerStore(file, recognizer.systems)

    def _embed_enrollment(
        self, recognizer: Recognizer, recordings: Sequence[Audio], channel: int | None, speaker: int | None
    ) -> EmbeddingBatch:
        batches, names, errors = [], [], []
        for recording in recordings:
            try:
                batches.append(embed_speakers(recognizer, recording, channel, self._min_speech))
                names.append(get_recording_name(recording))
            except TooLittleSpeech as error:
                errors.append(error)
        if not batches:
            raise errors[0]
        for cause in errors:
            log.warning("enrolling without %s", cause)
        return select_shared_speaker(recognizer, batches, names, speaker)


def _find_undecided_reason(recognizer: Recognizer, quality: np.ndarray) -> str:
    """Return why a trial with `quality` on both sides would get no decision, or an empty string."""
    if not recognizer.calibration:
        return recognizer.uncalibrated_reason
    sides = Sides(quality[None], quality[None], np.zeros(1, int), np.zeros(1, int))
    return REASONS[recognizer.calibration.coverage.find_reasons(sides)[0]]
