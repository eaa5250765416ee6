"""Shared audio is found with its kind and its times, and nothing else is."""

import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

from benchmarks.archive.excerpt_audio import CODECS, RATE, compute_fingerprint, read_audio
from benchmarks.archive.excerpts import draw_excerpts, measure_excerpts
from rkhs_dask.archive.excerpts import find_shared_audio
from rkhs_dask.corpus.synthetic import utterances


@pytest.fixture(scope="module")
def speech():
    return utterances(8, 12, RATE)


def find_rows(*recordings):
    """Return (recording, source, kind) and the times of each finding."""
    table = find_shared_audio(map(compute_fingerprint, recordings))
    assert table["score"].is_between(0, 1).all()
    return table.select("recording", "source", "kind").rows(), table[
        "start", "end", "source_start"
    ].to_numpy()


def cut(samples, start, stop):
    return samples[round(start * RATE) : round(stop * RATE)]


def count_components(table, recording_count):
    edges = (table["recording"].to_numpy(), table["source"].to_numpy())
    graph = coo_array((np.ones(len(table)), edges), shape=(recording_count, recording_count))
    return csgraph.connected_components(graph, directed=False)[0]


@pytest.mark.parametrize("codec", ["PCM, 8 kHz", "MP3, 64 kbit/s", "Opus, 12 kbit/s", "GSM"])
def test_excerpts_are_found_through_a_codec_at_any_sample_and_gain(speech, codec):
    rng = np.random.default_rng(0)
    starts, gains = rng.uniform(1, 8, 4), 10 ** rng.uniform(-1, 0, 4)
    excerpts = [CODECS[codec](float(gains[n]) * cut(speech[n], starts[n], starts[n] + 3)) for n in range(4)]
    rows, times = find_rows(*excerpts, *speech)
    assert rows == [(n, n + 4, "excerpt") for n in range(4)]
    np.testing.assert_allclose(times, [[0, 3, start] for start in starts], atol=0.05)


def test_a_copy_may_differ_in_silence_only(speech):
    padded = np.r_[np.zeros(RATE), speech[0], np.zeros(2 * RATE)]
    rows, times = find_rows(speech[0], padded, cut(speech[0], 0, 10))
    assert rows == [(0, 1, "copy"), (2, 1, "excerpt")]
    np.testing.assert_allclose(times, [[0, 12, 1], [0, 10, 1]], atol=0.02)


def test_the_source_of_an_excerpt_may_be_the_shorter_recording(speech):
    rows, times = find_rows(np.r_[np.zeros(20 * RATE), cut(speech[0], 2, 6)], speech[0])
    assert rows == [(0, 1, "excerpt")]
    np.testing.assert_allclose(times, [[18, 24, 0]], atol=0.02)


def test_one_side_of_a_call_is_an_excerpt_of_the_mix(speech):
    seconds = np.arange(12 * RATE) / RATE
    left, right = speech[0] * (seconds % 6 < 3.3), speech[1] * (seconds % 6 > 3)
    assert find_rows(left, right, (left + right) / 2)[0] == [(0, 2, "excerpt"), (1, 2, "excerpt")]


def test_overlapping_cuts_share_a_passage(speech):
    rows, times = find_rows(cut(speech[0], 0, 8), cut(speech[0], 4.5, 12))
    assert rows == [(1, 0, "passage")]
    np.testing.assert_allclose(times, [[0, 3.5, 4.5]], atol=0.3)


@pytest.mark.parametrize("gain", [1, 0.02])
def test_an_introduction_is_not_a_copy(speech, gain):
    episodes = [np.r_[cut(speech[0], 0, 4), gain * cut(speech[n], 0, 12 - n)] for n in range(1, 5)]
    rows, times = find_rows(*episodes)
    assert rows == [(n, 0, "introduction") for n in range(1, 4)]
    np.testing.assert_allclose(times, [[0, 4, 0]] * 3, atol=0.3)


