"""Subsets of a table of recordings: which of its rows go where, for delimited text and for JSON."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rkhs_dask.corpus.archive import name_utterances
from rkhs_dask.corpus.manifests.json_lists import get_recordings_sidecar
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.recipes.manifest import open_manifest, read_rows
from rkhs_dask.corpus.subsets.delimited import write_delimited
from rkhs_dask.corpus.subsets.json_manifest import has_recordings_sidecar, write_json
from rkhs_dask.corpus.subsets.request import RowTarget, RowTargets, SubsetRequest, get_extension

log = logging.getLogger(__name__)


def list_paths(source: Path, output_directory: Path, split_names: Sequence[str]) -> list[Path]:
    """Return a file for each of `split_names`. lhotse's supervisions have a second one, of recordings."""
    paths = [output_directory / (split + get_extension(source)) for split in split_names]
    return [*paths, *map(get_recordings_sidecar, paths)] if has_recordings_sidecar(source) else paths


def write_splits(request: SubsetRequest) -> None:
    """Write the rows of each split. Rows that name the same audio stay together."""
    table = open_manifest(request.path, request.columns, strict=False)
    targets = _resolve_targets(request, table)
    (write_json if table.is_json else write_delimited)(request, table, targets)


def _resolve_targets(request: SubsetRequest, table: Table) -> RowTargets:
    utterances, lines, indices = read_rows(table, strict=False)
    assignments = [request.assignments.get(name) for name in name_utterances(utterances)]
    first_channel_splits = {
        assignment.split
        for assignment, utterance in zip(assignments, utterances, strict=True)
        if assignment and utterance.channel == 0
    }
    targets, kept_indices, repeated_lines = defaultdict(list), set(), []
    for line, index in zip(lines, indices, strict=True):
        utterance, (split, new_speaker) = utterances[index], assignments[index] or (None, None)
        needs_letter = utterance.channel == 1 and split not in first_channel_splits
        targets[line].append(RowTarget(split, utterance.speaker, new_speaker, needs_letter))
        if index in kept_indices:
            repeated_lines.append(line)
        elif split is not None:
            kept_indices.add(index)
    if repeated_lines:
        message = "%s:%d: %d row(s) repeat the audio of an earlier row, and are written to the same split"
        log.warning(message, table.path, repeated_lines[0], len(repeated_lines))
    return dict(targets)
