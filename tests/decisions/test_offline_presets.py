"""Decisions on real speech as users have it: with shared sounds, at any length, and from elsewhere."""

from contextlib import suppress
from itertools import combinations, product

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.harness import sounds
from rkhs_dask import Experiment, UserError, Verifier
from rkhs_dask.cli.main import app
from rkhs_dask.errors import BadRecording
from rkhs_dask.evaluation.metrics import Roc, bits
from tests.decisions.libri_phone import export_halves, read_table
from tests.project import DATA

THRESHOLD = np.log(9.9)
pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def halves(shared, client, tmp_path_factory):
    """Twice: a model calibrated on half of the speakers of libri-phone's dev, and the other half."""
    config, speech = tmp_path_factory.mktemp("phone") / "config.toml", shared / "speech"
    config.write_text(DATA.replace('= "', f'= "{speech}/'))
    return export_halves(speech, config, "default", client)


def enrol(verifier, recordings):
    for name in verifier.names:
        verifier.remove(name)
    for name, samples in recordings.items():
        with suppress(BadRecording):  # a short cut may hold no speech
            verifier.enroll(name, (samples, 8000))


def ratios(halves, enrolment, tests):
    """The log-likelihood ratios of target trials, and of nontarget trials within a gender."""
    same, other = [], []
    for verifier, people in halves:
        enrol(verifier, {who: enrolment(samples) for who, (_, samples, _) in people.items()})
        for who, (gender, _, takes) in people.items():
            for samples in tests(takes):
                with suppress(BadRecording):
                    for found in verifier.identify((samples, 8000)):
                        if people[found.name][0] == gender:
                            (same if found.name == who else other).append(found.llr)
    assert len(same) > 35
    return np.array(same), np.array(other)


def accepted(halves, change):
    found = ratios(halves, lambda x: change(x[:240_000]), lambda takes: map(change, takes[:4]))
    return [np.mean(llrs >= THRESHOLD) for llrs in found]


@pytest.fixture(scope="module")
def clean(halves):
    return accepted(halves, lambda x: x)[0]


@pytest.mark.parametrize("kind", [sounds.beep, sounds.ring, sounds.keypad, sounds.tune])
def test_a_sound_before_both_sides_changes_few_decisions(halves, clean, kind):
    sound = kind(np.random.default_rng(1))
    targets, impostors = accepted(halves, lambda x: sounds.through_gsm(sounds.before(x, sound)))
    assert impostors <= 0.02
    assert targets >= clean - 0.05


def test_hiss_on_both_sides_lets_in_half_of_the_targets_and_no_more_impostors(halves):
    rng = np.random.default_rng(1)
    targets, impostors = accepted(halves, lambda x: sounds.under(x, sounds.noise(rng, len(x))))
    assert impostors <= 0.02
    assert targets >= 0.5


@pytest.mark.parametrize("kind", [sounds.hum, sounds.tune])
def test_hum_or_music_under_both_sides_gets_no_decision(halves, kind):
    sound = kind(np.random.default_rng(1), 31)
    assert accepted(halves, lambda x: sounds.under(x, sound))[1] <= 0.02
    verifier, people = halves[0]
    who, (_, _, takes) = next(iter(people.items()))
    decision = verifier.verify(who, (sounds.under(takes[0], sound), 8000))
    assert (decision.accept, decision.llr) == (False, 0)
    assert "hum or music" in decision.undecided


@pytest.mark.parametrize(("enrolment", "test"), [(2, 2), (4, 2), (60, 2), (2, 96), (60, 96)])
def test_ratios_hold_at_any_length(halves, enrolment, test):
    def tests(takes):
        return [np.concatenate(takes)] if test > 12 else [x[8000:][: 8000 * test] for x in takes]

    same, other = ratios(halves, lambda x: x[8000:][: 8000 * enrolment], tests)
    assert np.mean(other >= THRESHOLD) <= 0.02
    assert np.abs(np.r_[same, other]).max() <= np.log(62_848)
    if len(same) > 100:  # the minimum of fewer is far too low
        cllr = (bits(same, target=True).mean() + bits(other, target=False).mean()) / 2
        assert cllr <= Roc(same, other).min_cllr() + 0.06


