import tomllib

from typer.testing import CliRunner

from rkhs_dask.cli.commands.prepare import app
from rkhs_dask.corpus.load import SetPaths
from tests.manifests.loading import load_corpus


def prepare(recipe, source, output, *options):
    """Run a recipe and load what its config names."""
    if recipe == "folders" and "--network" not in options:
        options += ("--network", "none")
    arguments = [str(word) for word in (recipe, source, output, *options)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0 and "rkhs-dask run" in result.stdout, result.output
    data = tomllib.loads((output / "config.toml").read_text())["data"]
    background = output / data.pop("background") if "background" in data else None
    allowed = data.pop("allow_shared_speaker_ids", False)
    data.pop("multi_speaker_tests", None)
    sets = {name: SetPaths(**{key: output / path for key, path in own.items()}) for name, own in data.items()}
    return load_corpus(background, sets, allow_shared_speaker_ids=allowed)
