"""Opus in any container, repacked as Ogg for libsndfile, so that the same packets give the same samples.

FFmpeg's Opus decoder leaves images of narrowband speech above 4 kHz, which changes a speaker embedding.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np
import soundfile

from rkhs_dask.corpus.audio.layout import BLOCK, check_hours
from rkhs_dask.errors import BadRecording

CLOCK_RATE = 48_000
_DECODER_RATES = (8000, 12_000, 16_000, 24_000, CLOCK_RATE)
_RATE_FIELD = slice(12, 16)
"""The bytes of the encoder's input rate in the identification header (RFC 7845, section 5.1)."""
_FRAME_SAMPLES = [480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4
"""At CLOCK_RATE, for each configuration number of a packet's first byte (RFC 6716, section 3.1)."""


def get_decoder_rate(header: bytes) -> int:
    """Return the rate at which libsndfile decodes the stream: the lowest that covers its input rate."""
    input_rate = int.from_bytes(header[_RATE_FIELD], "little") or CLOCK_RATE
    return next((rate for rate in _DECODER_RATES if rate >= input_rate), CLOCK_RATE)


def decode_packets(track: Any, packets: Iterable[Any]) -> Iterator[np.ndarray]:
    """Yield float32 (frames, channels) blocks for the PyAV `packets` of the Opus `track`."""
    with TemporaryFile() as file:
        _write_ogg(track, packets, file)
        file.seek(0)
        try:
            with soundfile.SoundFile(file) as sound:
                while len(block := sound.read(BLOCK // sound.channels, "float32", always_2d=True)):
                    yield block.clip(-1, 1, out=block)
        except soundfile.LibsndfileError as error:
            raise BadRecording(f"truncated or damaged: {error.error_string}") from None


def _write_ogg(track: Any, packets: Iterable[Any], file: BinaryIO) -> None:
    import av

    header = bytearray(track.codec_context.extradata)
    header[_RATE_FIELD] = get_decoder_rate(bytes(header)).to_bytes(4, "little")
    with av.open(file, "w", format="ogg") as container:
        stream = container.add_stream_from_template(track)
        stream.codec_context.extradata = bytes(header)
        position = -stream.codec_context.initial_padding  # the muxer adds it to every time
        for packet in packets:
            if sample_count := _count_samples(bytes(packet)):
                # Other containers round their times to milliseconds, and libsndfile needs exact ones.
                packet.stream, packet.time_base = stream, Fraction(1, CLOCK_RATE)
                packet.pts = packet.dts = position
                packet.duration = max(sample_count - _count_end_padding(packet), 1)
                container.mux(packet)
                check_hours(position := position + sample_count, CLOCK_RATE)


def _count_samples(packet: bytes) -> int:
    """Return a packet's duration at CLOCK_RATE, or 0 if it is empty."""
    if not packet:
        return 0
    frame_count = (1, 2, 2, int.from_bytes(packet[1:2]) & 63)[packet[0] & 3]
    return frame_count * _FRAME_SAMPLES[packet[0] >> 3]


def _count_end_padding(packet: Any) -> int:
    """Return how many samples the container says to discard from the end of `packet`."""
    if not packet.has_sidedata("skip_samples"):
        return 0
    return int.from_bytes(bytes(packet.get_sidedata("skip_samples"))[4:8], "little")
