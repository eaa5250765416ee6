"""What every row is given: the options, and real audio and frames to work on."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness.generated import write_tiny_corpus
from benchmarks.harness.jobs import run_job
from benchmarks.harness.process import Failed, confined
from benchmarks.harness.race import Side, race
from benchmarks.peers.lists import read_part
from rkhs_dask.corpus.records import Source
from rkhs_dask.extractors.mfcc import Mfcc
from rkhs_dask.inference.extraction import extract_source
from rkhs_dask.mappings.blocks import Block, sample_block


@dataclass
class Bench:
    corpus: Path
    scratch: Path
    repeats: int
    timeout: float
    cores: int
    quick: bool
    _frames: dict[str, list[np.ndarray]] = field(default_factory=dict)

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def race(self, *sides: Side) -> None:
        """In this process, on one core and one thread. Import the peers first, or they escape the limit."""
        with confined(1), threadpool_limits(1):
            race(sides, self.repeats, self.timeout)

    def race_jobs(self, *sides: Side) -> None:
        """For sides that start processes, and choose their cores themselves."""
        race(sides, self.repeats, self.timeout)

    def compile(self, preset: str) -> None:
        """Run a tiny job, so that no timed one pays for filling the cache of compiled code."""
        run_job(self.tiny, {"preset": preset}, 1)

    @cached_property
    def tiny(self) -> Path:
        return write_tiny_corpus(self.scratch / "tiny")

    def frames(self, part: str) -> list[np.ndarray]:
        """The paper's frames, for each recording of a part of the corpus."""
        if part not in self._frames:
            self._frames[part] = []
            for recording in read_part(self.corpus / part)[: 120 if self.quick else 2000]:
                source = Source(recording.path, start=recording.start, end=recording.end)
                ((frames, *_),) = extract_source(source, [Mfcc()]).values()
                if isinstance(frames, Exception):
                    raise Failed(str(frames))
                self._frames[part].append(frames)
        return self._frames[part]

    def sample(self, part: str, count: int) -> Block:
        """So many frames in random order, or all there are."""
        sequences = self.frames(part)
        block = sample_block(sequences, min(1.0, count / sum(map(len, sequences))), seed=0)
        return Block(block.frames[:count], block.owners[:count])
