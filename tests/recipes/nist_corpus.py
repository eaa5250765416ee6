"""A small corpus in the shape of NIST's of 2005 to 2008, with synthetic voices."""

import io
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from rkhs_dask.corpus.synthetic import write_corpus


def write_call(path, side_a, side_b):
    """Two-channel µ-law SPHERE."""
    raw = io.BytesIO()
    soundfile.write(raw, np.stack([side_a, side_b], axis=1), 8000, "ULAW", format="RAW")
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 2\nsample_count -i {len(side_a)}\nsample_rate -i 8000\n"
        "sample_n_bytes -i 1\nsample_byte_format -s1 1\nsample_coding -s4 ulaw\nend_head\n"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header.encode().ljust(1024) + raw.getvalue())


def write_nist_corpus(root, *, background_speakers=16, speakers=8, recordings=3, seconds=6.0):
    """Write calls between a woman and a man, and their lists. Gives the options for `prepare nist`.

    The numbers of speakers must be even. Who is on side A changes from call to call.
    """
    sides = {}
    with tempfile.TemporaryDirectory() as temporary:
        sizes = {"background_speakers": background_speakers, "speakers": speakers}
        write_corpus(Path(temporary), **sizes, recordings=recordings, seconds=seconds)
        for part, count in (("background", background_speakers), ("dev", speakers)):
            for woman in range(0, count, 2):
                for take in range(recordings):
                    pair = [woman, woman + 1][:: -1 if take % 2 else 1]
                    name = f"{part[0]}{woman:03}{take:02}"
                    audio = [
                        soundfile.read(f"{temporary}/audio/{part}{who:04}-{take:03}.wav")[0] for who in pair
                    ]
                    write_call(root / part / "data" / f"{name}.sph", *audio)
                    sides |= {(part, who, take): (name, side) for who, side in zip(pair, "AB", strict=True)}

    lists = {}

    def add(name, line):
        lists.setdefault(root / name, []).append(f"{line}\n")

    for (part, who, take), (name, side) in sides.items():
        gender = "fm"[who % 2]
        if part == "background":
            add("background.lst", f"{who} {gender} {name}.sph:{side}")
        elif take == 0:
            add(f"train/{('female', 'male')[who % 2]}/1conv4w.trn", f"{7300 + who} {name}.sph:{side}")
        else:
            for model in range(who % 2, speakers, 2):
                add("trials/1conv4w-1conv4w.ndx", f"{7300 + model} {gender} {name} {side}")
                answer = "target" if model == who else "nontarget"
                add("key.csv", f"{7300 + model},{name},{side.lower()},{answer},Y,{'YN'[take % 2]}")
    for path, lines in lists.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(lines))
    options = {".lst": "--background", ".trn": "--train", ".ndx": "--index", ".csv": "--key"}
    return [*(word for path in lists for word in (options[path.suffix], str(path))), "--year", "2006"]
