"""`wav.scp` commands: running one, and finding the local files that it may read.

Whether commands are allowed is decided when the list is read.
"""

import glob
import os
import re
import shlex
import subprocess
import tempfile
from itertools import pairwise
from typing import BinaryIO

from rkhs_dask.errors import BadRecording

# A word may be anything, and pathlib rejects or rewrites some.
# ruff: noqa: PTH111, PTH118, PTH207

MAX_OUTPUT_BYTES = 8 << 30
_MESSAGE_BYTES = 600
_BROKEN_PIPE = 141
"""The status that bash gives a program that SIGPIPE has ended."""
_DEPTH = 6
_SEPARATORS = re.compile(r"[=:,|@]")
_PATTERN = re.compile(r"\w.*[*?\[]|[*?\[].*\w")


def run(line: str, output: BinaryIO) -> None:
    """Write the command's standard output to `output`. It fails if any part of a pipeline does."""
    with tempfile.TemporaryFile() as messages:
        shell = ["bash", "-o", "pipefail", "-c", line]
        with subprocess.Popen(
            shell, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=messages
        ) as job:
            while job.stdout and (data := job.stdout.read(1 << 20)):
                output.write(data)
                if output.tell() > MAX_OUTPUT_BYTES:
                    job.kill()
                    raise BadRecording(f"its output is past the limit of {MAX_OUTPUT_BYTES >> 30} GiB")
        failed = job.returncode not in (0, _BROKEN_PIPE)  # a later part may stop reading early
        if failed or not output.tell():
            messages.seek(max(0, messages.seek(0, os.SEEK_END) - _MESSAGE_BYTES))
            message = " ".join(messages.read().decode(errors="replace").split()) or "(no message)"
            what = f"failed with status {job.returncode}" if failed else "wrote nothing"
            raise BadRecording(f"{what}: {message}", transient=True)


def named_paths(command: str) -> list[str]:
    """List every word and part of a word as a path, also within quotes and under a `cd`'s folder.

    Most are no files. `~`, variables of the environment and wildcards are expanded.
    """
    words = [os.path.expanduser(os.path.expandvars(word)) for word in _words(command, _DEPTH)]
    folders = [""]
    for word, following in pairwise(words):
        if word in ("cd", "pushd"):
            folders += [following, os.path.join(folders[-1], following)]
    parts = [part for word in words for part in _parts(word) if part]
    paths = dict.fromkeys(os.path.join(folder, part) for folder in dict.fromkeys(folders) for part in parts)
    matches = [match for path in paths if _PATTERN.search(path) for match in sorted(glob.glob(path))]
    return [path for path in dict.fromkeys([*paths, *matches]) if "://" not in path]


def _words(text: str, depth: int) -> list[str]:
    """The shell's words, each followed by those that it holds if it is a command of its own."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars="();<>|&`")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        outer = list(lexer)
    except ValueError:  # an unclosed quote
        outer = re.findall(r"[^\s'\"]+", text)
    words = []
    for before, word in pairwise(["", *outer]):
        if before in (">", ">>", "&>", "&>>"):  # it is written, not read
            continue
        words.append(word)
        if depth and word != text and re.search(r"[\s'\"();<>|&`]", word):
            words += _words(word, depth - 1)
    return words


def _parts(word: str) -> list[str]:
    """`--in=a.wav`, `-ia.wav` and `concat:a.wav|b.wav` all name `a.wav`."""
    endings = [word[mark.end() :] for mark in _SEPARATORS.finditer(word)]
    return [word, word[2:] if word.startswith("-") else "", *endings, *_SEPARATORS.split(word)]
