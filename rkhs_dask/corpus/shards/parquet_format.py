"""Reading Parquet shards with audio bytes, a few rows at a time."""

import json
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.shards import spool
from rkhs_dask.corpus.shards.items import DamagedShard, Item, UnreadableItem, normalize_name, report_damage

BATCH_BYTES, MAX_BATCH_ROWS = 1 << 22, 256
LARGE_GROUP_BYTES = 1 << 27
"""After a larger row group, the memory of its pages is returned to the system."""
FEATURES_KEY = b"huggingface"
"""The schema metadata in which `datasets` describes the columns."""
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())
_AUDIO_WORDS = ("audio", "wav", "speech", "flac", "mp3", "opus", "ogg", "bytes")


def open_parquet(file: BinaryIO) -> pq.ParquetFile:
    """Open `file` so that reading holds one page of each column in memory, and not a row group."""
    with report_damage(DamagedShard, pa.ArrowException, UnicodeDecodeError):
        return pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)


def read_features(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """Return the Hugging Face feature of each column of `schema` that has one."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[FEATURES_KEY])["info"]["features"]
        return {name: feature for name, feature in features.items() if isinstance(feature, dict)}
    return {}


def read_class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names of each integer column of `schema` that is a `ClassLabel`."""
    features = read_features(schema)
    return {
        field.name: list(map(str, feature["names"]))
        for field in schema
        if (feature := features.get(field.name, {})).get("_type") == "ClassLabel"
        and pa.types.is_integer(field.type)
        and feature.get("names")
    }


def find_audio_column(schema: pa.Schema) -> str | None:
    """Return the column of `schema` that holds audio files: a struct with `bytes`, or a binary column."""
    features, ranks = read_features(schema), {}
    for field in schema:
        is_struct = pa.types.is_struct(field.type) and "bytes" in field.type.names
        feature_type = features.get(field.name, {}).get("_type")
        if (is_struct or field.type in _BINARY_TYPES) and feature_type not in ("Image", "Pdf"):
            has_audio_name = any(word in field.name.lower() for word in _AUDIO_WORDS)
            ranks[field.name] = (field.name == "audio", feature_type == "Audio", has_audio_name, is_struct)
    return max(ranks, key=ranks.__getitem__, default=None)


def find_name_columns(schema: pa.Schema) -> tuple[str, str]:
    """Return the columns of `schema` with the path and with the id of a recording, or else empty strings."""
    names = [field.name for field in schema if _is_scalar(field.type)]
    roles = words.assign_roles(names, {"path": words.PATH, "utterance": words.UTTERANCE})
    columns = dict(zip(roles, names, strict=True))
    return columns.get("path", ""), columns.get("utterance", "")


def read_batches(
    parquet: pq.ParquetFile, chunk: int | None = None, columns: list[str] | None = None
) -> Iterator[tuple[int, int, pa.RecordBatch]]:
    """Yield batches of about BATCH_BYTES with their chunk and their first row, or only those of `chunk`."""
    position = first_row = 0
    with report_damage(DamagedShard, pa.ArrowException):
        for index in range(parquet.num_row_groups):
            group, group_chunk = parquet.metadata.row_group(index), position // spool.CHUNK_BYTES
            if chunk in (None, group_chunk):
                row_count = BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
                batch_size, row = min(max(row_count, 1), MAX_BATCH_ROWS), first_row
                for batch in parquet.iter_batches(batch_size, [index], columns, use_threads=False):
                    yield group_chunk, row, batch
                    row += len(batch)
                if group.total_byte_size > LARGE_GROUP_BYTES:
                    pa.default_memory_pool().release_unused()
            position, first_row = position + group.total_byte_size, first_row + group.num_rows


def read_items(file: BinaryIO, chunk: int | None = None) -> Iterator[Item]:
    """Yield an item for each row of `file`, or only for those of `chunk`. Without audio there are none."""
    schema = (parquet := open_parquet(file)).schema_arrow
    if (audio_column := find_audio_column(schema)) is None:
        return
    scalar_columns = [field.name for field in schema if _is_scalar(field.type)]
    path_column, id_column = find_name_columns(schema)
    class_names = read_class_names(schema)
    for batch_chunk, first_row, batch in read_batches(parquet, chunk, [audio_column, *scalar_columns]):
        with report_damage(DamagedShard, pa.ArrowException, UnicodeDecodeError):
            rows = batch.to_pylist()
        for row_index, row in enumerate(rows, first_row):
            audio = row.pop(audio_column)
            content, path = (audio["bytes"], audio.get("path")) if isinstance(audio, dict) else (audio, None)
            fields = {name: format_value(value, class_names.get(name)) for name, value in row.items()}
            path = str(path or fields.get(path_column, ""))
            name = posixpath.basename(normalize_name(path)) or normalize_name(fields.get(id_column, ""))
            copy, external_path = partial(_write_content, content), path * (content is None)
            yield Item(name or f"row-{row_index}", copy, True, batch_chunk, None, fields, external_path)


def _is_scalar(data_type: pa.DataType) -> bool:
    data_type = data_type.value_type if pa.types.is_dictionary(data_type) else data_type
    is_text = data_type in (pa.string(), pa.large_string(), pa.string_view())
    return is_text or (pa.types.is_primitive(data_type) and not pa.types.is_temporal(data_type))


def format_value(value: object, class_names: list[str] | None) -> str:
    """Return `value` as text. NaN is missing, and so is the class -1. pandas stores 7 as 7.0 beside NaN."""
    if class_names and isinstance(value, int):
        return class_names[value] if 0 <= value < len(class_names) else ""
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _write_content(content: bytes | None, output: IO[bytes]) -> None:
    if not isinstance(content, bytes):
        raise UnreadableItem("its row has neither audio bytes nor a path")
    output.write(content)
