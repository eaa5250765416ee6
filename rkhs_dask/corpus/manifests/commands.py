"""The `wav.scp` commands that only convert a file, and so need not be run."""

import getopt
import re
import shlex
from collections.abc import Mapping
from itertools import pairwise

from rkhs_dask.corpus.audio.files import SUFFIXES
from rkhs_dask.corpus.records import Intervals, Source

_TIME = r"\d+(?:\.\d*)?|\.\d+"
_INTERVAL = rf"=(?:{_TIME}) =(?:{_TIME}) "
_RATE = r"(?:[89]\d{3}|[1-9]\d{4,5}|(?:8|[1-9]\d)(?:\.\d+)?k)"
_DECODABLE = rf"(?i:.+(?:{'|'.join(map(re.escape, SUFFIXES))})|-|pipe:0?)"
_SOX_EFFECT = re.compile(
    r"remix (?P<channel>[1-9]) |(?P<mix>remix -|channels 1) "
    rf"|trim (?P<start>{_TIME}) (?:(?P<at>=?)(?P<end>{_TIME}) (?P<positions>(?:{_INTERVAL})+)?)?"
    rf"|rate (?:-[hv] )?(?:(?P<rate>{_RATE}) )?"
)
_STANDARD_INPUT = ("-", "pipe:", "pipe:0")
_FFMPEG_OUTPUTS = ("-", "pipe:", "pipe:1")
_QUOTED = re.compile(r"'[^']*'|\"[^\"$`\\]*\"")
_PIPE = re.compile(rf"{_QUOTED.pattern}|(\|)")
_WORD = re.compile(rf"(?:{_QUOTED.pattern}|\\.|[^\s|'\"\\])+")
_SHELL_SYNTAX = re.compile(r"[|&;<>$`*?(){}\[\]~]|\s#")


def as_plain_source(command: str) -> Source | None:
    """Return what a conversion, or a pipeline of them, reads, with its path as typed; None for others."""
    cuts = [match.start() for match in _PIPE.finditer(command) if match[1]]
    parts = (command[start + 1 : stop] for start, stop in pairwise([-1, *cuts, len(command)]))
    source, *later = map(_conversion, parts)
    if source is None or source.location.startswith(_STANDARD_INPUT) or not source.location:
        return None
    for step in later:
        if step is None or step.location not in _STANDARD_INPUT or not (source := _followed(source, step)):
            return None
    if source.end is not None and source.end <= source.start:
        return None
    return source._replace(open_end=source.end is not None, mix=source.mix and source.channel is None)


def format_trim_command(path: str, intervals: Intervals, channel: int | None, mix: bool = False) -> str:
    """Return the `wav.scp` entry that joins `intervals` of the file `path`, or takes all if there are none.

    `channel` counts from 0. Without one, `mix` takes the mean of all channels.
    """
    positions = " =".join(f"{time:.6f}".rstrip("0").rstrip(".") for pair in intervals for time in pair)
    trim = f"trim {positions} " if intervals else ""
    remix = "remix - " * mix if channel is None else f"remix {channel + 1} "
    input_type = "" if re.fullmatch(_DECODABLE, path) else "-t wav "
    return f"sox {input_type}{shlex.quote(path)} -t wav - {remix}{trim}|"


def replace_input_path(command: str, typed_path: str, new_path: str) -> str:
    """Return the plain conversion `command` with `new_path` for its input `typed_path`."""
    for word in list(_WORD.finditer(command))[1:]:
        if (shlex.split(word[0]) if re.search(r"['\"\\]", word[0]) else [word[0]]) == [typed_path]:
            return command[: word.start()] + shlex.quote(new_path) + command[word.end() :]
    return command


def _conversion(command: str) -> Source | None:
    if _SHELL_SYNTAX.search(_QUOTED.sub("", command)):
        return None
    try:
        program, *arguments = shlex.split(command) if re.search(r"['\"\\]", command) else command.split()
    except ValueError:
        return None
    reader = _PROGRAMS.get(program.rpartition("/")[2])
    return reader(arguments) if reader else None


def _followed(first: Source, second: Source) -> Source | None:
    """What `second` makes of the output of `first`; None if no one source says it."""
    mono = first.mix or first.channel is not None
    if (
        first.vad
        or second.vad
        or (mono and second.channel)
        or (first.rate and second.rate and first.rate != second.rate)
    ):
        return None
    ends = [first.end, second.end and first.start + second.end]
    return (first if mono else first._replace(channel=second.channel, mix=second.mix))._replace(
        start=first.start + second.start,
        end=min((end for end in ends if end is not None), default=None),
        rate=first.rate or second.rate,
    )


def _take(arguments: list[str], options: Mapping[str, str | None]) -> tuple[dict[str, str], list[str]]:
    """Take out the known options whose value fits their pattern (None: no value), and leave the rest."""
    taken, rest, skip = {}, [], False
    for word, following in pairwise([*arguments, ""]):
        if skip:
            skip = False
        elif word not in options or word in taken:
            rest.append(word)
        elif (pattern := options[word]) is None:
            taken[word] = ""
        elif re.fullmatch(pattern, following):
            taken[word], skip = following, True
        else:
            rest.append(word)
    return taken, rest


