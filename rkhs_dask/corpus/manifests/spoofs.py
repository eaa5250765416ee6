"""Spoof trials, as in ASVspoof's lists. They are neither targets nor nontargets."""

import numpy as np

from rkhs_dask.corpus.manifests.columns import select
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.words import BONA_FIDE, PLAIN_LABELS, SPOOF
from rkhs_dask.corpus.records import Column, Spoofs, Trials
from rkhs_dask.errors import UserError


def separate_spoofs(trials: Trials, mask: np.ndarray | None, name: object) -> Trials:
    """Return `trials` with the rows of `mask` (trials,) moved to `spoofs`. `name` is the list's, for errors.

    A condition that is `bonafide` for all other rows names the attack, and stays only with the spoofs.
    """
    if mask is None or trials.target is None or not mask.any():
        return trials
    if mask.all():
        raise UserError(f"{name}: holds only spoof trials, and needs target trials to compare them with")
    spoof_conditions = {key: select(column, mask) for key, column in trials.conditions.items()}
    spoofs = Trials(
        select(trials.model, mask), select(trials.test, mask), None, _drop_label(spoof_conditions, SPOOF)
    )
    conditions = {key: select(column, ~mask) for key, column in trials.conditions.items()}
    return Trials(
        select(trials.model, ~mask),
        select(trials.test, ~mask),
        trials.target[~mask],
        _drop_label(conditions, BONA_FIDE),
        Spoofs(spoofs, Trials(trials.model, trials.test), mask),
    )


def find_label_columns(table: Table, candidates: list[int]) -> list[int]:
    """Return those `candidates` of `table` that hold words such as `target`, or else the last with `spoof`.

    ASVspoof's lists may also have a column of `bonafide` and `spoof`, which comes before the labels.
    """
    columns = [
        index
        for index in candidates
        if table.mostly(index, lambda word: word in PLAIN_LABELS or word == SPOOF)
        and not has_attacks(table, index)
    ]
    plain = [index for index in columns if any(row[index].lower() in PLAIN_LABELS for row in table.sample)]
    return plain or columns[-1:]


def has_attacks(table: Table, index: int) -> bool:
    """Return whether column `index` of `table` names the source of the speech: `bonafide`, or an attack."""
    return any(row[index].lower() == BONA_FIDE for row in table.sample)


def _drop_label(conditions: dict[str, Column], label: str) -> dict[str, Column]:
    """Return `conditions` without the columns whose only value is `label`."""
    return {
        key: column
        for key, column in conditions.items()
        if not (column.names.str.to_lowercase() == label).all()
    }
