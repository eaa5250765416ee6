"""Generated sounds that are no speech, and ways to add them to speech. All are at 8 kHz."""

import io

import numpy as np
import soundfile

RATE = 8000


def _times(seconds):
    return np.arange(round(seconds * RATE)) / RATE


def _tones(seconds, *hertz):
    return np.sin(2 * np.pi * np.outer(hertz, _times(seconds))).sum(0)


def silence(seconds):
    return 0 * _times(seconds)


def beep(rng):
    return _tones(rng.uniform(0.3, 0.6), rng.uniform(500, 2000))


def ring(rng):
    burst = _tones(0.4, *rng.choice([(400, 450), (440, 480), (350, 440)]))
    return np.concatenate([burst, silence(0.2), burst, silence(1)])


def keypad(rng):
    pairs = zip(rng.choice([697, 770, 852, 941], 6), rng.choice([1209, 1336, 1477], 6), strict=True)
    return np.concatenate([np.r_[_tones(0.12, *pair), silence(0.08)] for pair in pairs])


def tune(rng, seconds=5, chord=(0,)):
    """Decaying notes of a major scale. `chord` gives the semitones that sound together."""
    length, key, notes = rng.uniform(0.2, 0.5), rng.uniform(200, 400), []
    for step in rng.choice([0, 2, 4, 5, 7, 9, 11, 12], int(seconds / length) + 1):
        partials = [(key * 2 ** ((step + up) / 12) * n, n) for up in chord for n in range(1, 6)]
        note = sum(_tones(length, hertz) / n for hertz, n in partials if hertz < 3900)
        notes.append(note * np.exp(-3 * _times(length)))
    return np.concatenate(notes)[: len(_times(seconds))]


def chords(rng, seconds=5):
    return tune(rng, seconds, (0, 4, 7))


def typing(rng, seconds=5):
    clicks, decay = silence(seconds + 1), np.exp(-rng.uniform(40, 150) * _times(0.15))
    for start in np.cumsum(rng.uniform(0.08, 0.35, 100)):
        if start < seconds:
            clicks[round(start * RATE) :][: len(decay)] += rng.normal(size=len(decay)) * decay
    return clicks[: len(_times(seconds))]


def hum(rng, seconds):
    mains = rng.choice([50, 60])
    return np.resize(sum(_tones(1, mains * n) / n for n in range(1, 9)), len(_times(seconds)))


def noise(rng, samples, slope=0):
    """White, or with a `slope` of 1 pink."""
    spectrum = np.fft.rfft(rng.normal(size=samples))
    return np.fft.irfft(spectrum / np.fft.rfftfreq(samples, 1 / RATE).clip(20) ** (slope / 2), samples)


def before(speech, sound):
    """The sound, as loud as the speech, and then the speech."""
    return np.r_[sound / sound[sound != 0].std() * speech.std(), speech]


def under(speech, sound, decibels=10):
    sound = sound[: len(speech)]
    return speech + sound / sound.std() * speech.std() * 10 ** (-decibels / 20)


def in_range(samples):
    return samples / max(1, 1.02 * np.abs(samples).max())


def through_gsm(samples):
    file = io.BytesIO()
    soundfile.write(file, in_range(samples), RATE, "GSM610", format="WAV")
    file.seek(0)
    return soundfile.read(file, len(samples))[0]