def test_a_melody_is_an_introduction(speech):
    seconds = np.arange(RATE * 3 // 10) / RATE
    notes = [
        0.3 * np.sin(2 * np.pi * hertz * seconds)
        for hertz in 440 * 2 ** (np.r_[0, 4, 7, 12, 9, 5, 2, 7, 4, 0] / 12)
    ]
    episodes = [np.concatenate([*notes, samples]) for samples in speech[:2]]
    assert find_rows(episodes[0], CODECS["Opus, 24 kbit/s"](episodes[1]))[0] == [(1, 0, "introduction")]


def test_a_replaced_part_splits_the_match(speech):
    edited = np.r_[cut(speech[0], 0, 5), cut(speech[1], 0, 2), cut(speech[0], 7, 12)]
    rows, times = find_rows(speech[0], edited)
    assert rows == [(1, 0, "introduction"), (1, 0, "passage")]
    np.testing.assert_allclose(times, [[0, 5, 0], [7, 12, 7]], atol=0.4)


SECONDS = np.arange(12 * RATE) / RATE
RING = 0.2 * (np.sin(2 * np.pi * 440 * SECONDS) + np.sin(2 * np.pi * 480 * SECONDS))
NO_SOUND = {
    "zeros": 0 * SECONDS,
    "one sample": np.zeros(1),
    "noise": np.random.default_rng(0).normal(0, 0.01, len(SECONDS)),
    "hum": sum(0.1 / n * np.sin(2 * np.pi * 50 * n * SECONDS) for n in range(1, 30)),
    "tone": 0.5 * np.sin(2 * np.pi * 1000 * SECONDS),
    "beeps": 0.5 * np.sin(2 * np.pi * 425 * SECONDS) * (SECONDS % 0.5 < 0.25),
    "short beeps": 0.5 * np.sin(2 * np.pi * 1000 * SECONDS) * (SECONDS % 0.7 < 0.08),
    "ringing": RING * (SECONDS % 3 < 1),
}


@pytest.mark.parametrize("name", NO_SOUND)
def test_silence_and_tones_match_nothing(speech, name):
    samples = NO_SOUND[name]
    recordings = [samples, samples, 0.5 * samples[1234:], *(np.r_[samples, voice] for voice in speech[:2])]
    assert find_rows(*recordings)[0] == []


def test_no_recordings_give_an_empty_table():
    assert find_shared_audio([]).columns == [
        "recording",
        "source",
        "kind",
        "start",
        "end",
        "source_start",
        "score",
    ]


def test_frame_counts_must_describe_the_fingerprints(speech):
    with pytest.raises(ValueError, match=r"fingerprint 0 is not \(5, 4\) int8"):
        find_shared_audio([compute_fingerprint(speech[0])], np.array([5]))


@pytest.mark.parametrize("seed", range(3))
def test_recurring_audio_gives_one_row_for_each_recording(seed):
    """Frames of random sound: two introductions of 150 recordings each, of which 20 have a noisy copy."""
    rng = np.random.default_rng(seed)

    def draw_words(count):
        return rng.integers(1 << 24, size=count, dtype=np.uint32) | np.uint32(0xC0 << 24)

    def flip_bits(words):
        return words ^ ((rng.random((len(words), 24)) < 0.04) @ (1 << np.arange(24))).astype(np.uint32)

    introductions = draw_words(150), draw_words(150)
    recordings = [np.r_[introductions[n % 2], draw_words(rng.integers(100, 300))] for n in range(300)]
    recordings = [flip_bits(words).view(np.int8).reshape(-1, 4) for words in recordings + recordings[:20]]
    table = find_shared_audio(iter(recordings), np.array(list(map(len, recordings))))
    assert table.filter(kind="copy")["recording", "source"].rows() == [(300 + n, n) for n in range(20)]
    assert set(table["kind"]) == {"copy", "introduction"} and len(table) <= 345
    assert count_components(table, len(recordings)) == 2


def test_a_loop_gives_one_row(speech):
    loop = np.tile(cut(speech[0], 0, 1.024), 30)
    assert find_rows(loop, cut(loop, 0, 20))[0] == [(1, 0, "excerpt")]


@pytest.mark.extended
def test_real_excerpts_are_found_and_repeated_words_are_not(shared):
    paths = dict(
        enumerate(
            [
                *sorted(shared.glob("an4/speakers/*/*"))[:400],
                *sorted(shared.glob("conversations/calls/*.flac"))[:15],
            ]
        )
    )
    originals = [compute_fingerprint(read_audio(path).mean(1)) for path in paths.values()]
    excerpts = list(draw_excerpts(paths, "3", 40, is_side=False))
    for codec in ("MP3, 16 kbit/s", "Opus, 12 kbit/s"):
        errors, false_count = measure_excerpts(originals, excerpts, codec)
        assert len(errors) == 40 and (abs(errors) < 0.05).mean() >= 0.95 and false_count == 0
