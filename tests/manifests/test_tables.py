"""The tables that the readers return, where one list mixes common and rare rows."""

import os

import pytest

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.load import SetPaths, inspect_corpus
from rkhs_dask.corpus.manifests import text
from rkhs_dask.corpus.records import Model, Source
from rkhs_dask.corpus.source_columns import encode_source
from rkhs_dask.corpus.source_files import list_source_files
from rkhs_dask.corpus.tables import SOURCE_SCHEMA
from tests.manifests.listing import write
from tests.manifests.loading import load_corpus


def write_lists(directory, contents):
    for name, content in contents.items():
        write(directory / name, content)
    return directory


def get_sources(manifest):
    return {name: entry.source for name, entry in manifest.items()}


@pytest.mark.parametrize("block_bytes", [16, 1_000_000])
def test_rare_rows_keep_their_order_among_common_ones(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(text, "_BLOCK", block_bytes)
    monkeypatch.setattr(text, "_MIN_BLOCK_BYTES", block_bytes)
    lines = [
        "a /x.ark:1",
        "b /x.ark:2[0:9]",
        '"c c" "/y y.npy"',
        r"d /caf\udce9.ark:3",
        "e /x.ark:+4",
        "f /x.ark:5",
    ]
    manifest = load_corpus(write_lists(tmp_path, {"xvector.scp": "\n".join(lines)}), {}).background
    assert list(get_sources(manifest).items()) == [
        ("a", Source("/x.ark", "ark", offset=1)),
        ("b", Source("/x.ark", "ark", end=0.1, offset=2)),
        ("c c", Source("/y y.npy", "npy")),
        ("d", Source("/caf\udce9.ark", "ark", offset=3)),
        ("e", Source("/x.ark:+4", "ark")),
        ("f", Source("/x.ark", "ark", offset=5)),
    ]
    assert manifest.table["line"].to_list() == [1, 2, 3, 4, 5, 6]


def test_vad_options_are_those_that_encode_source_writes(tmp_path):
    contents = {"feats.scp": "a /x.ark:1[:,0:1]\nb /x.ark:2\n", "vad.scp": "b /é.ark:70\na /v.npy\n"}
    manifest = load_corpus(write_lists(tmp_path, contents), {}).background
    expected = [
        Source("/x.ark", "ark", offset=1, columns=(0, 2), vad=Source("/v.npy", "npy")),
        Source("/x.ark", "ark", offset=2, vad=Source("/é.ark", "ark", offset=70)),
    ]
    assert manifest.table[list(SOURCE_SCHEMA)].rows() == list(map(encode_source, expected))
    assert list_source_files(manifest) == list_source_files(expected) == ["/x.ark", "/v.npy", "/é.ark"]


def test_a_linked_test_directory_shares_the_manifest_of_the_enrollment(tmp_path):
    write_lists(tmp_path, {"enroll/wav.scp": "a /a.wav\nb /b.wav\n", "trials": "b a\n", "typo": "b c\n"})
    (tmp_path / "test").symlink_to("enroll")
    directories = tmp_path / "enroll", tmp_path / "test"
    dev = load_corpus(None, {"dev": SetPaths(*directories, tmp_path / "trials")}).sets["dev"]
    assert dev.enroll is dev.test
    assert (dev.model_ids.tolist(), dev.test_ids.tolist()) == ([1], [0])
    (error,) = inspect_corpus(None, {"dev": SetPaths(*directories, tmp_path / "typo")})[1]
    assert f"'c' is not in {tmp_path}/test" in error


def test_models_skip_an_entry_with_an_error(tmp_path):
    write_lists(tmp_path, {"wav.scp": "a\nb /b.wav\nc /c.wav\n", "utt2spk": "c x\nb y\na x\n"})
    corpus, errors = inspect_corpus(None, {"dev": SetPaths(tmp_path, tmp_path)})
    assert errors[0] == f"{tmp_path}/wav.scp:1: expected an id and a path"
    assert list(corpus.sets["dev"].models.values()) == [Model("y", ("b",)), Model("x", ("c",))]


def test_files_are_checked_for_links_only_in_a_directory_that_has_one(tmp_path, monkeypatch):
    names = [f"{index}.wav" for index in range(20)]
    contents = {f"audio/{name}": "" for name in names} | {"test/wav.scp": "t /t.wav\n"}
    write_lists(tmp_path, contents | {"bg/wav.scp": "".join(f"{name} ../audio/{name}\n" for name in names)})
    arguments = tmp_path / "bg", {"dev": SetPaths(tmp_path / "test", tmp_path / "test")}
    checked_paths, is_link = [], os.path.islink
    monkeypatch.setattr(os.path, "islink", lambda path: checked_paths.append(path) or is_link(path))
    assert (inspect_corpus(*arguments)[1], checked_paths) == ([], ["/t.wav"])
    (tmp_path / "audio/7.wav").unlink()
    (tmp_path / "audio/7.wav").symlink_to("/t.wav")
    (error,) = inspect_corpus(*arguments)[1]
    assert "'t' shares its audio with the background's '7.wav'" in error


def test_an_archive_has_unescaped_names_and_speakers(tmp_path):
    write_lists(tmp_path, {"wav.scp": r"a\x20\udce9 /a.wav", "utt2spk": r"a\x20\udce9 b\x20c"})
    assert {name: entry.speaker for name, entry in list_archive(tmp_path).items()} == {"a \udce9": "b c"}
