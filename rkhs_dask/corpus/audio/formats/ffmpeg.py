"""AAC, WebM, AMR, WMA, MP3 that states no length, and the sound of video files: FFmpeg, through PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from rkhs_dask.corpus.audio.formats import opus, trailing
from rkhs_dask.corpus.audio.layout import BLOCK, Layout, check_hours
from rkhs_dask.errors import BadRecording

DEMUXERS = "mov,matroska,asf,avi,flv,mpeg,mpegts,aac,ac3,amr,mp3,wav,ogg"
"""No playlists, which would make FFmpeg open other files and URLs."""
MISSING_SECONDS = 0.25
"""A stream may end this much before its stated length. Codecs pad, and containers round."""
BAD_PACKETS, BAD_SHARE = 10, 0.05
"""A file is damaged if more packets than both of these cannot be decoded. A tag among them causes a few."""
_UNREADABLE = (
    "unsupported, truncated or damaged (WAV, SPHERE, FLAC, Ogg, MP3, MP4, WebM, AMR and WMA are read)"
)


@contextmanager
def _open(file: BinaryIO) -> Iterator[tuple[Any, Any]]:
    """Yield the container, and the sound track that a player would take."""
    import av

    cause = _UNREADABLE
    file.seek(0)
    try:
        options = {"format_whitelist": DEMUXERS}
        with av.open(file, "r", container_options=options) as container:
            cause = "truncated or damaged"
            tracks = [track for track in container.streams.audio if track.codec_context]
            if not tracks:
                raise BadRecording("it has no sound track that can be decoded")
            yield container, max(tracks, key=lambda t: bool(t.disposition & av.stream.Disposition.default))
    except av.FFmpegError as error:
        raise BadRecording(f"{cause}: {error.strerror}") from None


def layout(file: BinaryIO, size: int) -> Layout:
    """Read a file's header. Where it states no length, the durations of its packets are added up."""
    with _open(file) as (container, track):
        rate, channels = track.codec_context.sample_rate, track.codec_context.layout.nb_channels
        if not (rate and channels):
            raise BadRecording(_UNREADABLE)
        if _is_opus(track):
            rate = opus.get_decoder_rate(track.codec_context.extradata)
        stated = _stated_seconds(container, track)
        seconds = stated or sum(packet.duration or 0 for packet in container.demux(track)) * track.time_base
        # These two stop at the end of the first of two joined files. A video is not worth searching.
        indexed = container.format.name.startswith(("mov", "asf")) and not container.streams.video
    read = partial(_read, rate, channels, stated, indexed)
    return Layout(rate, channels, round(seconds * rate), read, seekable=False)


def _stated_seconds(container: Any, track: Any) -> float:
    """The track's length if the header has it, and otherwise 0: FFmpeg then guesses from the bit rate."""
    kind = container.format.name.partition(",")[0]
    if kind == "mov" and track.duration:
        return float(track.duration * track.time_base)
    if kind in ("matroska", "flv") and len(container.streams) == 1 and container.duration:
        return float(container.duration / 1e6)
    return 0.0


def _is_opus(track: Any) -> bool:
    return bool(track.codec_context.name == "opus" and track.codec_context.extradata)


def _read(
    rate: int, channels: int, stated: float, indexed: bool, file: BinaryIO, first: int, stop: int
) -> Iterator[np.ndarray]:
    file.seek(0)
    head = file.read(16)
    if indexed and trailing.holds(file, 16, [head[4:12] if head[4:8] == b"ftyp" else head]):
        raise trailing.joined()
    with _open(file) as (container, track):
        total, end_time = 0, 0.0

        def demux() -> Iterator[Any]:
            nonlocal end_time
            for packet in container.demux(track):
                if packet.pts is not None:
                    end_time = float((packet.pts + (packet.duration or 0)) * track.time_base)
                yield packet

        for block in (
            opus.decode_packets(track, demux())
            if _is_opus(track)
            else _decode(track, demux(), rate, channels)
        ):
            check_hours(total := total + len(block), rate)
            yield block
        if (reached := max(total / rate, end_time)) < stated - MISSING_SECONDS:
            raise BadRecording(f"truncated: its header promises {stated:.2f} s and it holds {reached:.2f}")
        if not total:
            raise BadRecording("empty: it holds no samples")


def _decode(track: Any, packets: Iterable[Any], rate: int, channels: int) -> Iterator[np.ndarray]:
    """Yield float32 (frames, channels) blocks from FFmpeg's decoder."""
    import av

    queue, to_floats = av.AudioFifo(), av.AudioResampler("flt")
    for frame in _frames(track, packets):
        if (frame.sample_rate, frame.layout.nb_channels) != (rate, channels):
            raise BadRecording("its sample rate or its number of channels changes midway; split it")
        frame.pts = None  # the queue refuses gaps in time
        queue.write(frame)
        if queue.samples >= BLOCK // channels:
            yield _samples(to_floats.resample(queue.read()), channels)
    if queue.samples:
        yield _samples(to_floats.resample(queue.read()), channels)


def _frames(track: Any, packets: Iterable[Any]) -> Iterator[Any]:
    """Decode a track. A packet that cannot be decoded becomes silence, so that later times stay right."""
    import av

    packet_count = bad = 0
    last = None
    for packet in packets:
        packet_count += 1
        try:
            for last in packet.decode():
                yield last
        except av.FFmpegError:
            bad += 1
            if last is not None:
                silence = av.AudioFrame(last.format.name, last.layout, last.samples)
                silence.sample_rate, silence.time_base = last.sample_rate, last.time_base
                for plane in silence.planes:
                    plane.update(bytes(plane.buffer_size))
                yield silence
    # FFmpeg does not decode the comfort noise that AMR sends in pauses.
    if bad > max(BAD_PACKETS, BAD_SHARE * packet_count) and not track.codec_context.name.startswith("amr"):
        raise BadRecording(f"damaged: {bad:,} of its {packet_count:,} packets cannot be decoded")


def _samples(frames: list[Any], channels: int) -> np.ndarray:
    block = np.hstack([frame.to_ndarray() for frame in frames]).reshape(-1, channels)
    if not np.isfinite(block).all():
        raise BadRecording("it holds NaN or infinite samples")
    return block.clip(-1, 1, out=block)  # lossy codecs overshoot
