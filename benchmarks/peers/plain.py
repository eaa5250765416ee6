"""The paper's system as a researcher would write it with the usual libraries.

python -m benchmarks.peers.plain CORPUS SCORES JOBS
"""

import sys
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from numpy.lib.stride_tricks import sliding_window_view
from python_speech_features import delta, mfcc
from scipy.linalg import cho_factor, cho_solve
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.peers.lists import RATE, Recording, models, read_corpus, rows, write_scores

REPRESENTERS, WARP_FRAMES = 2048, 300
KERNEL = {"degree": 7, "gamma": 1, "coef0": 1}


def cepstra(samples: np.ndarray) -> np.ndarray:
    """c0 to c12."""
    return mfcc(
        samples, RATE, winlen=0.016, numcep=13, nfilt=24, nfft=256, lowfreq=100, highfreq=3800,
        ceplifter=0, appendEnergy=False, winfunc=np.hamming,
    )  # fmt: skip


def features(recording: Recording) -> np.ndarray:
    samples = recording.samples()
    energy = np.log(sliding_window_view(samples, 128)[::80].var(axis=1) + 1e-12)
    static = np.column_stack([cepstra(samples)[: len(energy), 1:], energy])
    low, high = np.percentile(energy, [10, 95])
    frames = np.column_stack([static[:, :-1], delta(static, 2)])[energy > low + 0.3 * (high - low)]
    return warp(frames.astype(np.float32))


def warp(frames: np.ndarray) -> np.ndarray:
    width = min(WARP_FRAMES, len(frames))
    starts = np.clip(np.arange(len(frames)) - width // 2, 0, len(frames) - width)
    ranks = [(sliding_window_view(track, width)[starts] < track[:, None]).sum(1) for track in frames.T]
    return ((np.column_stack(ranks) + 0.5) / width - 0.5).astype(np.float32)


def kernel_mean(frames: np.ndarray, representers: np.ndarray) -> np.ndarray:
    return polynomial_kernel(frames, representers, **KERNEL).mean(0, dtype=np.float64)


def train(own: np.ndarray, impostors: np.ndarray) -> tuple[np.ndarray, float]:
    labels = np.arange(len(own) + len(impostors)) < len(own)
    svc = SVC(kernel="linear", C=100 / own.shape[1]).fit(np.vstack([own, impostors]), labels)
    return svc.coef_[0], svc.intercept_[0]


def main(corpus: Path, output: Path, jobs: int) -> None:
    background, enrolment, tests = read_corpus(corpus)
    recordings, parallel = background + enrolment + tests, Parallel(jobs)
    frames = parallel(delayed(features)(recording) for recording in recordings)

    pool = np.concatenate(frames[: len(background)])
    sample = pool[np.random.default_rng(0).permutation(len(pool))[: 256 * REPRESENTERS]]
    kmeans = MiniBatchKMeans(REPRESENTERS, batch_size=4096, compute_labels=False, random_state=0)
    representers = kmeans.fit(sample).cluster_centers_

    means = np.array(parallel(delayed(kernel_mean)(sequence, representers) for sequence in frames))
    mapped = cho_solve(cho_factor(polynomial_kernel(representers.astype(float), **KERNEL)), means.T).T
    mapped = StandardScaler().fit(mapped[: len(background)]).transform(mapped)
    vectors = dict(zip(recordings, mapped, strict=True))

    impostors = {
        gender: np.array([vectors[r] for r in background if gender in (r.gender, None)])
        for gender in {r.gender for r in enrolment}
    }
    enrolled = models(enrolment)
    trained = parallel(
        delayed(train)(np.array([vectors[r] for r in own]), impostors[own[0].gender])
        for own in enrolled.values()
    )
    svms, tested = dict(zip(enrolled, trained, strict=True)), {r.name: vectors[r] for r in tests}
    trials = rows(corpus / "dev_trials")
    write_scores(output, trials, (svms[m][0] @ tested[t] + svms[m][1] for m, t, *_ in trials))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
