"""Telling a voice from other sounds, and measuring what lies under it."""

import numpy as np
import pytest
import soundfile
import soxr

from benchmarks.harness import sounds
from rkhs_dask import quality
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.mfcc import Mfcc

SOUNDS = [sounds.beep, sounds.ring, sounds.keypad, sounds.tune, sounds.chords, sounds.typing]


def heard(samples, rate=8000, **changes):
    samples = soxr.resample(samples, 8000, rate).astype(np.float32)
    (outcome,) = Mfcc.extract([Mfcc(sample_rate=rate, **changes)], [samples])
    if isinstance(outcome, BadRecording):
        raise outcome
    return outcome


@pytest.fixture(scope="module")
def calls(shared):
    paths = sorted((shared / "speech/audio").rglob("*.wav"))[::100]
    return [soundfile.read(path)[0][:96_000] for path in paths]


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000])
@pytest.mark.parametrize("sound", SOUNDS)
def test_a_recording_of_other_sounds_has_no_speech(sound, rate):
    for rng in map(np.random.default_rng, range(4)):
        samples = np.tile(np.r_[sound(rng), sounds.silence(0.3)], 3)
        samples = 0.2 * samples / np.abs(samples).max() + rng.normal(0, 3e-4, len(samples))
        with pytest.raises(BadRecording, match="speech"):
            heard(samples, rate, min_speech=0.5)


@pytest.mark.parametrize("sound", SOUNDS)
def test_a_sound_before_real_speech_adds_no_frames(calls, sound):
    rng = np.random.default_rng(0)
    changes = [len(heard(sounds.before(x, sound(rng))).frames) / len(heard(x).frames) for x in calls]
    assert np.median(changes) == pytest.approx(1, abs=0.02)
    assert max(changes) < 1.06


def test_clean_speech_keeps_the_papers_frames(calls, voices):
    synthetic = [soundfile.read(path)[0] for path in sorted((voices / "audio").iterdir())[:20]]
    for recordings in (calls, synthetic):
        same = [np.array_equal(heard(x).frames, heard(x, voice_only=False).frames) for x in recordings]
        kept = sum(len(heard(x).frames) for x in recordings)
        assert np.mean(same) > 0.7
        assert kept > 0.98 * sum(len(heard(x, voice_only=False).frames) for x in recordings)


def test_the_idle_pattern_of_a_codec_does_not_turn_pauses_into_speech(calls):
    for speech in calls[:5]:
        padded = sounds.through_gsm(np.r_[sounds.silence(6), speech])
        expected = len(heard(sounds.through_gsm(speech), speech_threshold=0.15).frames)
        assert len(heard(padded, speech_threshold=0.15).frames) == pytest.approx(expected, rel=0.05)


def test_quality_follows_length_noise_and_hum(calls):
    rng, speech = np.random.default_rng(0), calls[0]
    clean = heard(speech)
    hissing = heard(sounds.under(speech, sounds.noise(rng, len(speech)))).quality
    humming = heard(sounds.under(speech, sounds.hum(rng, 13))).quality
    assert clean.quality[quality.SECONDS] == pytest.approx(len(clean.frames) / 100)
    assert hissing[quality.SNR].mean() < clean.quality[quality.SNR].mean() - 5
    assert humming[quality.TONES] > 1e-3 > 100 * max(clean.quality[quality.TONES], hissing[quality.TONES])


@pytest.mark.parametrize("rate", [8000, 16_000])
def test_flat_pitched_voices_are_speech(shared, rate):
    for path in sorted(shared.glob("failing/flat-pitch/*")):
        samples = soxr.resample(*soundfile.read(path), 8000)
        assert len(heard(samples, rate).frames) > 0.8 * len(heard(samples, rate, voice_only=False).frames)
