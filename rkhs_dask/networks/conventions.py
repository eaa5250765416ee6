"""What input a network takes, going by its file and by the recipe of the toolkit that it comes from."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from rkhs_dask.errors import UserError
from rkhs_dask.networks.interface import Interface

REDIMNET2_BINS = 72
FRONT_ENDS: dict[str, dict[str, Any]] = {
    "3d-speaker": {"fbank_window": "povey", "fbank_normalise": "mean", "sample_scale": 1},
    "wespeaker": {"fbank_window": "hamming", "fbank_normalise": "mean", "sample_scale": 32768},
    "nemo": {"fbank_window": "hann", "fbank_normalise": "variance", "fbank_low_hz": 0, "sample_scale": 1},
    "redimnet2": {"fbank_window": "hamming", "fbank_bins": REDIMNET2_BINS, "fbank_high_hz": 7600},
    "speechbrain": {"fbank_window": "hamming", "fbank_low_hz": 0},
    "waveform": {"sample_scale": 1},
}
BINS_FIRST = ("nemo", "redimnet2")
"""The front ends that give (bins, frames). The other filter banks give (frames, bins)."""
FEWEST_SAMPLES = 1000
"""A last axis of a fixed size below this holds features."""
_NORMALISATIONS = {"global-mean": "mean", "per_feature": "variance"}
_METADATA: dict[str, tuple[str, Callable[[str], Any]]] = {
    "sample_rate": ("sample_rate", int),
    "normalize_samples": ("sample_scale", lambda flag: 1 if int(flag) else 32768),
    "feature_normalize_type": ("fbank_normalise", _NORMALISATIONS.__getitem__),
    "window_type": ("fbank_window", str),
    "window_size_ms": ("fbank_window_ms", float),
    "window_stride_ms": ("fbank_hop_ms", float),
    "feat_dim": ("fbank_bins", int),
}
"""For each key of sherpa-onnx's metadata, the setting that it gives and how to read its value."""

log = logging.getLogger("rkhs_dask")


def resolve_input_settings(interface: Interface, given: Mapping[str, Any], name: object) -> dict[str, Any]:
    """Return the front end's settings: those `given`, over the file's, over its toolkit's.

    Whatever rests on a convention, and not on the file's or the user's word, is logged.
    """
    shape = [size if isinstance(size, int) and size > 0 else 0 for size in interface.inputs[0].shape]
    stated = _read_metadata(interface.metadata, name)
    kind = given.get("front_end") or _infer_front_end(interface, shape, name)
    takes_samples = 1 <= len(shape) <= 3 and not 0 < shape[-1] < FEWEST_SAMPLES
    if not (takes_samples if kind == "waveform" else 2 <= len(shape) <= 4):
        raise UserError(f"{name}: an input of shape {interface.inputs[0].shape} does not fit `{kind}`")
    if kind == "waveform":
        stated["input_length"] = shape[-1]
        if "sample_rate" not in stated | dict(given):
            log.warning("%s does not state its sample rate; taking 16 kHz, as `sample_rate` is not set", name)
    else:
        stated["input_length"], bins = shape[:-3:-1] if kind in BINS_FIRST else shape[-2:]
        if _has_swapped_axes(stated["input_length"], bins, (stated | dict(given)).get("fbank_bins")):
            expected, actual = ("bins, frames", "frames, bins")[:: 1 if kind in BINS_FIRST else -1]
            raise UserError(
                f"{name}: its input of shape {interface.inputs[0].shape} looks like ({actual}), and `{kind}` "
                f"gives ({expected}). Choose another `front_end` ({' and '.join(BINS_FIRST)} put the bins "
                f"first), or export the network with an input of ({expected})"
                + f"; if it does take {bins} bins, set `fbank_bins`"
                * bool(bins)
            )
        stated |= {"fbank_bins": bins} if bins else {}
    for key in {"sample_rate", "fbank_bins"} & stated.keys() & given.keys():
        if given[key] != stated[key]:
            raise UserError(f"{name} takes {key} = {stated[key]}, and the settings say {given[key]}")
    return FRONT_ENDS[kind] | stated | {"front_end": kind} | dict(given)


def _has_swapped_axes(frame_count: int, bin_count: int, stated_bin_count: int | None) -> bool:
    """Return whether the axis taken for frames holds the bins. A count of 0 is a dynamic axis."""
    if not frame_count or bin_count == stated_bin_count:
        return False
    return not bin_count or frame_count < bin_count or frame_count == (stated_bin_count or 80) != bin_count


def _read_metadata(metadata: Mapping[str, str], name: object) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for key, (setting, read) in _METADATA.items():
        try:
            stated |= {setting: read(metadata[key])} if metadata.get(key) else {}
        except ValueError, KeyError:
            raise UserError(f"{name}: cannot use {key} = {metadata[key]!r} in its metadata") from None
    return stated


def _infer_front_end(interface: Interface, shape: list[int], name: object) -> str:
    if (len(shape) < 3 or shape[1:-1] == [1]) and not any(0 < size < FEWEST_SAMPLES for size in shape[-1:]):
        return "waveform"
    framework = interface.metadata.get("framework", "").lower()
    # WeSpeaker trains ReDimNet2 too, on other features than its other networks.
    is_redimnet2 = len(shape) > 1 and shape[-2] == REDIMNET2_BINS != shape[-1]
    if framework in FRONT_ENDS and not (framework == "wespeaker" and is_redimnet2):
        return framework
    input_names = [value.name for value in interface.inputs]
    conventions = [
        (input_names[0] == "audio_signal", "NeMo's input name", "nemo"),
        (is_redimnet2, "ReDimNet2's input shape", "redimnet2"),
        (input_names[1:] == ["wav_lens"], "SpeechBrain's input `wav_lens`", "speechbrain"),
        (input_names[0] == "feature", "3D-Speaker's input name", "3d-speaker"),
        (
            (input_names[0], interface.output) == ("feats", "embs"),
            "WeSpeaker's input and output",
            "wespeaker",
        ),
    ]
    for matches, evidence, front_end in conventions:
        if matches:
            log.warning('%s has %s, so it gets `front_end = "%s"`', name, evidence, front_end)
            return front_end
    raise UserError(
        f"{name} does not say what features it takes, and the wrong ones would give poor scores. "
        f"Set `front_end=` to one of {', '.join(FRONT_ENDS)}"
    )
