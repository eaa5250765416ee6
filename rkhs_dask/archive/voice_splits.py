"""Giving each recording that curation keeps a split, so that no voice and no audio is in two."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rkhs_dask.archive.curation import Curation, resolve_merges
from rkhs_dask.archive.findings import Finding
from rkhs_dask.archive.label_check import LabelCheck
from rkhs_dask.corpus.splits import GENDERS, assign_splits
from rkhs_dask.errors import UserError

SHARE_TOLERANCE = 0.25
"""A split whose size is further than this share from the requested one gets a warning."""

log = logging.getLogger("rkhs_dask")


def split_recordings(
    curation: Curation,
    check: LabelCheck,
    findings: Sequence[Finding],
    labels: Mapping[str, str],
    genders: Mapping[str, str | None],
    shares: Mapping[str, float],
    seed: int,
) -> None:
    """Give each recording that `curation` keeps one of the splits `shares`, which add up to 1.

    `labels` has each recording's label before `curation`. A recording that would put a voice or a passage
    into two splits is removed.
    """
    ids = {label: index for index, label in enumerate(check.label_names)}
    new_labels = {name: row.new_label for name, row in curation.relabelled.items()}
    people = {
        name: ids.setdefault(new_labels.get(name) or labels.get(name, name), len(ids))
        for name in curation.splits
    }
    sizes = np.zeros((len(ids), len(GENDERS)), int)
    np.add.at(sizes, (list(people.values()), [GENDERS.index(genders.get(name)) for name in people]), 1)

    audio_ties = defaultdict(list)
    for finding in findings:
        if finding.other and finding.recording in people:  # a removed source still ties its excerpts
            other = people.setdefault(finding.other, people[finding.recording])
            audio_ties[finding.kind].append((people[finding.recording], other))
    firm_ties = [*audio_ties["duplicate"], *audio_ties["excerpt"], *check.list_strays()]
    firm_ties += [(people[name], label_id) for name, label_id in check.list_minor_speakers(curation.splits)]
    firm_ties += [(pair.first, pair.second) for pair in check.errors.pairs if pair.margin >= 0]
    firm_ties += [(ids[label], ids[kept]) for label, kept in resolve_merges(findings).items() if kept in ids]
    loose_ties = [*check.list_similar_labels(), *audio_ties["passage"], *audio_ties["introduction"]]
    try:
        indices = assign_splits(sizes, firm_ties, loose_ties, shares, seed)
    except UserError as error:
        advice = (
            f", after {len(curation.removed):,} recording(s) were removed; to see why, leave out the splits"
        )
        raise UserError(f"{error}{advice * bool(curation.removed)}") from None
    split_names = np.array(list(shares))[indices].tolist()
    curation.splits = {name: split_names[people[name]] for name in curation.splits}
    curation.remove(list(_find_crossings(curation, check, findings, split_names)))
    _warn_of_sizes(curation, shares)


def _find_crossings(
    curation: Curation, check: LabelCheck, findings: Sequence[Finding], split_names: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield the recordings whose voice or audio may be in another split, with the reason."""
    splits, introduction_count = curation.splits, 0
    judged_names = {finding.recording for finding in findings if finding.kind == "mislabelled"}
    for row, label_id in check.errors.rivals.items():
        name, rival_split = check.names[row], split_names[label_id]
        if name in splits and name not in judged_names and splits[name] != rival_split:
            yield name, f"split: sounds more like {check.label_names[label_id]}, who is in {rival_split}"
    for finding in findings:
        name, other = finding.recording or "", finding.other or ""
        if name in splits and other in splits and splits[name] != splits[other]:
            introduction_count += finding.kind == "introduction"
            if finding.kind == "passage":
                yield name, f"split: shares a passage with {other}, which is in {splits[other]}"
    if introduction_count:
        log.warning("%d recording(s) share their introduction with one in another split", introduction_count)


def _warn_of_sizes(curation: Curation, shares: Mapping[str, float]) -> None:
    names, counts = np.unique(list(curation.splits.values()), return_counts=True)
    actual = dict(zip(names.tolist(), counts / counts.sum(), strict=True))
    for name, share in shares.items():
        if abs(actual.get(name, 0) - share) > SHARE_TOLERANCE * share:
            message = "%s has %.1f%% of the recordings instead of %.1f%%, because no person may be divided"
            log.warning(message, name, 100 * actual.get(name, 0), 100 * share)
