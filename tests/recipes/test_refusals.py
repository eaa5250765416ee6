import pytest

from rkhs_dask.errors import Problems, UserError
from tests.manifests.listing import write
from tests.recipes.preparing import prepare


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ("folders", []),
        ("librispeech", []),
        ("voxceleb", ["--trials", "absent"]),
        ("nist", ["--background", "absent"]),
    ],
)
def test_an_output_in_use_is_refused_before_the_corpus_is_read(tmp_path, recipe, options):
    write(tmp_path / "out" / "config.toml", "")
    with pytest.raises(UserError, match="already exists"):
        prepare(recipe, tmp_path / "absent", tmp_path / "out", *options)


def test_every_fault_of_a_table_of_recordings_is_named(tmp_path):
    for name in "abc":
        write(tmp_path / f"{name}.wav", "")
    write(tmp_path / "all.csv", "path,speaker,gender\na.wav,ann,x\nb.wav,bo,m\nc.wav,bo,f\nd.wav,cy,\n")
    with pytest.raises(Problems) as raised:
        prepare("folders", tmp_path / "all.csv", tmp_path / "out")
    causes = ["2: 'x' is not a gender", "4: 'bo' has another gender in line 3", "5: no file"]
    for problem, cause in zip(raised.value.problems, causes, strict=True):
        assert f"all.csv:{cause}" in problem
