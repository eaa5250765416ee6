"""Write NIST SPHERE files for tests, plain or shorten-compressed."""

import io

import numpy as np
import soundfile

SHORTEN_TYPES = {"pcm": 5, "ulaw": 8, "alaw": 9}


def write_sphere(
    path, samples, rate=8000, *, coding="pcm", order="<", shorten=False, header_bytes=1024, lines=(), **fields
):
    """Write int16 (frames[, channels]) samples, and return them as a decoder must give them back.

    `lines` go into the header as they are. `fields` replace header fields; None leaves one out.
    """
    samples = np.asarray(samples, np.int16).reshape(len(samples), -1)
    stored, decoded = (samples.astype(f"{order}i2"), samples) if coding == "pcm" else _g711(samples, coding)
    fields = {
        "channel_count": samples.shape[1],
        "sample_count": len(samples),
        "sample_rate": rate,
        "sample_n_bytes": stored.itemsize,
        "sample_byte_format": "1" if coding != "pcm" else "01" if order == "<" else "10",
        "sample_coding": coding + (",embedded-shorten-v2.00" if shorten else ""),
        "sample_checksum": int(stored.sum(dtype=np.int64)) % 65536,
    } | fields
    body = _shorten(stored, coding) if shorten else stored.tobytes()
    path.write_bytes(header(fields, header_bytes, lines) + body)
    return decoded


def header(fields, size=1024, lines=()):
    typed = [
        f"{name} -s{len(value)} {value}" if isinstance(value, str) else f"{name} -i {value}"
        for name, value in fields.items()
        if value is not None
    ]
    return b"\n".join([b"NIST_1A", b"%7d" % size, *lines, *map(str.encode, typed), b"end_head\n"]).ljust(size)


def _g711(samples, coding):
    raw = {"format": "RAW", "subtype": coding.upper(), "samplerate": 8000}
    file = io.BytesIO()
    soundfile.write(file, samples, **raw)
    file.seek(0)
    decoded, _ = soundfile.read(file, channels=samples.shape[1], dtype="int16", always_2d=True, **raw)
    return np.frombuffer(file.getvalue(), np.uint8).reshape(samples.shape), decoded


def _rice(value, bits):
    return "0" * (value >> bits) + format(1 << bits | value & ((1 << bits) - 1), "b")


def _long(value):
    return _rice(value.bit_length(), 2) + _rice(value, value.bit_length())


def _shorten(stored, coding):
    """One block of first differences for each channel. G.711 codes are stored as their rank."""
    values = stored.astype(int)
    if coding != "pcm":
        magnitude = (values ^ (0xFF if coding == "ulaw" else 0x55)) & 127
        values = np.where(values & 128, magnitude, -1 - magnitude)
    bits = [_long(value) for value in (SHORTEN_TYPES[coding], values.shape[1], len(values), 0, 0, 0)]
    for steps in np.diff(values, axis=0, prepend=0).T:
        folded = np.where(steps < 0, -2 * steps - 1, 2 * steps)
        width = max(1, int(folded.mean()).bit_length())
        bits += [_rice(1, 2), _rice(width - 1, 3), *(_rice(value, width) for value in folded.tolist())]
    return _stream(bits)


def shorten_zeros(block, blocks):
    """A stream of one PCM channel in which each block of zeros takes five bits."""
    return _stream([*map(_long, (SHORTEN_TYPES["pcm"], 1, block, 0, 0, 0)), _rice(8, 2) * blocks])


def _stream(bits):
    text = "".join(bits) + _rice(4, 2)
    text += "0" * (-len(text) % 32)
    return b"ajkg\x02" + int(text, 2).to_bytes(len(text) // 8)
