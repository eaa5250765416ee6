"""`SequenceKernelMap` with other numbers of representers, frame sizes and lengths."""

from functools import partial
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness.process import confined
from benchmarks.interfaces.clock import Clock
from rkhs_dask import SequenceKernelMap

CASES = [  # representers, values a frame, sequences, frames in each
    (16, 2, 10, 20),
    (256, 25, 500, 200),
    (2048, 25, 500, 200),
    (4096, 25, 500, 200),
    (256, 3, 500, 200),
    (256, 80, 500, 200),
    (256, 768, 100, 200),
    (256, 25, 5, 60_000),
    (256, 25, 20_000, 5),
]


def measure(clock: Clock, quick: bool) -> None:
    rng = np.random.default_rng(0)
    SequenceKernelMap(4).fit(rng.random((4, 20, 3)))  # loads the compiled code
    with confined(1), threadpool_limits(1):
        for representers, width, count, length in CASES[:2] if quick else CASES:
            sequences = list(rng.standard_normal((count, length, width), np.float32))
            mapping = SequenceKernelMap(n_representers=representers)
            given = f"M = {representers:,}, {count:,} × {length:,} frames of {width}"
            for method in (mapping.fit, mapping.transform):
                side = clock.call(
                    f"SequenceKernelMap.{method.__name__}", given, partial(method, sequences), warm=False
                )
                clock.remark(f"{1e6 * median(side.seconds) / (count * length):.2f} µs a frame, one core")
