import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from rkhs_dask.corpus.audio.reader import Header, probe, stream
from rkhs_dask.corpus.load import SetPaths, inspect_corpus
from rkhs_dask.corpus.manifests.validation import Speller
from rkhs_dask.corpus.records import Model, Source
from rkhs_dask.errors import Problems
from tests.manifests.listing import write
from tests.manifests.loading import load_corpus

LISTS = {
    "bg/wav.scp": "b1 /audio/b 1.wav\nb2 /audio/b2.wav\n",
    "enroll/wav.scp": "e1 /audio/e1.wav\ne2 /audio/e2.wav\n",
    "enroll/utt2spk": "e1 alice\ne2 bob\n",
    "test/wav.scp": "t1 /audio/t1.wav\n",
    "trials": "alice t1 target\nbob t1 nontarget\n",
}


def lists(folder, changes):
    for name, content in (LISTS | changes).items():
        if content is not None:
            write(folder / name, content)
    return folder / "bg", {"dev": SetPaths(folder / "enroll", folder / "test", folder / "trials")}


def background(folder, changes, **options):
    return {name: r.source for name, r in load_corpus(*lists(folder, changes), **options).background.items()}


@pytest.mark.parametrize(
    "command", ["sox {} -r 8000 -t wav -", "sox {} -t wav - rate 8k", "ffmpeg -i {} -ar 8000 -f wav -"]
)
def test_a_conversion_to_8_khz_takes_away_the_upper_band(tmp_path, command):
    low, high = (0.3 * np.sin(2 * np.pi * hz * np.arange(32000) / 16000) for hz in (500, 6000))
    soundfile.write(tmp_path / "a.wav", low + high, 16000)
    changes = {"bg/wav.scp": f"a {command.format(tmp_path / 'a.wav')} |\n", "bg/segments": "s a 1 2\n"}
    source = background(tmp_path, changes)["s"]
    assert probe(source) == Header(1, 8000)
    samples = np.concatenate(list(stream(source, 16000)))
    np.testing.assert_allclose(samples[500:-500], low[16500:-500], atol=1e-3)


@pytest.mark.parametrize(
    ("speaker", "changes", "place"),
    [
        ("bob", {}, "enroll/wav.scp:2"),
        ("cy", {"test/utt2spk": "t1 cy\n"}, "test/wav.scp:1"),
        ("cy", {"enroll/utt2spk": "e1 alice\ne1 cy\ne2 bob\n"}, "enroll/wav.scp:1"),
    ],
)
def test_a_speaker_shared_with_the_background(tmp_path, speaker, changes, place):
    paths = lists(tmp_path, {"bg/utt2spk": f"b1 dee\nb2 {speaker}\n"} | changes)
    (problem,) = inspect_corpus(*paths)[1]
    assert all(words in problem for words in (place, f"speaker {speaker!r}", "bg/wav.scp:2"))


def test_a_config_can_say_that_equal_ids_are_different_people(project):
    (model, *_), *_ = project.table("dev_trials")
    (first, _), *rest = project.table("background/utt2spk")
    project.write("background/utt2spk", [(first, model), *rest])
    (project.folder / "background/spk2utt").unlink(missing_ok=True)
    with pytest.raises(Problems, match=f"speaker '{model}' .* also in the background"):
        project.experiment().plan()
    assert project.experiment({"data.allow_shared_speaker_ids": True}).validate() == []


def test_the_real_lists(shared):
    speech = shared / "speech"
    paths = SetPaths(speech / "dev_enroll", speech / "dev_test", speech / "dev_trials")
    corpus = load_corpus(speech / "background", {"dev": paths})
    dev = corpus.sets["dev"]
    assert (len(corpus.background), len(dev.models), len(dev.test)) == (1059, 138, 948)
    assert (len(dev.trials), dev.trials.target.sum()) == (64518, 1671)


@pytest.mark.parametrize(
    "content",
    [
        "b1 /audio/b 1.wav\nb1 /audio/b 1.wav\n",
        '\ufeffid path\r\n\r\nb1\t"/audio/b 1.wav"  \r\n',
        "b1,/audio/b 1.wav\n",
        'Path;Utterance\n"/audio/b 1.wav";b1\n',
    ],
)
def test_wav_scp_as_people_save_it(tmp_path, content):
    assert background(tmp_path, {"bg/wav.scp": content}) == {"b1": Source("/audio/b 1.wav")}


