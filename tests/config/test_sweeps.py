from pathlib import Path

import pytest

from rkhs_dask.config.load import load_config
from rkhs_dask.config.presets import Traits
from rkhs_dask.config.sweeps import check_sweeps
from rkhs_dask.errors import UserError
from tests.project import DATA, SMALL

RKHS = 'preset = "rkhs"\n'


@pytest.fixture
def sweep(tmp_path):
    def sweep(text, traits=None):
        (tmp_path / "c.toml").write_text(f"{DATA}[systems.a]\n{text}")
        systems = load_config(tmp_path / "c.toml", {}).systems
        check_sweeps(systems.values(), traits or Traits())
        return systems

    return sweep


@pytest.mark.parametrize(
    ("values", "unread_with", "read_with"),
    [
        ("degree = [3, 5]", "", RKHS),
        ("degree = [3, 5]", RKHS + 'kernel = "rbf"', 'preset = "frame-svm"'),
        ("gamma = [1, 2]", RKHS, RKHS + 'kernel = "rbf"'),
        ("spread = [1, 2]", RKHS, RKHS + 'strategy = "normal"'),
        ("cohort_top = [5, 9]", 'norm = "s"', ""),
        ("cohort = [5, 9]", RKHS, RKHS + 'norm = "z"'),
        ("components = [8, 16]", RKHS + 'strategy = "gmm"', 'preset = "gmm-ubm"'),
        ("representers = [8, 16]", 'preset = "glds"', 'preset = "frame-svm"'),
        ("posterior_scale = [0.2, 1]", 'preset = "gmm-ubm"', ""),
        ("standardise = [true, false]", 'preset = "gmm-ubm"', 'preset = "glds"'),
        ('mapping = ["rkhs", "glds"]', 'preset = "gmm-ubm"', RKHS),
        ("svm_c = [1, 2]", "", RKHS),
        ("total_ridge = [1, 2]", RKHS, ""),
        ("mean_share = [0, 1]", RKHS, ""),
        ("warp_frames = [100, 300]", "", RKHS),
        ("context = [0, 1]", 'mapping = "mean"', ""),
        ("seed = [0, 1]", 'preset = "glds"', 'preset = "glds"\ndiscriminants = 9'),
        ("seed = [0, 1]", RKHS + 'strategy = "bisector"', RKHS),
        ("match_gender = [true, false]", RKHS + 'scorer = "cosine"', RKHS),
        ("weight = [1, 2]", "", "parts.pitch.weight = 1"),
        ("cepstra = [8, 9]", RKHS + "parts.only.cepstra = 4", RKHS),
    ],
)
def test_a_sweep_needs_a_setting_that_is_read(sweep, values, unread_with, read_with):
    with pytest.raises(UserError, match=f"systems.a.{values.split()[0]}: .* does not read it"):
        sweep(f"{values}\n{unread_with}")
    assert len(sweep(f"{values}\n{read_with}")) == 2


def test_members_that_do_not_read_a_setting_are_one_system(sweep):
    systems = sweep(RKHS + 'kernel = ["polynomial", "rbf"]\ngamma = [1, 2]\ndegree = [3, 5]')
    assert list(systems) == [
        *(f"a-kernel=polynomial-degree={degree}" for degree in (3, 5)),
        *(f"a-kernel=rbf-gamma={gamma}" for gamma in (1, 2)),
    ]
    assert systems["a-kernel=rbf-gamma=2"].design(Traits()).parts["main"].mapping.gamma == 2


@pytest.mark.parametrize(
    ("text", "traits", "message"),
    [
        ("cepstra = [8, 9]", Traits(audio=False, width=20), "cepstra: .* on precomputed frames"),
        ("components = [8, 16]", Traits(audio=False, width=20, embeddings=True), "on precomputed embeddings"),
        (RKHS + "svm_c = [1, 1.0, 2]", Traits(), "a-svm_c=1 and a-svm_c=1.0 differ in no setting"),
    ],
)
def test_systems_that_are_the_same_on_this_corpus_are_refused(sweep, text, traits, message):
    with pytest.raises(UserError, match=message):
        sweep(text, traits)


@pytest.mark.parametrize("name", ["libri-phone-study", "nist-study"])
def test_the_papers_study_keeps_all_its_systems(name):
    systems = load_config(Path(__file__).parents[2] / f"configs/{name}.toml", {}).systems
    check_sweeps(systems.values(), Traits())
    assert len(systems) == 6 + 12 + 12 + 4 + 6


def test_the_report_lists_only_settings_that_were_read(project, client):
    project.configure(SMALL + 'kernel = ["polynomial", "rbf"]\ngamma = [1, 2]')
    assert len(project.run(client)) == 3
    page = (project.results / "report.html").read_text()
    listed = {name: page.count(f'<td class="name">{name}</td>') for name in ("degree", "gamma", "components")}
    assert listed == {"degree": 1, "gamma": 2, "components": 0}
