"""The partitions of SRE16. Its key lacks them, so they are worked out from the corpus's tables of calls."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from rkhs_dask.corpus.manifests.columns import rename, spread
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.manifests.words import GENDERS
from rkhs_dask.corpus.recipes.nist_lists import Row, Segment
from rkhs_dask.corpus.records import Column, Trials
from rkhs_dask.errors import UserError

_TABLES = ("calls.tsv", "call_sides.tsv", "subjects.tsv")


def with_partitions(
    trials: Trials, models: Mapping[str, Row], key: Path, findings: ValidationErrors
) -> Trials:
    """Add the number of enrolment segments, and the language, gender and phone number match.

    Those three need the segment keys beside the `key`, and `../metadata/`.
    """
    counts = rename(trials.model, lambda name: str(len(models[name].segments)) if name in models else "")
    columns = {"num_enroll_segs": counts}
    segment_keys = sorted(key.parent.glob(key.name.partition("trial_key")[0] + "*segment_key.tsv"))
    calls, sides, subjects = (key.absolute().parent.parent / "metadata" / name for name in _TABLES)
    if (
        segment_keys
        and all(path.is_file() for path in (calls, sides, subjects))
        and trials.target is not None
    ):
        call = _lookup(segment_keys, "segment", "callid", findings)
        language = _lookup([calls], "callid", "languageid", findings)
        subject, phone = (_lookup([sides], "callid", name, findings) for name in ("subjectid", "phoneid"))
        sex = _lookup([subjects], "subjectid", "sex", findings)
        try:
            tested = rename(trials.test, lambda name: call[Segment.of(name).name])
            enrolled = {name: {phone[call[s.name]] for s in row.segments} for name, row in models.items()}
            columns["language"] = rename(tested, language.__getitem__)
            columns["gender"] = rename(tested, lambda own: GENDERS[sex[subject[own]].lower()])
            phones = spread(tested, phone.__getitem__, object)
        except KeyError as error:
            raise UserError(f"{key}: the segment keys and metadata beside it do not cover {error}") from None
        same = np.zeros(len(trials), np.int32)
        for row in np.flatnonzero(trials.target).tolist():  # only target trials are told apart by it
            same[row] = phones[row] in enrolled.get(trials.model.text(row), ())
        columns["phone_num_match"] = Column(["N", "Y"], same)
    return replace(trials, conditions=columns | trials.conditions)


def _lookup(paths: Iterable[Path], key: str, value: str, findings: ValidationErrors) -> dict[str, str]:
    tables = (Table(path, findings, {key: f"{key}id", value: ""}) for path in paths)
    return {name: found for table in tables for _, (name, found) in table.records([key, value])}
