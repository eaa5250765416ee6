"""LibriSpeech: `SUBSET/READER/CHAPTER/READER-CHAPTER-UTTERANCE.flac`, with genders in `SPEAKERS.TXT`."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rkhs_dask.corpus.manifests.text import read_blocks
from rkhs_dask.corpus.recipes.download import Archive, fetch
from rkhs_dask.corpus.recipes.files import find_audio
from rkhs_dask.corpus.recipes.output import Prepared
from rkhs_dask.corpus.recipes.protocol import ProtocolSpec, Utterance, make_part, make_set, split_speakers
from rkhs_dask.corpus.records import Gender
from rkhs_dask.errors import UserError

log = logging.getLogger(__name__)

MIRROR = "https://www.openslr.org/resources/31"
MINI = (
    Archive("train-clean-5.tar.gz", "5df7d4e78065366204ca6845bb08f490", 400_000_000),
    Archive("dev-clean-2.tar.gz", "6d7ab67ac6a1d2c993d050e16d61080d", 160_000_000),
)


def download_mini(root: Path, mirror: str | None = None) -> None:
    """Fetch Mini LibriSpeech (OpenSLR 31), each archive into a folder of its own under `root`."""
    for archive in MINI:
        fetch(mirror or MIRROR, archive, root / archive.name.removesuffix(".tar.gz"))


def prepare_librispeech(root: Path, design: ProtocolSpec, subsets: Sequence[str] = ()) -> Prepared:
    """Use `train-*` as the background, `dev-*` as dev and `test-*` as eval, or else split by reader."""
    found: dict[str, list[Path]] = {}
    for path in find_audio(root.absolute(), stems_are_ids=True):
        if re.fullmatch(r"\d+-\d+-\d+", path.stem):
            found.setdefault(path.parent.parent.parent.name, []).append(path)
    if not found:
        raise UserError(
            f"{root}: holds no LibriSpeech files, such as dev-clean/84/121123/84-121123-0000.flac"
        )
    if lacking := [name for name in subsets if name not in found]:
        raise UserError(f"{root}: has no subset {lacking[0]!r}, only {', '.join(found)}")
    files = {path.stem: (name, path) for name in subsets or found for path in found[name]}
    genders = _read_genders(sorted({(path.parent / "../../..").resolve() for path, *_ in found.values()}))

    by_role: dict[str, list[Utterance]] = {}
    for name, (subset, path) in files.items():
        reader, chapter, _ = name.split("-")
        role = subset.partition("-")[0]
        by_role.setdefault(role if role in ("dev", "test") else "train", []).append(
            Utterance(name, path, reader, chapter, genders.get(reader))
        )
    tested = [by_role[role] for role in ("dev", "test") if role in by_role]
    if "train" not in by_role or not tested:
        return split_speakers([one for own in by_role.values() for one in own], design)
    readers = {one.speaker for own in tested for one in own}
    sets = {name: make_set(own, design) for name, own in zip(("dev", "eval"), tested, strict=False)}
    return Prepared(make_part(one for one in by_role["train"] if one.speaker not in readers), sets)


def _read_genders(folders: Iterable[Path]) -> dict[str, Gender]:
    genders: dict[str, Gender] = {}
    for path in filter(Path.exists, (folder / "SPEAKERS.TXT" for folder in folders)):
        for _, block in read_blocks(path):
            rows = re.findall(rb"(?m)^ *(\d+) *\| *([FM]) *\|", block)
            genders |= {reader.decode(): "f" if sex == b"F" else "m" for reader, sex in rows}
    if not genders:
        log.warning("found no SPEAKERS.TXT beside the subsets, so trials will mix genders")
    return genders
