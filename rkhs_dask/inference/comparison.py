"""`compare`: whether two recordings are of one speaker, with no corpus and no config."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from rkhs_dask.calibration.decision import Decision
from rkhs_dask.inference.audio_input import Audio, buffer_recording, get_recording_name
from rkhs_dask.inference.gallery import Gallery
from rkhs_dask.inference.network_recognizer import NetworkName, load_network_recognizer
from rkhs_dask.inference.recognizer import MIN_SPEECH
from rkhs_dask.inference.segmentation_loader import SegmentationName
from rkhs_dask.inference.track_batch import TrackBatch, decide_tracks, embed_speakers, rank_decision

SEVERAL_SPEAKERS = (
    "there are several speakers, and a match between two of them does not make the recordings one person's"
)


@dataclass(frozen=True)
class SpeakerMatch:
    """A speaker who is in both recordings. Each pair has the value for the first, and for the second."""

    speakers: tuple[int, int]
    """The speaker's numbers, from 1, as `diarize` gives them."""
    segments: tuple[tuple[tuple[float, float], ...], tuple[tuple[float, float], ...]]
    score: float
    llr: float


@dataclass(unsafe_hash=True)
class Comparison(Decision):
    """The decision on the likeliest pair of speakers. `accept` is true only if each recording has one."""

    speaker_counts: tuple[int, int] = (1, 1)
    matches: tuple[SpeakerMatch, ...] = field(default=(), compare=False)


def compare(
    a: Audio,
    b: Audio,
    network: NetworkName = None,
    *,
    front_end: str | None = None,
    precision: str = "int8",
    segmentation: SegmentationName = None,
    channel: int | None = None,
    false_accept: float | None = None,
    min_speech: float = MIN_SPEECH,
) -> Comparison:
    """Decide whether recordings `a` and `b` are of one speaker, as `Verifier` would with `a` enrolled.

    `network` is an ONNX file, a directory or a hub name; by default, CAM++ is fetched from the hub. For any
    other network there is a score and no decision. `precision` is `int8` or `float32`. If the network
    `segmentation` finds several speakers in a recording, `matches` says which of them are in both.
    """
    recognizer = load_network_recognizer(network, front_end, precision, segmentation)

    def embed(recording: Audio) -> TrackBatch:
        speakers = embed_speakers(recognizer, recording, channel, min_speech)
        recognizer.check_duration(get_recording_name(recording), speakers.batch, min_speech)
        return speakers

    recognizer.load_networks()
    a, b = buffer_recording(a), buffer_recording(b)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(embed, [a, b])
    counts = len(first.tracks), len(second.tracks)
    gallery = Gallery.from_mapping(
        {str(row): recognizer.enroll(first.batch.select([row])) for row in range(counts[0])}
    )
    by_track = [
        min(decisions, key=rank_decision)
        for decisions in decide_tracks(recognizer, gallery, second, false_accept)
    ]
    matches = tuple(
        SpeakerMatch(
            (first.tracks[int(decision.name)].number, track.number),
            (first.tracks[int(decision.name)].segments, decision.segments),
            decision.score,
            decision.llr,
        )
        for track, decision in zip(second.tracks, by_track, strict=True)
        if decision.accept
    )
    fields: dict[str, Any] = vars(min(by_track, key=rank_decision)) | {"name": get_recording_name(a)}
    if matches and counts != (1, 1):
        fields |= {"accept": False, "undecided": SEVERAL_SPEAKERS}
    return Comparison(**fields, speaker_counts=counts, matches=matches)
