"""Time rkhs-dask beside its peers, on the same cores and in turn, and print a Markdown table.

Times are medians in seconds, with their range. A ratio is the peer's time over ours; its range pairs
the slowest run of one side with the quickest of the other. Peers are in benchmarks/requirements.txt.
"""

import pkgutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness.bench import Bench
from benchmarks.harness.race import Row
from benchmarks.harness.report import (
    Record,
    add_corpus_options,
    chosen_corpus,
    figure,
    parser,
    publish,
    spread,
)

ROWS = {
    "rkhs": "paper_job:measure",
    "default": "default_job:measure",
    "neural": "neural_job:long_recordings",
    "neural-short": "neural_job:short_recordings",
    "front-end": "front_end:measure",
    "representers": "representers:measure",
    "polynomial": "kernel_mean:polynomial",
    "rbf": "kernel_mean:rbf",
    "glds": "glds:measure",
    "gmm-training": "gmm_training:measure",
    "gmm-scoring": "gmm_scoring:measure",
    "svms": "svms:measure",
    "overhead": "overhead:measure",
}
PEERS = (
    "python_speech_features",
    "kaldi-native-fbank",
    "librosa",
    "faiss-cpu",
    "bob.learn.em",
    "onnxruntime",
    "sherpa-onnx",
)


def records(row: Row) -> list[Record]:
    """A line for each peer. The fastest comes first, and bears the verdict."""
    lines: list[Record] = []
    for peer in sorted(row.peers, key=lambda peer: peer is not row.fastest):
        line: Record = {"work": "", "ours, s": "", "peer": peer.name, "peer, s": "not installed", "ratio": ""}
        if peer.installed:
            line["peer, s"] = spread(peer.seconds)
            line["ratio"] = "{} ({}–{})".format(*map(figure, row.ratio(peer)))
        lines.append(line | {"Data": {"work": row.work, "ours": row.ours.seconds, "peer": peer.seconds}})
    lines[0] |= {
        "work": row.work,
        "ours, s": spread(row.ours.seconds),
        "target": figure(row.target) if row.target else "",
        "result": row.verdict,
        "Notes": row.notes,
    }
    return lines


def _measure(name: str, bench: Bench) -> list[Record]:
    rows = pkgutil.resolve_name(f"benchmarks.rows.{ROWS[name]}")(bench)
    return [line for row in rows for line in records(row)]


def main(arguments: list[str] | None = None) -> int:
    command = parser("peers", __doc__, ROWS)
    command.add_argument("--repeats", type=int, default=3)
    command.add_argument(
        "--timeout", type=float, default=30, help="a side that has taken so many seconds is not run again"
    )
    add_corpus_options(command)
    options = command.parse_args(arguments)
    if options.repeats < 1 or options.timeout <= 0:
        command.error("--repeats and --timeout must be positive")

    with tempfile.TemporaryDirectory() as folder:
        corpus = chosen_corpus(options, Path(folder, "corpus"))
        bench = Bench(corpus, Path(folder), options.repeats, options.timeout, options.cores, options.quick)
        return publish({name: partial(_measure, name, bench) for name in ROWS}, options, PEERS)


if __name__ == "__main__":
    sys.exit(main())
