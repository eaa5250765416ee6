"""Time `search`, `group` and `audit` on generated embeddings, at two sizes and beside faiss."""

import argparse
import csv
import json
import tempfile
import timeit
from pathlib import Path

import faiss
import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness.process import python
from rkhs_dask import Archive
from rkhs_dask.clustering import neighbours
from rkhs_dask.corpus.vector_output import write_vectors
from rkhs_dask.vector_math import unit_length

SIZE, TAKES = 192, 20


def generate(path: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Write vectors of which 2% have a wrong label. Return the true labels, and which are wrong."""
    rng = np.random.default_rng(count)
    labels = rng.integers(count // TAKES, size=count)
    vectors = rng.standard_normal((count // TAKES, SIZE), np.float32)[labels]
    vectors += 0.8 * rng.standard_normal((count, SIZE), np.float32)
    given = np.where(rng.random(count) < 0.02, rng.permutation(labels), labels)
    names = [f"r{row}" for row in range(count)]
    write_vectors(path, names, [vectors], dict(zip(names, map(str, given), strict=True)))
    return labels, given != labels


def searching(path: Path, count: int) -> None:
    generate(path, count)
    archive = Archive(path, work=path.parent / "work")
    index = faiss.IndexFlatIP(SIZE)
    index.add(units := unit_length(archive.vectors))
    calls = (lambda: archive.search("r7", top=100), lambda: index.search(units[7:8], 100))
    assert [one.recording for one in calls[0]()[:5]] == [f"r{row}" for row in calls[1]()[1][0, :5]]
    ours, peer = (np.median(timeit.repeat(call, number=1, repeat=5)) for call in calls)
    print(f"search {count:,}: {ours:.3f} s; faiss, exact: {peer:.3f} s", flush=True)


def grouping_and_auditing(path: Path, count: int) -> None:
    """Whole commands, with their start-up, tables and pages."""
    labels, wrong = generate(path, count)
    group, audit = (
        python("-m", "rkhs_dask", name, path, "--json", "--work", path.parent / "work", cores=2)
        for name in ("group", "audit")
    )
    with (path.parent / "work/group/group.csv").open(encoding="utf-8-sig") as file:
        index = adjusted_rand_score(labels, [row["group"] for row in csv.DictReader(file)])
    flagged = np.isin(
        range(count), [int(one["recording"][1:]) for one in json.loads(audit.output)["mislabelled"]]
    )
    print(f"group {count:,}: {group.seconds:.1f} s, {group.peak_gb:.2f} GB, ARI {index:.3f}")
    shares = f"{flagged[wrong].mean():.1%} found, {flagged[~wrong].mean():.2%} of the rest flagged"
    print(f"audit {count:,}: {audit.seconds:.1f} s, {audit.peak_gb:.2f} GB, {shares}")
    units = unit_length(np.load(path))
    seconds = timeit.timeit(lambda: _faiss_neighbours(units), number=1)
    print(f"faiss, 8 neighbours of each with the same index, and nothing else: {seconds:.1f} s", flush=True)


def _faiss_neighbours(units: np.ndarray) -> None:
    if len(units) ** 2 <= neighbours.EXACT_PAIRS:
        faiss.knn(units, units, 9, faiss.METRIC_INNER_PRODUCT)
    else:
        neighbours.build_approximate_index(units).search(units, 9)


def main() -> None:
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--recordings", type=int, default=200_000, help="five times as many are searched")
    largest = command.parse_args().recordings
    for measure, count in ((grouping_and_auditing, largest), (searching, 5 * largest)):
        for size in (count // 10, count):
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder, "vectors.npy"), size)


if __name__ == "__main__":
    main()
