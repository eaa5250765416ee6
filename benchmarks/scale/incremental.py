"""The cost of 3% more recordings in a work directory that holds the others, on libri-phone's tests."""

import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import soundfile

from benchmarks.harness.jobs import write_config
from benchmarks.harness.process import ROOT, Failed, Finished, python
from benchmarks.harness.report import Record, figure
from benchmarks.rows.neural_job import NETWORK
from benchmarks.scale.lines import check_line
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.inline import decode_array
from rkhs_dask.storage.store import Store

SPEECH = ROOT.parent / "shared" / "speech"
NEW_EVERY = 33


def measure_growth(cores: int, share: float) -> list[Record]:
    if not (SPEECH.exists() and NETWORK.exists()):
        raise Failed(f"this needs {SPEECH} and {NETWORK}")
    rows = [line.split() for line in (SPEECH / "dev_test/wav.scp").read_text().splitlines()]
    paths = {
        name: (SPEECH / "dev_test" / path).resolve()
        for name, path in rows[: max(99, round(len(rows) * share))]
    }
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for part in ("background", "dev_enroll"):
            (directory / part).symlink_to(SPEECH / part)
        config = write_config(directory, directory, {"preset": "rkhs"})
        config.write_text(
            re.sub(r"(?m)^trials = .*\n", "", config.read_text()).replace(
                f"{directory}/background", f"{SPEECH}/background"
            )
        )
        commands = {
            "`embed`": [
                "embed",
                directory / "dev_test",
                directory / "v.npy",
                "--network",
                NETWORK,
                "--work",
                directory / "work",
            ],
            "`run` without trials": ["run", config],
        }
        return [
            line
            for label, words in commands.items()
            for line in _measure_command(
                label,
                directory,
                paths,
                lambda words=words: python("-m", "rkhs_dask", *words, "--workers", cores, cores=cores),
            )
        ]


def _measure_command(
    label: str, directory: Path, paths: dict[str, Path], run: Callable[[], Finished]
) -> list[Record]:
    shutil.rmtree(directory / "work", ignore_errors=True)
    (directory / "dev_test").mkdir(exist_ok=True)
    store, new_names = Store(Folder(str(directory / "work/stages"))), set(list(paths)[::NEW_EVERY])
    seconds, file_counts, packs = [], [], []
    for omitted in (new_names, set()):
        lines = (f"{name} {path}\n" for name, path in paths.items() if name not in omitted)
        (directory / "dev_test/wav.scp").write_text("".join(lines))
        seconds.append(run().seconds)
        file_counts.append(sum(path.is_file() for path in (directory / "work/stages").rglob("*")))
        packs.append(store.finished("frames"))
    decoded = {
        row.tobytes() for key in packs[1] - packs[0] for row in decode_array(store.attributes(key)["keys"])
    }
    minutes = sum(soundfile.info(paths[name]).duration for name in new_names) / 60
    return [
        {
            "measurement": f"{label}: {len(paths) - len(new_names):,} tests, then {len(new_names)} more",
            "value": f"{figure(seconds[0])} s, then {figure(seconds[1])} s",
            "Notes": [
                f"The new ones have {minutes:.1f} minutes. Files: {file_counts[0]}, then {file_counts[1]}."
            ],
        },
        check_line(f"{label}: recordings decoded the second time", len(decoded), at_most=len(new_names)),
    ]
