"""Measure known people, `group`, `audit` and `search` on libri-phone's dev tests and on AN4."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from rkhs_dask import Archive
from rkhs_dask.archive.audit import audit_archives
from rkhs_dask.archive.findings import Audit
from rkhs_dask.archive.group import group_batch
from rkhs_dask.archive.inspection import Inspection
from rkhs_dask.archive.search import search_archive
from rkhs_dask.turns import SPEAKER_MARKER
from rkhs_dask.vector_math import unit_length

CODECS = {
    ".mp3": (16_000, {}),
    ".ogg": (44_100, {"subtype": "VORBIS"}),
    ".wav": (8000, {"subtype": "GSM610"}),
    ".flac": (22_050, {}),
}
DRAWS = 10


def known_people(an4: Path, folder: Path, options: dict) -> Iterator[str]:
    """Every fourth speaker, up to 20, is enrolled from their last four clips."""
    for speaker in sorted(an4.iterdir())[::4][:20]:
        (own := folder / "people" / speaker.name).mkdir(parents=True)
        for clip in sorted(speaker.iterdir())[-4:]:
            shutil.copy(clip, own)
    names = Archive(folder / "people", **options).enroll(folder / "people.model")
    archive = Archive(an4, model=folder / "people.model", work=options["work"], quiet=True)
    named = {Path(one.recording): one.name for one in archive.identify()}
    clips = [clip for clip in an4.glob("*/*") if not (folder / "people" / clip.relative_to(an4)).exists()]
    right = [named.get(clip) == clip.parent.name for clip in clips if clip.parent.name in names]
    wrong = [bool(named.get(clip)) for clip in clips if clip.parent.name not in names]
    yield f"known people: {np.mean(right):.1%} of {len(right)} clips named rightly"
    yield f"strangers: {np.mean(wrong):.1%} of {len(wrong)} clips named"


def grouping(archive: Archive, labels: np.ndarray) -> Iterator[str]:
    """HDBSCAN gets the best of several settings, and each of its outliers is a group."""
    peers = []
    for vectors in (archive.vectors, archive.vectors - archive.vectors.mean(0)):
        for size in (2, 3, 5):
            found = HDBSCAN(min_cluster_size=size, copy=True).fit_predict(unit_length(vectors))
            peers.append(adjusted_rand_score(labels, np.where(found < 0, -1 - np.arange(len(found)), found)))
    whole = archive._source.load_view("recordings")
    by_name = {name.partition(SPEAKER_MARKER)[0]: group for name, group in reversed(archive.group().items())}
    groups = [by_name[name] for name in archive.recordings]
    yield f"group: ARI {adjusted_rand_score(labels, groups):.3f}, HDBSCAN {max(peers):.3f}"

    def of(rows: np.ndarray) -> np.ndarray:
        return group_batch(whole.recognizer, whole.batch.select(rows))

    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    alone = [np.mean(of(rows) == 0) for rows in members if len(rows) > 1]
    yield f"one speaker at a time: {np.mean(alone):.1%} of the recordings are in the largest group"
    rng, indices = np.random.default_rng(0), []
    for _ in range(DRAWS):
        order = rng.permutation(len(members))
        rows = np.concatenate([rng.permutation(members[n])[: 1 if k % 5 else 3] for k, n in enumerate(order)])
        indices.append(adjusted_rand_score(labels[rows], of(rows)))
    yield f"four in five speakers occur once: ARI {np.mean(indices):.3f}"


def swapped_labels(archive: Archive, labels: np.ndarray) -> Iterator[str]:
    whole, diarized = map(archive._source.load_view, ("recordings", "speakers"))

    def audit_labels(given: list[str]) -> Audit:
        return audit_archives([Inspection(whole, diarized, dict(zip(whole.names, given, strict=True)))])

    rng, names, shares = np.random.default_rng(0), np.array(archive.recordings), []
    for _ in range(DRAWS):
        given, swapped = labels.copy(), rng.choice(len(labels), len(labels) // 50, replace=False)
        given[swapped] = [rng.choice(labels[labels != labels[row]]) for row in swapped]
        findings = audit_labels(given.tolist()).mislabelled
        suggested = {finding.recording: finding.suggested for finding in findings}
        flagged = np.isin(names, list(suggested))
        right = np.mean([suggested.get(names[row]) == labels[row] for row in swapped])
        shares.append([flagged[swapped].mean(), right, np.delete(flagged, swapped).mean()])
    yield "2% swapped: {:.1%} found, {:.1%} with the right label; {:.2%} of the rest flagged".format(
        *np.mean(shares, 0)
    )
    split = np.unique(labels)[::4]
    given = [label + "'" * (label in split and row % 2) for row, label in enumerate(labels.tolist())]
    pairs = audit_labels(given).same_speaker
    right = sum(a.rstrip("'") == b.rstrip("'") for a, b in pairs)
    yield f"two labels: {right} of {len(split)} found, and {len(pairs) - right} false pairs"


def searching(archive: Archive, labels: np.ndarray) -> Iterator[str]:
    speakers, counts = dict(zip(archive.recordings, labels, strict=True)), np.zeros(3)
    absent_hits = []
    embedded = archive._source.load_view("speakers")
    for name in (name for name in archive.recordings[:: len(labels) // 80] if name not in archive.turns):
        query = embedded.get_speakers(embedded.names.index(name)).batch
        own_recordings = [
            index for index, other in enumerate(embedded.names) if speakers[other] == speakers[name]
        ]
        absent_hits.append(any(match.accept for match in search_archive(embedded, query, 1, own_recordings)))
        others = [one for one in archive.search(name, min_speech=0) if one.recording != name]
        accepted = [speakers[one.recording] == speakers[name] for one in others if one.accept]
        counts += sum(accepted), len(accepted), np.sum(labels == speakers[name]) - 1
    yield f"search with one clip: precision {counts[0] / counts[1]:.1%}, recall {counts[0] / counts[2]:.1%}"
    yield f"search for an absent speaker: {np.mean(absent_hits):.1%} of the searches accept a recording"


def copies(an4: Path, folder: Path, options: dict) -> Iterator[str]:
    """Forty clips, each in another codec, rate and gain, are looked for in the whole of AN4."""
    (folder / "copies").mkdir()
    originals = sorted(an4.glob("*/*"))[::26][:40]
    for number, clip in enumerate(originals):
        suffix, (rate, kind) = list(CODECS.items())[number % len(CODECS)]
        samples = 0.5 * soxr.resample(*soundfile.read(clip), rate)
        soundfile.write(folder / "copies" / f"{number}{suffix}", samples, rate, **kind)
    found = Archive(an4, **options).audit(Archive(folder / "copies", **options))
    right = sum(Path(a) == originals[int(Path(b).stem)] for a, b in found.leaked_recordings)
    wrong = len(found.leaked_recordings) - right + len(found.duplicates)
    yield f"re-encoded copies: {right} of 40 found, and {wrong} other pairs"


def main() -> None:
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("shared", type=Path, help="holds speech/, an4/ and network/campplus.onnx")
    command.add_argument("--work", type=Path, help="keep the embeddings here")
    given = command.parse_args()
    shared, an4 = given.shared.resolve(), given.shared.resolve() / "an4/speakers"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = {
            "network": shared / "network/campplus.onnx",
            "work": given.work or folder / "work",
            "quiet": True,
        }
        for measure in (known_people, copies):
            print(*(f"AN4: {line}" for line in measure(an4, folder, options)), sep="\n", flush=True)
        for title, source in (("AN4", an4), ("libri-phone", shared / "speech/dev_test")):
            archive = Archive(source, **options)
            labels = np.array([archive.speakers[name] for name in archive.recordings])
            for check in (grouping, swapped_labels, searching):
                print(*(f"{title}: {line}" for line in check(archive, labels)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
