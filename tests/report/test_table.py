import io

from rich.console import Console

from rkhs_dask.evaluation.assess import assess
from rkhs_dask.report.table import results_table
from tests.evaluation.simulated import draw_scores, full_key


def test_figures_are_whole_and_names_are_text_at_80_columns():
    keys = {"dev": full_key(8), "eval": full_key(8, labelled=False)}
    scores = dict.fromkeys(keys, draw_scores(keys["dev"], separation=1))
    metrics = assess(keys, {"[red]:smile:\x1b[2J": scores, "x" * 200: scores}).metrics
    console = Console(width=80, record=True, file=io.StringIO())
    console.print(results_table(metrics))
    shown = console.export_text()

    figures = metrics["x" * 200]["dev"]
    low, high = figures["intervals"]["eer"]
    assert f"{100 * low:.2f}–{100 * high:.2f}" in shown and f"{figures['cllr']:.3f}" in shown
    assert "[red]:smile:\\x1b[2J" in shown and "…" not in shown
    assert "eval: no error rates, as the trials have no labels." in shown
