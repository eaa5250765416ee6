"""The ways people spell labels, genders, channels, column names and NIST segments."""

import re
from collections.abc import Sequence

from rkhs_dask.corpus.records import Gender

PLAIN_LABELS = {
    **dict.fromkeys(["target", "tgt", "targ", "tar", "client", "genuine", "known_target"], True),
    **dict.fromkeys(["nontarget", "non-target", "non_target", "nontgt", "non"], False),
    **dict.fromkeys(["imp", "impostor", "imposter", "known_nontarget", "unknown_nontarget"], False),
}
"""Words that can only be labels."""
LABELS = {
    **PLAIN_LABELS,
    **dict.fromkeys(["1", "1.0", "true", "yes", "same"], True),
    **dict.fromkeys(["0", "0.0", "-1", "false", "no", "different"], False),
}
SPOOF, BONA_FIDE = "spoof", "bonafide"
"""ASVspoof's label for a trial with synthetic or replayed speech, and its source of any other trial."""
GENDERS: dict[str, Gender] = {
    "m": "m",
    "male": "m",
    "male_masculine": "m",
    "f": "f",
    "female": "f",
    "female_feminine": "f",
}
UNSTATED_GENDERS = {"", "-", "other", "unknown", "na", "n/a", "non-binary", "intersex", "transgender"}
UNSTATED_GENDERS |= {"do_not_wish_to_say"}
SIDES = {"a": 0, "b": 1}
NO_GENDER = "{!r} is not a gender; write m or f"
NO_SIDE = "{!r} is not a channel; write a or b"
NO_CHANNEL = "{!r} is not a channel; write 0, 1, ... or A, B"

Roles = dict[str, str]
"""For each column that a reader knows, its other names in a header: separated by spaces, likeliest first."""

SPEAKER = "speaker speakerid spk spkid spkr model modelid"
UTTERANCE = "utterance utteranceid utt uttid segment segmentid recording recordingid recid id"
GENDER = "gender sex"
PATH = "path filepath file filename wav wavpath audio audiopath location"
CHANNEL = "channel chan side"


def normalize_name(name: str) -> str:
    """Return the column name `name` in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", name.casefold())


def assign_roles(names: list[str], roles: Roles) -> list[str]:
    """Give known columns their role's name. Others keep theirs; `-` and `_` become the empty name."""
    plain = list(map(normalize_name, names))
    assigned = ["" if name in ("-", "_") else name for name in names]
    for role, aliases in roles.items():
        alias = next((alias for alias in [role, *aliases.split()] if alias in plain), None)
        if alias is not None:
            assigned = [role if word == alias else name for name, word in zip(assigned, plain, strict=True)]
            plain = ["" if word == alias else word for word in plain]
    return assigned


def parse_columns(columns: str | Sequence[str] | None) -> list[str] | None:
    """Return the names in `columns`, which commas separate if it is a string; None if there are none."""
    if not columns:
        return None
    return [name.strip() for name in (columns.split(",") if isinstance(columns, str) else columns)]


def is_number(word: str) -> bool:
    """Return whether a word can be read as a float."""
    try:
        float(word)
    except ValueError:
        return False
    return True


def channel_number(word: str) -> int | None:
    """Read `0`, `1`, ... or `A`, `B` as a channel counted from 0; None for anything else."""
    return int(word) if re.fullmatch("[0-9]{1,3}", word) else SIDES.get(word.lower())


def split_segment(name: str) -> tuple[str, int | None]:
    """Split a NIST segment name: `data/xqaa.sph:A` gives `xqaa` and the channel 0."""
    stem, colon, side = name.rpartition(":")
    channel = SIDES.get(side.lower()) if colon else None
    base = (name if channel is None else stem).rpartition("/")[2]
    return base[:-4] if base.lower().endswith(".sph") else base, channel


def segment_id(segment: str, channel: int | None) -> str:
    """Return the standard id of a NIST segment, such as `xqaa:a`."""
    return segment if channel is None else f"{segment}:{'ab'[channel]}"


def quoted(name: str) -> str:
    """Quote an id for a list file, if it would otherwise be read back as something else."""
    if not name or name.startswith(('"', "#")) or " " in name or "\t" in name:
        return '"' + name.replace('"', '""') + '"'
    return name
