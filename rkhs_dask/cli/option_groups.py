"""Options that commands take together. Each field is one option; see `signatures.expand_option_groups`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rkhs_dask.cli.options import (
    DEFAULT_MIN_SPEECH,
    DEFAULT_WORK,
    AllowModules,
    Changes,
    Channel,
    Columns,
    FalseAccept,
    FrontEnd,
    Json,
    MinSpeech,
    ModelOption,
    NetworkName,
    Scheduler,
    SegmentationName,
    Work,
    Workers,
)

if TYPE_CHECKING:
    from rkhs_dask.api.archive import Archive
    from rkhs_dask.api.experiment import Experiment


@dataclass(frozen=True)
class JobOptions:
    """The cluster and the config overrides of a batch job."""

    workers: Workers = None
    scheduler: Scheduler = None
    changes: Changes = None

    def parse_changes(self) -> dict[str, Any]:
        """Return the config values that these options override, by dotted key."""
        from rkhs_dask.config.load import parse_change

        cluster = {"cluster.workers": self.workers, "cluster.scheduler": self.scheduler}
        overrides = {key: value for key, value in cluster.items() if value}
        # The config's worker count applies only to the config's cluster.
        resets = {"cluster.workers": None} if self.scheduler else {}
        return resets | dict(map(parse_change, self.changes or [])) | overrides

    def open_experiment(self, config: Path) -> "Experiment":
        """Load the config file `config` with these overrides."""
        from rkhs_dask.api.experiment import Experiment

        return Experiment.from_toml(config, self.parse_changes())


@dataclass(frozen=True)
class ArchiveOptions:
    """How the recordings of an archive are embedded."""

    network: NetworkName = None
    segmentation: SegmentationName = None
    model: ModelOption = None
    allow_modules: AllowModules = None
    front_end: FrontEnd = None
    channel: Channel = None
    columns: Columns = None
    work: Work = DEFAULT_WORK
    job: JobOptions = JobOptions()

    def open_archive(self, source: Path | Sequence[str]) -> "Archive":
        """Open `source` with these options."""
        from rkhs_dask.api.archive import Archive

        front_end = {"systems.net.front_end": self.front_end} if self.front_end else {}
        return Archive(
            source,
            network=self.network,
            model=self.model,
            segmentation=self.segmentation,
            work=self.work,
            channel=self.channel,
            columns=self.columns,
            changes=self.job.parse_changes() | front_end,
            allow_modules=self.allow_modules or (),
        )

    def open_archives(
        self, sources: Sequence[Path | Sequence[str]], last_columns: str | None = None
    ) -> "list[Archive]":
        """Open `sources`. `columns` applies to those that have any, and `last_columns` to the last."""
        from rkhs_dask.corpus.archive import has_columns

        applies = [bool(self.columns) and has_columns(source) for source in sources]
        columns = [self.columns if flag or not any(applies) else None for flag in applies]
        columns[-1] = last_columns or columns[-1]
        return [
            replace(self, columns=names).open_archive(source)
            for source, names in zip(sources, columns, strict=True)
        ]


@dataclass(frozen=True)
class DecisionOptions:
    """How a decision on a recording is made and printed."""

    as_json: Json = False
    false_accept: FalseAccept = None
    channel: Channel = None
    segmentation: SegmentationName = None
    min_speech: MinSpeech = DEFAULT_MIN_SPEECH
