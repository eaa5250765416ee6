"""Two halves of libri-phone's dev speakers: one to calibrate on, and one to test."""

import soundfile

from rkhs_dask import Experiment, Verifier


def read_table(path):
    return [line.split() for line in path.read_text().splitlines()]


def load_speakers(speech, parity):
    """Return, by speaker: the gender, an enrollment, and tests from other chapters."""
    genders, tests = dict(read_table(speech / "dev_test/spk2gender")), read_table(speech / "dev_test/wav.scp")
    speakers = {}
    for name, path in read_table(speech / "dev_enroll/wav.scp"):
        speaker, chapter, _ = name.split("-")
        paths = [
            path for test, path in tests if test.split("-")[0] == speaker and test.split("-")[1] != chapter
        ]
        if int(speaker) % 2 == parity and len(paths) >= 3 and speaker not in speakers:
            recordings = [soundfile.read(speech / "dev_test" / path)[0] for path in paths[:8]]
            speakers[speaker] = genders[speaker], soundfile.read(speech / "dev_enroll" / path)[0], recordings
    return speakers


def export_halves(speech, config, system, client):
    """Return twice: a verifier that is calibrated on half of the speakers, and the other half."""
    directory, halves = config.parent, []
    for parity in (0, 1):
        rows = (
            row
            for row in read_table(speech / "dev_trials")
            if all(int(name.split("-")[0]) % 2 != parity for name in row[:2])
        )
        (directory / "trials").write_text("".join(" ".join(row) + "\n" for row in rows))
        experiment = Experiment.from_toml(config, {"data.dev.trials": "trials"})
        experiment.export(system, directory / str(parity), client, quiet=True)
        halves.append((Verifier(directory / str(parity)), load_speakers(speech, parity)))
    return halves