def test_speakers_are_optional_and_a_recording_may_serve_several_models(tmp_path):
    changes = {
        "enroll/utt2spk": None,
        "enroll/spk2utt": "alice e1 e2\nbob e2\n",
        "enroll/spk2gender": "alice Female\nbob M\n",
    }
    corpus = load_corpus(*lists(tmp_path, changes))
    assert list(corpus.sets["dev"].models.values()) == [
        Model("alice", ("e1", "e2"), "f"),
        Model("bob", ("e2",), "m"),
    ]
    assert corpus.background["b1"].speaker is None
    assert corpus.background["b2"].origin == f"{tmp_path}/bg/wav.scp:2"


def test_without_speakers_each_recording_is_a_model(tmp_path):
    corpus = load_corpus(*lists(tmp_path, {"enroll/utt2spk": None, "trials": "e2 t1\n"}))
    assert corpus.sets["dev"].models["e2"] == Model("e2", ("e2",))


def test_segments(tmp_path):
    changes = {
        "bg/wav.scp": "call /c.sph\npart sph2pipe -f wav -c 2 -t 10:20 /d.sph |\n",
        "bg/segments": "s1 call 0.5 2 B\ns2 call 3 -1 0\ns3 part 1 -1\n",
    }
    assert background(tmp_path, changes) == {
        "s1": Source("/c.sph", channel=1, start=0.5, end=2),
        "s2": Source("/c.sph", channel=0, start=3),
        "s3": Source("/d.sph", channel=1, start=11, end=20, open_end=True, sph2pipe=True),
    }


@pytest.mark.parametrize("name", ["feats.scp", "xvector.scp"])
def test_precomputed_frames_serve_where_there_is_no_audio(tmp_path, name):
    frames = {f"bg/{name}": "a /f.ark:12\nb /f.npy\n"}
    expected = {"a": Source("/f.ark", "ark", offset=12), "b": Source("/f.npy", "npy")}
    assert background(tmp_path, frames | {"bg/wav.scp": None}) == expected
    assert list(background(tmp_path, frames)) == ["b1", "b2"]


def test_commands_need_consent_and_urls_pass(tmp_path):
    changes = {"bg/wav.scp": "a sox /a.wav -t wav - speed 0.9 |\nb s3://bucket/b.wav\n"}
    with pytest.raises(Problems, match=r"wav.scp:1: .*allow_commands = true"):
        background(tmp_path, changes)
    assert background(tmp_path, changes, allow_commands=True) == {
        "a": Source("sox /a.wav -t wav - speed 0.9", "command"),
        "b": Source("s3://bucket/b.wav"),
    }


@pytest.mark.parametrize(
    "url", ["s3://me:hush@b/a.wav", "s3://me:hush/1@b/a.wav", "s3://b/a.wav?Signature=hush"]
)
def test_credentials_are_refused_and_not_repeated(tmp_path, url):
    (problem,) = inspect_corpus(*lists(tmp_path, {"bg/wav.scp": f"a {url}\n"}))[1]
    assert "credentials" in problem and "hush" not in problem


def test_relative_paths_try_the_directory_and_then_the_current_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    changes = {"bg/wav.scp": "a a.wav\nb b.wav\nc c.wav\n", "bg/a.wav": "", "b.wav": ""}
    found = [source.location for source in background(tmp_path, changes).values()]
    assert found == [f"{tmp_path}/bg/a.wav", f"{tmp_path}/b.wav", f"{tmp_path}/bg/c.wav"]
    with pytest.raises(Problems, match=r"'a\.wav' may mean"):
        background(tmp_path, changes | {"a.wav": "other"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trials": "bob t1\nalise t1\n"}, r"trials:2: the model 'alise' .*did you mean 'alice'"),
        ({"trials": "bob T1\n"}, r"trials:1: the test 'T1' .*did you mean 't1'"),
        ({"trials": None}, "trials: cannot be read"),
        ({"bg/wav.scp": "a /a.wav\nb /b.wav\na /c.wav\n"}, r"wav.scp:3: the id 'a' .* line 1"),
        ({"bg/wav.scp": "\n"}, "lists no recordings; at least one"),
        ({"bg/wav.scp": None}, "no such data directory"),
        ({"test/wav.scp": "t1\n"}, "wav.scp:1: expected an id and a path"),
        ({"bg/wav.scp": "a /audio/x/../t1.wav\n"}, r"test/wav.scp:1: 't1' shares its audio .*bg/wav.scp:1"),
        ({"bg/utt2spk": "b1 x\nb2 x\nb1 y\n"}, "utt2spk:3: .* in line 1"),
        ({"bg/utt2spk": "b1 x\n"}, "wav.scp:2: 'b2' is not in utt2spk"),
        ({"bg/utt2spk": "b1 x\nb2 x\nb22 x\n"}, "utt2spk:3: .*did you mean 'b2'"),
        ({"enroll/spk2utt": "alice e1\n"}, "utt2spk:2: spk2utt does not give 'e2' to 'bob'"),
        ({"enroll/spk2gender": "alice x\n"}, "spk2gender:1: 'x' is not a gender"),
        ({"enroll/spk2gender": "alice m\nalice f\n"}, "spk2gender:2: .* in line 1"),
        ({"bg/segments": "s b1 2 1\n"}, "segments:1: a segment cannot go"),
        ({"bg/segments": "s b1 0 nan\n"}, "segments:1: a segment cannot go"),
        ({"bg/segments": "s b1 0,5 2\n"}, "segments:1: .* must be seconds"),
        ({"bg/segments": "s b1 0 1 left\n"}, "segments:1: 'left' is not a channel"),
        ({"bg/segments": "s b11 0 1\n"}, "segments:1: .*did you mean 'b1'"),
    ],
)
def test_each_fault_is_one_problem(tmp_path, changes, message):
    with pytest.raises(Problems, match=message) as caught:
        load_corpus(*lists(tmp_path, changes))
    assert len(caught.value.problems) == 1


