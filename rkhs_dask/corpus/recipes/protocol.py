"""Making an experiment out of recordings that only have speaker labels."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rkhs_dask.corpus.manifests.commands import format_trim_command
from rkhs_dask.corpus.manifests.trials import ROLES
from rkhs_dask.corpus.manifests.words import assign_roles
from rkhs_dask.corpus.recipes.output import Part, Prepared, PreparedSet
from rkhs_dask.corpus.recipes.times import WHOLE, Span
from rkhs_dask.corpus.records import MAX_CONDITION_VALUES, Column, Gender, Intervals, Trials
from rkhs_dask.corpus.splits import GENDERS, assign_splits, normalise_shares
from rkhs_dask.errors import UserError

log = logging.getLogger(__name__)

EVAL_FROM = 40
"""With fewer speakers, a second set of trials would leave both too small to tell anything."""
PARTS = ("background", "dev", "eval")


@dataclass(frozen=True)
class Utterance:
    """A labelled recording, or a segment of one, before it is assigned to a set."""

    id: str
    path: Path
    speaker: str
    session: str
    """A target trial never stays within one session."""
    gender: Gender | None = None
    channel: int | None = None
    span: Span = WHOLE
    conditions: tuple[tuple[str, str], ...] = ()
    """Further facts by name, such as a language."""
    intervals: Intervals = ()
    """The parts of the file that are joined, in place of `span`."""
    mix: bool = False
    """Whether to average the channels if `channel` is None."""


@dataclass(frozen=True)
class ProtocolSpec:
    """The settings for splitting speakers and drawing trials."""

    seed: int = 0
    enroll: int = 3
    """The most recordings per model."""
    max_trials: int = 100_000
    """The most trials per set."""
    shares: Mapping[str, float] | None = None
    """The share of the recordings for each of PARTS that is to exist. They add up to 1."""


class VoiceMatches(NamedTuple):
    """What comparing the labels' voices has shown."""

    merged: Mapping[str, str]
    """The label into which each label goes that is the same person."""
    doubtful: frozenset[str]
    """The labels that may be the same person as another."""


def check_shares(shares: Mapping[str, float]) -> dict[str, float]:
    """Return `normalise_shares(shares)`. Raise `UserError` unless they are for PARTS, with the first two."""
    if not set(PARTS[:2]) <= shares.keys() <= set(PARTS):
        raise UserError(
            f"`split=` needs a share for background, dev and optionally eval, not for {', '.join(shares)}"
        )
    return normalise_shares(shares)


def split_speakers(
    utterances: Sequence[Utterance],
    design: ProtocolSpec,
    match_voices: Callable[[Sequence[Utterance]], VoiceMatches] | None = None,
) -> Prepared:
    """Divide the speakers among the background, dev and eval. `match_voices` finds labels of one person."""
    speakers = group_by_speaker(utterances)
    usable = _list_usable(speakers, frozenset())
    if match_voices:
        merged, doubtful = match_voices(utterances)
        utterances = [replace(u, speaker=merged[u.speaker]) if u.speaker in merged else u for u in utterances]
        usable = _list_usable(speakers := group_by_speaker(utterances), doubtful)
    chosen = (
        _choose_by_shares(speakers, usable, design.shares, design.seed)
        if design.shares
        else _choose_half(speakers, usable, design.seed)
    )
    sets = {
        name: make_set([u for who in members for u in speakers[who]], design)
        for name, members in chosen.items()
    }
    rest = speakers.keys() - {who for members in chosen.values() for who in members}
    if len(rest) < 10:
        log.warning("the background has only %d speaker(s), so expect high error rates", len(rest))
    return Prepared(make_part(u for u in utterances if u.speaker in rest), sets)


