"""Corpora in the shape of VoxCeleb1-E: every clip is a model in four trials, and may be a test in any."""

from pathlib import Path

import kaldiio
import numpy as np
import polars as pl

from benchmarks.harness.generated import Shape, write_audio_corpus

COHORT, WIDTH, CLIPS_A_SPEAKER = 2000, 256, 120


def write_paired_embeddings(folder: Path, clips: int) -> Path:
    """Kaldi archives, as WeSpeaker writes them."""
    rng, speakers = np.random.default_rng(0), max(clips // CLIPS_A_SPEAKER, 8)
    for part, count, voices in (("background", COHORT, COHORT // 4), ("dev", clips, speakers)):
        (place := folder / part).mkdir(parents=True)
        centres = rng.standard_normal((voices, WIDTH), np.float32) + np.float32(0.3)
        with kaldiio.WriteHelper(f"ark,scp:{place}/xvector.ark,{place}/xvector.scp") as write:
            for number in range(count):
                write(f"{part}{number:07}", centres[number % voices] + 1.6 * rng.standard_normal(WIDTH, "f"))
    return _pair(folder, "dev", [f"dev{number:07}" for number in range(clips)], speakers)


def write_paired_audio(folder: Path, clips: int) -> Path:
    """Clips of eight seconds."""
    write_audio_corpus(folder, Shape((400, 2, clips), (8, 8, 8), 2), voices := 32)
    (folder / "dev_test").rename(folder / "dev")
    (folder / "dev_enroll").rename(folder / "unused")
    for name in ("utt2spk", "spk2gender"):
        (folder / "dev" / name).unlink()
    return _pair(folder, "dev", [f"dev_test{number:06}" for number in range(clips)], voices)


def _pair(folder: Path, part: str, names: list[str], speakers: int) -> Path:
    """Two targets and two nontargets for each clip. Clip n is of the speaker n % speakers."""
    rng, takes = np.random.default_rng(1), len(names) // speakers
    model = np.repeat(np.arange(len(names)), 4)
    target = np.arange(len(model)) % 4 < 2
    speaker = (model + np.where(target, 0, rng.integers(1, speakers, len(model)))) % speakers
    test = speaker + speakers * ((model // speakers + rng.integers(1, takes, len(model))) % takes)
    labels = pl.Series(["nontarget", "target"])[target.astype(np.int32)]
    columns = {"model": pl.Series(names)[model], "test": pl.Series(names)[test], "label": labels}
    trials = pl.DataFrame(columns).unique(maintain_order=True)
    trials.write_csv(folder / "dev_trials", separator=" ", include_header=False)
    for name in ("dev_enroll", "dev_test"):
        (folder / name).symlink_to(part)
    return folder