def test_all_problems_come_at_once_with_what_could_be_read(tmp_path):
    changes = {"bg/wav.scp": "a /a.wav\nb\n", "trials": "".join(f"bob u{at}\n" for at in range(30))}
    corpus, problems = inspect_corpus(*lists(tmp_path, changes))
    assert len(problems) == 12 and "30 unknown tests in all" in problems[-1]
    assert (list(corpus.background), list(corpus.sets["dev"].test)) == (["a"], ["t1"])


def test_a_link_does_not_hide_shared_audio(tmp_path):
    (tmp_path / "link.wav").symlink_to("/audio/e1.wav")
    with pytest.raises(Problems, match="'e1' shares its audio"):
        background(tmp_path, {"bg/wav.scp": "a ../link.wav\n"})


span = st.tuples(st.integers(0, 9), st.integers(1, 4), st.sampled_from(["", "0", "1"]))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(span, min_size=1, max_size=4), span)
def test_audio_is_shared_when_channel_and_time_meet(tmp_path_factory, spans, test):
    def line(name, start, length, channel):
        return f"{name} call {start} {start + length} {channel}\n"

    changes = {
        "bg/wav.scp": "call /c.sph\n",
        "test/wav.scp": "call /c.sph\n",
        "bg/segments": "".join(line(f"b{at}", *one) for at, one in enumerate(spans)),
        "test/segments": line("t1", *test),
    }
    seconds = set(range(test[0], test[0] + test[1]))
    shared = any(seconds & set(range(a, a + n)) and {c, test[2]} != {"0", "1"} for a, n, c in spans)
    assert bool(inspect_corpus(*lists(tmp_path_factory.getbasetemp() / "spans", changes))[1]) == shared


pieces = [*'ab01 ,;\t"#\n|/:~', "sox", "cat", "id", "path", "utt", "spk", "b1", "-1", " ", " ", "\n"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from(["wav.scp", "segments", "utt2spk", "spk2utt", "spk2gender"]),
    st.lists(st.sampled_from(pieces), max_size=20).map("".join),
)
def test_any_text_gives_recordings_or_problems(tmp_path_factory, name, content):
    folder = tmp_path_factory.getbasetemp() / f"any-{name}"
    corpus, problems = inspect_corpus(*lists(folder, {f"bg/{name}": content}))
    assert corpus.background or problems
    assert all(problem.startswith(str(folder)) for problem in problems)


def test_the_nearest_of_many_ids_is_found_wherever_the_typo_is():
    speller = Speller([f"speaker{at * 7919:09}" for at in range(20_000)])
    for typo in ("peaker000007919", "speaker000007919x", "SPEAKER000007919"):
        assert "'speaker000007919'" in speller.suggest(typo)


def test_backgrounds_that_number_their_speakers_alike_stay_apart(tmp_path, caplog):
    first, sets = lists(tmp_path, {"bg/utt2spk": "b1 1001\nb2 1002\n"})
    write(tmp_path / "more/wav.scp", "b1 /other/b1.wav\nb3 /other/b3.wav\nagain /audio/b2.wav\n")
    write(tmp_path / "more/utt2spk", "b1 1001\nb3 7\nagain 1002\n")
    joined = load_corpus([first, tmp_path / "more"], sets).background
    assert {name: one.speaker for name, one in joined.items()} == {
        "b1": "1001",
        "b2": "1002",
        "background2/b1": "background2/1001",
        "b3": "7",
    }
    assert "1 speaker id(s) of an earlier background" in caplog.text
    write(tmp_path / "more/utt2spk", "b1 alice\nb3 7\nagain 1002\n")
    with pytest.raises(Problems, match=r"'alice' .* also in the background"):
        load_corpus([first, tmp_path / "more"], sets)
