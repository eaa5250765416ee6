"""The report's opening sentences, and its warnings."""

import html
from dataclasses import replace

import numpy as np
import pytest

from rkhs_dask.corpus.manifests.columns import texts
from rkhs_dask.corpus.records import ManifestEntry, Model, Source
from rkhs_dask.corpus.tables import Manifest, SpeakerModels, TrialSet
from rkhs_dask.evaluation.assess import assess
from rkhs_dask.evaluation.key import Key
from rkhs_dask.report import page
from rkhs_dask.report.facts import RunFacts
from rkhs_dask.report.preload import preload_report
from rkhs_dask.report.summary import _threshold, summarise
from tests.evaluation.simulated import draw_scores, full_key

KEY = full_key(12, tests=4)
SCORES = draw_scores(KEY)


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr(page, "render", lambda chart, salt: ("", b""))


@pytest.fixture(scope="module")
def assessment():
    near = SCORES + np.random.default_rng(0).normal(0, 1e-3, len(SCORES)).astype(np.float32)
    scores = {"a": SCORES, "near": near, "poor": draw_scores(KEY, separation=0)}
    return assess({"dev": KEY}, {system: {"dev": own} for system, own in scores.items()})


def test_the_best_system_with_its_errors_and_its_ties(assessment):
    best, second, _ = assessment.ranking("dev")
    findings, limits = summarise(assessment, "dev", KEY, None)
    accepted, target = assessment.decisions[best]["dev"].accepted["dcf"], KEY.trials.target
    assert f"best of 3 systems on the dev trials is “{best}”" in findings[0]
    assert findings[1] == f"In EER, there is no significant difference between it and “{second}”."
    stated = [float(word[:-1]) / 100 for word in findings[3].split() if word.endswith("%")]
    assert stated == pytest.approx([accepted[~target].mean(), (~accepted[target]).mean()], rel=0.05)
    assert "Only 12 speakers" in limits[0]


def create_trial_set(path, genders):
    """The recordings of `KEY`, in the reverse order of its names. `path` is a format string."""

    def create_manifest(names, speakers, prefix):
        entries = [
            ManifestEntry(
                prefix + name,
                Source(path.format(speaker=speaker, id=prefix + name)),
                "",
                str(speaker),
                genders[speaker % len(genders)],
            )
            for name, speaker in zip(names, speakers, strict=True)
        ]
        return Manifest.from_entries(reversed(entries))

    trials, (model_speakers, test_speakers) = KEY.trials, KEY.speakers()
    enroll = create_manifest(trials.model.names, model_speakers, "e")
    models = [Model(entry.id[1:], (entry.id,), entry.gender) for entry in enroll.values()]
    test = create_manifest(trials.test.names, test_speakers, "")
    return TrialSet(enroll, SpeakerModels.from_records(models, enroll), test, trials)


def test_a_key_takes_speakers_and_genders_from_the_tables():
    key = Key.from_trial_set(create_trial_set("/{id}.wav", "fm"))
    model_speakers, test_speakers = KEY.speakers()
    assert list(key.test_speaker) == list(map(str, test_speakers))
    expected_genders = ["fm"[speaker % 2] for speaker in model_speakers[KEY.trials.model.codes]]
    assert texts(key.conditions()["gender"]) == expected_genders
    assert not Key.from_trial_set(create_trial_set("/{id}.wav", [None])).conditions()


def test_the_worst_trials_name_the_location_of_their_test(assessment):
    facts = RunFacts(sets={"dev": create_trial_set("/audio/{id}.wav", "f")})
    preload_report({"dev": KEY})
    report = page.write_report(assessment, {"dev": KEY}, facts)["report.html"].decode()
    name = KEY.trials.test.text(np.where(KEY.trials.target, SCORES, np.inf).argmin())
    assert f"{name} <small>/audio/{name}.wav</small>" in report


@pytest.mark.parametrize(
    ("path", "genders", "expected"),
    [
        ("/{speaker}.wav", "f", ["In 100% of the true speakers' trials, enrolment and test are cut from"]),
        ("/{speaker}/{id}.wav", "fm", ["come from one folder", "54.5% of the impostor trials are across"]),
        ("/{speaker}/{id}/1.wav", "m", ["come from different folders"]),
        ("/all/{id}.wav", [None], ["do not name sessions", "lack genders"]),
    ],
)
def test_sessions_and_genders(assessment, path, genders, expected):
    limits = summarise(assessment, "dev", KEY, create_trial_set(path, genders)).limits[-len(expected) :]
    assert all(words in limit for words, limit in zip(expected, limits, strict=True))


def test_the_recordings_without_a_decision_are_named():
    assessment = assess({"dev": KEY}, {"a": {"dev": SCORES}})
    own = assessment.decisions["a"]
    own["dev"] = replace(own["dev"], decided=KEY.trials.test.codes != 3, undecided={"hum": 24})
    report = page.write_report(assessment, {"dev": KEY}, RunFacts())["report.html"].decode()
    assert f"<pre>test {KEY.trials.test.names[3]}: 24 trial(s)\nmodel " in report


def test_every_warning_is_in_the_report_also_when_all_stages_are_cached(project, client, caplog):
    project.configure('[systems.paper]\npreset = "rkhs"\nrepresenters = 32\ndegree = 1\n')
    project.write("dev_trials", [["one", "other", "verdict"], *project.table("dev_trials")])
    enrolled, tests = project.audio("dev_enroll"), project.audio("dev_test")
    (copied, copy), (broken, path) = next(iter(tests.items())), list(enrolled.items())[-1]
    copy.write_bytes(next(iter(enrolled.values())).read_bytes())
    path.write_bytes(b"no audio")

    def warnings():
        caplog.clear()
        project.run(client, skip_bad=True)
        report = html.unescape((project.results / "report.html").read_text())
        section = report.partition('id="warnings"')[2].partition("</section>")[0]
        messages = [record.getMessage() for record in caplog.records if record.name.startswith("rkhs_dask")]
        assert all(message in section for message in messages) and len(set(messages)) == len(messages)
        assert all(
            words in section for words in ("taken for a header", "K_C is singular", f"<pre>{copied} (")
        )
        assert section.count(f": {broken}: ") == 2  # by its header, and when it is skipped
        return section

    warnings()
    entries = project.entries()
    (project.results / ".manifest").unlink()
    assert "dev.scores was in the way" in warnings() and not project.computed_since(entries)


@pytest.mark.parametrize(
    ("p_miss", "act_dcf", "said"),
    [(0.03, 0.1, ""), (0.4, 0.4, "set too roughly"), (0.1, 0.12, "costs favour")],
)
def test_a_miss_rate_far_above_the_eer_is_explained(p_miss, act_dcf, said):
    best = {"eer": 0.01, "min_dcf": 0.1, "p_fa": 0.0, "p_miss": p_miss, "act_dcf": act_dcf}
    sentences = list(_threshold(best))
    assert len(sentences) == bool(said) and said in "".join(sentences)
