"""Sound effects, music and spoken words from Debian packages, which are unpacked under one directory.

apt-get download tuxpaint-stamps-default wesnoth-1.16-data asterisk-moh-opsound-wav
    apt-get download ktuberling-data klettres-data
for package in *.deb; do dpkg -x $package PACKAGES; done
"""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.calibration.corpora import RATE, read_audio

_HUMAN_VOICE = re.compile(
    "_desc|symbols|dreydl|santa|ghost|gift|candy|xing|uturn|checkered|"
    "dwarf|elf|human|goblin|orc-|ogre|lich|merm|naga|troll|zombie|ghoul|groan|ugg|wail|witch|drake-|skeleton-"
)


def read_mono(path: Path) -> np.ndarray:
    samples = read_audio(path)
    return samples.mean(1) if samples.ndim > 1 else samples


def _find_audio(directory: Path) -> list[Path]:
    paths = sorted(path for path in directory.rglob("*") if path.suffix in (".ogg", ".wav"))
    if not paths:
        raise SystemExit(f"{directory} holds no audio; see benchmarks/calibration/sound_packages.py")
    return paths


def load_effects(packages: Path, held_out: bool) -> list[np.ndarray]:
    """Return animals, machines, weather and so on. Every third is held out."""
    directories = (packages / "usr/share" / name for name in ("tuxpaint", "games/wesnoth"))
    paths = [path for directory in directories for path in _find_audio(directory)]
    paths = [path for path in paths if not _HUMAN_VOICE.search(str(path.relative_to(packages)))]
    sounds = [read_mono(path) for index, path in enumerate(paths) if (index % 3 == 0) == held_out]
    return [sound for sound in sounds if len(sound) > 0.3 * RATE]


def load_music(packages: Path, held_out: bool) -> list[np.ndarray]:
    return list(map(read_mono, _find_audio(packages / "usr/share/asterisk/moh")[held_out::2]))


def load_words(packages: Path, held_out: bool, count: int = 60) -> list[list[np.ndarray]]:
    """Return up to `count` words or syllables for each language of each package. Every third is held out."""
    paths, share = defaultdict(list), packages / "usr/share"
    for directory in (share / "klettres", share / "ktuberling/sounds"):
        for path in _find_audio(directory):
            paths[directory.name, path.relative_to(directory).parts[0]].append(path)
    for path in _find_audio(share / "tuxpaint"):
        if "_desc" in path.name:
            paths["tuxpaint", path.stem.partition("_desc")[2]].append(path)
    groups = [
        group for (_, language), group in sorted(paths.items()) if len(group) >= 10 and "@" not in language
    ]
    return [
        [read_mono(path) for path in group[:: len(group) // count + 1]]
        for index, group in enumerate(groups)
        if (index % 3 == 0) == held_out
    ]


def join_clips(
    clips: list[np.ndarray], seconds: float, max_gap: float, rng: np.random.Generator
) -> np.ndarray:
    """Return `seconds` of random `clips`, with up to `max_gap` seconds of faint noise between them."""
    pieces = []
    while sum(map(len, pieces)) < seconds * RATE:
        clip = clips[rng.integers(len(clips))]
        pieces += [
            clip[rng.integers(max(1, len(clip) - seconds * RATE)) :],
            np.zeros(int(rng.uniform(0, max_gap) * RATE)),
        ]
    samples = np.concatenate(pieces)[: round(seconds * RATE)]
    samples = samples / max(np.abs(samples).max(), 1e-9) * rng.uniform(0.15, 0.7)
    return (samples + rng.normal(0, 10 ** rng.uniform(-4.5, -3), len(samples))).astype(np.float32)
