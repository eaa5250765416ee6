import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from rkhs_dask.corpus.recipes import librispeech
from rkhs_dask.corpus.recipes.download import Archive, fetch
from rkhs_dask.errors import UserError
from tests.manifests.listing import rows, write
from tests.recipes.preparing import prepare

SPEAKERS = ";ID  |SEX| SUBSET |MINUTES| NAME\n" + "".join(
    f"{reader:<4} | {'FM'[reader % 2]} | any | 8.02 | |A|B\n" for reader in range(30)
)


def subset(name, readers):
    files = {"LibriSpeech/SPEAKERS.TXT": SPEAKERS}
    for reader in readers:
        for chapter in range(1 if reader % 5 == 4 else 2):
            for take in range(4):
                files[f"LibriSpeech/{name}/{reader}/{chapter}/{reader}-{chapter}-{take:04}.flac"] = ""
    return files


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The address of a loopback server, and a function that puts an archive on it."""

    def publish(name, files, kind=tarfile.REGTYPE):
        with tarfile.open(tmp_path / name, "w:gz") as archive:
            for path, content in files.items():
                member = tarfile.TarInfo(path)
                member.size, member.type = len(content), kind
                archive.addfile(member, io.BytesIO(content.encode()))
        return Archive(name, hashlib.md5((tmp_path / name).read_bytes()).hexdigest(), 100_000)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", publish
        server.shutdown()


def test_download_to_trials_that_cross_chapters(tmp_path, mirror, monkeypatch):
    address, publish = mirror
    parts = {"train-clean-5": range(4), "dev-clean-2": range(10, 16)}
    monkeypatch.setattr(librispeech, "MINI", [publish(f"{n}.tar.gz", subset(n, r)) for n, r in parts.items()])
    options = ["--download", "--mirror", address]
    corpus = prepare("librispeech", tmp_path / "audio", tmp_path / "out", *options)
    dev = corpus.sets["dev"]
    assert {recording.speaker for recording in corpus.background.values()} == set("0123")
    assert sorted(dev.models) == ["10", "11", "12", "13", "15"] and dev.models["11"].gender == "m"
    for model, test, target in rows(dev.trials):
        assert target == test.startswith(f"{model}-")
        assert not any(name[:-4] == test[:-4] for name in dev.models[model].recordings)

    for archive in tmp_path.glob("*.tar.gz"):
        archive.unlink()
    assert rows(
        prepare("librispeech", tmp_path / "audio", tmp_path / "again", *options).sets["dev"].trials
    ) == rows(dev.trials)


def test_one_subset_is_split_by_reader(tmp_path):
    for name, content in (subset("dev-clean", range(8)) | subset("test-clean", range(10, 14))).items():
        write(tmp_path / name, content)
    corpus = prepare("librispeech", tmp_path, tmp_path / "out", "--subset", "dev-clean")
    readers = [*corpus.sets["dev"].models, *{recording.speaker for recording in corpus.background.values()}]
    assert sorted(readers) == list("01234567")


def test_a_bad_download_leaves_nothing(tmp_path, mirror):
    address, publish = mirror
    good = publish("good.tar.gz", {"a": "text"})
    for archive, message in [
        (Archive(good.name, "0" * 32, good.max_bytes), "MD5 checksum"),
        (Archive(good.name, good.md5, 10), "larger than"),
        (Archive("none.tar.gz", good.md5, 10), "404"),
        (publish("up.tar.gz", {"a": "", "../../up": "text"}), "no plain file"),
        (publish("root.tar.gz", {f"{tmp_path}/audio/root": "text"}), "no plain file"),
        (publish("link.tar.gz", {"link": ""}, tarfile.SYMTYPE), "no plain file"),
    ]:
        with pytest.raises(UserError, match=message):
            fetch(address, archive, tmp_path / "audio" / "part")
        assert not list((tmp_path / "audio").iterdir())
