"""Shorten-compressed samples, decoded whole by desphere."""

import io

import numpy as np
from desphere.g711 import ALAW_TABLE, ULAW_TABLE
from desphere_native import shorten_to_pcm

from rkhs_dask.corpus.audio.formats import trailing
from rkhs_dask.corpus.audio.layout import truncated
from rkhs_dask.errors import BadRecording

MAX_SAMPLES = 1 << 27
"""Of all channels together: 2.3 hours of a two-channel call. desphere holds them all in memory."""
_MAGIC = b"ajkg"
_SPARE_FRAMES = 256
"""An encoder may fill up its last block."""
_ALAW_OR_ULAW, _PCM = 0x4C, 0x4A  # the byte that opens the sample type, 8 or 9 against 4 or 5
_ALAW_BYTES = np.argsort(ALAW_TABLE).astype(np.uint8)  # by rank


def check(head: bytes, samples: int) -> None:
    """Check a stream's first 8 bytes, and that its sample count is within the limit."""
    if len(head) < 8:
        raise BadRecording("truncated: it ends where its shorten stream should begin")
    if not head.startswith(_MAGIC):
        raise BadRecording("damaged: its header says shorten, but no shorten stream follows")
    if head[4] != 2:
        raise BadRecording(f"unsupported: shorten version {head[4]}; convert the file with sph2pipe")
    if samples > MAX_SAMPLES:
        raise BadRecording(
            f"{samples:,} samples are past the limit of {MAX_SAMPLES:,} for shorten; "
            "convert the file with sph2pipe"
        )


def _check_length(data: bytes, channels: int, frames: int) -> None:
    """desphere would decode all that the stream holds before anything could be compared with the header."""
    from rkhs_dask.corpus.audio.formats.shorten_length import measure  # imports numba

    limit = (frames + _SPARE_FRAMES) * channels
    samples, end = measure(np.frombuffer(data, np.uint8), limit)
    if samples > limit:
        raise BadRecording(f"damaged: its shorten stream holds more than its sample_count of {frames:,}")
    if not end:
        raise BadRecording("truncated or damaged: its shorten stream has no end")
    if trailing.holds(io.BytesIO(data), end, [_MAGIC + b"\2", b"NIST_1A", b"WAVEfmt "]):
        raise trailing.joined()


def decode(data: bytes, channels: int, frames: int) -> tuple[np.ndarray, str]:
    """Decompress a stream. Return the interleaved samples, and their coding as `Pcm` names it.

    A µ-law zero, which has two codes, always comes back as 0xFF.
    """
    _check_length(data, channels, frames)
    # desphere lacks A-law. Shorten stores each such sample's rank as it would store PCM, so it is relabelled.
    alaw = data[5] == _ALAW_OR_ULAW and data[6] >= 0x80
    if alaw:
        data = data[:5] + bytes([_PCM]) + data[6:]
    try:
        found, ulaw, pcm = shorten_to_pcm(data)
    except ValueError as error:
        raise BadRecording(f"truncated, damaged or unsupported shorten stream: {error}") from None
    if found != channels:
        raise BadRecording(f"damaged: its header has {channels} channels and its shorten stream {found}")
    samples = np.frombuffer(pcm, "<i2")
    if len(samples) < frames * channels:
        raise truncated(len(samples) // channels, frames, "samples")
    samples = samples[: frames * channels]
    if alaw:
        return _ALAW_BYTES[samples.clip(-128, 127) + 128], "alaw"
    if ulaw:
        codes = np.zeros(1 << 16, np.uint8)
        codes[ULAW_TABLE] = np.arange(256)
        return codes[samples], "ulaw"
    return samples, "<i2"
