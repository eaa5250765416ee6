"""Run the real command once on each of several large generated corpora, and print a Markdown table.

Memory is the peak resident size of one process. The corpora need about 10 GB in the temporary folder,
and the row `thousand` about 30.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness.generated import write_tiny_corpus
from benchmarks.harness.jobs import run_job
from benchmarks.harness.report import parser, publish
from benchmarks.scale import incremental, paired, shapes
from benchmarks.scale.hours import Hours

SHAPES = {"calls": shapes.calls, "nist": shapes.nist, "sparse": shapes.sparse, "long": shapes.long_recording}
SHAPES |= {"embeddings": paired.embeddings, "more-embeddings": paired.more_embeddings, "clips": paired.clips}
SHAPES |= {"incremental": incremental.measure_growth}


def main() -> int:
    command = parser("scale", __doc__, ["growth", "workers", "thousand", *SHAPES])
    command.add_argument("--share", type=float, help="of the full sizes (default 1; --quick: 0.04)")
    options = command.parse_args()
    share = options.share or (0.04 if options.quick else 1.0)
    options.quick = share < 1
    with tempfile.TemporaryDirectory() as folder:
        # So that no timed job pays for filling the cache of compiled code.
        run_job(write_tiny_corpus(Path(folder, "tiny")), {"preset": "rkhs"}, 1)
        hours = Hours(Path(folder), 110 * share)
        measures = {name: partial(measure, options.cores, share) for name, measure in SHAPES.items()}
        by_hours = {"growth": hours.growth, "workers": hours.workers, "thousand": hours.thousand}
        return publish(by_hours | measures, options)


if __name__ == "__main__":
    sys.exit(main())
