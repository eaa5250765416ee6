import re
from pathlib import Path

import pytest

from rkhs_dask.config.load import load_config, parse_change
from rkhs_dask.config.presets import PRESETS, Traits
from rkhs_dask.config.systems import system_keys
from rkhs_dask.errors import UserError

ROOT = Path(__file__).parents[2]
DATA = '[data]\nbackground = "b"\n[data.dev]\nenroll = "e"\ntest = "t"\ntrials = "k"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, *changes):
        (tmp_path / "c.toml").write_bytes(text.encode())
        return load_config(tmp_path / "c.toml", dict(map(parse_change, changes)))

    return load


def test_the_smallest_config_has_the_default_system_and_paths_from_its_folder(load, tmp_path):
    config = load("\ufeff" + DATA.replace("\n", "\r\n"))
    assert [(name, system.preset) for name, system in config.systems.items()] == [("default", "default")]
    assert (config.work, config.path("../b")) == (str(tmp_path / "work"), tmp_path.parent / "b")


def test_lists_expand_to_every_combination_and_changes_override_the_file(load):
    text = DATA + '[systems.a]\npreset = "rkhs"\ndegree = 2\nstandardise = [true, false]'
    systems = load(text, "systems.a.degree=[3, 5]", "systems.a.norm=t").systems
    read = systems["a-degree=5-standardise=false"].design(Traits()).settings_read()["main"]
    assert (len(systems), read["degree"], read["standardise"], read["norm"]) == (4, 5, False, "t")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('wrok = "w"\n' + DATA, "wrok: unknown key (did you mean 'work'?)"),
        (DATA + 'trails = "x"', "data.dev.trails: unknown key (did you mean 'trials'?)"),
        (DATA + '[data.eval]\nenrol = "x"', "data.eval.enrol: unknown key (did you mean 'enroll'?)"),
        (DATA + "[systems.a]\ndegre = 3", "systems.a.degre: unknown key (did you mean 'degree'?)"),
        (DATA + "[systems.a]\nPreset = 3", "did you mean 'preset'?"),
        (
            DATA + "[systems.a.parts.b]\ncepstr = 3",
            "systems.a.parts.b.cepstr: unknown key (did you mean 'cepstra'?)",
        ),
        (DATA + '[systems.a]\npreset = "gmm_ubm"', "did you mean 'gmm-ubm'?"),
        (
            DATA + "[systems.a]\ndegree = [3, 0]",
            "systems.a.degree: should be greater than or equal to 1, not 0",
        ),
        (DATA + "[systems.a]\ndegree = true", "systems.a.degree: should be a valid integer"),
        (DATA + "[systems.a]\ndegree = []", "one or more values"),
        (DATA + "[systems.a]\nhigh_hz = 5000", "half of sample_rate"),
        (DATA + f"[systems.a]\nseed = {list(range(99))}\nnap = {list(range(99))}", "at most 1,000 systems"),
        (DATA + '[systems."../x"]', "a name becomes a folder"),
        (DATA + "[systems.a]\n[systems.A]", "both named 'a'"),
        (DATA + '[fusions.f]\nsystems = ["default", "defualt"]', "did you mean 'default'?"),
        (DATA + '[fusions.f]\nsystem = ["a", "b"]', "did you mean 'systems'?"),
        ('work = "s3://key:hunter2@bucket/x"\n' + DATA, "may not hold credentials"),
        ('work = "C:\\Users"\n' + DATA, "write paths with /"),
        ('work = ".\\test"\n' + DATA, "write paths with /"),
        (DATA + "oops", "line 7"),
        ("", "data: this key is required"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(UserError, match=re.escape(message)) as caught:
        load(text + "\n")
    assert "c.toml: " in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_change_to_a_mistyped_system_starts_no_new_one(load):
    with pytest.raises(UserError, match="did you mean 'paper'"):
        load(DATA + "[systems.paper]", "systems.papr.degree=3")


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/**/*.toml")), ids=lambda path: path.name)
def test_the_shipped_configs_load(path):
    assert load_config(path, {}).systems


def test_the_reference_names_every_setting_and_preset():
    reference = (ROOT / "docs/config.md").read_text()
    assert [
        name
        for name in [*system_keys().model_fields.keys() - {"parts"}, *PRESETS]
        if f"`{name}`" not in reference
    ] == []


def test_none_removes_a_key(tmp_path):
    path = tmp_path / "c.toml"
    path.write_text(DATA + DATA[DATA.index("[data.dev]") :].replace("dev", "eval") + "[systems.a]\nnap = 3")
    assert load_config(path, {}).file.data.eval
    absent = ["submission", "cluster.workers", "data.dev.columns", "systems.a.degree"]
    config = load_config(path, dict.fromkeys(["data.eval", "systems.a.nap", *absent]))
    assert config.file.data.eval is None and "eval" not in config.text
    assert config.systems["a"].overrides == {}
    assert list(load_config(path, {"systems.a": None}).systems) == ["default"]
    lists = {"enroll": Path("x"), "test": "t", "trials": "k", "columns": None}
    assert load_config(path, {"data.eval": lists}).file.data.eval.enroll == "x"
    for key, message in {"data.evl": "mean 'eval'", "systems.b": "no 'b'", "data": "required"}.items():
        with pytest.raises(UserError, match=message):
            load_config(path, {key: None})
