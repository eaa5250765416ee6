"""Subsets of a Kaldi data directory, with each of its lists filtered and sorted."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Literal

from rkhs_dask.corpus.manifests.escapes import escape_key, unescape_name
from rkhs_dask.corpus.manifests.kaldi import read_directory
from rkhs_dask.corpus.manifests.segments import read_segment_fields
from rkhs_dask.corpus.manifests.speakers import read_genders
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.manifests.words import quoted
from rkhs_dask.corpus.subsets.kaldi_lists import Rows, read_absolute_scp, read_list, write_list
from rkhs_dask.corpus.subsets.request import SubsetRequest

log = logging.getLogger(__name__)

type _KeyType = Literal["utterance", "recording", "speaker"]
_KEY_TYPES: dict[_KeyType, tuple[str, ...]] = {
    "utterance": ("utt2", "text", "segments", "feats.scp", "vad.scp", "xvector.scp"),
    "recording": ("reco2", "wav.scp"),
    "speaker": ("spk2", "cmvn.scp", "spk_xvector.scp"),
}
"""By what their ids name, how the names of the standard lists start."""
_SETTINGS = ("frame_shift", "feats_type", "audio_format", "glm")
"""Files that hold for any subset."""
_SOURCE_IDS_NAME = "utt2source_id"


def list_paths(source: Path, output_directory: Path, split_names: Sequence[str]) -> list[Path]:
    """Return a directory for each of `split_names`."""
    return [output_directory / split for split in split_names]


def write_splits(request: SubsetRequest) -> None:
    """Write a data directory for each split."""
    source = request.path
    # No command is run here. The caller has listed the source with its own `allow_commands`.
    table = read_directory(
        source, ValidationErrors(), is_enrollment=False, allow_commands=True
    ).manifest.table
    speakers: dict[str, str | None] = dict(table["name", "speaker"].iter_rows())
    segments = read_segment_fields(source / "segments") if (source / "segments").exists() else None
    recordings = {name: segments[name][0] if segments and name in segments else name for name in speakers}
    splits = [_Split(request, name, speakers, recordings) for name in request.split_names]
    for split in splits:
        split.write_speaker_lists()
        if segments is not None:
            rows = [(name, " ".join(map(quoted, fields))) for name, fields in segments.items()]
            split.write_list("segments", "utterance", rows)
    known_ids: dict[_KeyType, Set[str | None]] = {
        "utterance": set(speakers),
        "recording": set(recordings.values()),
        "speaker": {*speakers.values()},
    }
    omitted_names = []
    for path in _list_files(source):
        if path.name in _SETTINGS:
            for split in splits:
                shutil.copyfile(path, split.directory / path.name)
        elif key_type := _find_key_type(path, known_ids):
            rows = _read_rows(path)
            for split in splits:
                split.write_list(
                    path.name, key_type if segments or key_type != "recording" else "utterance", rows
                )
        else:
            omitted_names.append(path.name)
    if omitted_names:
        message = "%s: not copied, because they are not lists by utterance, recording or speaker: %s"
        log.warning(message, source, ", ".join(omitted_names[:10]))


def _list_files(source: Path) -> Iterator[Path]:
    for path in sorted(source.iterdir()):
        if (
            path.is_file()
            and not path.name.startswith(".")
            and path.name not in ("utt2spk", "spk2utt", "segments")
        ):
            yield path


def _read_rows(path: Path) -> Rows:
    if path.name == "spk2gender":
        return list(read_genders(path, ValidationErrors()).items())
    return read_absolute_scp(path) if path.suffix == ".scp" else read_list(path)


def _find_key_type(path: Path, known_ids: dict[_KeyType, Set[str | None]]) -> _KeyType | None:
    """Return what the ids of the list `path` name, by its name or its content; None for other files."""
    with path.open("rb") as file:
        if b"\0" in file.read(1 << 16):
            return None
    for key_type, prefixes in _KEY_TYPES.items():
        if path.name.startswith(prefixes):
            return key_type
    if path.suffix == ".ark" or "trials" in path.name:
        return None
    ids = [name for name, _ in read_list(path)]
    if len(distinct_ids := set(ids)) < len(ids) or not ids:
        return None
    return next((key_type for key_type in _KEY_TYPES if distinct_ids <= known_ids[key_type]), None)


class _Split:
    """The data directory of one split. `speakers` and `recordings` are those of the source, by utterance."""

    def __init__(
        self, request: SubsetRequest, name: str, speakers: dict[str, str | None], recordings: dict[str, str]
    ) -> None:
        self.directory = request.output_directory / name
        self.directory.mkdir(exist_ok=True)
        spellings = {unescape_name(speaker): speaker for speaker in set(speakers.values()) if speaker}
        self._speakers: dict[str, str] = {}
        speaker_origins: dict[str, str] = {}
        for utterance, old_speaker in speakers.items():
            if (assignment := request.assignments.get(unescape_name(utterance))) and assignment.split == name:
                label = assignment.speaker
                new_speaker = spellings.get(label) or escape_key(label) if label else old_speaker
                # An id as its own speaker is Kaldi's way to give none.
                speaker = self._speakers[utterance] = new_speaker or utterance
                speaker_origins.setdefault(
                    speaker, speaker if label in spellings else old_speaker or utterance
                )
        self._has_speakers = bool(spellings) or any(key != value for key, value in self._speakers.items())
        self._names = {utterance: utterance for utterance in self._speakers}
        if not _sorts_by_speaker(self._names, self._speakers):
            self._restore_order(
                request, is_source_sorted=bool(spellings) and _sorts_by_speaker(None, speakers)
            )
        self._origins: dict[_KeyType, dict[str, str]] = {
            "utterance": {new_name: utterance for utterance, new_name in self._names.items()},
            "recording": {recordings[utterance]: recordings[utterance] for utterance in self._speakers},
            "speaker": speaker_origins,
        }
        """For each id of this split, the id whose lines it takes from the source."""

    def _restore_order(self, request: SubsetRequest, is_source_sorted: bool) -> None:
        """Prefix utterance ids with their speakers, if allowed: only those that lack it, or else all."""
        if request.rename_utterances:
            prefixed = {name: f"{speaker}-{name}" for name, speaker in self._speakers.items()}
            names = {
                name: name if name.startswith(self._speakers[name]) else prefixed[name] for name in prefixed
            }
            is_enough = len(set(names.values())) == len(names) and _sorts_by_speaker(names, self._speakers)
            self._names = names if is_enough else prefixed
        elif is_source_sorted:
            log.warning(
                "%s: after relabelling, utt2spk does not sort by speaker, which Kaldi's scripts require; "
                "`rename_utterances=True` prefixes the ids with their speakers",
                self.directory.name,
            )

    def write_speaker_lists(self) -> None:
        """Write `utt2spk` and `spk2utt`, and the source's ids if any were changed."""
        pairs = sorted((self._names[utterance], speaker) for utterance, speaker in self._speakers.items())
        if self._has_speakers:
            write_list(self.directory / "utt2spk", ((name, quoted(speaker)) for name, speaker in pairs))
            utterances = defaultdict(list)
            for name, speaker in pairs:
                utterances[speaker].append(quoted(name))
            write_list(
                self.directory / "spk2utt", ((key, " ".join(utterances[key])) for key in sorted(utterances))
            )
        if any(name != utterance for utterance, name in self._names.items()):
            self.write_list(_SOURCE_IDS_NAME, "utterance", [(name, quoted(name)) for name in self._names])

    def write_list(self, file_name: str, key_type: _KeyType, rows: Rows) -> None:
        """Write those of the source's `rows` that belong to this split, sorted by id."""
        new_ids = defaultdict(list)
        for new_id, origin in self._origins[key_type].items():
            new_ids[origin].append(new_id)
        selected = [(new_id, text) for name, text in rows for new_id in new_ids.get(name, ())]
        write_list(self.directory / file_name, sorted(selected, key=itemgetter(0)))


def _sorts_by_speaker(names: dict[str, str] | None, speakers: dict) -> bool:
    """Return whether the `speakers` of the utterances are in order once those are sorted by their `names`."""
    utterances = sorted(speakers, key=names.__getitem__ if names else None)
    return all(first <= second for first, second in pairwise(map(speakers.__getitem__, utterances)))
