"""Time every command and public Python entry on tiny and large inputs, and print a Markdown table.

Commands are fresh processes. Python entries are timed after imports and a first call. Times are medians
with their range; whatever has taken two seconds is not repeated.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness.generated import write_tiny_corpus
from benchmarks.harness.jobs import run_job
from benchmarks.harness.report import Record, add_corpus_options, chosen_corpus, parser, publish
from benchmarks.interfaces import archive, arrays, corpus, gallery, model, transformer
from benchmarks.interfaces.clock import Clock

HELP_SECONDS = 0.3


def _start(clock: Clock, folder: Path) -> None:
    seconds = median(clock.command("", "--help").seconds)
    clock.remark(f"{'met' if seconds < HELP_SECONDS else 'missed'}: the target is under {HELP_SECONDS} s")
    clock.command("", "--version")
    clock.command("a new folder", "demo", corpus.new_paths(folder), "--workers", clock.cores)


def main() -> int:
    names = ["start", "tiny", "large", "default", "rkhs", "gallery", "transformer"]
    command = parser("interfaces", __doc__, [*names, "pairs", "tiny-archive", "large-archive", "arrays"])
    command.add_argument("--repeats", type=int, default=3)
    add_corpus_options(command)
    options = command.parse_args()

    def lines(measure: Callable[..., None], *arguments: object) -> list[Record]:
        clock = Clock(options.repeats, options.cores)
        measure(clock, *arguments)
        return clock.lines

    with tempfile.TemporaryDirectory() as name:
        folder, longest = Path(name), 20 if options.quick else 600
        tiny, large = write_tiny_corpus(folder / "tiny"), chosen_corpus(options, folder / "large")
        run_job(tiny, {"preset": "default"}, 1)  # fills the cache of compiled code
        measures = {
            "start": partial(lines, _start, folder),
            "tiny": partial(lines, corpus.measure, tiny, folder / "on-tiny"),
            "large": partial(lines, corpus.measure, large, folder / "on-large"),
            "default": partial(lines, model.measure, large, folder / "default", "default", longest),
            "rkhs": partial(lines, model.measure, large, folder / "rkhs", "rkhs", longest),
            "gallery": partial(lines, gallery.measure, folder / "gallery", 400 if options.quick else 10_000),
            "transformer": partial(lines, transformer.measure, options.quick),
            "pairs": partial(lines, archive.pairs, folder / "pairs", longest),
            "tiny-archive": partial(lines, archive.archive, folder / "few", 3),
            "large-archive": partial(lines, archive.archive, folder / "many", 8 if options.quick else None),
            "arrays": partial(lines, arrays.measure, folder / "arrays", options.quick),
        }
        return publish(measures, options)


if __name__ == "__main__":
    sys.exit(main())