def test_identify_names_few_strangers_and_keeps_to_a_given_rate(halves):
    right, wrong, loose = [], [], []
    for verifier, people in halves:
        known, strangers = list(people)[::2], list(people)[1::2]
        enrol(verifier, {who: people[who][1] for who in known})
        for who, take in ((who, take) for who, (*_, takes) in people.items() for take in takes):
            named = [found.name for found in verifier.identify((take, 8000)) if found.accept]
            right += [named == [who]] * (who in known)
            wrong += [bool(named)] * (who in strangers)
        for who, other in product(known, strangers):
            if people[who][0] == people[other][0]:
                loose.append(verifier.verify(who, (people[other][2][0], 8000), false_accept=0.2).accept)
    assert np.mean(right) >= 0.6
    assert np.mean(wrong) <= 0.03
    assert np.mean(loose) == pytest.approx(0.2, abs=0.1)


@pytest.mark.parametrize("name", ["typing1", "typing2", "music1", "music2"])
def test_recordings_without_speech_are_refused(shared, halves, name):
    with pytest.raises(UserError, match="no speech"):
        halves[0][0].enroll("nobody", shared / f"failing/shared-sounds/{name}.wav")


def test_environmental_sounds_are_not_accepted_as_one_speaker(shared, halves):
    verifier, paths, accepted = halves[0][0], sorted(shared.glob("failing/non-speech/*")), []
    for enrollment, test in combinations(paths, 2):
        with suppress(BadRecording):
            verifier.enroll("sound", enrollment, replace=True)
            accepted.append(verifier.verify("sound", test).accept)
    assert not any(accepted)


@pytest.fixture(scope="module")
def clips(shared):
    return {folder.name: sorted(folder.iterdir()) for folder in sorted((shared / "an4/speakers").iterdir())}


@pytest.mark.parametrize("source", ["libri-phone", "synthetic"])
def test_a_model_declines_audio_unlike_its_own(halves, project, client, clips, tmp_path, source):
    if source == "synthetic":
        project.configure("")
        project.experiment().export("default", tmp_path / "model", client, quiet=True)
    verifier = Verifier(tmp_path / "model") if source == "synthetic" else halves[0][0]
    names = list(clips)[::8]
    for name in names:
        verifier.enroll(name, *clips[name][-4:])
    decisions = [verifier.verify(a, clips[b][-5]) for a, b in product(names, names) if a != b]
    assert np.mean([decision.accept for decision in decisions]) <= 0.05
    assert np.mean(["unlike the calibration data" in (d.undecided or "") for d in decisions]) > 0.8


def test_people_from_the_background_are_recognised_like_anyone_else(clips, client, tmp_path):
    """The corpus lacks each speaker's last two clips, so those are new to everyone."""
    clips = {name: own for name, own in clips.items() if len(own) > 8}
    rows = [f"{path},{name}\n" for name, own in clips.items() for path in own[:-2]]
    (tmp_path / "clips.csv").write_text("".join(["path,speaker\n", *rows]))
    assert (
        not CliRunner()
        .invoke(app, ["prepare", "folders", f"{tmp_path}/clips.csv", f"{tmp_path}/out", "--network", "none"])
        .exit_code
    )
    Experiment.from_toml(tmp_path / "out/config.toml").export(
        "default", tmp_path / "model", client, quiet=True
    )
    verifier, members = (
        Verifier(tmp_path / "model"),
        {row[1] for row in read_table(tmp_path / "out/background/utt2spk")},
    )
    own_clip, new_clips = {True: [], False: []}, {True: [], False: []}
    for name, own in clips.items():
        verifier.enroll(name, *own[-6:-2])
        own_clip[name in members].append(verifier.verify(name, own[-3]).accept)
        new_clips[name in members] += [verifier.verify(name, path).accept for path in own[-2:]]
    assert np.mean(own_clip[True]) >= 0.95
    assert np.mean(new_clips[True]) >= np.mean(new_clips[False]) - 0.1 >= 0.7
    pairs = zip(sorted(members), np.roll(sorted(members), 1), strict=True)
    assert np.mean([verifier.verify(a, clips[b][-1]).accept for a, b in pairs]) <= 0.05
