"""Subsets of Parquet shards, with their columns, types and schema metadata."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from rkhs_dask.corpus.shards import parquet_format
from rkhs_dask.corpus.shards.labels import find_role_fields
from rkhs_dask.corpus.shards.listing import locate_external
from rkhs_dask.corpus.shards.locations import to_location
from rkhs_dask.corpus.shards.parquet_format import (
    FEATURES_KEY,
    format_value,
    open_parquet,
    read_batches,
    read_class_names,
    read_features,
)
from rkhs_dask.corpus.subsets.shards.selection import Selection, Target
from rkhs_dask.errors import UserError

ROW_GROUP_BYTES = 1 << 24


def write_parquet_splits(selections: Sequence[Selection], files: Mapping[str, BinaryIO]) -> None:
    """Write the rows of `selections` to `files`, which are by split."""
    editor = _Editor(selections)
    with ExitStack() as stack:
        writers = {
            split: stack.enter_context(closing(_SplitWriter(file, editor.schema)))
            for split, file in files.items()
        }
        for selection in selections:
            names = list(selection.index.members)
            with selection.open_shard(unwritten := set(selection.targets)) as file:
                for _, first_row, batch in read_batches(open_parquet(file)):
                    batch_names = names[first_row : first_row + len(batch)]
                    splits = [
                        target.split if (target := selection.targets.get(name)) else None
                        for name in batch_names
                    ]
                    if any(splits):
                        table = editor.edit_batch(batch, selection, batch_names)
                        for split in set(filter(None, splits)):
                            writers[split].write(table.filter([other == split for other in splits]))
                        unwritten.difference_update(batch_names)
                    if not unwritten:
                        break


class _SplitWriter:
    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        self._writer, self._tables, self._byte_count = pq.ParquetWriter(file, schema), list[pa.Table](), 0

    def write(self, table: pa.Table) -> None:
        self._tables.append(table)
        self._byte_count += table.nbytes
        if self._byte_count >= ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        tables, self._tables, self._byte_count = self._tables, [], 0
        if tables:
            self._writer.write_table(pa.concat_tables(tables))


class _Editor:
    """Converts batches to `schema`, which has the columns and the class names of all shards."""

    def __init__(self, selections: Sequence[Selection]) -> None:
        schemas = list(map(_read_schema, selections))
        try:
            self.schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise UserError(f"{selections[0].path}: the shards' columns differ: {error}") from None
        names = tuple(self.schema.names)
        self._speaker_column = selections[0].speaker_field or find_role_fields(names).get(
            "speaker", "speaker"
        )
        changes = [
            self._get_changes(target) for selection in selections for target in selection.targets.values()
        ]
        features = read_features(self.schema)
        if any(changes) and self._speaker_column not in names:
            self.schema = self.schema.append(pa.field(self._speaker_column, pa.string()))
            features[self._speaker_column] = {"dtype": "string", "_type": "Value"}
        self._classes = dict[str, dict[str, int]]()
        for column in read_class_names(self.schema):
            labels = [label for schema in schemas for label in read_class_names(schema).get(column, ())]
            labels = list(dict.fromkeys(labels + [change[column] for change in changes if column in change]))
            self._classes[column] = {label: index for index, label in enumerate(labels)}
            features[column]["names"] = labels
        if (old_features := read_features(self.schema)) and features != old_features:
            description = json.loads(self.schema.metadata[FEATURES_KEY])
            description["info"]["features"] |= features
            self.schema = self.schema.with_metadata(
                self.schema.metadata | {FEATURES_KEY: json.dumps(description)}
            )
        self._shard_schemas = {
            selection.path: schema for selection, schema in zip(selections, schemas, strict=True)
        }

    def edit_batch(self, batch: pa.RecordBatch, selection: Selection, names: list[str]) -> pa.Table:
        """Return `batch`, whose rows are the members `names`, with new labels and absolute paths."""
        schema, values = self._shard_schemas[selection.path], dict[str, list[Any]]()

        def get_values(column: str) -> list[Any]:
            if column not in values:
                values[column] = batch[column].to_pylist() if column in schema.names else [None] * len(batch)
            return values[column]

        for column, labels in read_class_names(schema).items():
            if column in self._classes and labels != list(self._classes[column])[: len(labels)]:
                indices = {index: self._classes[column][label] for index, label in enumerate(labels)}
                values[column] = [indices.get(index, index) for index in get_values(column)]
        for row, name in enumerate(names):
            if not (target := selection.targets.get(name)):
                continue
            for column, text in self._get_changes(target).items():
                get_values(column)[row] = self._convert_label(text, column, selection.path)
            if path := selection.index.members[name].external_path:
                location = locate_external(to_location(selection.path), path)
                audio = get_values(parquet_format.find_audio_column(schema) or "")[row]
                if isinstance(audio, dict) and audio.get("path"):
                    audio["path"] = location
                else:
                    get_values(parquet_format.find_name_columns(schema)[0])[row] = location
        columns = [
            pa.array(get_values(field.name), field.type)
            if field.name in values or field.name not in schema.names
            else batch[field.name].cast(field.type)
            for field in self.schema
        ]
        return pa.table(columns, schema=self.schema)

    def _get_changes(self, target: Target) -> dict[str, str]:
        return {self._speaker_column: target.new_speaker, **target.changes} if target.new_speaker else {}

    def _convert_label(self, label: str, column: str, path: str) -> Any:
        if column in self._classes:
            return self._classes[column][label]
        data_type = self.schema.field(column).type
        with suppress(pa.ArrowException):
            value = pa.scalar(label).cast(getattr(data_type, "value_type", data_type)).as_py()
            if format_value(value, None) == label:
                return value
        raise UserError(
            f"{path}: the column {column!r} has the type {data_type}, so it cannot hold {label!r}"
        )


def _read_schema(selection: Selection) -> pa.Schema:
    with selection.open_shard(unread := {""}) as file:
        schema = open_parquet(file).schema_arrow
        unread.clear()
    return schema
