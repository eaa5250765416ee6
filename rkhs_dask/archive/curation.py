"""Acting on findings: which recordings are removed, and which get another label."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rkhs_dask.archive.findings import Finding

_REASONS = {
    "mislabelled": "does not sound like {label}",
    "duplicate": "is a copy of {other}",
    "excerpt": "is an excerpt of {other}",
    "passage": "shares a passage with {other}",
    "introduction": "shares its introduction with {other}",
    "multi_speaker": "has several speakers",
    "overlap": "has overlapped speech",
}


class Relabelling(NamedTuple):
    """A recording's label in the source and in the output, and why they differ."""

    label: str | None
    new_label: str
    reason: str


@dataclass
class Curation:
    """The outcome for each recording of a source, by name."""

    splits: dict[str, str] = field(default_factory=dict)
    """The split of each recording that is kept."""
    removed: dict[str, str] = field(default_factory=dict)
    """Why each other recording is not."""
    relabelled: dict[str, Relabelling] = field(default_factory=dict)

    def remove(self, reasons: Iterable[tuple[str, str]]) -> None:
        """Remove the recordings of `reasons`, which are pairs of a name and a reason."""
        for name, reason in reasons:
            self.removed[name] = f"{self.removed[name]}; {reason}" if name in self.removed else reason
            self.splits.pop(name, None)
            self.relabelled.pop(name, None)


def apply_findings(names: Sequence[str], labels: Mapping[str, str], findings: Sequence[Finding]) -> Curation:
    """Return the outcome of the actions of `findings` for `names`, all in one unnamed split."""
    curation, merged = Curation(dict.fromkeys(names, "")), resolve_merges(findings)
    for name in names if merged else ():
        if new_label := merged.get(label := labels.get(name, "")):
            curation.relabelled[name] = Relabelling(label, new_label, f"same_speaker: {label} is {new_label}")
    for finding in findings:
        if finding.action == "relabel" and finding.recording and finding.suggested:
            new_label = merged.get(finding.suggested, finding.suggested)
            curation.relabelled[finding.recording] = Relabelling(
                labels.get(finding.recording), new_label, _describe(finding)
            )
    curation.relabelled = {name: row for name, row in curation.relabelled.items() if row[0] != row[1]}

    removals = [finding for finding in findings if finding.action == "remove"]
    curation.remove((finding.recording, _describe(finding)) for finding in removals if finding.recording)
    by_label = {finding.label: f"{finding.kind}: its label" for finding in removals if not finding.recording}
    curation.remove((name, by_label[labels[name]]) for name in labels if labels[name] in by_label)
    return curation


def resolve_merges(findings: Iterable[Finding]) -> dict[str, str]:
    """Return the label into which each merged label goes, through any chain of merges."""
    parents: dict[str, str] = {}

    def find_root(label: str) -> str:
        while label in parents:
            label = parents[label]
        return label

    for finding in findings:
        if finding.action == "merge" and finding.label and finding.suggested:
            merged, kept = find_root(finding.label), find_root(finding.suggested)
            if merged != kept:
                parents[merged] = kept
    return {label: find_root(label) for label in parents}


def _describe(finding: Finding) -> str:
    """Return the kind of `finding`, followed by what it says about its recording."""
    template = "sounds like {suggested}" if finding.action == "relabel" else _REASONS.get(finding.kind, "")
    values = {name: getattr(finding, name) for name in ("label", "suggested", "other")}
    is_complete = all(value or f"{{{name}}}" not in template for name, value in values.items())
    return ": ".join(filter(None, [finding.kind, template.format(**values) * is_complete, finding.detail]))
