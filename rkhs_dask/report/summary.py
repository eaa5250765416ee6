"""The sentences that open the report: the best system, its errors, and what limits that reading."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rkhs_dask.corpus.tables import TrialSet
from rkhs_dask.evaluation.assess import Assessment
from rkhs_dask.evaluation.key import Key
from rkhs_dask.report import text
from rkhs_dask.report.protocol import advise_speaker_labels, describe_genders, describe_sessions

FEW_SPEAKERS = 30
NAMED_TIES = 3


class Summary(NamedTuple):
    """Sentences on the result, and on what limits it."""

    findings: list[str]
    limits: list[str]


def summarise(assessment: Assessment, name: str, key: Key, trial_set: TrialSet | None) -> Summary:
    """Describe the best system on the labelled set `name`. `trial_set` holds that set's recordings."""
    best = text.decided(assessment.measurements[assessment.ranking(name)[0]][name].metrics)
    of_lists = [describe_sessions(key, trial_set), *describe_genders(key, trial_set)] if trial_set else []
    return Summary(
        [*_ranking(assessment, name), _errors(best), *_threshold(best)],
        [*_evidence(best, trial_set), *of_lists],
    )


def _ranking(assessment: Assessment, name: str) -> Iterator[str]:
    best, *others = assessment.ranking(name)
    eer = f"an equal error rate (EER) of {text.metric('eer', assessment.metrics[best][name])}%"
    if not others:
        yield f"On the {name} trials, the system “{best}” has {eer}."
        return
    yield f"The best of {len(others) + 1} systems on the {name} trials is “{best}”, with {eer}."
    tests = {found.system: found.figures.get("eer") for found in assessment.comparisons[name]}
    ties = [f"“{system}”" for system, test in tests.items() if test and not test.significant]
    if not all(tests.values()):
        yield "These trials cannot show whether its lead is significant."
    elif ties:
        more = f" or {len(ties) - NAMED_TIES} more" * (len(ties) > NAMED_TIES)
        named = f"{' or '.join(ties[:NAMED_TIES])}{more}"
        yield f"In EER, there is no significant difference between it and {named}."
        yield "Their errors at a threshold may still differ: see the actual costs below."
    else:
        uncorrected = ", with no correction for testing several systems" * (len(others) > 1)
        yield f"Its lead is statistically significant at the 5% level{uncorrected}."


def _errors(best: Mapping[str, Any]) -> str:
    if best["p_fa"] is None:
        return "It has no threshold: setting one takes scored dev trials of both true speakers and impostors."
    equalised = f", equalised over {', '.join(best['partitions'])}" if best["partitions"] else ""
    return (
        f"At its threshold, it wrongly accepts {text.format_share(best['p_fa'])} of impostors "
        f"and wrongly rejects {text.format_share(best['p_miss'])} of true speakers{equalised}."
    )


def _threshold(best: Mapping[str, Any]) -> Iterator[str]:
    """Reconcile the error rates at the threshold with the EER, where they are far above it."""
    if best["p_fa"] is None or best["p_miss"] <= 2 * best["eer"] + 0.05:
        return
    if best["act_dcf"] > best["min_dcf"] + 0.1:
        yield "That is far more than the EER because the threshold was set too roughly: add dev speakers."
    else:
        yield "That is far more than the EER because the costs favour keeping impostors out."


def _evidence(best: Mapping[str, Any], trial_set: TrialSet | None) -> Iterator[str]:
    """What the numbers of speakers, errors and decisions leave open."""
    if (speakers := best["target_speakers"]) is None:
        advice = advise_speaker_labels(trial_set) if trial_set else "Give an utt2spk for the tests."
        yield f"The lists do not show how many different people were tested. {advice}"
    elif speakers < FEW_SPEAKERS:
        tested = "Only one speaker is tested as a true speaker"
        tested = tested if speakers == 1 else f"Only {speakers} speakers are tested as true speakers"
        yield f"{tested}, so others could give quite different error rates. Test {FEW_SPEAKERS} or more."
    if best["p_fa"] == 0 or best["p_miss"] == 0:
        yield "A rate of 0% means that these trials were too few or too easy to show an error."
    if best["optimistic"]:
        yield "The threshold was set on these same trials, so expect more errors on new ones."
    if rejected := best["unscored"] + (best["undecided"] or 0):
        yield f"{rejected:,} of {best['trials']:,} trials got no score or no decision, and count as rejected."
