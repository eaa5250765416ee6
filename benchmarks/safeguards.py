"""Decisions on libri-phone's dev speakers with shared sounds, and at other lengths than dev's.

    python -m benchmarks.safeguards SPEECH FOLDER [--preset NAME] [--network N] [--seed N] [--only PATTERN]

Each half of the speakers is in turn the dev set, and the other half is altered and decided as eval.
"""

import argparse
import math
import re
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import sounds
from rkhs_dask import Experiment
from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.corpus.records import Source
from rkhs_dask.evaluation.metrics import Roc, bits

SECONDS = (2, 4, 12, 60, 300)
THRESHOLD = math.log(9.9)


def table(path):
    return dict(line.split() for line in path.read_text().splitlines())


def changes(seed):
    """By name, what is done to both sides of a trial."""
    rng = np.random.default_rng(seed)
    found = {"nothing": lambda speech: speech}
    for kind in (sounds.beep, sounds.ring, sounds.keypad, sounds.tune, sounds.chords, sounds.typing):
        sound = kind(rng)
        found[f"{kind.__name__}-before"] = lambda x, sound=sound: sounds.through_gsm(sounds.before(x, sound))
    for name, slope in (("white", 0), ("pink", 1)):
        found[f"{name}-10"] = lambda x, slope=slope: sounds.under(x, sounds.noise(rng, len(x), slope))
    for kind, decibels in product((sounds.hum, sounds.tune), (10, 25)):
        found[f"{kind.__name__}-{decibels}"] = partial(sounds.under, sound=kind(rng, 61), decibels=decibels)
    return found


class Half:
    """The recordings of some speakers, by chapter. A target trial always crosses chapters."""

    def __init__(self, speech, speakers):
        self.speech, self.speakers = speech, speakers
        self.gender = table(speech / "dev_test/spk2gender")
        self.audio = {
            part: {
                name: np.concatenate(list(stream(Source(str(speech / part / path)), sounds.RATE)))
                for name, path in table(speech / part / "wav.scp").items()
                if name.split("-")[0] in speakers
            }
            for part in ("dev_enroll", "dev_test")
        }

    def conditions(self, seed):
        """Each condition's name, and the names of its two sets of recordings; and those sets."""
        enrol, test = self.audio.values()
        sets, pairs = {}, {}
        for name, change in changes(seed).items():
            sets[f"{name}.e"] = {key: partial(change, samples) for key, samples in enrol.items()}
            sets[f"{name}.t"] = {key: partial(change, samples) for key, samples in list(test.items())[::3]}
            pairs[name] = (f"{name}.e", f"{name}.t")
        chapters = defaultdict(list)
        for key, samples in (enrol | test).items():
            chapters[key.rpartition("-")[0]].append(samples)
        for seconds in SECONDS:
            if seconds > 60:  # all that there is of a chapter: two to three minutes, over many channels
                cuts = {f"{key}-00": np.concatenate(own) for key, own in chapters.items() if len(own) > 4}
            else:
                cuts = enrol if seconds > 12 else enrol | dict(list(test.items())[::4])
                cuts = {
                    key: x[sounds.RATE * (seconds < 12) :][: seconds * sounds.RATE] for key, x in cuts.items()
                }
            sets[f"{seconds}s"] = {key: samples.copy for key, samples in cuts.items()}
        pairs |= {f"{a}s-{b}s": (f"{a}s", f"{b}s") for a, b in product(SECONDS, repeat=2)}
        return pairs, sets

    def write_eval(self, folder, seed, only):
        pairs, sets = self.conditions(seed)
        pairs = {name: pair for name, pair in pairs.items() if re.search(only, name)}
        sets = {name: sets[name] for pair in pairs.values() for name in pair}
        (folder / "all").mkdir(parents=True)
        with (folder / "all/wav.scp").open("w") as listed:
            for name, recordings in sets.items():
                for key, make in recordings.items():
                    soundfile.write(folder / f"all/{key}@{name}.wav", sounds.in_range(make()), sounds.RATE)
                    listed.write(f"{key}@{name} {key}@{name}.wav\n")
        with (folder / "eval_trials").open("w") as trials:
            for condition, (left, right) in pairs.items():
                for model, test in product(sets[left], sets[right]):
                    a, b = model.split("-"), test.split("-")
                    if a[:2] != b[:2] and self.gender[a[0]] == self.gender[b[0]]:
                        label = "target" if a[0] == b[0] else "nontarget"
                        trials.write(f"{model}@{left} {test}@{right} {label} {condition}\n")


def prepare(speech, folder, own, others, seed, only):
    Half(speech, others).write_eval(folder, seed, only)
    lines = (speech / "dev_trials").read_text().splitlines(keepends=True)
    kept = (line for line in lines if {name.split("-")[0] for name in line.split()[:2]} <= own)
    (folder / "dev_trials").write_text("".join(kept))
    (folder / "config.toml").write_text(
        f'work = "../work"\n[data]\nbackground = "{speech}/background"\n'
        f'[data.dev]\nenroll = "{speech}/dev_enroll"\ntest = "{speech}/dev_test"\ntrials = "dev_trials"\n'
        '[data.eval]\nenroll = "all"\ntest = "all"\ntrials = "eval_trials"\n'
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--network", type=Path, help="for the preset neural")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for the conditions' names")
    given = parser.parse_args()
    speakers = sorted(table(given.speech / "dev_test/spk2gender"))
    halves = np.array_split(np.random.default_rng(given.seed).permutation(speakers), 2)
    found = defaultdict(list)
    for number in (0, 1):
        folder = given.folder / f"half{number}"
        if not (folder / "config.toml").exists():
            prepare(
                given.speech.resolve(),
                folder,
                set(halves[number]),
                set(halves[1 - number]),
                given.seed,
                given.only,
            )
        system = {"preset": given.preset, "network": given.network and given.network.resolve()}
        experiment = Experiment.from_toml(folder / "config.toml", {"systems.default": system})
        experiment.run(skip_bad=True, quiet=True)
        with (
            (folder / "eval_trials").open() as key,
            Path(experiment.results, "default/eval.llr").open() as llrs,
        ):
            for trial, line in zip(key, llrs, strict=True):
                *_, label, condition = trial.split()
                found[condition].append((label == "target", float(line.split()[-1])))
    print(
        "| condition | impostors accepted % | targets accepted % | undecided % | Cllr | above its minimum |"
    )
    for condition, rows in found.items():
        target, llrs = np.array(rows).T
        same, other = llrs[target == 1], llrs[target == 0]
        cllr = (bits(same, target=True).mean() + bits(other, target=False).mean()) / 2
        rates = [100 * np.mean(flags) for flags in (other >= THRESHOLD, same >= THRESHOLD, llrs == 0)]
        print(f"| {condition} |", *(f"{rate:.1f} |" for rate in rates), end="")
        print(f" {cllr:.3f} | {cllr - Roc(same, other).min_cllr():.3f} |")


if __name__ == "__main__":
    main()
