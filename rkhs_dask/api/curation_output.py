"""Writing the manifests and the tables of `curate`, without replacing a file that another program wrote."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from rkhs_dask.api.archive_source import ArchiveSource
from rkhs_dask.archive.curation import Curation, Relabelling
from rkhs_dask.archive.findings import Finding
from rkhs_dask.corpus.archive import get_source_kind
from rkhs_dask.corpus.source_columns import encode_text
from rkhs_dask.corpus.subsets import list_subset_paths, write_subsets
from rkhs_dask.errors import UserError
from rkhs_dask.report.archive.findings_table import encode_findings, encode_measures
from rkhs_dask.report.archive.output import encode_csv
from rkhs_dask.storage.inputs import InputFiles
from rkhs_dask.storage.output_record import OutputRecord

RECORD_NAME = ".curate.rkhs-dask"
FINDINGS, MEASURES, REMOVED, RELABELLED = TABLES = tuple(
    f"{name}.csv" for name in ("findings", "measures", "removed", "relabelled")
)

log = logging.getLogger("rkhs_dask")


class CurationOutput:
    """The files in `directory` for `split_names` of `source`. Creating it checks that they may be written."""

    def __init__(
        self, source: ArchiveSource, directory: Path, split_names: Sequence[str], corrections: Path | None
    ) -> None:
        self._source, self._directory, self._record = source, directory, OutputRecord(directory, RECORD_NAME)
        if directory.exists() and not directory.is_dir():
            raise UserError(f"{directory} is a file, and the output must be a directory")
        if reserved := [name for name in split_names if f"{name.casefold()}.csv" in TABLES]:
            raise UserError(f"a split cannot be named {reserved[0]}, as one of the tables is")
        self._paths, findings = list_subset_paths(source.path, directory, split_names), directory / FINDINGS
        is_edited = findings.exists() and FINDINGS not in self._record
        self.corrections = corrections or (findings if is_edited else None)
        """The table of findings to follow: `corrections`, or else FINDINGS if the user has edited it."""
        self._keeps_findings = is_edited or findings in InputFiles(filter(None, [corrections]))
        for name in self._list_files(
            [*self._paths, *(directory / name for name in TABLES if name != FINDINGS)]
        ):
            if directory / name in source.inputs:
                raise UserError(
                    f"{directory / name} would be replaced, but is an input; choose another directory"
                )
            if name not in self._record:
                raise UserError(
                    f"{directory / name} would be replaced, but is not our output, or was edited; "
                    f"move it away, or choose another directory. Corrections belong in {FINDINGS}"
                )

    def write(
        self, curation: Curation, findings: Sequence[Finding], measures: pl.DataFrame, rename_utterances: bool
    ) -> list[Path]:
        """Replace the last run's files, no more readable than the inputs. Return the manifests' paths."""
        source, relabelled = self._source, curation.relabelled
        directory = self._record.directory.for_sources(source.inputs.paths)
        for name in self._record.list_unchanged():  # a split of an earlier run could pass for one of this run
            if name != FINDINGS and self._directory / name not in source.inputs:
                directory.remove(name)
        tables = {
            REMOVED: encode_csv(("recording", "reason"), curation.removed.items()),
            RELABELLED: encode_csv(
                ("recording", *Relabelling._fields), ((name, *row) for name, row in relabelled.items())
            ),
            MEASURES: encode_measures(measures),
        } | ({} if self._keeps_findings else {FINDINGS: encode_findings(findings)})
        for name, content in tables.items():
            directory.write(name, content)
        self._record.add(tables, directory)

        new_labels = {name: encode_text(row.new_label) for name, row in relabelled.items()}
        columns = {
            "name": list(map(encode_text, curation.splits)),
            "split": list(curation.splits.values()),
            "speaker": list(map(new_labels.get, curation.splits)),
        }
        assignments = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
        try:
            write_subsets(
                source.path,
                source.manifest,
                assignments,
                self._directory,
                source.columns,
                rename_utterances=rename_utterances,
            )
        except BaseException:
            for name in self._list_files(self._paths):  # a part of a manifest could pass for all of it
                directory.remove(name)
            raise
        if source.channel is not None and get_source_kind(source.path) != "audio":
            log.warning(
                "the manifests have only the source's columns, so read them with `channel=%d` too",
                source.channel + 1,
            )
        for name in (written := self._list_files(self._paths)):
            directory.restrict(name)
        self._record.add(written, directory)
        return [path for path in self._paths if path.exists()]

    def _list_files(self, paths: Iterable[Path]) -> list[str]:
        """Return the existing files among and under `paths`, relative to the output directory."""
        files = (file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
        return [
            file.relative_to(self._directory).as_posix()
            for file in files
            if file.is_symlink() or file.is_file()
        ]
