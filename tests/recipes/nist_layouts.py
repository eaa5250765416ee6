"""One small evaluation, written in the layouts of each year."""

from itertools import product
from typing import NamedTuple

SPEAKERS, TAKES = 6, 4
"""Take 0 enrols. Every third model is also enrolled on take 1, from 2016 on."""


class Trial(NamedTuple):
    model: int
    who: int
    take: int

    @property
    def label(self):
        return "target" if self.model == self.who else "nontarget"

    @property
    def segments(self):
        return 2 if self.model % 3 == 0 else 1

    @property
    def same_phone(self):
        return "Y" if self.model == self.who and self.take == 2 else "N"


TRIALS = [
    Trial(model, who, take)
    for model, who, take in product(range(SPEAKERS), range(SPEAKERS), (2, 3))
    if model % 2 == who % 2
]
EVERYONE = list(product(range(SPEAKERS), range(TAKES)))


def name(who, take):
    return f"x{'abcdefgh'[who]}{'pqrs'[take]}z"


def side(who, take):
    """Of the calls of 2005 to 2012."""
    return "ab"[(who + take) % 2]


def sex(who, word=False):
    return ("female", "male")[who % 2] if word else "fm"[who % 2]


def _each(line):
    return [line(t, name(t.who, t.take), side(t.who, t.take)) for t in TRIALS]


def _training(line):
    return [line(who, name(who, 0), side(who, 0).upper()) for who in range(SPEAKERS)]


def _modern(suffix, columns, cells, with_side=True):
    """From 2016 on: tables with a header, and a row for each segment of a model."""
    extra, a = ("\tside", "\ta") if with_side else ("", "")
    enrolment = [
        f"10{who}\t{name(who, take)}{suffix(take)}{a}"
        for take in (0, 1)
        for who in range(0, SPEAKERS, 1 + 2 * take)
    ]
    key = _each(
        lambda t, n, _: "\t".join([f"10{t.model}\t{n}{suffix(t.take)}{a}", t.label, *map(str, cells(t))])
    )
    segment = "segmentid" if columns else "segment"
    return {
        "--train docs/enrollment.tsv": [f"modelid\t{segment}{extra}", *enrolment],
        "--key docs/{}trial_key.tsv": [
            "\t".join([f"modelid\t{segment}{extra}", "targettype", *columns]),
            *key,
        ],
    }


def _telephone(t):
    return t.segments, t.same_phone, sex(t.model, True), ("pstn", "voip")[t.who == 0], "cmn2"


def _matches(t):
    return t.segments, t.same_phone, sex(t.model, True), "YN"[t.take == 3], "YN"[t.who < 2]


_TELEPHONE = ["num_enroll_segs", "phone_num_match", "gender", "source_type", "data_source"]
_MATCHES = [*_TELEPHONE[:3], "source_type_match", "language_match"]
_WITH_SIDES = {
    "--train male.trn": _training(lambda who, n, s: f"M10{who} {n}.sph:{s}")[1::2],
    "--train female.trn": _training(lambda who, n, s: f"M10{who} {n}.sph:{s}")[::2],
    "--index a-b.ndx": _each(lambda t, n, s: f"M10{t.model} {sex(t.model)} {n} {s.upper()}"),
}
_SRE18 = _modern(lambda _: ".sph", _TELEPHONE, _telephone)
_SRE18["--key docs/{}trial_key.tsv"] += [
    "100\tabsent.flac\ta\tnontarget\t1\tN\tfemale\tafv\tvast",
    f"101\t{name(0, 2)}.sph\ta\tnontarget\t1\tY\tmale\tpstn\tcmn2",
]
_SRE21 = _modern(lambda take: ".flac" if take == 3 else ".sph", _MATCHES, _matches, with_side=False)

