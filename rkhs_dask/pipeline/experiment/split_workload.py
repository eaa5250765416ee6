"""A workload whose tests are scored by their speakers, as `multi_speaker_tests` asks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rkhs_dask.config.presets import Traits
from rkhs_dask.config.system_spec import SystemSpec
from rkhs_dask.corpus.tables import Corpus, Manifest
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Extractor
from rkhs_dask.inference.network_loader import NetworkLoader
from rkhs_dask.pipeline.experiment.speaker_manifests import SpeakerManifest
from rkhs_dask.pipeline.experiment.trial_rows import TrialRows, expand_ranges
from rkhs_dask.pipeline.experiment.workload import Workload


@dataclass(frozen=True, kw_only=True)
class SplitWorkload(Workload):
    """The workload `listed`, whose segments keep their ids. The speakers' segments follow them.

    `corpus`, `keys` and `segment_ids` stay as listed. The layout and the trials' rows have the speakers.
    """

    listed: Workload
    speakers: Mapping[str, SpeakerManifest]
    """By set."""
    diarization_errors: Mapping[int, BadRecording]

    @cached_property
    def network_loader(self) -> NetworkLoader:
        """That of `listed`, which has read the networks."""
        return self.listed.network_loader

    @cached_property
    def identity(self) -> str:
        """That of `listed`, so that it is known before diarization."""
        return self.listed.identity

    @cached_property
    def traits(self) -> Traits:
        """Those of `listed`, so that the presets do not depend on the speakers found."""
        return self.listed.traits

    @cached_property
    def specs(self) -> dict[str, SystemSpec]:
        """Those of `listed`."""
        return self.listed.specs

    @cached_property
    def scored_corpus(self) -> Corpus:
        """`corpus`, with the manifests of `speakers` as its tests."""
        sets = {
            name: replace(trial_set, test=self.speakers[name].manifest)
            for name, trial_set in self.corpus.sets.items()
        }
        return replace(self.corpus, sets=sets)

    @cached_property
    def speaker_ids(self) -> dict[int, list[int]]:
        """By the segment id of each split test, those of its speakers."""
        speaker_ids = {}
        for name, speakers in self.speakers.items():
            test_ids, scored_ids = self.segment_ids[f"{name}.test"], self.scored_ids[f"{name}.test"]
            starts, counts = speakers.starts, speakers.counts
            for row in np.flatnonzero(scored_ids[starts] != test_ids).tolist():
                speaker_ids[int(test_ids[row])] = scored_ids[starts[row] :][: counts[row]].tolist()
        return speaker_ids

    @cached_property
    def required_rows(self) -> dict[Extractor, np.ndarray]:
        """A test that could not be diarized has no frames, so that it is not scored whole."""
        masks = super().required_rows
        for mask in masks.values():
            mask[self.layout.segment_rows[list(self.diarization_errors)]] = False
        return masks

    def attribute_errors(self, errors: dict[int, BadRecording]) -> dict[int, BadRecording]:
        """A test is bad if all of its speakers are, or if one failed for a transient cause."""
        bad_ids = np.array(list(errors), int)
        is_listed = np.isin(bad_ids, np.concatenate(list(self.segment_ids.values())))
        attributed = {segment_id: errors[segment_id] for segment_id in bad_ids[is_listed].tolist()}
        for test_id, speaker_ids in self.speaker_ids.items() if errors else ():
            failures = [errors[segment_id] for segment_id in speaker_ids if segment_id in errors]
            if len(failures) == len(speaker_ids) or any(error.transient for error in failures):
                attributed[test_id] = max(failures, key=lambda error: error.transient)
        return attributed | dict(self.diarization_errors)

    @cached_property
    def scored_set_rows(self) -> dict[str, TrialRows]:
        """By set, a trial for each speaker of each listed trial's test."""
        trial_rows = {}
        for list_name, (name, trial_set) in self.trial_lists.items():
            speakers, entry_ids, trials = self.speakers[name], trial_set.test_ids, self.set_rows[list_name]
            counts = speakers.counts[entry_ids]
            rows = self.get_scored_rows(f"{name}.test")[expand_ranges(speakers.starts[entry_ids], counts)]
            trial_rows[list_name] = replace(trials, test_rows=rows).repeat_for_speakers(counts)
        return trial_rows

    def _list_manifests(self) -> list[Manifest]:
        return [*super()._list_manifests(), *(speakers.manifest for speakers in self.speakers.values())]
