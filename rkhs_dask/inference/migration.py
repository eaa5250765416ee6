"""Reading model files of formats 1 and 2 as the current format."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rkhs_dask import quality
from rkhs_dask.calibration.fitted import FittedCalibration
from rkhs_dask.calibration.terms import FEATURES, TERMS
from rkhs_dask.inference.system import System
from rkhs_dask.settings import Arrays

LLR_BOUND = 11.0
"""Format 1 does not record its number of calibration trials. This is the bound that 60,000 support."""


def migrate_description(description: dict[str, Any]) -> dict[str, Any]:
    """Return `description` in the current format.

    The format is recognised by the content, which has a checksum, unlike the number in the file's header.
    """
    if "width" in description:
        return _migrate_format_1(description)
    calibration = description["calibration"] or {}
    if len(calibration.get("scale", range(TERMS))) < TERMS:
        return description | {"calibration": _pad_terms(calibration)}
    return description


def _migrate_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Give whitening `leave_out`, and build a calibration from the file's line.

    Format 1 has the speakers of the scorer's background only. The whitened scorer's cohort is the start of
    that background, unless it had over 3,000 recordings; the wrong few are then left out, which does no harm.
    """
    arrays = {
        group: {name: [digest] for name, digest in digests.items()}
        for group, digests in old["arrays"].items()
    }
    for group, blocks in list(arrays.items()):
        if group.endswith("/scorer"):
            speakers = dict.fromkeys("zt", blocks["speakers"]) if "inner" in blocks else {}
            arrays[group.removesuffix("scorer") + "speakers"] = speakers
    extractor = {"extractor": "precomputed", "input_width": old["width"]} if old["width"] else {}

    def migrate_system(system: dict[str, Any]) -> dict[str, Any]:
        parts = [
            part | extractor | {"leave_out": int(part["scorer"] == "whitened")} for part in system["parts"]
        ]
        return system | {"versions": {}, "parts": parts}

    return old | {
        "systems": list(map(migrate_system, old["systems"])),
        "calibration": FittedCalibration.from_line(**old["calibration"], bound=LLR_BOUND).to_json(),
        "arrays": arrays,
    }


def _pad_terms(calibration: dict[str, Any]) -> dict[str, Any]:
    """Give the calibration terms that format 2 lacks a weight of zero."""

    def pad(table: dict[str, Any], *keys: str) -> dict[str, Any]:
        return table | {key: _pad(table[key], TERMS) for key in keys}

    centres = [_pad(row, FEATURES) for row in calibration["terms"]["centres"]]
    return pad(calibration, "scale", "offset") | {
        "terms": calibration["terms"] | {"centres": centres},
        "impostors": calibration["impostors"] and pad(calibration["impostors"], "mean", "spread"),
    }


def _pad(values: Any, length: int) -> np.ndarray:
    return np.pad(values, (0, length - len(values)))


def migrate_arrays(arrays: Arrays) -> Arrays:
    """Return a group of `arrays` with the whitened back end's Gram matrix, which format 1 does not store."""
    lacks_gram = arrays.keys() == {"inner", "vectors", "speakers"}
    return arrays | {"gram": arrays["vectors"] @ arrays["vectors"].T} if lacks_gram else arrays


def migrate_speaker(speaker: Arrays, systems: Sequence[System]) -> Arrays:
    """Return an enrolled `speaker` with every quality measure, and with statistics that use `leave_out`."""
    if "quality" in speaker:
        is_current = len(speaker["quality"]) == quality.WIDTH
        return speaker if is_current else speaker | {"quality": _pad(speaker["quality"], quality.WIDTH)}
    gender = str(speaker["gender"])
    rows = {
        str(index): system.with_statistics(speaker[str(index)][:-2], gender)
        for index, system in enumerate(systems)
    }
    return speaker | rows | {"quality": quality.of_length(1)}
