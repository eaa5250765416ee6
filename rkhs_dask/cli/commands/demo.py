"""`rkhs-dask demo`: a run on a generated corpus."""

from pathlib import Path
from typing import Annotated

import typer

from rkhs_dask.cli.commands.run import run
from rkhs_dask.cli.option_groups import JobOptions
from rkhs_dask.cli.options import Workers
from rkhs_dask.errors import UserError

DEMO_CONFIG = """\
# The demo's voices are synthetic. To use your own, copy this file and point it at Kaldi data directories.
work = "work"                  # cached stages and results; paths are relative to this file

[data]
background = "background"      # other speakers: all that the systems learn from

[data.dev]
enroll = "dev_enroll"          # utt2spk maps recordings to models
test = "dev_test"
trials = "dev_trials"          # model test target|nontarget

[data.eval]                    # optional; judged with the thresholds found on dev
enroll = "eval_enroll"
test = "eval_test"
trials = "eval_trials"

[systems.default]              # the most accurate system that needs no pretrained network
preset = "default"

[systems.paper]                # the RKHS sequence kernel as published
preset = "rkhs"
representers = 512             # for this small corpus; delete the line for the paper's 2048
"""


def demo(
    folder: Annotated[Path, typer.Argument(help="Where the corpus and its results go.")] = Path("demo"),
    workers: Workers = None,
) -> None:
    """Run the whole job on a generated corpus of synthetic voices."""
    from rkhs_dask.corpus.synthetic import write_corpus

    config = folder / "config.toml"
    if not config.exists(follow_symlinks=False):
        typer.echo(f"Generating synthetic voices in {folder}", err=True)
        write_corpus(folder)
        config.write_text(DEMO_CONFIG)
    elif not config.read_text().startswith(DEMO_CONFIG.partition("\n")[0]):
        raise UserError(f"{config} is not the demo's; choose another folder")
    run(config, job=JobOptions(workers))
    typer.echo("These voices are synthetic, so the error rates say nothing about real speech.")
    typer.echo(f"Copy {config} for your own corpus.")
