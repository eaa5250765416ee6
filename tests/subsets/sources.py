"""One small corpus in every format that `list_archive` takes, with paths relative to its manifest."""

import gzip
import json

import kaldiio
import numpy as np
import polars as pl
import soundfile

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.subsets import list_subset_paths, write_subsets

GENDERS = {"101": "f", "202": "m", "303": "f"}
CLIPS = [(f"{speaker}-{take}", speaker) for speaker in GENDERS for take in range(4)]
TRANSCRIPT = 'He said, "žluťoučký"; twice'


def write_audio(directory):
    (directory / "clips").mkdir(parents=True)
    for name, _ in CLIPS:
        soundfile.write(directory / "clips" / f"{name}.wav", np.zeros((3000, 2)), 1000)


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def format_rows(template, header=""):
    return header + "".join(template.format(name=n, speaker=s, gender=GENDERS[s]) + "\n" for n, s in CLIPS)


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def build_recording(name):
    source = {"type": "file", "channels": [0, 1], "source": f"clips/{name}.wav"}
    return {"id": name, "sources": [source], "sampling_rate": 1000, "num_samples": 3000, "duration": 3.0}


def build_supervision(name, speaker, start):
    times = {"start": start, "duration": 1.0, "channel": 1}
    labels = {"speaker": speaker, "gender": GENDERS[speaker], "text": TRANSCRIPT, "custom": {"tags": [1]}}
    return {"id": f"{name}-{start}", "recording_id": name, **times, **labels}


def format_turns(recording, labels, channels=("1",)):
    return "".join(
        f"SPEAKER {recording} {channels[index % len(channels)]} {index / 4} 0.5 <NA> <NA> {label} <NA> <NA>\n"
        for index, label in enumerate(labels)
    )


QUOTED = '"' + TRANSCRIPT.replace('"', '""') + '"'
WHISPERX_SEGMENTS = [
    {"start": index / 4, "end": index / 4 + 0.25, "text": f"w{index}", "speaker": f"SPEAKER_0{index % 3}"}
    for index in range(9)
]
WHISPERX_WORDS = [{"word": segment["text"], **segment} for segment in WHISPERX_SEGMENTS]
FILES = {
    "list.csv": format_rows("clips/{name}.wav,{speaker},{gender}," + QUOTED, "file,spk,sex,text\n"),
    "list.csv.gz": format_rows('"a\n\nb";{speaker};{name}.wav', "A title\ntext;speaker;path\n"),
    "sides.csv": format_rows("clips/{name}.wav,{speaker},1", "path,speaker,channel\nclips/101-0.wav,101,0\n"),
    "blanks.txt": format_rows("{speaker}  clips/{name}.wav"),
    "paths": format_rows("clips/{name}.wav"),
    "unlabelled.csv": format_rows("{name}.wav,hello", "path,text\n"),
    "validated.tsv": format_rows('{speaker}\t{name}.wav\t"Yes"\t2', "client_id\tpath\tsentence\tup_votes\n"),
    "speechbrain.csv": format_rows(
        "{name},3.0,$data_root/clips/{name}.wav,500,2900,{speaker}",
        "ID,duration,wav,start_samples,stop_samples,spk_id\n",
    ),
    "speechbrain.json": json.dumps(
        {
            n: {"wav": {"file": f"{{data_root}}/clips/{n}.wav", "start": 9, "stop": 2000}, "spk_id": s}
            for n, s in CLIPS
        },
        indent=2,
    ),
    "array.json": json.dumps(
        [{"path": f"clips/{n}.wav", "speaker": int(s), "a": {"b": None}} for n, s in CLIPS]
    ),
    "nemo.json": format_json_lines(
        {"audio_filepath": f"clips/{n}.wav", "offset": 1, "duration": 1.5, "label": s, "text": TRANSCRIPT}
        for n, s in CLIPS
    ),
    "raw.list": format_json_lines(
        {"key": n, "wav": f"clips/{n}.wav", "spk": s, "vad": [[0, 1], [2, 3]]} for n, s in CLIPS
    ),
    "cuts.jsonl.gz": format_json_lines(
        {
            "id": n,
            "start": 0,
            "duration": 3.0,
            "channel": 1,
            "type": "MonoCut",
            "recording": build_recording(n),
        }
        | {"supervisions": [build_supervision(n, s, 0), build_supervision(n, "202", 1.5)] * (n != "303-3")}
        for n, s in CLIPS
    ),
    "x_supervisions.jsonl.gz": format_json_lines(build_supervision(n, s, 0.5) for n, s in CLIPS),
    "turns.rttm": format_turns("101-0", ["SPEAKER_00", "SPEAKER_01", "ana"] * 3)
    + format_turns("101-1", ["A", "B", "Ana Maria"] * 2, ("1", "2")),
    "101-2.json": json.dumps(
        {
            "segments": [s | {"words": [w]} for s, w in zip(WHISPERX_SEGMENTS, WHISPERX_WORDS, strict=True)],
            "word_segments": WHISPERX_WORDS,
            "language": "en",
        }
    ),
}
KALDI_FILES = {
    "wav.scp": format_rows("{name} sox '../clips/{name}.wav' -t wav - remix 1 |"),
    "segments": format_rows("{name}-a {name} 0 1.50\n{name}-b {name} 1.5 -1"),
    "utt2spk": format_rows("{name}-a {speaker}\n{name}-b {speaker}"),
    "text": format_rows("{name}-a " + TRANSCRIPT + "\n{name}-b"),
    "reco2dur": format_rows("{name} 3.0"),
    "spk2gender": "".join(f"{speaker} {gender}\n" for speaker, gender in GENDERS.items()),
}
VECTORS = np.arange(len(CLIPS) * 3, dtype=np.float64).reshape(-1, 3) / 7
DIRECTORIES = ["kaldi", "kaldi-features", "speakers", "audiofolder-csv", "audiofolder-jsonl", "rttm"]
VECTOR_FILES = ["x.npy", "x.ark", "x.scp", "x.parquet"]
SOURCE_NAMES = [*FILES, *DIRECTORIES, *VECTOR_FILES]


