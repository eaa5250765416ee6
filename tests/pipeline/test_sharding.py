import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rkhs_dask.corpus.records import ManifestEntry, Source
from rkhs_dask.corpus.segments import SegmentTable
from rkhs_dask.corpus.tables import Corpus, Manifest
from rkhs_dask.pipeline.cache.content_keys import find_keys, hash_texts, mix_keys
from rkhs_dask.pipeline.cache.packs import split_packs
from rkhs_dask.pipeline.sharding import GROUP_SEGMENTS, SHARD_SECONDS, Layout, list_distinct_entries


def list_shards(entries, seconds):
    corpus = Corpus(Manifest.from_entries(entries), {})
    table, (segment_ids,) = SegmentTable.from_manifests([corpus.background])
    metadata = SimpleNamespace(seconds=np.array([seconds[source] for source in table.sources], float))
    distinct = list_distinct_entries(corpus, {"background": segment_ids})
    layout = Layout(SimpleNamespace(table=table, metadata=metadata), distinct, 0, {}, GROUP_SEGMENTS, True)
    shards = np.split(layout.rows.segment_ids, layout.shards.shards[1:])
    return [tuple(entries[segment_id] for segment_id in shard) for shard in shards]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(2, 700), st.integers(1, 40), st.sampled_from([3, 300, 5000]))
def test_shards_hold_each_recording_once_within_the_limit_in_any_order(count, segments_per_file, longest):
    rng = random.Random(count)
    entries = [
        ManifestEntry(f"r{n}", Source(f"/{n // segments_per_file}.wav", start=n), "") for n in range(count)
    ]
    seconds = {entry.source: rng.uniform(0, longest) for entry in entries}
    shards = list_shards(entries, seconds)
    assert Counter(entry for shard in shards for entry in shard) == Counter(entries)
    assert all(
        len(shard) == 1 or sum(seconds[entry.source] for entry in shard) <= SHARD_SECONDS for shard in shards
    )
    assert list_shards(rng.sample(entries, count), seconds) == shards


def test_a_new_recording_changes_one_shard():
    entries = [ManifestEntry(f"r{n}", Source(f"/{n}.wav"), "") for n in range(2000)]
    seconds = dict.fromkeys((entry.source for entry in entries), 60)
    assert len(set(list_shards(entries[1:], seconds)) - set(list_shards(entries, seconds))) == 1


def test_an_archive_sorted_by_speaker_still_gives_shards_of_many_speakers():
    entries = [
        ManifestEntry(f"r{n:04}", Source("/x.ark", "ark", offset=n), "", f"s{n // 100}") for n in range(5000)
    ]
    first = list_shards(entries, dict.fromkeys((entry.source for entry in entries), 0.01))[0]
    assert len({entry.speaker for entry in first}) > 45


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(0, 300), st.integers(1, 60), st.sampled_from([5, 50, 5000]))
def test_packs_hold_each_row_once_within_one_pool_and_are_few(row_count, shard_count, limit):
    rng = np.random.default_rng(row_count)
    rows, costs, shards = (
        np.arange(row_count),
        rng.uniform(0.1, 4, row_count),
        np.sort(rng.integers(shard_count, size=row_count)),
    )
    packs = list(split_packs(rows, costs, shards, shards // 20, limit))
    assert [row for pack in packs for row in pack] == rows.tolist()
    assert all(len(set(shards[pack] // 20)) == 1 and costs[pack].sum() <= limit + 4 for pack in packs)
    assert len(packs) <= 3 * costs.sum() / limit + 3


def test_keys_differ_by_every_column_and_its_position_and_ignore_other_rows():
    base, (left, right) = hash_texts(["file"] * 900), np.indices((30, 30)).reshape(2, -1)
    keys = mix_keys(base, left, right)
    assert len(np.unique(keys[:, 0])) == len(np.unique(keys[:, 1])) == 900
    assert np.array_equal(mix_keys(base[:30], left[:30], right[:30]), keys[:30])
    assert find_keys(keys[10:], keys[[899, 3, 10]]).tolist() == [889, -1, 0]
