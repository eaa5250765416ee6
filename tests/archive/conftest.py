import shutil

import pytest

from rkhs_dask import Archive
from tests.networks.tiny import write_network


@pytest.fixture
def open_archive(tmp_path, client):
    """Return a function that opens a source with a tiny network, working in `tmp_path/work`."""
    network = write_network(tmp_path / "net.onnx")

    def open_source(source, **options):
        defaults = {"work": tmp_path / "work", "client": client, "quiet": True}
        return Archive(
            source,
            **defaults
            | ({} if "model" in options or source.suffix == ".ark" else {"network": network})
            | options,
        )

    return open_source


@pytest.fixture
def people(voices, tmp_path):
    """A directory with three recordings for each of six speakers, in a subdirectory each."""
    for path in voices.glob("audio/dev*"):
        speaker, name = path.name.split("-")
        (tmp_path / "people" / speaker).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "people" / speaker / name)
    return tmp_path / "people"
