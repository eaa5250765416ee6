"""Samples in memory to 12 cepstra, their deltas and the delta of log energy."""

from collections.abc import Callable
from functools import cache

import numpy as np

from benchmarks.harness.bench import Bench
from benchmarks.harness.race import Row, Side, agree, has_module, timed
from benchmarks.peers.lists import RATE, read_part
from benchmarks.peers.plain import cepstra
from rkhs_dask.dsp.cepstra import compute_deltas, compute_static_tracks
from rkhs_dask.dsp.spectrum import Analyser
from rkhs_dask.extractors.mfcc import Mfcc

PAPER = Mfcc()


def _ours(samples: np.ndarray) -> np.ndarray:
    analyser = Analyser(PAPER.spectrum())
    analyser.feed(samples)
    static = compute_static_tracks(analyser.finish(), PAPER.cepstra)[2:]
    return np.ascontiguousarray(np.vstack([static[1:], compute_deltas(static)]).T)


def _with_deltas(static: np.ndarray) -> np.ndarray:
    """The first column is the energy. This is quicker than the peers' own functions for deltas."""
    padded = np.concatenate([static[[0, 0]], static, static[[-1, -1]]])
    deltas = (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10
    return np.hstack([static[:, 1:], deltas])


def _speech_features(samples: np.ndarray) -> np.ndarray:
    return _with_deltas(cepstra(samples))


@cache
def _mel_filters() -> np.ndarray:
    import librosa

    return librosa.filters.mel(sr=RATE, n_fft=256, n_mels=24, fmin=100, fmax=3800, htk=True, norm=None)


def _librosa(samples: np.ndarray) -> np.ndarray:
    import librosa

    emphasised = np.pad(samples[1:] - np.float32(0.97) * samples[:-1], (65, 64))  # it centres the window
    window = np.hamming(128).astype(np.float32)
    spectrum = librosa.stft(emphasised, n_fft=256, hop_length=80, win_length=128, window=window, center=False)
    logs = np.log(_mel_filters() @ (spectrum.real**2 + spectrum.imag**2) + np.float32(1e-12))
    return _with_deltas(librosa.feature.mfcc(S=logs, n_mfcc=13).T)


def _native_fbank(samples: np.ndarray) -> np.ndarray:
    import kaldi_native_fbank as knf

    options = knf.MfccOptions()
    framing, mel = options.frame_opts, options.mel_opts
    framing.samp_freq, framing.frame_length_ms, framing.dither, framing.window_type = RATE, 16, 0, "hamming"
    mel.num_bins, mel.low_freq, mel.high_freq, options.cepstral_lifter = 24, 100, 3800, 0
    online = knf.OnlineMfcc(options)
    online.accept_waveform(RATE, (32768 * samples).tolist())
    online.input_finished()
    return _with_deltas(np.array([online.get_frame(t) for t in range(online.num_frames_ready)]))


def measure(bench: Bench) -> list[Row]:
    audio = [r.samples() for r in read_part(bench.corpus / "background")[: bench.size(60, 4)]]

    def side(name: str, module: str, analyse: Callable[[np.ndarray], np.ndarray]) -> Side:
        if installed := has_module(module):
            analyse(audio[0])
        return Side(name, lambda: [analyse(samples) for samples in audio], installed=installed)

    ours = side("ours", "rkhs_dask", _ours)
    peers = [
        side("kaldi-native-fbank", "kaldi_native_fbank", _native_fbank),
        side("librosa", "librosa", _librosa),
        side("python_speech_features", "python_speech_features", _speech_features),
    ]
    bench.race(ours, *peers)

    frames = np.concatenate(ours.result)
    notes = [
        f"{len(frames):,} frames; no side detects speech or warps. The peers take the cheapest "
        "energy that they have, librosa's filters are made once, and Kaldi's FFT has half the size. "
        "Filter shapes differ a little."
    ]
    for peer in timed(peers):
        theirs = np.concatenate([b[: len(a)] for a, b in zip(ours.result, peer.result, strict=True)])
        least = min(np.corrcoef(frames[:, j], theirs[:, j])[0, 1] for j in range(25) if j != 12)
        notes.append(agree(peer, "1 − the least correlation of a coefficient", 1 - least, 0.2))
    return [Row("front end", ours, peers, 2, notes)]
