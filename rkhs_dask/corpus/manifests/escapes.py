r"""Reversible escapes for names that a line of UTF-8 text cannot hold, spelled as in Python: `\x0a`.

A byte of a file name that is not UTF-8 is a surrogate in Python, so Latin-1's `é` becomes `\udce9`.
"""

import re

_CODE = "x[0-9a-f]{2}|u[0-9a-f]{4}"
_UNSAFE = rf"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ud800-\udfff]|\\(?={_CODE})"
_UNSAFE_IN_LINE = re.compile(rf"{_UNSAFE}|\A\s|\s\Z")
_UNSAFE_IN_KEY = re.compile(rf'{_UNSAFE}|[\s,;]|\A["#]')
_ESCAPE = re.compile(rf"\\({_CODE})")


def escape_name(name: str) -> str:
    """Escape control characters, bytes that are not UTF-8, and white space at either end."""
    return _UNSAFE_IN_LINE.sub(_encode_match, name)


def escape_key(name: str) -> str:
    """Escape `name` for a Kaldi archive, whose keys have no quoting and so hold no separators."""
    return _UNSAFE_IN_KEY.sub(_encode_match, name)


def unescape_name(text: str) -> str:
    """Invert `escape_name` and `escape_key`. Sequences that neither writes are left as they are."""
    return _ESCAPE.sub(_decode_match, text) if "\\" in text else text


def _encode_match(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def _decode_match(match: re.Match[str]) -> str:
    character = chr(int(match[1][1:], 16))
    return character if character == "\\" or _UNSAFE_IN_KEY.match(character) else match[0]