def _list_usable(speakers: Mapping[str, list[Utterance]], doubtful: frozenset[str]) -> list[str]:
    """Return the `speakers` who can be tested. Raise `UserError` if they are too few."""
    usable = [
        name for name, members in speakers.items() if _has_two_sessions(members) and name not in doubtful
    ]
    if len(speakers) < 3 or len(usable) < 2:
        raise UserError(
            "at least 3 speakers are needed, 2 of them with two or more recordings from different sessions; "
            f"found {len(speakers)} and {len(usable)}"
            + ". If the labels that sound alike are different people, give `network=none`"
            * bool(doubtful)
        )
    return usable


def _choose_half(
    speakers: Mapping[str, list[Utterance]], usable: list[str], seed: int
) -> dict[str, list[str]]:
    """Return about half of the speakers, for dev and, if they are enough, for eval."""
    rng = np.random.default_rng(seed)
    # Each gender is spread evenly along the order, so that every stretch of it has its share of both.
    ranks: dict[str, float] = {}
    for gender in GENDERS:
        names = [name for name in usable if speakers[name][0].gender == gender]
        ranks |= {names[at]: (rank + 0.5) / len(names) for rank, at in enumerate(rng.permutation(len(names)))}
    tested = sorted(ranks, key=ranks.__getitem__)[: max(len(speakers) // 2, 2)]
    half = (len(tested) + 1) // 2
    return {"dev": tested[:half], "eval": tested[half:]} if 2 * len(tested) >= EVAL_FROM else {"dev": tested}


def _choose_by_shares(
    speakers: Mapping[str, list[Utterance]], usable: list[str], shares: Mapping[str, float], seed: int
) -> dict[str, list[str]]:
    """Return the speakers of each set. Those who are not `usable` count towards the background's share."""
    sizes = np.array(
        [[len(speakers[name]) * (speakers[name][0].gender == g) for g in GENDERS] for name in usable]
    )
    total = sum(map(len, speakers.values()))
    targets = {name: shares[name] * total for name in PARTS if name in shares}
    targets[PARTS[0]] -= total - sizes.sum()
    targets = {name: target for name, target in targets.items() if target > 0}
    fractions = {name: target / sum(targets.values()) for name, target in targets.items()}
    parts = np.array(list(targets))[assign_splits(sizes, (), (), fractions, seed)].tolist()
    chosen = {
        name: [who for who, part in zip(usable, parts, strict=True) if part == name]
        for name in PARTS[1:]
        if name in shares
    }
    for name, members in chosen.items():
        if len(members) < 2:
            raise UserError(f"{name} would get one speaker, and trials need two; raise its share in `split=`")
    return chosen


def make_part(utterances: Iterable[Utterance]) -> Part:
    """Collect utterances into one data directory."""
    part = Part()
    for utterance in utterances:
        part.add(
            utterance.id,
            utterance.path,
            utterance.speaker,
            utterance.gender,
            utterance.channel,
            utterance.intervals,
        )
        if utterance.span != WHOLE:
            part.spans[utterance.id] = utterance.span
        if utterance.mix and utterance.channel is None:
            part.audio[utterance.id] = (
                format_trim_command(str(utterance.path.absolute()), utterance.intervals, None, True),
                None,
            )
    return part


def make_set(utterances: Sequence[Utterance], design: ProtocolSpec) -> PreparedSet:
    """Enrol each speaker who has two sessions, and test on the sessions that enrol nobody."""
    rng = np.random.default_rng(design.seed)
    models: dict[str, list[Utterance]] = {}
    tests: list[Utterance] = []
    for speaker, own in group_by_speaker(utterances).items():
        if _has_two_sessions(own):
            models[speaker], own = _hold_out(own, design.enroll, rng)
        tests += own
    if not models or len({test.speaker for test in tests}) < 2:
        raise UserError("trials need two speakers, and one with recordings from two sessions (or chapters)")

    number = {speaker: at for at, speaker in enumerate(models)}
    owner = np.array([number.get(test.speaker, -1) for test in tests])
    model_genders = np.array([own[0].gender or "" for own in models.values()])
    test_genders = np.array([one.gender or "" for one in tests])
    model, test = _draw(owner, model_genders, test_genders, design.max_trials, rng)
    names, ids = list(models), [one.id for one in tests]
    trials = Trials(Column(names, model), Column(ids, test), owner[test] == model, _conditions(tests, test))
    enrolled = [one for at in np.unique(model) for one in models[names[at]]]
    tested = [tests[at] for at in np.unique(test)]
    sessions = {(one.speaker, one.session) for one in (*enrolled, *tested)}
    return PreparedSet(make_part(enrolled), make_part(tested), trials, len(sessions))


def _conditions(tests: Sequence[Utterance], test: np.ndarray) -> dict[str, Column]:
    """The facts that sort the tests into a few groups, as columns of the trials whose tests are `test`."""
    columns = {}
    conditions = [dict(utterance.conditions) for utterance in tests]
    for name in dict.fromkeys(name for row in conditions for name in row):
        values = np.array([row.get(name) or "unknown" for row in conditions], object)
        names, codes = np.unique(values, return_inverse=True)
        if 2 <= len(names) <= min(MAX_CONDITION_VALUES, max(2, len(tests) // 2)):
            taken = name.startswith("#") or assign_roles([name], ROLES)[0] in ROLES
            columns[f"test_{name}_value" if taken else name] = Column(
                names.tolist(), codes.astype(np.int32)[test]
            )
    return columns


def group_by_speaker(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Return `utterances` by speaker, both in order of their names."""
    speakers = defaultdict(list)
    for one in sorted(utterances, key=lambda one: (one.speaker, one.id)):
        speakers[one.speaker].append(one)
    return dict(speakers)


def _has_two_sessions(own: list[Utterance]) -> bool:
    return any(one.session != own[0].session for one in own)


def _hold_out(own: list[Utterance], most: int, rng: Generator) -> tuple[list[Utterance], list[Utterance]]:
    """A speaker's enrolment, from at most half of their sessions, and the other sessions' recordings."""
    sessions = defaultdict(list)
    for at in rng.permutation(len(own)):
        sessions[own[at].session].append(own[at])
    enrolment: list[Utterance] = []
    for session in list(sessions.values())[: len(sessions) // 2]:
        enrolment += session[: most - len(enrolment)]
    used = {one.session for one in enrolment}
    return enrolment, [one for one in own if one.session not in used]


def _draw(
    owner: np.ndarray, model_genders: np.ndarray, test_genders: np.ndarray, most: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The model and test of each trial. Nontargets have the model's gender, if that is known and possible."""
    targets = np.flatnonzero(owner >= 0)
    rivals = _Rivals(owner, model_genders, test_genders)
    if not (model_genders != "").all() or not (test_genders != "").all() or not rivals.count:
        rivals = _Rivals(owner, np.zeros_like(model_genders), np.zeros_like(test_genders))
    target_count = min(len(targets), max(most // 2, most - rivals.count))
    targets = rng.choice(targets, target_count, replace=False)
    model, test = rivals.pick(rng.choice(rivals.count, min(rivals.count, most - target_count), replace=False))
    model, test = np.concatenate([owner[targets], model]), np.concatenate([targets, test])
    order = np.lexsort((test, model))
    return model[order].astype(np.int32), test[order].astype(np.int32)


class _Rivals:
    """Numbers the nontarget trials within each group, so that some can be drawn without listing them all."""

    def __init__(self, owner: np.ndarray, model_groups: np.ndarray, test_groups: np.ndarray) -> None:
        self._models = np.argsort(model_groups, kind="stable")
        groups = model_groups[self._models]
        self._first = np.searchsorted(groups, test_groups)
        self._own = np.where(owner >= 0, np.argsort(self._models)[owner], len(groups))
        sizes = np.searchsorted(groups, test_groups, side="right") - self._first - (owner >= 0)
        self._starts = np.concatenate([[0], np.cumsum(sizes)])
        self.count = int(self._starts[-1])

    def pick(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        test = np.searchsorted(self._starts, numbers, side="right") - 1
        place = self._first[test] + numbers - self._starts[test]
        return self._models[place + (place >= self._own[test])], test
