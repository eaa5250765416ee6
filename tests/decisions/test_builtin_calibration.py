"""The built-in calibration on real speakers that it was not fitted to."""

import shutil
from itertools import combinations

import numpy as np
import pytest
import soundfile
import soxr

import rkhs_dask
from benchmarks.calibration import channels, measure
from benchmarks.calibration.corpora import RATE, load_corpora
from rkhs_dask import Archive, UserError, Verifier
from rkhs_dask.inference.network_recognizer import load_network_recognizer

pytestmark = pytest.mark.extended
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg on the PATH")


@pytest.fixture(scope="module")
def network(shared):
    return shared / "network/campplus.onnx"


@pytest.fixture(scope="module")
def recognizer(network):
    return load_network_recognizer(network)


@pytest.fixture(scope="module")
def corpora(shared):
    return load_corpora(shared, held_out=True)


@pytest.fixture(scope="module")
def recordings(recognizer, corpora):
    return {
        name: measure.embed_whole_recordings(recognizer, corpora[name], 2)
        for name in ("an4", "calls", "libri-phone")
    }


@pytest.fixture(scope="module")
def an4_clips(shared):
    """Three clips of several seconds, for each of 16 held-out speakers."""
    directories = sorted(shared.glob("an4/speakers/*"))[1::2]
    clips = {
        path.name: sorted(path.iterdir(), key=lambda clip: clip.stat().st_size)[-3:] for path in directories
    }
    return dict(list(clips.items())[4:36:2])


CHANNELS = (
    measure.FITTED_CHANNELS
    | measure.UNFITTED_CHANNELS
    | {"music, 10 dB below": lambda clips, rng: channels.add_sound("music", clips, rng, 10)}
)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("channel", "min_target_rate"),
    [
        ("clean", 90),
        ("resampled to 8 kHz", 90),
        ("Opus, 6 kbit/s", 70),
        ("MP3, 16 kbit/s", 70),
        ("Speex, 6 kbit/s", 58),  # this codec leaves the network too little for 70
        ("clipped by 20 dB", 70),
        ("a room with 0.6 s of reverberation", 70),
        ("hum, 10 dB below", 70),
        ("music, 10 dB below", 70),
        ("AC-3, 32 kbit/s", 70),
    ],
)
def test_a_shared_channel_does_not_make_strangers_match(recognizer, corpora, channel, min_target_rate):
    clips = measure.embed_through_channel(recognizer, corpora, "an4", CHANNELS[channel])
    impostor_rate, target_rate, _ = measure.compute_rates(recognizer, clips)
    assert impostor_rate <= 2
    assert target_rate >= min_target_rate


@pytest.mark.parametrize("corpus", ["an4", "calls", "libri-phone"])
@pytest.mark.parametrize("false_accept", [0.05, 0.01, 0.001])
def test_a_false_accept_rate_holds(recognizer, recordings, corpus, false_accept):
    impostor_rate, target_rate, _ = measure.compute_rates(recognizer, recordings[corpus], false_accept)
    assert impostor_rate <= 200 * false_accept
    assert target_rate >= (60 if false_accept >= 0.01 else 35)


@pytest.mark.parametrize("corpus", ["an4", "calls", "libri-phone"])
def test_clean_recordings_get_a_decision(recognizer, recordings, corpus):
    usable = recordings[corpus].select(recordings[corpus].embedding.any(1))
    assert len(usable.speaker) >= 0.98 * len(recordings[corpus].speaker)  # AN4 has clips of one letter
    assert measure.compute_rates(recognizer, usable)[2] <= 1


@pytest.mark.parametrize("corpus", ["an4", "libri-phone"])
@pytest.mark.parametrize("speaker_count", [8, 20])
def test_a_small_gallery_names_few_strangers(recognizer, recordings, corpus, speaker_count):
    strangers, known = measure.measure_identification(recognizer, recordings[corpus], speaker_count, 0.01).T
    assert strangers.mean() <= 2 and strangers.max() <= 5
    assert known.mean() >= (85 if corpus == "an4" else 65)


def test_non_speech_is_refused_and_flat_pitched_voices_are_not(shared, network):
    for path in sorted(shared.glob("failing/non-speech/*")):
        with pytest.raises(UserError, match="no speech"):
            rkhs_dask.compare(path, path, network)
    voices = sorted(shared.glob("failing/flat-pitch/*"))
    for a, b in combinations(voices, 2):
        decision = rkhs_dask.compare(a, b, network)
        assert not decision.undecided
        assert not decision.accept or a.name[:5] == b.name[:5]
    assert rkhs_dask.compare(*voices[-2:], network).accept


def test_every_interface_gives_the_same_answer_across_sample_rates(network, an4_clips, tmp_path, client):
    for name, (first, _, last) in an4_clips.items():
        (tmp_path / "people" / name).mkdir(parents=True)
        shutil.copy(first, tmp_path / "people" / name)
        (tmp_path / "tests").mkdir(exist_ok=True)
        soundfile.write(
            tmp_path / f"tests/{name}.wav", soxr.resample(soundfile.read(last)[0], RATE, 8000), 8000
        )
    options, model = {"work": tmp_path / "work", "client": client, "quiet": True}, tmp_path / "people.model"
    Archive(tmp_path / "people", network=network, **options).enroll(model)
    archive, verifier, in_memory = (
        Archive(tmp_path / "tests", network=network, **options),
        Verifier(model),
        Verifier(network=network),
    )
    closest = {row.recording: row for row in Archive(tmp_path / "tests", model=model, **options).identify()}
    accepted_count = 0
    for name, (enrollment, *_) in an4_clips.items():
        test = tmp_path / f"tests/{name}.wav"
        in_memory.enroll(name, enrollment)
        expected = rkhs_dask.compare(enrollment, test, network)
        (match,) = (match for match in archive.search(enrollment) if match.recording == str(test))
        verified = [
            verifier.verify(name, test),
            in_memory.verify(name, test),
            rkhs_dask.compare(test, enrollment, network),
        ]
        identified = [decision for decision in verifier.identify(test) if decision.name == name]
        for result in [
            *verified,
            *identified,
            match,
            *[closest[str(test)]] * (closest[str(test)].closest == name),
        ]:
            assert (result.score, result.llr) == pytest.approx((expected.score, expected.llr), abs=1e-3)
        assert {decision.accept for decision in verified} == {expected.accept}
        accepted_count += expected.accept
    assert accepted_count >= 11


def test_stored_vectors_keep_the_false_accept_rate(network, recordings):
    """A bare vector has no duration, so the calibration assumes one."""
    for clips in recordings.values():
        clips, verifier = (
            clips.select(np.flatnonzero(clips.embedding.any(1) & (clips.condition == 1))[:150]),
            Verifier(network=network),
        )
        accepted = []
        for row in range(0, len(clips.speaker), 5):
            verifier.enroll(str(row), clips.embedding[row])
            strangers = clips.embedding[clips.speaker != clips.speaker[row]]
            accepted += [verifier.verify(str(row), vector, false_accept=0.01).accept for vector in strangers]
        assert np.mean(accepted) <= 0.02
