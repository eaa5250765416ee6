"""Results for the terminal. Names wrap and are never read as markup; metrics are never cut."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rkhs_dask.evaluation.bootstrap import Comparison
from rkhs_dask.report import text
from rkhs_dask.report.evaluation_tables import HEADLINE, format_headline, list_tables


def show(table: Table) -> None:
    """Print a table to standard output. A file or pipe has no width, so its rows are never folded."""
    console = Console()
    console.width = console.width if console.is_terminal else 10_000
    console.print(table)


def show_evaluation(metrics: Mapping[str, Any], comparison: Comparison | None) -> None:
    """Print every metric of one score file, with its conditions, its paired tests and its caveats."""
    console = Console(markup=False, emoji=False, highlight=False)
    for line in text.describe_setup(metrics):
        console.print(text.printable(line))
    for table in list_tables(metrics, comparison):
        console.print(text.printable(f"\n{table.title}:" if table.title else ""))
        console.print(build_table(table.text_headings, table.number_headings, table.rows))
    if (metrics["cllr"] or 0) > 1:
        console.print(
            "Note: a Cllr above 1 shows that these are not likelihood ratios. The actual costs of raw scores "
            "need a threshold. For likelihood ratios, convert scores that have ids with "
            "`rkhs-dask calibrate`, or use a run's .llr file."
        )
    for caveat in text.caveats(metrics):
        console.print(text.printable(f"Note: {caveat}."))


def results_table(metrics: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Table:
    """Tabulate the main metrics from `metrics[system][set]`, one row for each."""
    rows = [
        [
            system,
            name,
            *format_headline(own, own["optimistic"]),
            *(text.miss_at(at)[1] for at in own["miss_at"]),
        ]
        for system, sets in metrics.items()
        for name, own in sets.items()
    ]
    rates: list[Any] = max(
        (own["miss_at"] for sets in metrics.values() for own in sets.values()), key=len, default=[]
    )
    return build_table(
        ["system", "set"],
        HEADLINE + [text.miss_at(at)[0] for at in rates],
        rows,
        "\n".join(text.remarks(metrics)),
    )


def build_table(names: list[str], numbers: list[str], rows: list[list[str]], note: str = "") -> Table:
    """Tabulate `rows` under the headings `names`, whose cells wrap, and `numbers`, whose cells do not."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, caption_justify="left")
    table.caption = Text(text.printable(note)) if note else None
    for heading in names:
        table.add_column(heading, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(text.printable(cell)) for cell in row))
    return table
