"""The front end's compiled loops, against plain NumPy in float64 and against libsndfile."""

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import welch

from benchmarks.harness import sounds
from rkhs_dask.augmentation.codec import apply_gsm_codec
from rkhs_dask.dsp import pitch
from rkhs_dask.dsp.spectrum import FilterBank, choose_fft_size
from rkhs_dask.extractors.mfcc import Mfcc
from rkhs_dask.vad import partials


@pytest.fixture(scope="module")
def speech(voices):
    return soundfile.read(voices / "audio/dev0000-000.wav", dtype="float32")[0]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(4, 11), st.floats(0, 1), st.integers(1, 90), st.integers(0, 40), st.booleans())
def test_spectra_equal_numpys(bits, filled, hop, count, per_frame):
    size, rng = 1 << bits, np.random.default_rng(bits)
    taper = rng.random(window := max(16, round(filled * size)))
    samples = rng.normal(0.5, 1, window - hop % window + count * hop).astype("f4")
    actual = FilterBank(taper, hop, np.eye(size // 2 + 1), 0.9, per_frame).analyse(samples)
    assert actual.shape == (size // 2 + 2, max(0, (len(samples) - window) // hop + 1))
    if actual.size:
        runs = sliding_window_view(np.r_[0, samples - samples.mean(dtype=float)], window + 1)[::hop].copy()
        if per_frame:
            runs[:, 0] = runs[:, 1]
            runs -= runs[:, 1:].mean(1, keepdims=True)
        power = np.abs(np.fft.rfft((runs[:, 1:] - 0.9 * runs[:, :-1]) * taper, size)) ** 2 / size
        np.testing.assert_allclose(actual.T, np.c_[power, window * runs[:, 1:].var(1)], rtol=1e-3, atol=1e-5)


def heights(samples, spectrum, rate):
    frames = sliding_window_view(samples - samples.mean(dtype=float), spectrum.window)[:: spectrum.hop]
    size = choose_fft_size(spectrum.window, rate)
    power = np.abs(np.fft.rfft(frames * np.hanning(spectrum.window + 1)[:-1], size)) ** 2 / size
    return power**0.25, np.fft.rfftfreq(size, 1 / rate)


def best_comb(roots, hertz, pitches, lowest):
    slope = (1 - hertz / 2000).clip(0) * (hertz >= lowest)
    fits = roots @ (np.cos(2 * np.pi * hertz / pitches[:, None]) * slope).T
    return pitches[fits.argmax(1)], fits.max(1) / (roots @ slope)


def nearly_all_close(found, expected):
    """A rounding error may tip a comparison in a frame or two."""
    assert np.isclose(found, expected, rtol=2e-3, atol=1e-4).mean(-1).min() > 0.97


@pytest.mark.parametrize("rate", [8000, 11_025])
def test_the_pitch_comb_equals_its_formula(speech, rate):
    comb = pitch.PitchComb(rate)
    best, fit = best_comb(*heights(speech, comb, rate), pitch.CANDIDATES, 50.1)
    nearly_all_close(comb.analyse(speech), [np.log(best), fit])


@pytest.mark.parametrize("rate", [8000, 11_025])
def test_partials_equal_their_definitions(speech, rate):
    spectrum = partials.PartialsSpectrum(rate)
    roots, hertz = heights(speech, spectrum, rate)
    pitches, voicing = best_comb(roots, hertz, partials.PITCHES.astype(float), 70)
    roots = roots[:, hertz <= 4000]
    edges, before, expected = hertz.searchsorted(partials.BAND_EDGES).clip(max=roots.shape[1]), {}, []
    for root, own, fit in zip(roots, pitches, voicing, strict=True):
        bands = np.add.reduceat(root[: edges[-1]] ** 4, edges[:-1])
        strong = partials.STRONG * root[edges[0] : edges[-1]].max()
        peaks = {
            k: hertz[1] * (k + (c - a) / (4 * b - 2 * a - 2 * c))
            for k, (a, b, c) in enumerate(sliding_window_view(root, 3), 1)
            if k >= edges[0] and b > max(a, strong / 2) and b >= c
        }
        at, energy = np.array(list(peaks.values())), np.array([sum(root[k - 1 : k + 2] ** 4) for k in peaks])
        steady = [distance(before, k, f) < 0.8 + f / 1000 for k, f in peaks.items()]
        order = np.rint(at / own)
        near = (order >= 1) & (order <= 7) & (np.abs(at - order * own) < own / 6)
        exact = np.average(at[near] / order[near], weights=energy[near]) if near.any() else own
        series = exact * np.arange(1, int(min(3400, (len(root) - 2) * hertz[1]) / exact) + 1)
        bins = (series / hertz[1] + 0.5).astype(int)
        tops = sliding_window_view(root, 3).max(1)[bins - 1]
        rises = (tops[1:] / np.minimum.accumulate(tops)[:-1])[tops[1:] > strong]
        in_tune = sum(distance(peaks, k, f) < 2 + f / 400 for k, f in zip(bins[:7], series, strict=False))
        shares = np.array([energy[steady].sum(), np.sort(energy)[-2:].sum()]) / bands.sum()
        formant = 40 * np.log10(rises.max(initial=1))
        expected.append([*shares, np.sum(tops > strong), in_tune, formant, fit, own, *bands])
        before = peaks
    nearly_all_close(spectrum.analyse(speech), np.transpose(expected))


def distance(peaks, k, hertz):
    return min(abs(hertz - peaks.get(near, np.inf)) for near in (k - 1, k, k + 1))


def test_the_imitated_codec_distorts_as_the_real_one(shared):
    for path in sorted((shared / "speech/audio").rglob("*.wav"))[::300]:
        clean = soundfile.read(path, dtype="float32")[0][37:80_000]  # off the frames of its own encoding
        clean *= 0.5 / np.abs(clean).max()
        ours, real = apply_gsm_codec(clean), sounds.through_gsm(clean)
        assert np.std(ours - clean) == pytest.approx(np.std(real - clean), rel=0.1)
        assert np.std(ours - real) < np.std(clean - real)
        np.testing.assert_allclose(*(np.log10(welch(x, nperseg=32)[1]) for x in (ours, real)), atol=0.1)


@pytest.mark.parametrize("samples", [np.zeros(1), np.zeros(500), np.ones(500), (-1.0) ** np.arange(999)])
def test_the_imitated_codec_keeps_length_and_range(samples):
    coded = apply_gsm_codec(samples.astype("f4"))
    assert (coded.shape, coded.dtype) == (samples.shape, np.float32)
    assert np.abs(coded).max() <= 1


def test_frames_in_bytes_are_within_half_a_step(speech):
    exact, coded = (Mfcc(normalise="mean", mean_share=0, pitch=True, frame_bits=bits) for bits in (32, 8))
    exact, coded = (found.frames for found in Mfcc.extract([exact, coded], [speech]))
    assert coded.codes.nbytes == exact.nbytes / 4
    assert (np.abs(np.asarray(coded) - exact) <= np.ptp(exact, axis=0) / 509).all()
