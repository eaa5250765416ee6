"""Neighbours, grouping and auditing on generated vectors, against scikit-learn and the known truth."""

import numpy as np
import pytest
import soundfile
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

from rkhs_dask import Archive, UserError
from rkhs_dask.calibration.decision import compute_search_threshold
from rkhs_dask.cli.main import app
from rkhs_dask.clustering import neighbours
from rkhs_dask.clustering.agglomerative import agglomerate
from rkhs_dask.corpus.vector_output import write_vectors
from rkhs_dask.vector_math import unit_length


def voices(takes, seed=0, noise=0.7, size=96):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(takes)), takes)
    vectors = rng.normal(size=(len(takes), size))[labels] + noise * rng.normal(size=(len(labels), size))
    return vectors.astype("f4"), labels


def archive(path, vectors, labels=()):
    names = [f"r{row}" for row in range(len(vectors))]
    write_vectors(path, names, [vectors], dict(zip(names, map(str, labels), strict=False)))
    return Archive(path, work=path.parent / "work")


@pytest.mark.parametrize("seed", range(3))
def test_clusters_are_those_of_average_linkage(seed):
    units = unit_length(voices([6] * 30, seed, noise=1)[0])
    peer = AgglomerativeClustering(None, metric="cosine", linkage="average", distance_threshold=0.65)
    assert adjusted_rand_score(peer.fit_predict(units), agglomerate(units, 0.35)) == 1


@pytest.mark.parametrize("size", [32, 33])
def test_the_approximate_index_finds_the_exact_neighbours(monkeypatch, size):
    units = unit_length(voices([5] * 800, noise=0.3, size=size)[0])
    exact = neighbours.nearest(units, 4)
    for name, value in {"EXACT_PAIRS": 0, "LIST_LENGTH": 100, "LISTS_SEARCHED": 8}.items():
        monkeypatch.setattr(neighbours, name, value)
    products, rows = neighbours.nearest(units, 4)
    assert (rows == exact[1]).mean() > 0.98
    np.testing.assert_allclose(products, np.vecdot(units[:, None], units[rows]), atol=1e-5)


@pytest.mark.parametrize(
    "takes", [[10] * 40, [4] * 10 + [1] * 200, [1] * 100, [50], [1], [30, 30], [20] * 3, [9] * 5], ids=str
)
def test_groups_need_no_count(tmp_path, takes):
    vectors, labels = voices(takes)
    assert adjusted_rand_score(labels, list(archive(tmp_path / "v.npy", vectors).group().values())) > 0.97


def test_an_audit_finds_each_planted_fault_and_nothing_else(tmp_path):
    vectors, labels = voices([10] * 40)
    labels[3], labels[55:60], vectors[71] = 20, 99, vectors[70]
    other, theirs = voices([5] * 10, seed=1)
    other[:5] = vectors[100:105]
    found = archive(tmp_path / "a.npy", vectors, labels).audit(archive(tmp_path / "b.npy", other, theirs))
    assert [(one.recording, one.label, one.suggested) for one in found.mislabelled] == [("r3", "20", "0")]
    assert (found.same_speaker, found.duplicates) == ([["5", "99"]], [["r70", "r71"]])
    assert found.leaked_speakers == [["10", "0"]]
    assert found.leaked_recordings == [[f"r{100 + n}", f"r{n}"] for n in range(5)]


@pytest.mark.parametrize("takes", [[8] * 3, [4] * 10, [4] * 20], ids=len)
def test_a_wrong_label_is_found_among_fewer_recordings_than_dimensions(tmp_path, takes):
    vectors, labels = voices(takes, size=192)
    labels[0] = 2
    found = archive(tmp_path / "v.npy", vectors, labels).audit().mislabelled
    assert [(one.recording, one.suggested) for one in found] == [("r0", "0")]


@pytest.mark.parametrize("name", ["v.npy", "v.parquet", "v.ark"])
def test_written_vectors_are_read_back_and_searched_by_cosine(tmp_path, name):
    vectors, labels = voices([4] * 10)
    vectors[5] = np.nan if name == "v.npy" else vectors[5]
    stored = archive(tmp_path / name, vectors, labels)
    assert list(stored.skipped) == ["r5"] * (name == "v.npy") and stored.speakers["r39"] == "9"
    kept = vectors[np.isfinite(vectors[:, 0])]
    np.testing.assert_array_equal(stored.vectors, kept)
    matches = stored.search("r0")
    expected = np.sort(unit_length(kept) @ unit_length(kept)[0])[::-1][1:]  # without r0 itself
    np.testing.assert_allclose([one.score for one in matches], expected, atol=1e-5)
    assert all(one.undecided and not one.accept for one in matches)
    with pytest.raises(UserError, match="ark"):
        stored.save(tmp_path / "v.xlsx")


def test_a_larger_archive_takes_more_evidence():
    small, large = (compute_search_threshold(np.array([3.0, -5]), total) for total in (100, 100_000))
    assert large - small == pytest.approx(np.log(1000), abs=0.02)
    assert compute_search_threshold(np.full(50, 8.0), 100) < small - 3


@pytest.mark.parametrize(("option", "count"), [([], 20), (["--top", "5"], 5), (["--top", "60"], 29)])
def test_the_table_of_a_search_has_as_many_rows_as_asked_for(tmp_path, option, count):
    archive(path := tmp_path / "v.npy", voices([3] * 10, 0)[0])
    result = CliRunner().invoke(app, ["search", str(path), "r0", "--work", str(tmp_path), *option])
    rows = [line.split("\t") for line in result.stdout.splitlines()[1:]]
    assert len(rows) == count and all(name != "r0" and not llr for name, _, llr, _ in rows)


def test_the_page_of_saved_vectors_plays_the_ids_that_are_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    archive(path := tmp_path / "v.npy", voices([3] * 4, 0)[0])
    soundfile.write("r1", np.sin(np.arange(8000)), 8000, format="WAV")
    assert not CliRunner().invoke(app, ["search", str(path), "r0"]).exit_code
    assert (tmp_path / "work/search/search.html").read_text().count("<audio") == 1


def test_a_file_of_vectors_is_searched_by_id_and_says_so(tmp_path):
    stored = archive(tmp_path / "v.npy", voices([3] * 4, 0)[0])
    assert "holds only vectors" in stored.search("r0")[0].undecided
    with pytest.raises(UserError, match="is not an id in"):
        stored.search("voice.wav")
