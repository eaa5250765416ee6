"""The report: one self-contained page, and each of its plots as SVG and PDF."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup

from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.corpus.records import Trials
from rkhs_dask.corpus.tables import TrialSet
from rkhs_dask.evaluation.assess import Assessment
from rkhs_dask.evaluation.key import Key, why_undefined
from rkhs_dask.report import text
from rkhs_dask.report.chart import Chart, choose_stem, render
from rkhs_dask.report.det_charts import create_condition_charts, create_det_charts
from rkhs_dask.report.evaluation_tables import tabulate_spoofs
from rkhs_dask.report.facts import RunFacts, RunWarning
from rkhs_dask.report.plots import draw_histograms
from rkhs_dask.report.summary import summarise
from rkhs_dask.report.sweeps import Sweep
from rkhs_dask.report.templating import TEMPLATES

WORST_TRIALS = 8


def write_report(assessment: Assessment, keys: Mapping[str, Key], facts: RunFacts) -> dict[str, bytes]:
    """Render the report. Return the bytes of `report.html`, `plots/*.svg` and `plots/*.pdf`, by path."""
    files: dict[str, bytes] = {}

    def draw(chart: Chart) -> tuple[str, str, Markup]:
        path = choose_stem(chart, "plots/", files)
        svg, pdf = render(chart, salt=path)
        files.update({f"{path}.svg": svg.encode(), f"{path}.pdf": pdf})
        return chart.title, path, Markup(svg)

    rankings = {name: assessment.ranking(name) for name in keys}
    # Eval leads where it has labels: nothing was chosen on it.
    lead = next((name for name in reversed(list(keys)) if rankings[name]), None)
    order = rankings[lead] if lead else list(assessment.scores)
    page = TEMPLATES.get_template("report.html.j2").render(
        assessment=assessment,
        metrics=assessment.metrics,
        comparisons={name: {c.system: c for c in found} for name, found in assessment.comparisons.items()},
        rankings=rankings,
        eer_reach={name: _highest_eer(assessment, name) for name in keys},
        lead=lead,
        order=order,
        summary=summarise(assessment, lead, keys[lead], facts.sets.get(lead)) if lead else None,
        warnings=[*facts.warnings, *_undecided(assessment, keys)],
        facts=facts,
        text=text,
        det=[draw(chart) for chart in _det_charts(assessment, keys, order)],
        sweeps={name: list(map(draw, _sweep_charts(assessment, keys, name, facts))) for name in facts.sweeps},
        distributions={system: list(map(draw, _score_charts(assessment, keys, system))) for system in order},
        worst=lambda system, name: _find_worst_trials(
            keys[name].trials, assessment.scores[system][name], facts.sets.get(name)
        ),
        flatten=_flatten,
        tabulate_spoofs=tabulate_spoofs,
    )
    return {"report.html": page.encode()} | files


def _undecided(assessment: Assessment, keys: Mapping[str, Key]) -> Iterator[RunWarning]:
    """For each set, the models and tests of the trials that have a score and no decision."""
    for name, key in keys.items():
        trials = key.trials
        chosen = np.zeros(len(trials), bool)
        for system, sets in assessment.decisions.items():
            if name in sets and sets[name].undecided:
                chosen |= np.logical_not(sets[name].decided) & (assessment.scores[system][name] != REJECT)
        if chosen.any():
            names = tuple(
                f"{side} {column_name}: {count:,} trial(s)"
                for side, column in (("test", trials.test), ("model", trials.model))
                for counts in [np.bincount(column.codes[chosen])]
                for codes in [np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
                for column_name, count in zip(column.names.gather(codes), counts[codes].tolist(), strict=True)
            )
            message = f"{chosen.sum():,} trial(s) of {name} get no decision from at least one system"
            yield RunWarning(message, names)


def _highest_eer(assessment: Assessment, name: str) -> float:
    """Where the bars in the table of results end."""
    return max(sets[name]["intervals"].get("eer", [0])[-1] for sets in assessment.metrics.values())


def _det_charts(assessment: Assessment, keys: Mapping[str, Key], order: list[str]) -> Iterator[Chart]:
    for name in keys:
        curves = {system: assessment.measurements[system][name].det for system in order}
        yield from create_det_charts(f"det-{name}", f"DET curves on {name}", curves)
    for name in keys:
        best = assessment.measurements[order[0]][name]
        yield from create_condition_charts(best, f"det-{name}", f" on {name}", f"{order[0]}, ")


def _sweep_charts(
    assessment: Assessment, keys: Mapping[str, Key], family: str, facts: RunFacts
) -> Iterator[Chart]:
    members, measured = facts.sweeps[family], assessment.measurements
    sweep = Sweep(members)
    labelled = [name for name, key in keys.items() if not why_undefined(key.trials.target)]
    for name in labelled:
        metrics = {system: measured[system][name].metrics for system in members}
        for metric, heading in (("eer", "EER"), ("min_dcf", "Minimum DCF")):
            title = f"{heading} on {name} {'against' if sweep.numeric else 'by'} {sweep.swept}"
            draw = partial(sweep.draw, name=metric, metrics=metrics)
            yield Chart(f"sweep-{family}-{name}-{metric}", text.printable(title), draw, sweep.height)
    for name in labelled:
        curves = {text.settings(own): measured[system][name].det for system, own in members.items()}
        yield from create_det_charts(f"sweep-{family}-{name}-det", f"DET curves on {name}", curves)


def _score_charts(assessment: Assessment, keys: Mapping[str, Key], system: str) -> Iterator[Chart]:
    for name, scores in assessment.scores[system].items():
        if np.all(scores == REJECT):
            continue
        draw = partial(draw_histograms, scores=scores, target=keys[name].trials.target, label="Score")
        yield Chart(f"scores-{name}-{system}", f"Scores on {name}", draw, 200)
        if calibration := assessment.calibrations[system]:
            llrs = np.where(scores == REJECT, REJECT, assessment.decisions[system][name].llrs)
            draw = partial(draw, scores=llrs, label="Log-likelihood ratio", threshold=calibration.threshold)
            yield Chart(f"llrs-{name}-{system}", f"Likelihood ratios on {name}", draw, 200)


def _find_worst_trials(
    trials: Trials, scores: np.ndarray, trial_set: TrialSet | None
) -> dict[str, list[tuple[str, str, str | None, float]]]:
    """Return the model, test, test location and score of the trials furthest on the wrong side, by title."""
    if trials.target is None:
        return {}

    def describe_trial(row: int) -> tuple[str, str, str | None, float]:
        test = trial_set and trial_set.test.get_record(int(trial_set.test_ids[trials.test.codes[row]]))
        location = test.source.location if test else None
        return trials.model.text(row), trials.test.text(row), location, float(scores[row])

    worst, target = {}, trials.target
    for title, in_class, sign in (("Lowest targets", target, 1), ("Highest nontargets", ~target, -1)):
        mask = in_class & (scores != REJECT)
        if len(class_scores := scores[mask]) > WORST_TRIALS:
            rank = WORST_TRIALS - 1 if sign > 0 else -WORST_TRIALS
            class_scores.partition(rank)
            mask &= scores <= class_scores[rank] if sign > 0 else scores >= class_scores[rank]
        if len(rows := np.flatnonzero(mask)):
            rows = rows[np.argsort(sign * scores[rows], kind="stable")[:WORST_TRIALS]]
            worst[title] = list(map(describe_trial, rows.tolist()))
    return worst


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", text.setting(value)
