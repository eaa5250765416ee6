"""What `curate` keeps of audio sources whose columns or channels need interpreting."""

import numpy as np
import pytest
import soundfile

from rkhs_dask import Archive, UserError
from tests.networks.tiny import write_network


@pytest.fixture
def options(tmp_path):
    network = write_network(tmp_path / "net.onnx")
    return {"network": network, "segmentation": "none", "work": tmp_path / "work", "quiet": True}


@pytest.mark.parametrize("header", ["", "clip_loc,who,said\n", "path,speaker,gender\n"])
def test_relabelling_leaves_a_third_column_of_transcripts_as_it_is(voices, tmp_path, options, header):
    paths = sorted(voices.glob("audio/dev*"))[:6]
    rows = [f"{path},{'ab'[index // 3]},words {index}\n" for index, path in enumerate(paths)]
    (manifest := tmp_path / "corpus.csv").write_text(header + "".join(rows))
    (table := tmp_path / "table.csv").write_text(f"action,recording,suggested\nrelabel,{paths[0]},b\n")
    Archive(manifest, **options).curate(tmp_path / "out", findings=table)
    rows[0] = rows[0].replace(",a,", ",b,")
    assert (tmp_path / "out/clean.csv").read_text() == header + "".join(rows)


def test_the_manifest_of_one_side_of_calls_names_that_side(voices, tmp_path, options, caplog):
    clips, directory = sorted(voices.glob("audio/dev*"))[::3], tmp_path / "calls"
    directory.mkdir()
    for index in range(2):
        sides = [soundfile.read(path, frames=16_000)[0] for path in clips[2 * index :][:2]]
        soundfile.write(directory / f"{index}.wav", np.column_stack(sides), 8000)
    side = Archive(directory, channel=2, **options)
    (path,) = side.curate(tmp_path / "out").paths
    assert np.array_equal(Archive(path, **options).vectors, side.vectors)
    with pytest.raises(UserError, match="every recording was removed"):
        Archive(directory, **options).curate(tmp_path / "out")
    assert "2 recording(s) have channels that differ" in caplog.text
