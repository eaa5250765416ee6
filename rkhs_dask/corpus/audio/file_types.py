"""Which of a directory's files are audio or video."""

import re
from pathlib import Path
from typing import Literal

from rkhs_dask.corpus.audio.files import SUFFIXES

FileType = Literal["audio", "unlisted", "other"]
"""`unlisted` is audio or video whose suffix is not in `SUFFIXES`."""

_TYPESCRIPT_SUFFIXES = (".ts", ".mts")
"""Also those of MPEG transport streams."""
_TEXT_SUFFIXES = (".txt", ".json", ".csv", ".tsv", ".lab", ".rttm", ".srt", ".vtt", ".textgrid")
_UNLISTED_SUFFIXES = (
    *(".pcm", ".raw", ".ul", ".ulaw", ".al", ".alaw", ".gsm", ".g722", ".g729", ".vox", ".sln", ".silk"),
    *(".ape", ".wv", ".tta", ".tak", ".shn", ".mpc", ".dsf", ".dff", ".dts", ".spx", ".qcp", ".voc"),
    *(".dss", ".ds2", ".dvf", ".msv", ".ra", ".rm", ".rmvb", ".aa", ".aax", ".ogv", ".ogx", ".mxf", ".dv"),
)
_SIGNATURE = re.compile(
    rb"(?s)(RIF[FX]|RF64)....(WAVE|AVI )|FORM....AIF[FC]|fLaC|OggS|NIST_1A|\.snd|caff|#!AMR|FLV\x01"
    rb"|ID3[\x02-\x04]|\xff[\xf1-\xf3\xf9-\xfb]|....ftyp(?!hei|avi|mif1|crx)"  # MPEG audio; MP4, but no image
    rb"|\x1aE\xdf\xa3|0&\xb2u|\0\0\x01\xba|(G.{187}){3}G.*\xff"  # Matroska, ASF, MPEG streams
)
_HEAD_BYTES = 1024


def get_file_type(path: Path) -> FileType:
    """Classify a file by its suffix or, where that does not decide, by its first bytes."""
    suffix = path.suffix.lower()
    if suffix in _TYPESCRIPT_SUFFIXES:
        head = _read_head(path)
        return "audio" if head is None or b"\0" in head or b"\xff" in head else "other"
    if suffix in SUFFIXES:
        return "audio"
    if suffix in _TEXT_SUFFIXES:
        return "other"
    return "unlisted" if is_unlisted_audio(path.name, _read_head(path) or b"") else "other"


def is_unlisted_audio(name: str, head: bytes) -> bool:
    """Return whether the file `name`, whose suffix is not in `SUFFIXES`, is audio by that or by `head`."""
    if (name := name.lower()).endswith(_TEXT_SUFFIXES):
        return False
    return name.endswith(_UNLISTED_SUFFIXES) or bool(_SIGNATURE.match(head[:_HEAD_BYTES]))


def _read_head(path: Path) -> bytes | None:
    """Return None for anything but a readable regular file."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return None
