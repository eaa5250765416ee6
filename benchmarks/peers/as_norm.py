"""Cosine scores with adaptive S-norm, as a careful researcher would write them in NumPy.

python -m benchmarks.peers.as_norm CORPUS SCORES
"""

import sys
from pathlib import Path

import kaldiio
import numpy as np

TOP, BLOCK = 300, 4096


def embeddings(path: Path) -> tuple[dict[str, int], np.ndarray]:
    names, vectors = zip(*kaldiio.load_ark(str(path)), strict=True)
    return {name: row for row, name in enumerate(names)}, np.array(vectors)


def main(corpus: Path, output: Path) -> None:
    (_, cohort), (row, vectors) = (
        embeddings(corpus / name / "xvector.ark") for name in ("background", "dev")
    )
    centre = cohort.mean(0)
    for own in (cohort, vectors):
        own -= centre
        own /= np.linalg.norm(own, axis=1, keepdims=True)
    means, deviations = np.empty((2, len(vectors)), np.float32)
    for start in range(0, len(vectors), BLOCK):
        some = slice(start, start + BLOCK)
        top = np.partition(vectors[some] @ cohort.T, -TOP)[:, -TOP:]
        means[some], deviations[some] = top.mean(1), top.std(1)

    trials = [line.split()[:2] for line in (corpus / "dev_trials").read_text().splitlines()]
    pairs = np.array([(row[model], row[test]) for model, test in trials])
    blocks = np.split(pairs, range(BLOCK, len(pairs), BLOCK))
    raw = np.concatenate([np.vecdot(vectors[some[:, 0]], vectors[some[:, 1]]) for some in blocks])
    scores = ((raw[:, None] - means[pairs]) / deviations[pairs]).mean(1)
    with output.open("w") as file:
        file.writelines(f"{m} {t} {s:.5f}\n" for (m, t), s in zip(trials, scores.tolist(), strict=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