LISTS = {
    2003: {
        "--train models.trn": _training(lambda who, n, _: f"10{who} {n}.sph"),
        "--index detect.ndx": _each(lambda t, n, _: f"{n} 10{t.model}"),
        "--key key": _each(lambda t, n, _: f"10{t.model} {n} {t.label}"),
    },
    2004: {
        "--train 1side.trn": _training(lambda who, n, _: f"10{who} {n}.sph"),
        "--index 1side-1side.ndx": _each(lambda t, n, _: f"10{t.model} {sex(t.model)} {n}"),
        "--key key-v2.txt": [
            f"{name(w, t)} ENG 77{w}{t} b 1s 50{w} {sex(w)} x" for w, t in EVERYONE if t > 1
        ],
        "--speakers speaker_list": [f"50{w} {sex(w)} sre2004 {name(w, 0)} A" for w in range(SPEAKERS)],
    },
    2005: _WITH_SIDES
    | {
        "--key key-v7b.txt": [
            *(
                f"m10{w} {name(w, t)} ENG 7 {side(w, t)} 50{w} f p {sex(w)}" + " x" * 12
                for w, t in EVERYONE
                if t > 1
            ),
            "m109 xxxx ENG 7 x xxxx f p x" + " x" * 12,
            "m100 summed ENG 7 s 500 f p f" + " x" * 12,
        ]
    },
    2006: _WITH_SIDES
    | {
        "--key seg_key.txt": [
            *_each(
                lambda t, n, s: (
                    f"{n} 1conv4w 7 x 50{t.who} {sex(t.who)} {s} ENG x m10{t.model} 1 2 3 4 5 {t.label}"
                )
            ),
            "summed 1conv2w 7 x 500 f x ENG x m100 1 2 3 4 5 target",
        ]
    },
    2008: {
        **_WITH_SIDES,
        "--index a-b.ndx": _each(lambda t, n, s: f"M10{t.model} {sex(t.model)} {n}.sph:{s.upper()}"),
        "--key key.csv": _each(lambda t, n, s: f"M10{t.model},{n},{s},{t.label}" + ",N" * 8),
    },
    2010: {
        "--train core.trn": _training(lambda who, n, s: f"10{who} {sex(who)} data/{n}.sph:{s}"),
        "--key core.csv": _each(lambda t, n, s: f"10{t.model},{n},{s},{t.label},Y" + ",N" * 9),
    },
    2012: {
        "--train files_map.txt": _training(lambda who, n, s: f"10{who} r/sp08-01/data/{n}.sph:{s}"),
        "--key key.csv": [
            "target_id,test_file,which,kind,flag,cc1,cc2,cc3,cc4,cc5",
            *_each(
                lambda t, n, s: (
                    f"10{t.model},sp12-01/data/{n}.sph,{s.upper()},"
                    f"{'un' * (t.who < 2 and t.who != t.model)}known_{t.label},N,Y,N,N,N,N"
                )
            ),
        ],
    },
    2016: _modern(lambda _: "", [], lambda _: [])
    | {
        "docs/{}segment_key.tsv": ["segment\tcall_id", *(f"{name(w, t)}\t{w}{t}" for w, t in EVERYONE)],
        "metadata/calls.tsv": [
            "call_id\tlanguage_id",
            *(f"{w}{t}\t{'tgl' if w < 4 else 'yue'}" for w, t in EVERYONE),
        ],
        "metadata/call_sides.tsv": [
            "call_id\tside\tsubject_id\tphone_id",
            *(f"{w}{t}\ta\t5{w}\t9{w}{t == 3:d}" for w, t in EVERYONE),
        ],
        "metadata/subjects.tsv": ["subject_id\tsex", *(f"5{w}\t{sex(w).upper()}" for w in range(SPEAKERS))],
    },
    2018: _SRE18,
    2019: _SRE18,
    2021: _SRE21,
    2024: _SRE21,
}
"""By year, the lines of each file, under its option and its name. `{}` stands for `sreYY_`."""

OFFICIAL = {
    **{year: ([0.01], 10, lambda t: 0) for year in (2003, 2004, 2005, 2006, 2008)},
    2010: ([0.001], 1, lambda t: 0),
    2012: ([0.01, 0.001], 1, lambda t: t.who < 2 and t.who != t.model),
    2016: ([0.01, 0.005], 1, lambda t: (*_telephone(t)[:3], t.who < 4)),
    2018: ([0.01, 0.005], 1, _telephone),
    2019: ([0.01, 0.005], 1, _telephone),
    2021: ([0.01, 0.05], 1, lambda t: _matches(t)[1:]),
    2024: ([0.01, 0.005], 1, lambda t: _matches(t)[2:]),
}
"""The priors, the cost of a miss, and each trial's partition."""
