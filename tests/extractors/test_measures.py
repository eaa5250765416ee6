"""The signal measures, against planted truth."""

import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

from benchmarks.archive import measures_data as data
from benchmarks.archive.measures import measure_samples, quantise
from benchmarks.calibration.corpora import RATE, read_audio
from benchmarks.harness import sounds
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.synthetic import utterances
from rkhs_dask.dsp.native_samples import native_observer
from rkhs_dask.extractors.measures import CLIPPING_THRESHOLD, MEASURE_NAMES, MUSIC_THRESHOLD, Measures
from rkhs_dask.extractors.mfcc import Mfcc
from rkhs_dask.inference.extraction import extract_source
from rkhs_dask.vad import music_features
from tests.components.test_versions import check

MEASURES = Measures(sample_rate=RATE)


@pytest.fixture(scope="module")
def speech():
    """Two synthetic voices at RATE, with a pause between them."""
    first, second = map(data.normalise_peak, utterances(2, 3, RATE))
    return np.r_[first, np.zeros(RATE // 2, np.float32), second]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def name_columns(result):
    assert result.frames.shape == (1, MEASURES.width) and result.frames.dtype == np.float32
    return dict(zip(MEASURE_NAMES, result.frames[0].tolist(), strict=True))


def measure_blocks(blocks, extractor=MEASURES):
    return name_columns(Measures.extract([extractor], blocks)[0])


def measure_file(path, **source_fields):
    """Measure in the decoding pass of another extractor."""
    outcomes = extract_source(Source(str(path), **source_fields), [Mfcc(sample_rate=RATE), MEASURES])
    return name_columns(outcomes[MEASURES])


def clip_share(samples, share):
    level = np.quantile(np.abs(samples), 1 - share)
    return data.normalise_peak(samples.clip(-level, level))


def test_the_output_is_that_of_its_version(speech, rng):
    samples = clip_share(data.add_sound(speech, data.generate_sound("pink", len(speech), rng), 15), 0.01)
    row = np.array(list(measure_blocks([samples]).values()))
    check("extractor measures", MEASURES.version, [row * [1, 0.2, 1e-3, 100, 1, 1, 1]])


@pytest.mark.parametrize("sound", ["white", "pink"])
@pytest.mark.parametrize("snr_db", [5, 15, 25])
def test_snr_is_that_of_the_added_noise_with_or_without_padding(speech, rng, sound, snr_db):
    noisy = data.add_sound(speech, data.generate_sound(sound, len(speech), rng), snr_db)
    padded = np.pad(noisy, 3 * RATE)
    for samples in (noisy, padded, quantise(padded + rng.normal(0, 1.5e-5, len(padded)))):
        assert measure_samples(samples)["snr_db"] == pytest.approx(snr_db, abs=2.5)


def test_a_long_recording_is_measured_whole_in_bounded_memory(speech, rng):
    block = data.add_sound(speech, rng.normal(size=len(speech)), 25)
    single = measure_blocks([block])
    assert 3 < single["speech_seconds"] < 6
    tracemalloc.start()
    repeated = measure_blocks(block for _ in range(200))  # 83 MB
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 25e6
    assert repeated["speech_seconds"] == pytest.approx(200 * single["speech_seconds"], rel=0.05)
    assert repeated["snr_db"] == pytest.approx(single["snr_db"], abs=1)
    assert repeated["clipping"] == 0 and repeated["music"] < MUSIC_THRESHOLD


def test_the_measures_do_not_depend_on_the_blocks(speech, rng):
    samples = clip_share(np.tile(speech, 11), 0.01)
    blocks = np.split(samples, np.sort(rng.integers(len(samples), size=20)))
    assert measure_blocks(blocks) == measure_blocks([samples])


@pytest.mark.parametrize("sample_rate", [4000, 8000, 22_050, 96_000])
@pytest.mark.parametrize("seconds", [0, 0.001, 0.1, 1, 4])
def test_silence_and_short_noise_have_no_speech_and_no_findings(rng, sample_rate, seconds):
    extractor, noise = Measures(sample_rate=sample_rate), rng.normal(0, 0.1, round(seconds * sample_rate))
    silent, noisy = (measure_blocks([np.float32(samples)], extractor) for samples in (0 * noise, noise))
    assert np.isnan([silent[name] for name in ("snr_db", "bandwidth_hz", "music", "music_start")]).all()
    for row in (silent, noisy):
        assert row["speech_seconds"] == 0 and np.isnan(row["clipping_start"])
        assert not row["clipping"] > 0 and not row["music"] >= MUSIC_THRESHOLD


@pytest.mark.parametrize(
    ("sample_rate", "cutoff_hz"),
    [(8000, 3400), (16_000, 3400), (16_000, None), (44_100, None), (44_100, 16_000), (48_000, 3400)],
)
def test_bandwidth_is_that_of_the_file(tmp_path, rng, sample_rate, cutoff_hz):
    samples = signal.lfilter([0.02], [1, -0.95], rng.normal(size=2 * sample_rate))
    if cutoff_hz:
        low_pass = signal.firwin(511, cutoff_hz, fs=sample_rate, window=("kaiser", 9))
        samples = signal.fftconvolve(samples, low_pass)
    soundfile.write(path := tmp_path / "audio.wav", samples, sample_rate)
    assert measure_file(path)["bandwidth_hz"] == pytest.approx(cutoff_hz or sample_rate / 2, rel=0.06)
    assert native_observer.get() is None


def test_a_tone_above_the_content_does_not_extend_the_bandwidth(speech):
    telephone = soxr.resample(soxr.resample(speech, RATE, 8000), 8000, 48_000)
    tone = 0.003 * np.sin(2 * np.pi * 15_625 / 48_000 * np.arange(len(telephone)))
    assert 3400 <= measure_samples(quantise(telephone + tone), 48_000)["bandwidth_hz"] <= 4000


@pytest.mark.parametrize("share", [0.003, 0.05, 0.3])
@pytest.mark.parametrize("gain", [1 / 0.7, 0.1])
def test_clipping_is_counted_on_the_samples_of_the_file(tmp_path, speech, share, gain):
    samples = quantise(gain * clip_share(soxr.resample(speech, RATE, 44_100), share))
    soundfile.write(path := tmp_path / "audio.wav", samples, 44_100)
    assert measure_file(path)["clipping"] == pytest.approx(share, rel=0.03)


def test_clipping_of_one_polarity_is_counted(speech):
    samples = np.minimum(speech, np.quantile(speech, 0.995))
    assert measure_samples(samples)["clipping"] == pytest.approx(0.005, rel=0.03)


@pytest.mark.parametrize("codec", ["mp3", "opus", "mu-law", None])
def test_clipping_survives_a_codec_or_resampling_and_is_not_caused_by_them(speech, codec):
    clean, clipped = (
        measure_samples(data.transcode(samples, RATE, codec))
        if codec
        else measure_samples(soxr.resample(samples, RATE, 44_100), 44_100)
        for samples in (data.normalise_peak(speech, 1), clip_share(speech, 0.05))
    )
    assert clean["clipping"] == 0
    assert clipped["clipping"] == pytest.approx(0.05, rel=0.5)


@pytest.mark.parametrize("hertz", [50, 100, 425, 1000])
def test_a_loud_tone_is_not_clipping(speech, hertz):
    tone = np.sin(2 * np.pi * hertz / RATE * np.arange(RATE) + 0.3)
    for samples in (quantise(np.r_[speech, tone]), data.transcode(np.r_[speech, tone], RATE, "mu-law")):
        assert measure_samples(samples)["clipping"] == 0


def test_the_worst_passages_are_located_relative_to_the_segment(tmp_path, speech, rng):
    samples = data.add_sound(np.tile(speech, 18), rng.normal(size=RATE), 35)
    samples[20 * RATE : 21 * RATE] *= 2
    samples[80 * RATE : 82 * RATE] *= 8
    music = slice(50 * RATE, 58 * RATE)
    samples[music] = data.add_sound(samples[music], soxr.resample(sounds.chords(rng, 8), 8000, RATE), 8)
    soundfile.write(path := tmp_path / "audio.wav", samples.clip(-1, 1), RATE)
    row = measure_file(path, start=10.0, end=110.0)
    expected_share = np.mean(np.abs(samples[10 * RATE : 110 * RATE]) >= 1)
    assert row["clipping"] == pytest.approx(expected_share, rel=0.05) and expected_share > CLIPPING_THRESHOLD
    assert 69.5 <= row["clipping_start"] <= 70.5
    assert row["music"] > MUSIC_THRESHOLD and 39 <= row["music_start"] <= 46


@pytest.mark.parametrize("sound", [sounds.chords, sounds.hum, sounds.typing])
def test_only_music_scores_as_music(speech, rng, sound):
    for sample_rate in (8000, 16_000, 22_050, 44_100):
        samples = data.add_sound(speech, soxr.resample(sound(rng, 7), 8000, RATE), 8)
        row = measure_blocks([soxr.resample(samples, RATE, sample_rate)], Measures(sample_rate=sample_rate))
        assert (row["music"] >= MUSIC_THRESHOLD) == (sound is sounds.chords)


def test_the_persistence_kernels_equal_their_formula(speech, rng):
    samples = data.add_sound(speech, rng.normal(size=len(speech)), 10)
    spectrum = music_features.get_persistence_spectrum(RATE)
    rows = spectrum.analyse(samples).reshape(music_features.BAND_COUNT, 12, -1)
    frames = np.lib.stride_tricks.sliding_window_view(samples - samples.mean(dtype=float), 2048)[::1024]
    powers = np.abs(np.fft.rfft(frames * signal.get_window("hann", 2048))) ** 2 / 2048
    whitened = powers**0.25 / signal.convolve(powers**0.25, np.ones((1, 15)) / 15, "same") - 1
    hertz = np.fft.rfftfreq(2048, 1 / RATE)
    bins = (hertz >= 550) & (hertz < 900)
    units = whitened[:, bins] / np.linalg.norm(whitened[:, bins], axis=1, keepdims=True)
    assert rows[3, 0] == pytest.approx(powers[:, bins].sum(1), rel=1e-3)
    assert rows[3, 1] == pytest.approx(np.mean(whitened[:, bins] ** 2, axis=1), rel=0.02)
    comb = np.cos(2 * np.pi * hertz[bins] / 50) * np.sqrt(2 / bins.sum())
    assert rows[3, 2] == pytest.approx(units @ comb, abs=0.01)
    for row, lag in zip(rows[3, 4:], music_features.LAGS, strict=True):
        assert row[:-lag] == pytest.approx(np.vecdot(units[:-lag], units[lag:]), abs=0.01)


@pytest.mark.extended
def test_real_speech_has_findings_only_where_they_are_planted(shared, rng):
    paths = [
        path
        for speaker in sorted(shared.glob("an4/speakers/*"))[1::2]
        for path in sorted(speaker.iterdir())[:3]
    ]
    clips = [data.normalise_peak(read_audio(path)) for path in paths]
    flat_pitch = list(map(read_audio, sorted(shared.glob("failing/flat-pitch/*"))))
    pieces = list(map(read_audio, sorted(shared.glob("failing/shared-sounds/music*"))))

    def measure_all(name, recordings):
        return np.array([measure_samples(samples)[name] for samples in recordings])

    assert not measure_all("clipping", clips + flat_pitch).any()
    assert np.sum(measure_all("music", clips + flat_pitch) >= MUSIC_THRESHOLD) <= 1
    assert measure_all("clipping", (clip_share(clip, 0.01) for clip in clips)) == pytest.approx(0.01, rel=0.1)
    mixed = (
        data.add_sound(clip, data.draw_passage(data.draw_clip(pieces, rng), len(clip), rng), 10)
        for clip in clips
    )
    assert np.mean(measure_all("music", mixed) >= MUSIC_THRESHOLD) > 0.7
    noisy = (data.add_sound(clip, rng.normal(size=len(clip)), 15) for clip in clips)
    assert np.mean(np.abs(measure_all("snr_db", noisy) - 15) < 2) > 0.9
    telephone = (quantise(soxr.resample(soxr.resample(clip, RATE, 8000), 8000, RATE)) for clip in clips)
    assert measure_all("bandwidth_hz", telephone) == pytest.approx(3700, abs=300)
