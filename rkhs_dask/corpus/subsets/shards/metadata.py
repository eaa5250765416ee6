"""The metadata files inside the subsets of tar and zip shards."""

import csv
import io
import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from rkhs_dask.corpus.manifests.metadata import read_metadata_rows
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.manifests.words import assign_roles
from rkhs_dask.corpus.recipes.audio_directory import METADATA_ROLES
from rkhs_dask.corpus.shards.labels import spool_metadata
from rkhs_dask.corpus.subsets.request import GenderValues, cast_label
from rkhs_dask.corpus.subsets.shards.selection import Selection

type Row = dict[str, Any]


class MetadataTables:
    """The rows of each split's metadata files. Files of one name in several shards become one."""

    def __init__(self) -> None:
        self._rows = defaultdict[str, defaultdict[str, list[Row]]](lambda: defaultdict(list))

    def add_shard(self, selection: Selection, new_names: Mapping[str, str]) -> set[str]:
        """Add the rows of the kept members, which get `new_names`. Return the metadata files with rows."""
        table_names = set()
        for table_name in selection.index.metadata_files:
            with spool_metadata(selection.path, selection.index, table_name) as path:
                rows = [row for _, row in read_metadata_rows(path, ValidationErrors(), keep_nested=True)]
            if rows:
                table_names.add(table_name)
                self._add_rows(selection, table_name, rows, new_names)
        return table_names

    def add_labels(self, split: str, speakers: Mapping[str, str]) -> None:
        """Add a metadata file that gives `speakers`, which are by file name."""
        table_name = "metadata.jsonl" if "metadata.csv" in self._rows[split] else "metadata.csv"
        self._rows[split][table_name] += [
            {"file_name": name, "speaker": label} for name, label in speakers.items()
        ]

    def encode_files(self, split: str) -> Iterator[tuple[str, bytes]]:
        """Yield the name and the content of each metadata file of `split`."""
        return ((name, _encode_table(name, rows)) for name, rows in self._rows[split].items())

    def _add_rows(
        self, selection: Selection, table_name: str, rows: list[Row], new_names: Mapping[str, str]
    ) -> None:
        columns, directory = (
            list(dict.fromkeys(column for row in rows for column in row)),
            posixpath.dirname(table_name),
        )
        keys = dict(zip(assign_roles(columns, METADATA_ROLES), columns, strict=True))
        path_key, speaker_key, gender_key = (keys.get(role, "") for role in ("path", "speaker", "gender"))
        paths = (str(row.get(path_key, "")).strip().replace("\\", "/") for row in rows)
        names = [posixpath.normpath(posixpath.join(directory, path)) for path in paths]
        targets = list(map(selection.targets.get, names))
        example = next((row[speaker_key] for row in rows if row.get(speaker_key) is not None), None)
        genders = GenderValues(
            (str(row.get(speaker_key)).strip(), row.get(gender_key))
            for row, target in zip(rows, targets, strict=True)
            if not (target and target.new_speaker)
        )
        for row, name, target in zip(rows, names, targets, strict=True):
            if not target:
                continue
            if new_names[name] != name:
                row[path_key] = posixpath.relpath(f"/{new_names[name]}", f"/{directory}")
            if target.new_speaker and speaker_key:
                row[speaker_key] = cast_label(target.new_speaker, example, selection.path)
                if gender_key in row:
                    row[gender_key] = genders.resolve(target.new_speaker, row[gender_key])
            self._rows[target.split][table_name].append(row)


def _encode_table(name: str, rows: Sequence[Row]) -> bytes:
    if name.lower().endswith(".parquet"):
        pl.from_dicts(rows, infer_schema_length=None).write_parquet(content := io.BytesIO())
        return content.getvalue()
    text = io.StringIO()
    if name.lower().endswith(".jsonl"):
        text.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    else:
        writer = csv.DictWriter(
            text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")
