"""Writing RTTM files and labelled transcripts, without replacing a file that another program wrote."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from rkhs_dask.corpus.audio.files import SUFFIXES, is_url
from rkhs_dask.corpus.manifests.rttm import encode_rttm
from rkhs_dask.corpus.recipes.turn_audio import LOCATIONS_NAME, read_audio_locations
from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.corpus.transcripts import find_transcripts, read_transcript
from rkhs_dask.errors import UserError
from rkhs_dask.storage.inputs import InputFiles
from rkhs_dask.storage.output_record import OutputRecord
from rkhs_dask.turns import Turn

RECORD_NAME = ".diarize.rkhs-dask"
MAX_NAME_BYTES = 200

log = logging.getLogger("rkhs_dask")


def choose_stems(names: Iterable[str]) -> dict[str, str]:
    """Return a distinct file stem for each of the recordings `names`.

    It is the name without its directories and its audio suffix. Stems that would be equal in any letter case
    get their directories as a prefix, and then their suffix, and then a number.
    """
    parts = {name: _split_name(name) for name in names}
    stems = {name: stem for name, (_, stem, _) in parts.items()}
    for depth in range(1, max(len(directories) for directories, *_ in parts.values()) + 2):
        counts = Counter(stem.casefold() for stem in stems.values())
        variants = Counter((*directories, stem) for directories, stem, _ in parts.values())
        for name in [name for name, stem in stems.items() if counts[stem.casefold()] > 1]:
            directories, stem, suffix = parts[name]
            is_sibling = variants[*directories, stem] > 1
            stems[name] = "-".join([*directories[-depth:][: depth - is_sibling], stem]) + suffix * is_sibling
    counts, ranks = Counter(stem.casefold() for stem in stems.values()), Counter[str]()
    for name, stem in stems.items():
        ranks[stem.casefold()] += 1
        stems[name] += f"-{ranks[stem.casefold()]}" * (counts[stem.casefold()] > 1)
    return stems


def _split_name(name: str) -> tuple[tuple[str, ...], str, str]:
    """Return the directories, the stem with any fragment such as `#t=1,2`, and the audio suffix of `name`."""
    location, *fragments = re.split(r"#(?=(?:t|channel)=)", name)
    path = PurePosixPath(location.replace("\0", "_"))
    suffix = path.suffix if path.suffix.lower() in SUFFIXES else ""
    directories = tuple(part for part in path.parent.parts if part not in ("/", ".."))
    return directories, "#".join([path.name.removesuffix(suffix) or "recording", *fragments]), suffix


class TurnOutput:
    """The files in `directory` for the recordings `manifest`. Creating it checks them and `transcripts`."""

    def __init__(
        self, directory: Path, manifest: Manifest, transcripts: Path | None, inputs: InputFiles
    ) -> None:
        self._stems, self._record = choose_stems(manifest), OutputRecord(directory, RECORD_NAME)
        self._manifest = manifest
        self._transcripts = find_transcripts(transcripts, self._stems.values()) if transcripts else {}
        transcript_paths = [path for paths in self._transcripts.values() for path in paths]
        if transcripts and not transcript_paths:
            example = next(iter(self._stems.values()))
            raise UserError(
                f"{transcripts} has no transcript of these recordings, such as {example}.srt, .vtt or .json"
            )
        if missing := [
            name for name, stem in self._stems.items() if transcripts and stem not in self._transcripts
        ]:
            log.warning(
                "%s has no transcript of %d recording(s), such as %s", transcripts, len(missing), missing[0]
            )
        for path in transcript_paths:
            read_transcript(path)
        self._inputs = InputFiles([*inputs.paths, *transcript_paths])
        if directory.exists() and not directory.is_dir():
            raise UserError(f"{directory} is a file, and `output=` must be a directory")
        for name in [
            *(f"{stem}.rttm" for stem in self._stems.values()),
            *(path.name for path in transcript_paths),
        ]:
            if len(name.encode(errors="replace")) > MAX_NAME_BYTES:
                raise UserError(
                    f"the file name {name} would exceed {MAX_NAME_BYTES} bytes; shorten the recording's id"
                )
            self._record.check_replaceable(directory / name, self._inputs)

    def write(self, turns: Mapping[str, Sequence[Turn]]) -> None:
        """Write each recording's RTTM file and transcripts, no more readable than the inputs."""
        directory, written = self._record.directory.for_sources(self._inputs.paths), []
        try:
            for name, recording_turns in turns.items():
                files = {f"{(stem := self._stems[name])}.rttm": encode_rttm(stem, recording_turns)}
                for path in self._transcripts.get(stem, ()):
                    files[path.name] = read_transcript(path).encode_with_speakers(recording_turns)
                for file_name, content in files.items():
                    directory.write(file_name, content)
                    written.append(file_name)
            locations = read_audio_locations(Path(directory.url)) | {
                self._stems[entry.id]: os.path.relpath(entry.source.location, directory.url)
                for entry in self._manifest.iter_entries()
                if entry.id in turns and entry.source.kind == "audio" and not is_url(entry.source.location)
            }
            directory.write(LOCATIONS_NAME, json.dumps(locations).encode())
        finally:
            self._record.add(written, directory)
