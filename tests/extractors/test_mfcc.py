import numpy as np
import pytest
import python_speech_features as psf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.stats import rankdata

from rkhs_dask.dsp.cepstra import compute_deltas, compute_static_tracks
from rkhs_dask.dsp.spectrum import Analyser
from rkhs_dask.dsp.warping import warp_features
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.mfcc import Mfcc


def babble(seconds, rate=8000, seed=0):
    """Bursts of differently coloured noise over a noise floor."""
    rng = np.random.default_rng(seed)
    bursts = [
        lfilter([1], [1, -rng.uniform(-1.4, 1.4), 0.8], rng.normal(size=rate // 5)) * 0.05 * (n % 3 > 0)
        for n in range(int(5 * seconds))
    ]
    signal = np.concatenate(bursts) + rng.normal(0, 1e-3, len(bursts) * (rate // 5))
    return (signal - signal.mean()).astype(np.float32)


def frames_of(*blocks, **changes):
    """With the energy detector alone, since `babble` has no voice."""
    (outcome,) = Mfcc.extract([Mfcc(voice_only=False, **changes)], blocks)
    if isinstance(outcome, BadRecording):
        raise outcome
    return outcome.frames


@pytest.mark.parametrize(
    ("changes", "fft"),
    [
        ({}, 256),
        ({"window_ms": 32, "hop_ms": 15, "filters": 30, "cepstra": 20, "preemphasis": 0.5}, 256),
        ({"sample_rate": 16000, "window_ms": 25, "high_hz": 8000, "low_hz": 60, "filters": 40}, 512),
    ],
)
def test_cepstra_and_deltas_equal_python_speech_features(changes, fft):
    s = Mfcc(**changes)
    signal = babble(3, s.sample_rate)
    analyser = Analyser(s.spectrum())
    analyser.feed(signal)
    tracks = [compute_static_tracks(analyser.finish(), s.cepstra)[2 : 3 + s.cepstra]]
    for _ in range(s.deltas):
        tracks.append(compute_deltas(tracks[-1]))
    ours = np.vstack(tracks)[not s.energy :].T

    cepstra = psf.mfcc(
        signal.astype(float), s.sample_rate, s.window_ms / 1000, s.hop_ms / 1000, s.cepstra + 1, s.filters,
        fft, s.low_hz, s.high_hz, s.preemphasis, ceplifter=0, appendEnergy=False, winfunc=np.hamming,
    )[: len(ours), 1:]  # fmt: skip
    raw = psf.sigproc.framesig(signal, *(ms * s.sample_rate / 1000 for ms in (s.window_ms, s.hop_ms)))
    energy = np.log(raw[: len(ours)].var(axis=1, keepdims=True))
    assert len(raw) - len(ours) <= 1
    np.testing.assert_allclose(ours, np.c_[cepstra, psf.delta(np.c_[energy, cepstra], 2)], atol=2e-4)


def test_a_recording_of_several_blocks_has_no_seams_however_it_is_fed():
    signal, s = babble(170), Mfcc()
    whole = frames_of(signal)
    cuts = np.sort(np.random.default_rng(0).integers(0, len(signal), 30))
    assert np.array_equal(frames_of(*np.split(signal, cuts)), whole)

    analyser = Analyser(s.spectrum())
    analyser.feed(signal)
    energies = analyser.finish()[:-1].T
    reference = psf.fbank(signal.astype(float), 8000, 0.016, 0.01, 24, 256, 100, 3800, 0.97, np.hamming)[0]
    assert len(reference) - len(energies) == 1
    np.testing.assert_allclose(energies[:, 4:], reference[:-1, 4:], rtol=0.01)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 90), st.integers(2, 40), st.sampled_from([2, 5, 10**6]), st.integers(0, 99))
def test_warping_gives_middle_ranks_in_a_window_of_full_length(count, window, levels, seed):
    tracks = np.random.default_rng(seed).integers(levels, size=(2, count)).astype(np.float32)
    size, warped = min(window, count), warp_features(tracks, window)
    for t in range(count):
        start = np.clip(t - size // 2, 0, count - size)
        ranks = rankdata(tracks[:, start : start + size], axis=1)[:, t - start]
        np.testing.assert_allclose(warped[:, t], (ranks - 0.5) / size - 0.5, atol=1e-6)


def test_the_papers_frames_are_25_values_within_a_half_and_pauses_are_dropped():
    frames = frames_of(babble(6))
    assert frames.dtype == np.float32
    assert frames.shape[1] == 25 == Mfcc().width
    assert 390 <= len(frames) <= 430
    assert np.abs(frames).max() < 0.5
    assert frames_of(babble(6), normalise="gaussian").std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("change", [lambda x: x * np.float32(10**-1.5), lambda x: x + np.float32(0.3)])
def test_gain_and_dc_offset_change_next_to_nothing(change):
    signal = babble(6)
    assert np.abs(frames_of(change(signal)) - frames_of(signal)).mean() < 1e-4


@pytest.mark.parametrize("dither", [0, 1e-5])
def test_padding_with_silence_does_not_move_the_threshold(dither):
    signal = babble(6)
    silence = np.random.default_rng(0).normal(0, dither, 80_000).astype(np.float32)
    assert abs(len(frames_of(silence, signal, silence)) - len(frames_of(signal))) <= 2


def test_a_long_quiet_recording_with_little_speech_keeps_just_that():
    hiss = np.random.default_rng(1).normal(0, 1e-3, 800_000).astype(np.float32)
    assert 190 <= len(frames_of(hiss, babble(3))) <= 220


NOISE = np.random.default_rng(0).normal(0, 0.05, 80_000)


@pytest.mark.parametrize(
    ("signal", "cause"),
    [
        (np.zeros(80_000), "digital silence"),
        (np.full(80_000, 0.25), "digital silence"),
        (NOISE, "steady noise"),
        (np.r_[np.zeros(40_000), NOISE], "steady noise"),
        (lfilter([0.1], [1, -0.995], NOISE), "steady noise"),
        (0.3 * np.sin(np.arange(80_000) * 0.2), "steady noise"),
        (babble(1)[1000:2400], "too little speech"),
        (NOISE[:50], "too little speech"),
    ],
)
def test_what_holds_no_speech_is_named(signal, cause):
    with pytest.raises(BadRecording, match=cause):
        frames_of(signal.astype(np.float32))


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000])
def test_pitch_follows_a_known_glide(rate):
    t = np.arange(4 * rate) / rate
    hertz = 90 * 2 ** (t / 2.5)
    voice = sum(np.sin(2 * np.pi * n * np.cumsum(hertz) / rate) / n for n in range(1, 13))
    signal = (0.1 * voice * (t > 1) + np.random.default_rng(0).normal(0, 1e-3, len(t))).astype(np.float32)
    found = np.exp(frames_of(signal, sample_rate=rate, pitch=True)[:, -2])
    np.testing.assert_allclose(found[5:], np.geomspace(hertz[rate], hertz[-1], len(found))[5:], rtol=0.03)


def test_front_ends_that_share_a_pass_get_what_they_would_alone():
    changes = [{}, {"cepstra": 4, "pitch": True}, {"normalise": "mean", "mean_share": 0.5, "window_ms": 20}]
    together = Mfcc.extract([Mfcc(voice_only=False, **change) for change in changes], [babble(4)])
    assert all(
        np.array_equal(own.frames, frames_of(babble(4), **c))
        for own, c in zip(together, changes, strict=True)
    )


@pytest.mark.parametrize("values", [1, 1000, 2500])
@pytest.mark.parametrize("changes", [{"deltas": 2}, {"normalise": "mean", "mean_share": 0.5, "energy": True}])
def test_a_few_tracks_at_a_time_give_the_same_frames(monkeypatch, values, changes):
    whole = frames_of(babble(4), **changes)
    monkeypatch.setattr("rkhs_dask.extractors.mfcc._VALUES_AT_ONCE", values)
    assert np.array_equal(frames_of(babble(4), **changes), whole)


def test_frames_do_not_depend_on_the_other_extractors():
    few, many = (Mfcc(voice_only=False, normalise="mean", cepstra=count) for count in (5, 19))
    alone, beside = (Mfcc.extract(own, [babble(4)])[0].frames for own in ([few], [few, many]))
    assert np.array_equal(alone, beside)
