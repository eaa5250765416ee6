"""The entry point: registers the commands, handles stop signals, and prints errors without a traceback."""

import gc
import signal
import sys
import time
from typing import Annotated

import typer

from rkhs_dask import __version__
from rkhs_dask.cli.commands import prepare
from rkhs_dask.cli.commands.audit import audit
from rkhs_dask.cli.commands.calibrate import calibrate
from rkhs_dask.cli.commands.clean import clean
from rkhs_dask.cli.commands.compare import compare
from rkhs_dask.cli.commands.curate import curate
from rkhs_dask.cli.commands.demo import demo
from rkhs_dask.cli.commands.diarize import diarize
from rkhs_dask.cli.commands.embed import embed
from rkhs_dask.cli.commands.enroll import enroll
from rkhs_dask.cli.commands.evaluate import evaluate
from rkhs_dask.cli.commands.export import export
from rkhs_dask.cli.commands.group import group
from rkhs_dask.cli.commands.identify import identify
from rkhs_dask.cli.commands.plan import plan
from rkhs_dask.cli.commands.run import run
from rkhs_dask.cli.commands.search import search
from rkhs_dask.cli.commands.speakers import speakers
from rkhs_dask.cli.commands.status import status
from rkhs_dask.cli.commands.validate import validate
from rkhs_dask.cli.commands.vectors import vectors
from rkhs_dask.cli.commands.verify import verify
from rkhs_dask.cli.messages import MessageGroup
from rkhs_dask.cli.signatures import expand_option_groups
from rkhs_dask.errors import STOP_SIGNALS, UserError

app = typer.Typer(
    cls=MessageGroup,
    help="Is this the same speaker, and who spoke when? Answers for two files or for whole corpora.",
    no_args_is_help=True,
    context_settings={"max_content_width": 120},
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(compare, diarize),
    *(embed, search, group, audit, curate),
    *(demo, run),
    *(validate, plan, status, clean),
    *(evaluate, calibrate),
    *(export, enroll, verify, identify, speakers, vectors),
):
    app.command()(expand_option_groups(command))
app.add_typer(prepare.app, name="prepare")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


class _StopSignalHandler:
    """Raises KeyboardInterrupt for every stop signal, so that clusters are shut down."""

    signal_time: float | None = None

    def __call__(self, *_: object) -> None:
        # A repeated signal would interrupt the shutdown.
        if self.signal_time is None or time.monotonic() - self.signal_time > 5:
            self.signal_time = time.monotonic()
            raise KeyboardInterrupt


def main() -> None:
    """Run the command line, with short messages for interruptions and user errors."""
    gc.set_threshold(100_000, 100)  # imports and lists make many objects, and little garbage
    handler = _StopSignalHandler()
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    finally:
        if handler.signal_time:
            print("interrupted. Finished work is kept", file=sys.stderr)
        gc.freeze()  # spares the interpreter its last, slow collections
