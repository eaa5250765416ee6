"""A `Verifier` that starts empty, takes stored embeddings, and is shared by threads."""

import io
import shutil
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

import rkhs_dask
from rkhs_dask import Archive, Embedding, UserError, Verifier
from tests.networks.tiny import write_network


@pytest.fixture
def clips(voices):
    return sorted(voices.glob("audio/dev*.wav"))


@pytest.fixture
def network(tmp_path):
    return write_network(tmp_path / "net.onnx")


def test_an_empty_verifier_scores_as_compare_does_and_is_saved(network, clips, tmp_path):
    verifier = Verifier(network=network)
    with pytest.raises(UserError, match="nobody is enrolled"):
        verifier.identify(clips[0])
    for name, clip in zip("ab", clips[::3], strict=False):
        verifier.enroll(name, clip)
    with pytest.raises(UserError, match="enrolled already"):
        verifier.enroll("a", clips[1])
    decisions = verifier.identify(clips[1])
    assert verifier.verify("a", clips[1]).score == rkhs_dask.compare(clips[0], clips[1], network).score
    verifier.save(tmp_path / "model")
    assert Verifier(tmp_path / "model").identify(clips[1]) == decisions
    with pytest.raises(UserError, match="exists already"):
        verifier.save(tmp_path / "model")
    verifier.remove("a")
    assert [decision.name for decision in verifier.identify(clips[1])] == ["b"]


def test_a_saved_verifier_is_no_more_readable_than_its_audio_was(network, clips, tmp_path, umask_022):
    private = shutil.copy(clips[0], tmp_path / "private.wav")
    private.chmod(0o600)
    (verifier := Verifier(network=network)).enroll("a", private)
    private.unlink()
    verifier.save(tmp_path / "model")
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == 0o600


def test_enroll_creates_a_model_file_only_if_it_succeeds(project, network, clips):
    assert project.command("enroll", "new", "a", "missing.wav", "--network", network).returncode == 1
    assert not (project.folder / "new").exists()
    assert project.command("enroll", "new", "a", clips[0], "--network", network).returncode == 0
    assert Verifier(project.folder / "new").names == ["a"]


@pytest.mark.parametrize("preset", ["neural", "rkhs"])
def test_stored_embeddings_give_the_decisions_of_their_audio(project, client, clips, tmp_path, preset):
    project.configure_preset(preset)
    project.experiment().export("s", model := tmp_path / "model", client, quiet=True)
    verifier = Verifier(model)
    np.savez(tmp_path / "stored.npz", **vars(verifier.embed(clips[0])))
    verifier.enroll("audio", clips[0])
    verifier.enroll("stored", Embedding(**np.load(tmp_path / "stored.npz")))
    expected = verifier.verify("audio", clips[1])
    assert vars(verifier.verify("stored", verifier.embed(clips[1]))) == vars(expected) | {"name": "stored"}

    vectors = rkhs_dask.embed(clips[:2], model=model)
    verifier.enroll("vector", vectors[0])
    decision = verifier.verify("vector", vectors[1])
    assert (decision.score, decision.undecided) == (pytest.approx(expected.score), None)
    for vector, cause in [
        (vectors[0, 1:], "floats"),
        (vectors[0] * np.nan, "not finite"),
        (0 * vectors[0], "zero"),
    ]:
        with pytest.raises(UserError, match=cause):
            verifier.verify("vector", vector)


def test_a_channel_means_the_same_for_every_form_of_a_recording(network, clips, tmp_path):
    stereo = np.column_stack([soundfile.read(clip)[0][:20_000] for clip in clips[:4:3]])
    soundfile.write(path := tmp_path / "call.wav", stereo, 8000)
    expected = rkhs_dask.embed([(stereo[:, 1], 8000)], network)
    for recording in (path, path.read_bytes(), io.BytesIO(path.read_bytes()), (stereo, 8000)):
        np.testing.assert_allclose(rkhs_dask.embed([recording], network, channel=2), expected, atol=1e-5)
        for channel, cause in [(0, "counted from 1"), (-1, "counted from 1"), (3, "no such channel")]:
            with pytest.raises(UserError, match=cause):
                rkhs_dask.embed([recording], network, channel=channel)
    with pytest.raises(UserError, match="counted from 1"):
        Archive([path], network=network, channel=0)


def test_threads_get_whole_answers_while_the_file_is_replaced(clips, tmp_path):
    """The two models have other networks and speakers, so a mixture of them would give another answer."""
    answers = []
    for seed in (0, 1):
        verifier = Verifier(network=write_network(tmp_path / f"{seed}.onnx", seed=seed))
        for index in range(2 + seed):
            verifier.enroll(str(index), clips[3 * index])
        verifier.save(tmp_path / f"{seed}.model")
        answers.append(verifier.identify(clips[1]))
    verifier = Verifier(shutil.copy(tmp_path / "0.model", path := tmp_path / "model"))

    def identify(index):
        if index % 4 == 0:
            shutil.copy(tmp_path / f"{index // 4 % 2}.model", tmp_path / f"draft{index}").replace(path)
        return verifier.identify(clips[1])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(6) as pool:
            results = list(pool.map(identify, range(160)))
    finally:
        sys.setswitchinterval(interval)
    assert all(result in answers for result in results)
    assert all(answer in results for answer in answers)


def test_threads_enroll_and_remove_while_others_identify(network, clips, tmp_path):
    verifier = Verifier(network=network)
    verifier.enroll("permanent", embedding := verifier.embed(clips[0]))
    verifier.save(tmp_path / "model")
    for shared_verifier in (verifier, Verifier(tmp_path / "model")):

        def cycle(index, verifier=shared_verifier):
            verifier.enroll(str(index), np.roll(embedding.vector, index + 1))
            names = [decision.name for decision in verifier.identify(embedding)]
            verifier.remove(str(index))
            return str(index) in names and "permanent" in names

        with ThreadPoolExecutor(6) as pool:
            assert all(pool.map(cycle, range(40)))
        assert shared_verifier.names == ["permanent"]


def test_the_quantised_network_is_cached_and_a_damaged_copy_is_rebuilt(
    project, network, clips, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    words = ("compare", *clips[:2], "--network", network, "--json")
    expected = project.command(*words).stdout
    (cached,) = tmp_path.glob("cache/rkhs-dask/networks/*")
    content, modified_time = cached.read_bytes(), cached.stat().st_mtime_ns
    assert project.command(*words).stdout == expected and cached.stat().st_mtime_ns == modified_time
    cached.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert project.command(*words).stdout == expected and cached.read_bytes() == content
