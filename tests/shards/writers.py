"""Shards as other tools write them: with pyarrow, tarfile and zipfile."""

import io
import json
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.errors import BadRecording

FORMATS = ["parquet", "tar", "tar.gz", "zip", "stored.zip"]


def encode_noise(seed, frame_count=4000, channel_count=1, audio_format="WAV"):
    samples = np.random.default_rng(seed).integers(-9000, 9000, (frame_count, channel_count), np.int16)
    soundfile.write(file := io.BytesIO(), samples, 8000, format=audio_format)
    return file.getvalue()


def create_recordings(count=6, **options):
    """Return (file name, speaker, content) rows, with two recordings for each speaker."""
    return [(f"r{index}.wav", f"s{index // 2}", encode_noise(index, **options)) for index in range(count)]


def write_tar(path, files):
    compression = path.suffix[1:] * (path.suffix != ".tar")
    with tarfile.open(path, f"w:{compression}") as archive:
        for name, content in files:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def write_zip(path, files):
    with zipfile.ZipFile(
        path, "w", zipfile.ZIP_STORED if "stored" in path.name else zipfile.ZIP_DEFLATED
    ) as archive:
        for name, content in files:
            archive.writestr(name, content)
    return path


def write_parquet(path, columns, features=None, **options):
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns).replace_schema_metadata(metadata), path, **options)
    return path


def write_shard(path, recordings):
    """Write `recordings` with the labels where the format of `path` usually has them."""
    if path.suffix == ".parquet":
        audio = [{"bytes": content, "path": name} for name, _, content in recordings]
        columns = {"audio": audio, "speaker_id": [speaker for _, speaker, _ in recordings]}
        return write_parquet(path, columns, row_group_size=2)
    if path.suffix == ".zip":
        return write_zip(
            path, [(f"corpus/{speaker}/{name}", content) for name, speaker, content in recordings]
        )
    files = []
    for name, speaker, content in recordings:
        files += [(f"{name.rpartition('.')[0]}.spk", speaker.encode()), (name, content)]
    return write_tar(path, files)


def list_labels(source, **options):
    """Return the speaker of each recording of `source`, by the last part of its name."""
    entries = list_archive(source, **options).iter_entries()
    return {entry.id.rpartition("/")[2]: entry.speaker for entry in entries}


def decode(source):
    return np.concatenate(list(stream(source, 8000)))


def list_errors(source):
    """Return the error of each recording of `source`, or None, by the last part of its name."""
    errors = {}
    for entry in list_archive(source).iter_entries():
        try:
            errors[entry.id.rpartition("/")[2]] = None
            decode(entry.source)
        except BadRecording as error:
            errors[entry.id.rpartition("/")[2]] = str(error)
    return errors
