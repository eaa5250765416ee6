import tomllib

import pytest

from rkhs_dask.errors import UserError
from tests.manifests.listing import rows, write
from tests.recipes.preparing import prepare

TRIALS = "1 id1/v-a/00001.wav id1/v-b/00001.wav\n0 id1/v-a/00001.wav id2/v-a/00002.wav\n"


@pytest.fixture
def root(tmp_path):
    for who in ("test/wav/id1", "test/wav/id2", "dev/wav/id3"):
        for name in ("v-a/00001.wav", "v-a/00002.wav", "v-b/00001.wav"):
            write(tmp_path / "vox" / who / name, "")
    meta = "".join(f"id{who}\tA_B\t{sex}\tNew Zealand\tdev\n" for who, sex in enumerate("mff", 1))
    write(tmp_path / "vox" / "vox1_meta.csv", "VoxCeleb1 ID\tVGGFace1 ID\tGender\tNationality\tSet\n" + meta)
    return tmp_path / "vox"


def test_ids_stay_paths_and_tested_speakers_leave_the_background(root, tmp_path):
    corpus = prepare(
        "voxceleb", root, tmp_path / "out", "--trials", write(root / "t", TRIALS), "--per-speaker", 2
    )
    dev, model = corpus.sets["dev"], "id1/v-a/00001.wav"
    assert rows(dev.trials) == [(model, "id1/v-b/00001.wav", True), (model, "id2/v-a/00002.wav", False)]
    assert list(corpus.background) == ["id3/v-a/00001.wav", "id3/v-b/00001.wav"]
    assert dev.models[model].gender == "m"
    assert [(r.speaker, r.gender) for r in dev.test.values()] == [("id1", "m"), ("id2", "f")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 id1/v-a/00009.wav id2/v-a/00001.wav", "t:3: the file"),
        ("0 id3/v-a/00001.wav id2/v-a/00001.wav", "leaves none"),
    ],
)
def test_faults(root, tmp_path, line, message):
    with pytest.raises(UserError, match=message):
        prepare("voxceleb", root, tmp_path / "out", "--trials", write(root / "t", TRIALS + line))


def test_voxceleb2_is_the_background(root, tmp_path):
    for name in ("id7/v/00001.m4a", "id8/v/00001.m4a", "id8/v/00001.wav"):
        write(tmp_path / "vox2" / "dev" / "aac" / name, "")
    meta = "VoxCeleb2 ID ,VGGFace2 ID ,Gender ,Set \r\nid7 ,n7 ,m ,dev \r\nid8 ,n8 ,f ,dev \r\n"
    write(tmp_path / "vox2" / "vox2_meta.csv", meta)
    options = ["--trials", write(root / "t", TRIALS), "--background", tmp_path / "vox2" / "dev" / "aac"]
    corpus = prepare("voxceleb", root, tmp_path / "out", *options)
    assert {name: r.gender for name, r in corpus.background.items()} == {
        "id7/v/00001.m4a": "m",
        "id8/v/00001.wav": "f",
    }
    assert corpus.sets["dev"].models["id1/v-a/00001.wav"].gender == "m"
    cost = tomllib.loads((tmp_path / "out" / "config.toml").read_text())["cost"]
    assert cost == {"p_target": 0.01, "c_miss": 1, "c_fa": 1}
