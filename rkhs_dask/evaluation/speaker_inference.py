"""Inferring the speakers of models and tests from target trials and speaker labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import scipy

from rkhs_dask.calibration.blocks import gather, split_blocks
from rkhs_dask.corpus.records import Column, Trials

if TYPE_CHECKING:
    from rkhs_dask.evaluation.key import Key

type Labels = pl.Series | Sequence[str | None] | None
"""A value or null for each name of a `Column`. None stands for all null."""


def infer_speakers(
    trials: Trials, model_labels: Labels, test_labels: Labels
) -> tuple[np.ndarray, np.ndarray]:
    """Return (models,) and (tests,) speaker ids from 0 up, which do not depend on the order of `trials`.

    Two models or tests have one id when a target trial or a speaker label links them. Labels link across
    the two sides only if they agree in every target trial, since enrollment lists often name just models.
    """
    model_count = len(trials.model.names)
    nodes = np.r_[_rank_names(trials.model.names), model_count + _rank_names(trials.test.names)]
    labels = pl.concat([_to_series(model_labels, trials.model), _to_series(test_labels, trials.test)])
    is_labelled = labels.is_not_null().to_numpy()
    distinct, label_ids = np.unique(labels.drop_nulls().to_physical().to_numpy(), return_inverse=True)

    target = np.zeros(len(trials), bool) if trials.target is None else trials.target
    left, right = trials.model.codes[target], trials.test.codes[target] + model_count
    label_nodes = np.zeros(len(nodes), np.int32)
    label_nodes[is_labelled] = len(nodes) + label_ids
    if is_labelled[:model_count].any():
        left_labels, right_labels = gather(label_nodes, left), gather(label_nodes, right)
        if np.any((left_labels != right_labels) & (left_labels > 0) & (right_labels > 0)):
            label_nodes[model_count:] += len(distinct)
    left = np.r_[gather(nodes, left), nodes[is_labelled]]
    right = np.r_[gather(nodes, right), label_nodes[is_labelled]]
    size = len(nodes) + 2 * len(distinct)
    graph = scipy.sparse.csr_array((np.ones(len(left), bool), (left, right)), shape=(size, size))
    del left, right, label_nodes
    # Components are numbered in the order of their lowest node, so those of unused label nodes come last.
    speakers = gather(scipy.sparse.csgraph.connected_components(graph, directed=False)[1], nodes)
    return speakers[:model_count], speakers[model_count:]


def count_distinct_speakers(key: Key, speaker_mask: np.ndarray) -> int:
    """Return a lower bound on the number of people among the speaker ids of `key` in `speaker_mask`.

    One person may have many ids. Two ids differ for certain when they have different labels, or when a
    nontarget trial opposes them.
    """
    trials, count = key.trials, int(speaker_mask.sum())
    indices = np.where(speaker_mask, np.cumsum(speaker_mask, dtype=np.int32) - 1, -1)
    model, test = (gather(indices, speakers) for speakers in key.speakers())
    by_tests = _find_labelled(test, key.test_speaker, trials.test)
    labelled = max(by_tests, _find_labelled(model, key.model_speaker, trials.model), key=len)
    if len(labelled) == count or trials.target is None:
        return len(labelled)
    nontarget = ~trials.target
    if count**2 > 32 * np.count_nonzero(nontarget):  # too few to oppose even a quarter to each other
        return max(len(labelled), 1)
    opposed = np.zeros((count + 1, count + 1), bool)  # the last row and column take the index -1
    for block in split_blocks(len(trials)):
        left = model.take(trials.model.codes[block][nontarget[block]])
        right = test.take(trials.test.codes[block][nontarget[block]])
        opposed[left, right] = opposed[right, left] = True
    opposed[np.ix_(labelled, labelled)] = True
    return max(len(labelled), _find_clique_size(opposed[:count, :count]))


def _find_labelled(speakers: np.ndarray, labels: Labels, column: Column) -> np.ndarray:
    """Return the distinct non-negative `speakers` that have a label. Kaldi writes the id itself for none."""
    is_labelled = (_to_series(labels, column).cast(pl.String) != column.names).fill_null(False).to_numpy()
    return np.unique(speakers[is_labelled & (speakers >= 0)])


def _find_clique_size(adjacency: np.ndarray) -> int:
    """Return the size of a clique in the (nodes, nodes) `adjacency` matrix, found greedily."""
    is_candidate, size = np.ones(len(adjacency), bool), 0
    for node in np.argsort(-adjacency.sum(axis=1), kind="stable"):
        if is_candidate[node]:
            is_candidate &= adjacency[node]
            size += 1
    return size


def _to_series(labels: Labels, column: Column) -> pl.Series:
    """Return `labels` as a Categorical series with a row for each name of `column`."""
    if labels is None:
        return pl.Series("label", dtype=pl.Categorical).clear(len(column.names))
    if len(labels) != len(column.names):
        raise ValueError(f"got {len(labels)} speaker names for {len(column.names)} ids")
    return pl.Series("label", labels).cast(pl.Categorical)


def _rank_names(names: pl.Series) -> np.ndarray:
    """Return the (names,) int32 index of each of the distinct `names` in sorted order."""
    ranks = np.arange(len(names), dtype=np.int32)
    if not names.is_sorted():
        ranks[names.arg_sort().to_numpy()] = ranks.copy()
    return ranks
