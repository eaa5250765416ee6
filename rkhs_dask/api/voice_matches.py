"""Finding the labels that are one person, before `prepare folders` divides the speakers."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rkhs_dask.api.archive import Archive
from rkhs_dask.api.archive_audit import inspect_sources
from rkhs_dask.archive.curation import resolve_merges
from rkhs_dask.archive.label_check import LabelCheck
from rkhs_dask.corpus.recipes.output import part_files
from rkhs_dask.corpus.recipes.protocol import Utterance, VoiceMatches, group_by_speaker, make_part
from rkhs_dask.errors import UserError

RECORDINGS_PER_LABEL, MAX_SPEECH_SECONDS = 8, 8.0
DOUBTFUL_MARGIN = -0.05
"""Labels that come this near to being one speaker are kept out of the trials."""

log = logging.getLogger("rkhs_dask")


def match_voices(utterances: Sequence[Utterance], network: Path) -> VoiceMatches:
    """Compare a sample of each label's `utterances` with the speaker network in the ONNX file `network`."""
    sample = [
        utterance
        for members in group_by_speaker(utterances).values()
        for utterance in members[:: -(-len(members) // RECORDINGS_PER_LABEL)]
    ]
    with tempfile.TemporaryDirectory() as temporary:
        (directory := Path(temporary, "sample")).mkdir()
        for name, text in part_files(make_part(sample)).items():
            if text:
                (directory / name).write_text(text, "utf-8", "surrogateescape")
        changes = {"systems.net.max_speech": MAX_SPEECH_SECONDS}
        archive = Archive(
            directory, network=network, segmentation="none", work=Path(temporary, "work"), changes=changes
        )
        try:
            check = LabelCheck(inspect_sources([archive._source], diarize_all=False))
        except UserError as error:
            raise UserError(f"{error}. To divide the speakers by label alone, give `network=none`") from None
    merged = resolve_merges(check.find_same_speakers())
    for label, kept in merged.items():
        log.warning("%s sounds like %s, so they are one speaker", label, kept)
    doubtful = set[str]()
    for first, second, _, margin in check.errors.pairs:
        pair = {merged.get(label, label) for label in (check.label_names[first], check.label_names[second])}
        if margin >= DOUBTFUL_MARGIN and len(pair) > 1:
            log.warning("%s and %s may be one person, so both are in the background", *sorted(pair))
            doubtful |= pair
    return VoiceMatches(merged, frozenset(doubtful))