def write_source(directory, name):
    """Write the source `name` and its audio into `directory`, and return its path."""
    write_audio(directory)
    path, names = directory / name, [name for name, _ in CLIPS]
    if name in FILES:
        write_file(directory / "x_recordings.jsonl.gz", format_json_lines(map(build_recording, names)))
        (directory / "audio").symlink_to("clips")
        return write_file(path, FILES[name])
    if name == "kaldi":
        for file_name, text in KALDI_FILES.items():
            write_file(path / file_name, text)
    elif name == "rttm":
        (directory / "audio").symlink_to("clips")
        for recording in names[:3]:
            write_file(path / f"{recording}.rttm", format_turns(recording, ["S1", "S2", "ana", "S1"]))
    elif name.startswith(("speakers", "audiofolder")):
        for clip, speaker in CLIPS:
            (path / speaker).mkdir(parents=True, exist_ok=True)
            (directory / "clips" / f"{clip}.wav").rename(path / speaker / f"{clip}.wav")
        if name.endswith("csv"):
            template = '{speaker}/{name}.wav,{speaker},{gender},"two\nlines"'
            write_file(path / "metadata.csv", format_rows(template, "file_name,speaker_id,gender,text\n"))
        elif name.endswith("jsonl"):
            records = ({"file_name": f"{s}/{n}.wav", "label": int(s), "tags": ["a"]} for n, s in CLIPS[1:])
            write_file(path / "metadata.jsonl", format_json_lines(records))
    else:
        _write_vectors(directory, path, names)
    return path


def _write_vectors(directory, path, names):
    labels = format_rows("{name} {speaker}")
    write_file(directory / "x.utt2spk", labels)
    np.save(directory / "x.npy", VECTORS)
    write_file(directory / "x.ids", format_rows("{name}"))
    speakers = [int(speaker) for _, speaker in CLIPS]
    table = pl.DataFrame({"id": names, "embedding": VECTORS, "speaker": speakers, "text": TRANSCRIPT})
    table.write_parquet(directory / "x.parquet")
    kaldiio.save_ark(
        str(directory / "x.ark"), dict(zip(names, VECTORS, strict=True)), str(directory / "x.scp")
    )
    index = (directory / "x.scp").read_text().replace(f"{directory}/", "")
    write_file(directory / "x.scp", index)
    if path.name == "kaldi-features":
        write_file(path / "feats.scp", index.replace("x.ark", "../x.ark"))
        write_file(path / "utt2spk", labels)


def write_assigned(source, output_directory, assignments, columns=None, **options):
    """Call `write_subsets` with `assignments`, which are rows of a name, a split and a new speaker."""
    table = pl.DataFrame(assignments, dict.fromkeys(["name", "split", "speaker"], pl.String), orient="row")
    manifest = list_archive(source, columns=columns)
    paths = write_subsets(source, manifest, table, output_directory, columns, **options)
    assert paths == list_subset_paths(
        source, output_directory, table["split"].unique(maintain_order=True).to_list()
    )
    return paths
