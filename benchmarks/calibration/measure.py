"""Measure the built-in calibration on the speakers and sounds that it was not fitted to.

    python -m benchmarks.calibration.measure SHARED PACKAGES

The arguments are those of `fit.py`.
"""

import argparse
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.calibration import channels
from benchmarks.calibration.channels import create_codec
from benchmarks.calibration.conditions import ClipTable, Condition, embed_clip, embed_conditions
from benchmarks.calibration.corpora import Speaker, load_corpora
from benchmarks.calibration.sound_packages import join_clips, load_effects, load_music
from rkhs_dask import quality
from rkhs_dask.inference.bulk_enrollment import calibrate_for_speakers
from rkhs_dask.inference.embeddings import EmbeddingBatch
from rkhs_dask.inference.gallery import Gallery
from rkhs_dask.inference.network_recognizer import load_network_recognizer
from rkhs_dask.inference.recognizer import Recognizer
from rkhs_dask.mappings.blocks import grouped

FITTED_CHANNELS = {
    "clean": channels.CHANNELS["clean"],
    "resampled to 8 kHz": channels.CHANNELS["8 kHz"],
    **channels.COMMON_SETTINGS,
    "AAC, 16 kbit/s": create_codec("aac", "mp4", "-b:a", "16k"),
    "AMR, 7.4 kbit/s": create_codec("libopencore_amrnb", "amr", "-ar", 8000, "-b:a", 7400),
    "GSM": create_codec("libgsm_ms", "wav", "-ar", 8000),
    "a room with 0.6 s of reverberation": partial(channels.reverberate, seconds=0.6),
    "hum, 10 dB below": partial(channels.add_sound, "hum", snr=10),
}
UNFITTED_CHANNELS = {
    "AC-3, 32 kbit/s": create_codec("ac3", "ac3", "-ar", 44_100, "-b:a", "32k"),
    "RealAudio 14.4": create_codec("real_144", "rm", "-ar", 8000),
    "Yamaha ADPCM at 22 kHz": create_codec("adpcm_yamaha", "wav", "-ar", 22_050),
    "DFPWM, 48 kbit/s": create_codec("dfpwm", "wav", "-ar", 48_000),
    "FFmpeg's denoiser": create_codec("pcm_f32le", "wav", "-af", "afftdn=nr=30:nf=-30"),
    "an echo after 120 ms": create_codec("pcm_f32le", "wav", "-af", "aecho=0.8:0.8:120:0.5"),
}
"""Channels that the calibration data does not include."""


def to_batch(clips: ClipTable) -> EmbeddingBatch:
    return EmbeddingBatch([clips.embedding], clips.quality)


def compute_rates(recognizer: Recognizer, clips: ClipTable, false_accept: float | None = None) -> np.ndarray:
    """Return the % of impostors accepted, targets accepted and undecided, among each condition's pairs.

    A target trial takes its clips from different parts. A refused clip makes its trials undecided.
    """
    outcomes = []
    for group in map(clips.select, grouped(clips.condition)):
        is_refused = ~group.embedding.any(1)
        for model in range(len(is_refused) - 1):
            is_target = group.speaker == group.speaker[model]
            rows = np.flatnonzero(
                (np.arange(len(is_target)) > model) & ~(is_target & (group.part == group.part[model]))
            )
            decided = rows[~(is_refused[rows] | is_refused[model])]
            outcomes += [(is_target[row], False, True) for row in np.setdiff1d(rows, decided)]
            if len(decided):
                gallery = Gallery.from_mapping({"": recognizer.enroll(to_batch(group.select([model])))})
                decisions = recognizer.decide(gallery, to_batch(group.select(decided)), false_accept)
                outcomes += [
                    (is_target[row], d.accept, bool(d.undecided))
                    for row, (d,) in zip(decided, decisions, strict=True)
                ]
    is_target, accepted, undecided = np.array(outcomes).T
    return 100 * np.array([accepted[~is_target].mean(), accepted[is_target].mean(), undecided.mean()])


def embed_through_channel(
    recognizer: Recognizer, corpora: dict, corpus: str, channel: channels.Channel, clips_per_speaker: int = 4
) -> ClipTable:
    """Embed clips of about 4 s of all speakers of `corpus`, with a condition for each gender."""
    conditions = [Condition(corpus, gender, ("channel",), 4, 100, clips_per_speaker) for gender in "fm"]
    return embed_conditions(conditions, corpora, {"channel": channel}, recognizer)


