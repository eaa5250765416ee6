"""A config with its corpus: everything that an experiment can know before it decodes any audio."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rkhs_dask.cluster.code_check import CodeVersion
from rkhs_dask.config.load import Config
from rkhs_dask.config.presets import Traits
from rkhs_dask.config.sweeps import check_sweeps
from rkhs_dask.config.system_spec import SystemSpec
from rkhs_dask.corpus.records import Column, ManifestEntry
from rkhs_dask.corpus.segments import SegmentTable
from rkhs_dask.corpus.tables import Corpus, Manifest, TrialSet
from rkhs_dask.engine.scheduling import RunCalls, run_in_process
from rkhs_dask.errors import BadRecording
from rkhs_dask.evaluation.key import Key, why_undefined
from rkhs_dask.evaluation.spoofs import name_spoof_list
from rkhs_dask.extractors.base import Extractor
from rkhs_dask.extractors.network import Network
from rkhs_dask.inference.diarizer import Diarizer
from rkhs_dask.inference.network_loader import NetworkLoader
from rkhs_dask.pipeline import STORE_DIRECTORY, sharding
from rkhs_dask.pipeline.experiment.background_copies import list_purposes, plan_background_copies
from rkhs_dask.pipeline.experiment.calibration_copies import FULL, THIN, Budget, DevSegments
from rkhs_dask.pipeline.experiment.calibration_trials import CalibrationTrials
from rkhs_dask.pipeline.experiment.diarizer import load_diarizer
from rkhs_dask.pipeline.experiment.trial_rows import TrialRows
from rkhs_dask.pipeline.rows import create_copy_table
from rkhs_dask.pipeline.scan import Scan
from rkhs_dask.pipeline.sharding import REAL, Layout, list_distinct_entries
from rkhs_dask.pipeline.stages.headers import derive_traits
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.keys import digest
from rkhs_dask.storage.store import Store


@dataclass(frozen=True)
class Workload:
    """Each property is computed on first use. Files are hashed and headers read through `run_calls`."""

    config: Config
    corpus: Corpus
    run_calls: RunCalls = run_in_process

    @property
    def work(self) -> Folder:
        """The work directory."""
        return Folder(self.config.work)

    @property
    def store(self) -> Store:
        """Where the stages' entries are."""
        return Store(self.work / STORE_DIRECTORY)

    @property
    def restricted_work(self) -> Folder:
        """The work directory, for writing files that are no more readable than any recording."""
        return self.work.with_access(self.scan.access)

    @cached_property
    def sets(self) -> dict[str, TrialSet]:
        """The sets that have trials."""
        return {name: trial_set for name, trial_set in self.corpus.sets.items() if len(trial_set.trials)}

    @cached_property
    def trial_lists(self) -> dict[str, tuple[str, TrialSet]]:
        """By name, each list to score, after the name of its set: the `sets`, and their spoof trials."""
        return {name: (name, trial_set) for name, trial_set in self.sets.items()} | {
            name_spoof_list(name): (name, replace(trial_set, trials=trial_set.trials.spoofs.trials))
            for name, trial_set in self.sets.items()
            if trial_set.trials.spoofs
        }

    @cached_property
    def keys(self) -> dict[str, Key]:
        """The trials of each set, with their speakers and genders."""
        return {name: Key.from_trial_set(trial_set) for name, trial_set in self.sets.items()}

    @property
    def uncalibrated_reason(self) -> str | None:
        """Why dev cannot calibrate, if it cannot."""
        return why_undefined(self.sets["dev"].trials.target) if "dev" in self.sets else "there are no trials"

    def _list_manifests(self) -> list[Manifest]:
        return list(self.corpus.manifests.values())

    @cached_property
    def _segments(self) -> tuple[SegmentTable, dict[int, np.ndarray]]:
        distinct = {id(manifest): manifest for manifest in self._list_manifests()}
        table, segment_ids = SegmentTable.from_manifests(list(distinct.values()))
        return table, dict(zip(distinct, segment_ids, strict=True))

    def _get_segment_ids(self, corpus: Corpus) -> dict[str, np.ndarray]:
        return {name: self._segments[1][id(manifest)] for name, manifest in corpus.manifests.items()}

    @cached_property
    def segment_ids(self) -> dict[str, np.ndarray]:
        """By the name of a manifest, the segment id of each of its entries."""
        return self._get_segment_ids(self.corpus)

    @property
    def splits_tests(self) -> bool:
        """Whether the tests are to be diarized, which gives a `SplitWorkload`."""
        return self.config.file.data.multi_speaker_tests and bool(self.corpus.sets)

    @property
    def test_ids(self) -> np.ndarray:
        """The distinct segment ids of the tests of all sets."""
        return np.unique(np.concatenate([self.segment_ids[f"{name}.test"] for name in self.corpus.sets]))

    @cached_property
    def diarizer(self) -> Diarizer:
        """What diarizes the tests, if `splits_tests`."""
        return load_diarizer(self.config, self.network_loader)

    @cached_property
    def scored_corpus(self) -> Corpus:
        """The manifests whose entries the systems process. Its trials are not to be used."""
        return self.corpus

    @cached_property
    def scored_ids(self) -> dict[str, np.ndarray]:
        """As `segment_ids`, for `scored_corpus`."""
        return self._get_segment_ids(self.scored_corpus)

    @cached_property
    def speaker_ids(self) -> dict[int, list[int]]:
        """By the segment id of a test that is not scored whole, those of its speakers."""
        return {}

    def attribute_errors(self, errors: dict[int, BadRecording]) -> dict[int, BadRecording]:
        """Return the errors of the listed segments, given one system's `errors` of the scored ones."""
        return errors

    @cached_property
    def scan(self) -> Scan:
        """The distinct segments of all manifests."""
        return Scan(self._segments[0], self.work, self.run_calls)

    def find_entries(self, segment_ids: Collection[int]) -> list[tuple[int, ManifestEntry]]:
        """Return the distinct entries of all manifests that list any of `segment_ids`, each after that id."""
        pairs = (
            (int(self.segment_ids[name][row]), manifest.get_record(row))
            for name, manifest in (self.corpus.manifests.items() if segment_ids else ())
            for row in np.flatnonzero(np.isin(self.segment_ids[name], list(segment_ids))).tolist()
        )
        return list(dict.fromkeys(pairs))

    @cached_property
    def network_loader(self) -> NetworkLoader:
        """Reads the networks that the systems name."""
        return NetworkLoader(self.config.folder)

    @cached_property
    def preliminary_specs(self) -> list[SystemSpec]:
        """Enough to tell the systems' components, without reading a header."""
        is_audio = not self.scan.table.is_precomputed[0]
        return [
            table.design(Traits(audio=is_audio, embeddings=not is_audio))
            for table in self.config.systems.values()
        ]

    @cached_property
    def code_version(self) -> CodeVersion:
        """The code that the results depend on."""
        return CodeVersion.from_process(
            {path: version for spec in self.preliminary_specs for path, version in spec.versions().items()}
        )

    @cached_property
    def identity(self) -> str:
        """A digest that changes whenever the results could."""
        extractors = (extractor for spec in self.preliminary_specs for extractor in spec.extractors)
        networks = [
            self.network_loader.compute_digest(extractor.network)
            for extractor in extractors
            if isinstance(extractor, Network)
        ]
        if self.splits_tests:
            diarizer = self.diarizer
            networks.append(digest([diarizer.extractor, diarizer.arrays]))
        sets = [
            (trial_set.trials, trial_set.models.table, trial_set.models.enrollments)
            for trial_set in self.corpus.sets.values()
        ]
        labels = {
            id(manifest): manifest.table.select("name", "speaker", "gender")
            for manifest in self.corpus.manifests.values()
        }
        segments = (self.scan.table.recordings, self.segment_ids, self.scan.table.matrix_ids, self.scan.keys)
        return digest(
            [self.code_version, networks, self.config.text, sets, list(labels.values()), segments],
            _describe_table,
        )

    @cached_property
    def _entries(self) -> pl.DataFrame:
        return list_distinct_entries(self.scored_corpus, self.scored_ids)

    @cached_property
    def traits(self) -> Traits:
        """What the presets adapt to."""
        metadata, background = self.scan.metadata, self._entries.filter(pl.col("roles") & 1 == 1)
        seconds = metadata.seconds[background["segment_id"].to_numpy()]
        return replace(
            derive_traits(self.scan.table, metadata, list(self.segment_ids.values())),
            background_recordings=len(background),
            background_speakers=background["speaker"].drop_nulls().n_unique()
            + background["speaker"].null_count(),
            labelled=self.corpus.is_labelled,
            median_seconds=float(np.median(seconds)) if len(seconds) else 0.0,
        )

    @cached_property
    def specs(self) -> dict[str, SystemSpec]:
        """By name, each system with its preset fitted to the corpus."""
        check_sweeps(self.config.systems.values(), self.traits)
        return {
            name: self.network_loader.resolve_design(table.design(self.traits))
            for name, table in self.config.systems.items()
        }

    @cached_property
    def budgets(self) -> dict[str, list[Budget]]:
        """By system, which copies of dev it scores: for its own calibration, and for its fusions'."""
        specs = self.specs
        if self.uncalibrated_reason or (self.traits.embeddings and not self.traits.audio):
            return {name: [] for name in specs}
        fusions = (fusion.systems for fusion in self.config.file.fusions.values())
        thinned = {
            name for members in fusions if any(specs[member].costly for member in members) for name in members
        }
        return {
            name: [THIN] if spec.costly else [FULL, *[THIN] * (name in thinned)]
            for name, spec in specs.items()
        }

    @cached_property
    def calibration_trials(self) -> dict[Budget, CalibrationTrials]:
        """The copies that calibration learns from, if dev allows any."""
        if not (budgets := sorted({budget for budgets in self.budgets.values() for budget in budgets})):
            return {}
        ids = (self.segment_ids["dev.enroll"], self.segment_ids["dev.test"])
        segments = DevSegments(
            self.sets["dev"], *ids, self.scan.metadata.seconds, self.traits.audio, self.speaker_ids
        )
        return {budget: CalibrationTrials.plan(segments, budget) for budget in budgets}

    @cached_property
    def layout(self) -> Layout:
        """The row and the shard of each segment and copy."""
        copies = {
            budget.purpose: create_copy_table(trials.copies)
            for budget, trials in self.calibration_trials.items()
        }
        copies |= plan_background_copies(self._entries.filter(roles=1), self.specs.values())
        enrollment_roles = sum(
            1 << index for index, name in enumerate(self.corpus.manifests) if name.endswith(".enroll")
        )
        group_size = sharding.GROUP_EMBEDDINGS if self.traits.short_embeddings else sharding.GROUP_SEGMENTS
        return Layout(self.scan, self._entries, enrollment_roles, copies, group_size, self.traits.labelled)

    @cached_property
    def required_rows(self) -> dict[Extractor, np.ndarray]:
        """For every extractor of every system, a mask of the rows whose frames it must give."""
        masks: dict[Extractor, np.ndarray] = {}
        for name, spec in self.specs.items():
            copies = [*(budget.purpose for budget in self.budgets[name]), *list_purposes(spec)]
            for extractor in spec.extractors:
                mask = masks.setdefault(extractor, np.zeros(len(self.layout.rows), bool))
                for purpose in [REAL, *(copies if extractor.reads_audio or not self.traits.audio else [])]:
                    mask[self.layout.purpose_rows[purpose]] = True
        return masks

    def get_rows(self, manifest_name: str) -> np.ndarray:
        """Return the layout's row of each entry of the manifest `manifest_name`, or -1 if it has none."""
        return self.layout.segment_rows[self.segment_ids[manifest_name]]

    def get_scored_rows(self, manifest_name: str) -> np.ndarray:
        """Return the layout's row of each entry of the manifest `manifest_name` of `scored_corpus`."""
        return self.layout.segment_rows[self.scored_ids[manifest_name]]

    @cached_property
    def set_rows(self) -> dict[str, TrialRows]:
        """The trials of each of `trial_lists`, in terms of the layout's rows."""
        return {
            list_name: TrialRows.from_trial_set(
                trial_set, self.get_rows(f"{name}.enroll"), self.get_rows(f"{name}.test")
            )
            for list_name, (name, trial_set) in self.trial_lists.items()
        }

    @cached_property
    def scored_set_rows(self) -> dict[str, TrialRows]:
        """`set_rows`, with each trial repeated for each speaker of its test."""
        return self.set_rows

    @cached_property
    def trial_rows(self) -> dict[str, dict[str, TrialRows]]:
        """By system and name, each list that it scores: the sets, and the trials between copies of dev."""
        copied = {
            budget: trials.to_rows(
                self.set_rows["dev"], self.layout.segment_rows, self.layout.copy_rows[budget.purpose]
            )
            for budget, trials in self.calibration_trials.items()
        }
        return {
            system: self.scored_set_rows | {budget.name: copied[budget] for budget in budgets}
            for system, budgets in self.budgets.items()
        }


def _describe_table(value: Any) -> list[np.ndarray] | None:
    """polars may hash differently in another release, which only causes the results to be written again."""
    if isinstance(value, Column):
        return [_hash_column(value.names), value.codes]
    if isinstance(value, pl.DataFrame):
        return [_hash_column(column) for column in value]
    return None


def _hash_column(column: pl.Series) -> np.ndarray:
    return (column.cast(pl.String) if column.dtype == pl.Categorical else column).hash().to_numpy()
