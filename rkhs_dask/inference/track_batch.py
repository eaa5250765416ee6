"""Embedding each speaker of a recording apart, and deciding on a recording by its speakers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rkhs_dask.calibration.decision import Decision
from rkhs_dask.corpus.audio.objects import is_audio_object
from rkhs_dask.diarization.speakers import CountLimits
from rkhs_dask.diarization.tracks import WHOLE_TRACK, Track, list_sides
from rkhs_dask.errors import BadRecording, ChannelsDiffer, UserError
from rkhs_dask.inference.audio_input import Audio, buffer_recording
from rkhs_dask.inference.embeddings import Embedding, EmbeddingBatch
from rkhs_dask.inference.gallery import Gallery
from rkhs_dask.inference.recognizer import Recognizer


class TrackBatch(NamedTuple):
    """The speakers of one recording. `batch` has a row for each of `tracks`."""

    batch: EmbeddingBatch
    tracks: Sequence[Track]


def embed_speakers(
    recognizer: Recognizer, recording: Audio, channel: int | None, min_speech: float
) -> TrackBatch:
    """Diarize `recording`, and embed each speaker. A recording of one speaker is embedded whole."""
    if isinstance(recording, Embedding):
        return _import_speakers(recognizer, recording)
    recording, tracks = buffer_recording(recording), []
    if recognizer.diarizer and is_audio_object(recording):
        tracks = recognizer.diarizer.find_tracks(recording, channel, CountLimits())
    elif recognizer.splitter and is_audio_object(recording):
        tracks = recognizer.splitter.find_tracks(recording, channel)
    try:
        return embed_tracks(recognizer, recording, tracks or [WHOLE_TRACK], channel, min_speech)
    except ChannelsDiffer as error:
        return embed_tracks(
            recognizer, recording, list_sides(WHOLE_TRACK, error.channel_count), None, min_speech
        )


def export_speakers(recognizer: Recognizer, speakers: TrackBatch) -> Embedding:
    """Return `speakers` in the form that users store, in order of decreasing talk time."""
    order = np.argsort([-track.seconds for track in speakers.tracks], kind="stable")
    vectors, qualities = recognizer.get_vectors(speakers.batch)[order], speakers.batch.quality[order]
    turns = [np.insert(speakers.tracks[row].turns, 0, index, axis=1) for index, row in enumerate(order)]
    return Embedding(vectors[0], qualities[0], vectors[1:], qualities[1:], np.concatenate(turns))


def _import_speakers(recognizer: Recognizer, embedding: Embedding) -> TrackBatch:
    """Invert `export_speakers`."""
    turns = np.asarray(embedding.turns)
    if len(embedding.other_vectors) != len(embedding.other_qualities) or turns.shape[1:] != (3,):
        raise UserError(
            "an embedding's `other_vectors`, `other_qualities` and `turns` must be as `embed` returns them"
        )
    speakers = [embedding, *map(Embedding, embedding.other_vectors, embedding.other_qualities, strict=True)]
    return TrackBatch(
        EmbeddingBatch.concatenate([recognizer.embed(speaker, None, 0) for speaker in speakers]),
        [Track(turns[turns[:, 0] == index, 1:], number=index + 1) for index in range(len(speakers))],
    )


def embed_tracks(
    recognizer: Recognizer, recording: Audio, tracks: Sequence[Track], channel: int | None, min_speech: float
) -> TrackBatch:
    """Embed those `tracks` of `recording` that hold a voice. Raise the first error if none does."""
    batches, embedded, errors = [], [], []
    for track in tracks:
        track_channel = channel if track.channel is None else track.channel + 1
        try:
            batches.append(recognizer.embed(recording, track_channel, min_speech, track.sample_intervals))
            embedded.append(track)
        except BadRecording as error:
            if error.transient:
                raise
            errors.append(error)
    if not batches:
        raise errors[0]
    return TrackBatch(EmbeddingBatch.concatenate(batches), embedded)


def decide_tracks(
    recognizer: Recognizer, gallery: Gallery, test: TrackBatch, false_accept: float | None
) -> list[list[Decision]]:
    """Return, for each speaker of `test`, a decision for each speaker of `gallery`, best first.

    The decisions allow for the number of speakers in `test`. No name is accepted for two of them.
    """
    count = len(test.tracks)
    by_track = list(recognizer.decide(gallery, test.batch, false_accept, count))
    for track, decisions in zip(test.tracks, by_track, strict=True):
        segments = track.segments
        for decision in decisions:
            decision.segments, decision.speaker_count = segments, count
    accepted_names = set[str]()
    for best in sorted((decisions[0] for decisions in by_track), key=rank_decision):
        best.accept = best.accept and best.name not in accepted_names
        accepted_names |= {best.name} if best.accept else set()
    return by_track


def decide_recording(
    recognizer: Recognizer, gallery: Gallery, test: TrackBatch, false_accept: float | None
) -> list[Decision]:
    """Return, for each speaker of `gallery`, the decision on the likeliest speaker of `test`, best first."""
    by_track = decide_tracks(recognizer, gallery, test, false_accept)
    if len(by_track) == 1:
        return by_track[0]
    by_name: dict[str, Decision] = {}
    for decision in sorted((decision for decisions in by_track for decision in decisions), key=rank_decision):
        by_name.setdefault(decision.name, decision)
    return list(by_name.values())


def rank_decision(decision: Decision) -> tuple[bool, bool, float, float]:
    """Return a sort key that puts accepted decisions first, and open ones before rejections."""
    return not decision.accept, not decision.undecided, -decision.llr, -decision.score