def embed_whole_recordings(
    recognizer: Recognizer, speakers: list[Speaker], per_session: int = 3
) -> ClipTable:
    """Embed recordings as they are, with a condition for each gender and a part for each session."""
    rows = [
        (speaker.gender == "f", speaker.name, part, *embed_clip(recognizer, samples.astype(np.float32)))
        for speaker in speakers
        for part, session in enumerate(speaker.recordings.values())
        for samples in session[:per_session]
    ]
    table = ClipTable(*map(np.array, zip(*rows, strict=True)))
    return table._replace(condition=table.condition.astype(int))


def measure_identification(
    recognizer: Recognizer, clips: ClipTable, speaker_count: int, false_accept: float | None, draws: int = 20
) -> np.ndarray:
    """Return, for each random gallery, the % of strangers' clips named, and of its own named rightly.

    A speaker is enrolled from their last four clips.
    """
    clips, rates = clips.select(clips.embedding.any(1)), []
    names, counts = np.unique(clips.speaker, return_counts=True)
    for rng in map(np.random.default_rng, range(draws)):
        enrolled = {
            name: np.flatnonzero(clips.speaker == name)[-4:]
            for name in rng.permutation(names[counts > 4])[:speaker_count]
        }
        adjusted, batches = calibrate_for_speakers(
            recognizer, {name: to_batch(clips.select(rows)) for name, rows in enrolled.items()}
        )
        gallery = Gallery.from_mapping({name: adjusted.enroll(batch) for name, batch in batches.items()})
        tests = clips.select(np.setdiff1d(np.arange(len(clips.speaker)), list(enrolled.values())))
        answers = np.array(
            [best.name * best.accept for best, *_ in adjusted.decide(gallery, to_batch(tests), false_accept)]
        )
        is_known = np.isin(tests.speaker, gallery.names)
        rates.append([np.mean(answers[~is_known] != ""), np.mean((answers == tests.speaker)[is_known])])
    return 100 * np.array(rates)


def print_row(*cells: object, rates: Iterable[float] = ()) -> None:
    print("|", " | ".join([*map(str, cells), *(f"{rate:.1f}" for rate in rates)]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path)
    parser.add_argument("packages", type=Path)
    arguments = parser.parse_args()
    recognizer = load_network_recognizer(arguments.shared / "network/campplus.onnx")
    corpora = load_corpora(arguments.shared, held_out=True)

    music = {
        "recorded music, 10 dB below": partial(
            channels.add_recording, load_music(arguments.packages, True), snr=10
        )
    }
    print("Channel; then for AN4 and for the meetings, % of impostors accepted, targets accepted, undecided")
    for name, channel in (FITTED_CHANNELS | music | UNFITTED_CHANNELS).items():
        tables = (
            embed_through_channel(recognizer, corpora, corpus, channel) for corpus in ("an4", "meetings")
        )
        print_row(name, rates=np.concatenate([compute_rates(recognizer, table) for table in tables]))

    tables = {corpus: embed_whole_recordings(recognizer, speakers) for corpus, speakers in corpora.items()}
    print("Corpus, recordings, refused; then the same rates by default, at 0.01 and at 0.001")
    for corpus, table in tables.items():
        rates = np.concatenate([compute_rates(recognizer, table, rate) for rate in (None, 0.01, 0.001)])
        print_row(corpus, len(table.speaker), np.sum(table.quality[:, quality.SECONDS] == 0), rates=rates)

    print("Corpus, speakers, rate; then % of strangers named (mean, maximum), and % named rightly")
    for corpus, speaker_count in (
        ("an4", 8),
        ("an4", 20),
        ("libri-phone", 8),
        ("libri-phone", 20),
        ("calls", 8),
    ):
        for rate in (None, 0.01):
            strangers, known = measure_identification(recognizer, tables[corpus], speaker_count, rate).T
            print_row(corpus, speaker_count, rate, rates=[strangers.mean(), strangers.max(), known.mean()])

    rng, effects = np.random.default_rng(0), load_effects(arguments.packages, held_out=True)
    passed_count = sum(
        embed_clip(recognizer, join_clips([effect], 5, 0.5, rng))[0].any() for effect in effects
    )
    print(f"{passed_count} of {len(effects)} sound effects pass as speech")


if __name__ == "__main__":
    main()
