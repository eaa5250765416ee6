"""The page and the tables of `audit`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from rkhs_dask.archive.findings import Audit, Finding, Kind
from rkhs_dask.corpus.intervals import merge_turns_by_speaker
from rkhs_dask.report.archive.clips import ClipCollector
from rkhs_dask.report.archive.context import ReportContext
from rkhs_dask.report.archive.findings_table import encode_findings, encode_measures
from rkhs_dask.report.archive.listening import MAX_CARDS, Card, Clip, Section, render_listening_page
from rkhs_dask.report.archive.output import write_page_files
from rkhs_dask.turns import Turn

MAX_SPEAKERS_PER_CARD = 12
TITLES: dict[Kind, str] = {
    "mislabelled": "Under the wrong speaker",
    "same_speaker": "One person under two labels",
    "duplicate": "Duplicates",
    "excerpt": "Excerpts",
    "passage": "Shared passages",
    "introduction": "Shared introductions",
    "multi_speaker": "Several speakers",
    "overlap": "Overlapped speech",
    "music": "Music",
    "clipping": "Clipping",
    "leaked_speaker": "Speakers in both archives",
    "leaked_recording": "Recordings in both archives",
}
_ALWAYS_SHOWN, _LEAKS = ("mislabelled", "same_speaker", "duplicate"), ("leaked_speaker", "leaked_recording")


def write_audit_page(
    context: ReportContext,
    audit: Audit,
    other: ReportContext | None,
    turns: Mapping[str, Sequence[Turn]] = MappingProxyType({}),
    name: str = "audit",
) -> str:
    """Write the directory `name` for `audit`, and return the page's path. `other` is any second archive.

    `turns` has the speaker turns of the recordings that were split by speaker, by name.
    """
    cards, sections = _CardFactory(audit, context, other or context, turns), []
    for kind, title in TITLES.items():
        groups: dict[object, list[Finding]] = defaultdict(list)
        for index, finding in enumerate(audit.select(kind)):
            groups[finding.other if kind == "duplicate" else index].append(finding)
        if groups or kind in _ALWAYS_SHOWN or (other and kind in _LEAKS):
            sections.append(
                Section(title, list(map(cards.create_card, list(groups.values())[:MAX_CARDS])), len(groups))
            )
    summary = (
        f"{sum(section.total for section in sections):,} finding(s) in {context.recording_count:,} "
        "recordings. Listen before you change a label."
    )
    skipped = {**context.skipped, **(other or context).skipped}
    page = render_listening_page("Audit", summary, sections, skipped)
    extra_files = {"measures.csv": encode_measures(audit.measures)} if name == "audit" else {}
    table, extra_inputs = encode_findings(audit.findings), other.inputs.paths if other else ()
    return write_page_files(context, name, page, table, cards.clips, extra_files, extra_inputs)


def list_audit_rows(audit: Audit) -> list[tuple[object, ...]]:
    """Return the lines that `audit` prints: each finding's kind, names and times. Skipped files have none."""
    rows: list[tuple[object, ...]] = []
    excerpts, listed = iter(audit.excerpts), set[str | None]()
    for finding in audit.select(*TITLES):
        kind, recording, label, other = finding.kind, finding.recording, finding.label, finding.other
        if kind == "overlap" and recording not in listed:
            rows.append(("multi_speaker", recording))
        listed |= {recording} if kind == "multi_speaker" else set()
        cells: dict[Kind, tuple[object, ...]] = {
            "mislabelled": (recording, label, finding.suggested),
            "same_speaker": (finding.suggested, label),
            "duplicate": (other, recording),
            "excerpt": (recording, other, next(excerpts).start if kind == "excerpt" else None),
            "multi_speaker": (recording,),
            "leaked_speaker": (label, other),
            "leaked_recording": (recording, other),
        }
        rows.append((kind, *cells.get(kind, (recording, *filter(None, [other]), finding.start, finding.end))))
    return rows


class _CardFactory:
    """Creates a card for each finding in the `audit` of the archives `first` and `second`."""

    def __init__(
        self, audit: Audit, first: ReportContext, second: ReportContext, turns: Mapping[str, Sequence[Turn]]
    ) -> None:
        self._examples, self._turns = audit.examples, turns
        self.clips, self._contexts = ClipCollector(is_whole=True), (first, second)

    def create_card(self, findings: Sequence[Finding]) -> Card:
        """Return the card of one finding, or of all the duplicates of one recording."""
        title, clips = self._describe(findings)
        finding = findings[0]
        facts = [
            finding.detail,
            f"score {finding.score:.2f}",
            f"action: {finding.action}" + " the copies" * (finding.kind == "duplicate"),
        ]
        return Card(title, clips, "; ".join(filter(None, facts)))

    def _describe(self, findings: Sequence[Finding]) -> tuple[str, list[Clip]]:
        finding = findings[0]
        name, label, other = str(finding.recording), finding.label, str(finding.other)
        context, other_context = (self._contexts[index] for index in finding.archives)
        match finding.kind:
            case "mislabelled":
                suggestion = f"sounds like {finding.suggested}" if finding.suggested else "fits no label"
                examples = self._add_examples(label, limit=1) + self._add_examples(finding.suggested, limit=1)
                return f"Labelled {label}; {suggestion}", [
                    self.clips.add_recording(context, name, "in question"),
                    *examples,
                ]
            case "same_speaker":
                return f"{finding.suggested} and {label}", self._add_examples(
                    finding.suggested
                ) + self._add_examples(label)
            case "leaked_speaker":
                return f"{label} and {other}", self._add_examples(label) + self._add_examples(
                    other, archive_index=1
                )
            case "duplicate":
                names = [other, *(str(copy.recording) for copy in findings)]
                original, *copies = self.clips.add_sample(context, names)
                clips = [
                    original._replace(note="to keep"),
                    *(copy._replace(note="a copy") for copy in copies),
                ]
                return f"{len(names):,} copies", clips
            case "leaked_recording":
                return "", list(map(self.clips.add_recording, self._contexts, [name, other], strict=True))
            case "multi_speaker" if name in self._turns:
                title, clips = self._describe_speakers(name)
                return title, clips + self._add_examples(label, limit=1)
        if finding.start is None or finding.end is None:
            return "", [self.clips.add_recording(context, name), *self._add_examples(label)]
        clips = [self.clips.add_passage(context, name, finding.start, finding.end, "in question")]
        if finding.other_start is not None:
            end = finding.other_start + finding.end - finding.start
            return "", [
                *clips,
                self.clips.add_passage(other_context, other, finding.other_start, end, "the same audio"),
            ]
        if finding.kind == "multi_speaker":
            clips.append(self.clips.add_recording(context, name, "the whole recording"))
        return "", clips + self._add_examples(label)

    def _describe_speakers(self, name: str) -> tuple[str, list[Clip]]:
        speakers = merge_turns_by_speaker(self._turns[name])
        clips = [
            self.clips.add_turns(self._contexts[0], name, intervals)._replace(name=speaker)
            for speaker, intervals in list(speakers.items())[:MAX_SPEAKERS_PER_CARD]
        ]
        suffix = f", of whom these are the first {len(clips)}" * (len(clips) < len(speakers))
        return f"{name}: {len(speakers):,} speakers{suffix}", clips

    def _add_examples(self, label: str | None, archive_index: int = 0, limit: int = 2) -> list[Clip]:
        names = self._examples.get((archive_index, label or ""), [])[:limit]
        context = self._contexts[archive_index]
        return [self.clips.add_recording(context, name, f"typical of {label}") for name in names]
