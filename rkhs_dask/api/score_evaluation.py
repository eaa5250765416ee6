"""Evaluating score files, for the command `evaluate` and for `rkhs_dask.evaluate`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rkhs_dask.corpus.manifests.scores import read_evaluation
from rkhs_dask.evaluation.bootstrap import Comparison
from rkhs_dask.evaluation.measurement import Measurement
from rkhs_dask.evaluation.metrics import Criteria
from rkhs_dask.evaluation.score_file import looks_reversed, measure_scores, with_speakers


class ScoreFile(NamedTuple):
    """A score file. `flip` negates its scores, and `flip_option` is the option that sets it, if any."""

    path: Path
    flip: bool = False
    flip_option: str | None = None


@dataclass(frozen=True)
class Evaluation:
    """One or two `measurements`, each after its label in plots, and their `comparison`."""

    measurements: Sequence[tuple[str, Measurement]]
    comparison: Comparison | None = None
    inputs: Sequence[Path] = field(default_factory=list)

    @property
    def metrics(self) -> dict[str, Any]:
        """The object that `evaluate --json` prints."""
        return self.measurements[0][1].metrics | (
            {"comparison": asdict(self.comparison)} if self.comparison else {}
        )

    def write(self, directory: Path) -> list[str]:
        """Write the plots and the tables to `directory`, and return the names of the files."""
        from rkhs_dask.report import text
        from rkhs_dask.report.det_charts import create_condition_charts, create_det_charts
        from rkhs_dask.report.evaluation_output import encode_files, write_files
        from rkhs_dask.report.evaluation_tables import list_tables

        first = self.measurements[0][1]
        curves = {label: measurement.det for label, measurement in self.measurements}
        charts = [*create_det_charts("det", "DET curve", curves), *create_condition_charts(first, "det")]
        comments = [*text.describe_setup(first.metrics), *text.caveats(first.metrics)]
        files = encode_files(self.metrics, list_tables(first.metrics, self.comparison), comments, charts)
        write_files(directory, files, self.inputs)
        return list(files)


def evaluate_files(
    files: Sequence[ScoreFile],
    key_path: Path | None,
    criteria: Criteria,
    threshold: float | None,
    *,
    utt2spk: Iterable[Path] = (),
    spk2gender: Path | None = None,
    score_columns: Sequence[str] | None = None,
    key_columns: Sequence[str] | None = None,
) -> Evaluation:
    """Measure the first of `files`, and test it against a second. Without `key_path`, it has labels."""
    paths, utt2spk = [file.path for file in files], list(utt2spk)
    trials, scores = read_evaluation(paths, key_path, score_columns, key_columns)
    key = with_speakers(trials, utt2spk, spk2gender)
    first = measure_scores(key, key.speaker_pairs, scores[0], criteria, threshold, files[0].flip)
    measurements, comparison = [("", first)], None
    if files[1:]:
        # A threshold on one system's scores means nothing for another's.
        second = measure_scores(
            key, key.speaker_pairs, scores[1], criteria, None, files[1].flip, threshold is None
        )
        comparison = Comparison(str(paths[0]), str(paths[1]), first.minus(second))
        measurements = [(str(paths[0]), first), (str(paths[1]), second)]
    for file, (_, measurement) in zip(files, measurements, strict=True):
        if looks_reversed(measurement.metrics):
            note = f"the sign of {file.path} looks reversed: targets score below nontargets"
            advice = "Leave out" if file.flip else "If low means alike, flip it with"
            first.metrics["notes"].append(
                f"{note}. {advice} {file.flip_option}" if file.flip_option else note
            )
    return Evaluation(measurements, comparison, [*paths, *utt2spk, *filter(None, [key_path, spk2gender])])
