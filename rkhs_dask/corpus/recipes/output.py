"""Writing a prepared corpus: Kaldi data directories, trial lists and a config."""

import re
import shlex
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from rkhs_dask.corpus.audio.files import MEDIA_SUFFIXES, is_url
from rkhs_dask.corpus.load import SetPaths, inspect_corpus
from rkhs_dask.corpus.manifests.columns import rename
from rkhs_dask.corpus.manifests.commands import format_trim_command
from rkhs_dask.corpus.manifests.scores import write_fields
from rkhs_dask.corpus.manifests.words import quoted
from rkhs_dask.corpus.recipes.times import WHOLE, Span
from rkhs_dask.corpus.records import Column, Gender, Intervals, Trials
from rkhs_dask.corpus.shards.locations import restore_url
from rkhs_dask.errors import Problems, UserError


@dataclass
class Part:
    """The contents of a data directory that is yet to be written."""

    audio: dict[str, tuple[Path | str, int | None]] = field(default_factory=dict)
    """Each recording's file and channel. A file as text is an absolute path, or a URL."""
    speakers: dict[tuple[str, str], None] = field(default_factory=dict)
    genders: dict[str, Gender] = field(default_factory=dict)
    spans: dict[str, Span] = field(default_factory=dict)
    """For the recordings that are not whole files."""

    def add(
        self,
        name: str,
        path: Path,
        speaker: str | None,
        gender: Gender | None,
        channel: int | None = None,
        intervals: Intervals = (),
    ) -> None:
        """Add a recording, or give it one more model. In an enrolment, `speaker` is the model.

        With `intervals`, the recording is only those parts of the file, joined.
        """
        self.audio[name] = path, channel
        if intervals:
            self.audio[name] = format_trim_command(_get_location(path), intervals, channel), None
        if speaker is not None:
            self.speakers[name, speaker] = None
        if gender is not None:
            self.genders[speaker or name] = gender


@dataclass(frozen=True)
class PreparedSet:
    """The enrolment, test recordings and trials of a set that is yet to be written."""

    enroll: Part
    test: Part
    trials: Trials
    sessions: int | None = None
    """How many sessions the recordings are of, where the recipe drew the trials across sessions."""
    multi_speaker_tests: bool = False
    """Whether a test can have several speakers."""


@dataclass(frozen=True)
class Prepared:
    """What a recipe returns: the background, the sets, and settings for the config."""

    background: Part
    sets: dict[str, PreparedSet]
    submission: Mapping[str, str | int] | None = None
    allow_shared_speaker_ids: bool = False
    cost: Mapping[str, Any] | None = None
    """The table `[cost]`, for an evaluation that has an official one."""


def check_vacant(folder: Path) -> None:
    """Refuse a folder that holds anything a recipe may write. Call it before slow work."""
    parts = [f"{name}_{part}" for name in ("dev", "eval") for part in ("enroll", "test", "trials")]
    for name in ("config.toml", "background", *parts):
        if (folder / name).is_symlink() or (folder / name).exists():
            raise UserError(f"{folder / name} already exists; choose another output folder")


def write_prepared(folder: Path, prepared: Prepared) -> Path:
    """Write the lists and the config, or nothing if the lists would not load. Return the config's path."""
    check_vacant(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".preparing-", dir=folder) as temporary:
        draft = Path(temporary)
        background = draft / "background" if prepared.background.audio else None
        data: dict[str, object] = {"background": "background"} if background else {}
        paths = {}
        if background:
            _write_part(background, prepared.background)
        for name, one in prepared.sets.items():
            data[name] = names = {part: f"{name}_{part}" for part in ("enroll", "test", "trials")}
            paths[name] = SetPaths(draft / names["enroll"], draft / names["test"], draft / names["trials"])
            _write_part(paths[name].enroll, one.enroll)
            _write_part(paths[name].test, one.test)
            _write_trials(draft / names["trials"], one.trials)
        if allowed := prepared.allow_shared_speaker_ids:
            data["allow_shared_speaker_ids"] = True
        if any(prepared_set.multi_speaker_tests for prepared_set in prepared.sets.values()):
            data["multi_speaker_tests"] = True
        if problems := inspect_corpus(background, paths, allow_shared_speaker_ids=allowed)[1]:
            raise Problems([problem.replace(f"{draft}/", "") for problem in problems])
        for path in list(draft.iterdir()):
            path.rename(folder / path.name)
    preset = "default" if background else "neural"
    config = {"work": "work", "data": data, "systems": {preset: {"preset": preset}}}
    if prepared.cost:
        config["cost"] = dict(prepared.cost)
    if prepared.submission:
        config["submission"] = dict(prepared.submission)
    with (folder / "config.toml").open("xb") as file:
        tomli_w.dump(config, file)
    return folder / "config.toml"


def part_files(part: Part) -> dict[str, str]:
    """Return the text of each file of a part's data directory, by name."""
    files, lists = part.audio, dict[str, Iterable[tuple[str, str]]]()
    if part.spans:
        first = {audio: name for name, audio in reversed(part.audio.items())}
        files = {name: audio for audio, name in first.items()}
        cuts = ((name, first[audio], *part.spans.get(name, WHOLE)) for name, audio in part.audio.items())
        lists["segments"] = ((name, f"{quoted(file)} {start} {end or -1}") for name, file, start, end in cuts)
    lists["wav.scp"] = ((name, _entry(*audio)) for name, audio in files.items())
    if part.speakers:
        lists["utt2spk"] = ((name, quoted(speaker)) for name, speaker in part.speakers)
    if part.genders:
        lists["spk2gender"] = part.genders.items()
    return {
        file: "".join(f"{quoted(name)} {rest}\n" for name, rest in sorted(rows))
        for file, rows in lists.items()
    }


def _write_part(folder: Path, part: Part) -> None:
    folder.mkdir()
    for name, text in part_files(part).items():
        (folder / name).write_text(text, encoding="utf-8")


def _get_location(path: Path) -> str:
    return url if is_url(url := restore_url(path)) else str(path.absolute())


def _entry(path: Path | str, channel: int | None) -> str:
    text = path if isinstance(path, str) else _get_location(path)
    if re.search("[\n\r\ud800-\udfff]", text):
        raise UserError(f"{text!r} cannot be written into a list: rename it in UTF-8, without line breaks")
    if channel is None:
        return text
    if text.lower().endswith(".sph"):
        return f"sph2pipe -f wav -p -c {channel + 1} {shlex.quote(text)} |"
    if text.lower().endswith(MEDIA_SUFFIXES):
        return f"ffmpeg -v 8 -i {shlex.quote(text)} -af 'pan=mono|c0=c{channel}' -f wav - |"
    return f"sox {shlex.quote(text)} -t wav - remix {channel + 1} |"


def _write_trials(path: Path, trials: Trials) -> None:
    """Kaldi's layout; with conditions, more columns under a header."""
    columns = {"model": trials.model, "test": trials.test}
    if trials.target is not None:
        columns["label"] = Column(["nontarget", "target"], trials.target.astype("int32"))
    columns |= trials.conditions
    with path.open("wb") as file:
        if trials.conditions:
            file.write(f"{' '.join(map(quoted, columns))}\n".encode())
        write_fields(file, [rename(column, quoted) for column in columns.values()])
