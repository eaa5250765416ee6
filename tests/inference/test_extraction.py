"""Taps share another extractor's pass over the audio."""

import numpy as np
import pytest

from rkhs_dask.corpus.synthetic import utterances
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Extractor, Speech
from rkhs_dask.extractors.fingerprint import Fingerprint
from rkhs_dask.extractors.mfcc import Mfcc
from rkhs_dask.extractors.tap import TapExtractor
from rkhs_dask.inference.extraction import extract_audio

(SAMPLES,) = utterances(1, 5, 8000)
FINGERPRINT = Fingerprint()


class FirstBlockOnly(Extractor):
    @classmethod
    def extract(cls, extractors, blocks, channel=0, prepared=()):
        next(iter(blocks))[:] = 0
        raise BadRecording("stopped early")


class BlockCollector(list):
    feed = list.append

    def finish(self):
        return Speech(np.concatenate(self)[:, None], np.zeros(0))


class RawSamples(TapExtractor):
    def create_tap(self):
        return BlockCollector()


def extract_counting_passes(extractors, is_damaged=False):
    sample_rates = []

    def read_blocks(sample_rate):
        sample_rates.append(sample_rate)
        yield from np.array_split(SAMPLES.copy(), 5)
        if is_damaged:
            raise BadRecording("damaged")

    return extract_audio(read_blocks, "name", extractors), len(sample_rates)


@pytest.mark.parametrize(
    ("others", "expected_pass_count"),
    [
        ([], 1),
        ([Mfcc()], 1),
        ([FirstBlockOnly()], 1),
        ([FirstBlockOnly(), Mfcc()], 2),
        ([Mfcc(sample_rate=9000)], 2),
    ],
)
def test_the_fingerprint_is_complete_after_a_shared_pass(others, expected_pass_count):
    outcomes, pass_count = extract_counting_passes([FINGERPRINT, *others])
    (expected,) = Fingerprint.extract([FINGERPRINT], [SAMPLES])
    assert pass_count == expected_pass_count and outcomes.keys() == {FINGERPRINT, *others}
    np.testing.assert_array_equal(outcomes[FINGERPRINT].frames, expected.frames, strict=True)


@pytest.mark.parametrize("others", [[], [FirstBlockOnly()]])
def test_taps_of_different_classes_share_one_pass(others):
    outcomes, pass_count = extract_counting_passes([FINGERPRINT, RawSamples(), *others])
    assert pass_count == 1
    np.testing.assert_array_equal(outcomes[RawSamples()].frames[:, 0], SAMPLES)


@pytest.mark.parametrize("other", [Mfcc(), FirstBlockOnly()])
def test_a_decoding_error_gives_no_partial_fingerprint(other):
    outcomes, _ = extract_counting_passes([other, FINGERPRINT], is_damaged=True)
    assert str(outcomes[FINGERPRINT]) == "damaged"