def _sph2pipe(arguments: list[str]) -> Source | None:
    patterns = {"-f": "(?i)(wav|rif|sph).*", "-p": "", "-c": "[12]", "-t": f"(?:{_TIME})?:(?:{_TIME})?"}
    try:
        options, rest = getopt.gnu_getopt(arguments, "pf:c:t:")
    except getopt.GetoptError:
        return None
    if len(rest) != 1 or not all(re.fullmatch(patterns[name], value) for name, value in options):
        return None
    taken = dict(options)
    start, end = (float(time or 0) for time in taken.get("-t", ":").split(":"))
    channel = int(taken["-c"]) - 1 if "-c" in taken else None
    return Source(rest[0], channel=channel, start=start, end=end or None, sph2pipe=True)


def _flac(arguments: list[str]) -> Source | None:
    flags = re.compile("-[cds]+|--(decode|stdout|silent|totally-silent)")
    rest = [word for word in arguments if not flags.fullmatch(word)]
    return Source(rest[0]) if len(rest) == 1 else None


def _cat(arguments: list[str]) -> Source | None:
    return Source(arguments[0]) if len(arguments) == 1 else None


def _sox(arguments: list[str]) -> Source | None:
    if "-" not in arguments:
        return None
    effects_from = next((at for at, word in enumerate(arguments) if word == "remix"), len(arguments))
    output = max((at for at, word in enumerate(arguments[:effects_from]) if word == "-"), default=0)
    quiet = dict.fromkeys(["-q", "-V0", "-V1", "-R", "-D"])
    _, files = _take(arguments[:output], quiet)
    # Options before the input describe it; any but its type override what its header says.
    if files[:1] == ["-t"] and files[1:2] in (["wav"], ["flac"], ["sph"], ["mp3"], ["ogg"]):
        files = files[2:]
    elif not files or not re.fullmatch(_DECODABLE, files[0]):
        return None
    formats = {"-t": "wav", "-r": _RATE, "-b": "16|24|32", "-e": "signed(-integer)?", "-c": "1"}
    taken, left = _take(files[1:], formats)
    effects = _sox_effects(arguments[output + 1 :])
    if not files or left or effects is None:
        return None
    rates = {_hertz(text) for text in (taken.get("-r"), effects.get("rate")) if text}
    if len(rates) > 1:
        return None
    start = float(effects.get("start", 0))
    end = float(effects["end"]) + (0 if "at" in effects else start) if "end" in effects else None
    channel = int(effects["channel"]) - 1 if "channel" in effects else None
    mix = "-c" in taken or "mix" in effects
    source = Source(files[0], channel=channel, start=start, end=end, rate=next(iter(rates), None), mix=mix)
    if end is None or "positions" not in effects:
        return source
    times = [start, end, *map(float, effects["positions"].replace("=", "").split())]
    if any(later <= earlier for earlier, later in pairwise(times)):
        return None
    return source.with_intervals(tuple(zip(times[::2], times[1::2], strict=True)))


def _sox_effects(words: list[str]) -> dict[str, str] | None:
    """The values of `remix` or `channels`, `trim` and `rate`, in any order; None for others, or a repeat."""
    text = "".join(f"{word} " for word in words)
    effects = list(_SOX_EFFECT.finditer(text))
    names = {effect[0].split()[0].replace("channels", "remix") for effect in effects}
    if "".join(effect[0] for effect in effects) != text or len(names) < len(effects):
        return None
    return {name: value for effect in effects for name, value in effect.groupdict().items() if value}


def _hertz(text: str) -> int:
    return round(1000 * float(text[:-1])) if text.endswith("k") else int(text)


def _ffmpeg(arguments: list[str]) -> Source | None:
    anywhere = {"-v": r"\w+", "-loglevel": r"\w+", "-ss": _TIME, "-t": _TIME}
    flags = dict.fromkeys(["-nostdin", "-hide_banner", "-y", "-vn"])
    shared, rest = _take(arguments, {**anywhere, **flags})
    codec = "pcm_(s16|s24|s32|f32)le"
    formats = {"-f": "wav", "-acodec": codec, "-c:a": codec, "-ar": _RATE, "-ac": "1"}
    channels = {"-map_channel": r"0\.0\.\d", "-af": r"pan=(mono|1c)\|c0=c\d"}
    taken, left = _take(rest[2:], formats | channels)
    if len(left) != 1 or left[0] not in _FFMPEG_OUTPUTS:
        return None
    if rest[0] != "-i" or not re.fullmatch(_DECODABLE, rest[1]):
        return None
    place = arguments.index
    # ffmpeg ignores whatever describes an output but stands after it.
    if {"-ss", "-t", *taken} & set(arguments[place(left[0]) :]):
        return None
    # A length before the input and a start after it would count from different origins.
    if {"-ss", "-t"} <= set(shared) and place("-t") < place("-i") < place("-ss"):
        return None
    choices = [taken[option] for option in channels if option in taken]
    if len(choices) > 1:
        return None
    start = float(shared.get("-ss", 0))
    end = start + float(shared["-t"]) if "-t" in shared else None
    rate = _hertz(taken["-ar"]) if "-ar" in taken else None
    channel = int(choices[0][-1]) if choices else None
    return Source(rest[1], channel=channel, start=start, end=end, rate=rate, mix="-ac" in taken)


_PROGRAMS = {"sph2pipe": _sph2pipe, "flac": _flac, "cat": _cat, "sox": _sox, "ffmpeg": _ffmpeg}
