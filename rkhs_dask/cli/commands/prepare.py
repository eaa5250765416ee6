"""`rkhs-dask prepare`: from a corpus as it comes to lists and a config."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from rkhs_dask.cli.messages import MessageGroup
from rkhs_dask.cli.options import Columns, Splits, parse_numbers
from rkhs_dask.cli.signatures import expand_option_groups
from rkhs_dask.cli.sources import join_sources
from rkhs_dask.errors import UserError

if TYPE_CHECKING:
    from rkhs_dask.corpus.recipes.output import Prepared
    from rkhs_dask.corpus.recipes.protocol import ProtocolSpec, Utterance, VoiceMatches

app = typer.Typer(
    cls=MessageGroup,
    help="Turn a corpus into Kaldi data directories, trials and a config that runs.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _check_output(output: Path) -> Path:
    """Return `output`, or raise UserError before any slow work if that directory is in use."""
    from rkhs_dask.corpus.recipes.output import check_vacant

    check_vacant(output)
    return output


Output = Annotated[Path, Argument(callback=_check_output, help="The folder for the lists and config.toml.")]
Train = Annotated[list[Path] | None, Option(help="A training or enrolment list; repeat for more.")]
Index = Annotated[list[Path] | None, Option(help="An index (.ndx); repeat for more.")]
Key = Annotated[Path | None, Option(help="The key; without one, trials have no labels.")]
Speakers = Annotated[list[Path] | None, Option(help="The speakers of models or segments; repeat for more.")]
Audio = Annotated[list[Path] | None, Option(help="Search this folder, not ROOT, for the set's audio.")]


@dataclass(frozen=True)
class ProtocolOptions:
    """How a recipe splits the speakers and draws trials."""

    seed: Annotated[int, Option(min=0, help="Decides the split and the trials.")] = 0
    enroll: Annotated[int, Option(min=1, help="The most recordings that enrol one speaker.")] = 3
    max_trials: Annotated[int, Option(min=2, help="The most trials in one set.")] = 100_000

    def create_spec(self) -> "ProtocolSpec":
        """Return these options as the recipes take them."""
        from rkhs_dask.corpus.recipes.protocol import ProtocolSpec

        return ProtocolSpec(self.seed, self.enroll, self.max_trials)


@app.command()
@expand_option_groups
def folders(
    source: Annotated[
        list[Path],
        Argument(help="A folder per speaker, a CSV with path and speaker, a toolkit's manifest, or shards."),
    ],
    output: Output,
    columns: Columns = None,
    channel: Annotated[int | None, Option(min=1, help="The channel of stereo files, counted from 1.")] = None,
    pattern: Annotated[
        str | None,
        Option(metavar="REGEX", help="Finds the speaker in a file's name, in brackets: '^([^_]+)_'."),
    ] = None,
    root: Annotated[
        Path | None, Option(help="Where a table's relative paths and $data_root start, if not in its folder.")
    ] = None,
    split: Splits = None,
    network: Annotated[
        str | None,
        Option(
            help="The speaker network that finds one person under two labels, or none to trust the labels."
        ),
    ] = None,
    *,
    protocol: ProtocolOptions,
) -> None:
    """Split your own recordings by speaker and draw trials. The splits are background, dev and eval."""
    from rkhs_dask.corpus.recipes.folders import prepare_folders
    from rkhs_dask.corpus.recipes.protocol import check_shares

    names, sources = _split_names(columns) if columns else None, join_sources(source)
    spec = replace(
        protocol.create_spec(), shares=check_shares(parse_numbers(split, "--split")) if split else None
    )
    matcher = None if network == "none" else partial(_match_voices, network)
    prepared = prepare_folders(
        sources, spec, names, channel and channel - 1, pattern=pattern, root=root, match_voices=matcher
    )
    _write_corpus(output, prepared)


def _match_voices(network: str | None, utterances: "Sequence[Utterance]") -> "VoiceMatches":
    """Return `match_voices` with `network`. If that is the default and cannot be fetched, match none."""
    from rkhs_dask.corpus.recipes.protocol import VoiceMatches
    from rkhs_dask.networks.source import find_network

    try:
        path = find_network(network, Path.cwd())
    except UserError as error:
        if network:
            raise
        message = "the voices are not compared, so one person under two labels may be in two parts: %s"
        logging.getLogger("rkhs_dask").warning(message, str(error).partition(", or `network =")[0])
        return VoiceMatches({}, frozenset())
    from rkhs_dask.api.voice_matches import match_voices

    return match_voices(utterances, path)


@app.command()
@expand_option_groups
def librispeech(
    root: Annotated[Path, Argument(help="The folder that holds the subsets, or is to hold the download.")],
    output: Output,
    download: Annotated[bool, Option("--download", help="Fetch Mini LibriSpeech (460 MB) first.")] = False,
    mirror: Annotated[str | None, Option(help="Download from this address, not from OpenSLR.")] = None,
    subset: Annotated[list[str] | None, Option(help="Use only this subset; repeat for more.")] = None,
    *,
    protocol: ProtocolOptions,
) -> None:
    """Draw trials from LibriSpeech; a target trial always crosses chapters."""
    from rkhs_dask.corpus.recipes.librispeech import download_mini, prepare_librispeech

    if mirror and not download:
        raise typer.BadParameter("--mirror needs --download")
    if download:
        download_mini(root, mirror)
    _write_corpus(output, prepare_librispeech(root, protocol.create_spec(), subset or ()))


@app.command()
def voxceleb(
    root: Annotated[Path, Argument(help="The folder under which SPEAKER/VIDEO/*.wav or *.m4a lie.")],
    output: Output,
    trials: Annotated[Path, Option(help="The dev trials, such as veri_test2.txt.")],
    eval_trials: Annotated[Path | None, Option(help="A second trial list.")] = None,
    background: Annotated[
        list[Path] | None, Option(help="Take the background from this folder, such as VoxCeleb2's.")
    ] = None,
    meta: Annotated[
        list[Path] | None, Option(help="vox1_meta.csv or vox2_meta.csv, if it is not near its audio.")
    ] = None,
    per_speaker: Annotated[int | None, Option(min=1, help="The most background files per speaker.")] = None,
) -> None:
    """Use VoxCeleb's trials, with all other speakers as the background."""
    from rkhs_dask.corpus.recipes.voxceleb import prepare_voxceleb

    lists = {"dev": trials} | ({"eval": eval_trials} if eval_trials else {})
    _write_corpus(output, prepare_voxceleb(root, lists, meta or (), per_speaker, background or ()))


@app.command()
def nist(
    root: Annotated[Path, Argument(help="The folder under which audio is found by its base name.")],
    output: Output,
    background: Annotated[
        list[Path],
        Option(help="A folder, a list of segments, a .trn, a segment key or a call table; repeat for more."),
    ],
    train: Train = None,
    index: Index = None,
    key: Key = None,
    speakers: Speakers = None,
    audio: Audio = None,
    eval_train: Train = None,
    eval_index: Index = None,
    eval_key: Key = None,
    eval_speakers: Speakers = None,
    eval_audio: Audio = None,
    columns: Annotated[
        list[str] | None,
        Option(metavar="LIST=NAMES", help="Name a list's columns, such as eval-index=segment,-,model."),
    ] = None,
    year: Annotated[
        int | None,
        Option(help="The year of the last set, for its cost; from 2004 to 2008, also for a submission."),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=VALUE", help="Keep the last set's trials of one condition, such as condition6=Y."
        ),
    ] = None,
    train_condition: Annotated[str | None, Option(help="For the submission, such as 1side.")] = None,
    test_condition: Annotated[str | None, Option(help="For the submission, such as 1side.")] = None,
    allow_shared_speaker_ids: Annotated[
        bool,
        Option(
            "--allow-shared-speaker-ids", help="Equal ids in the background and a key are different people."
        ),
    ] = False,
) -> None:
    """Read the training lists, indexes and keys of NIST's evaluations."""
    from rkhs_dask.corpus.recipes.nist import LISTS, Evaluation, prepare_nist, submission_table
    from rkhs_dask.corpus.recipes.nist_years import check_year

    check_year(year)
    list_names = ["background", *LISTS, *(f"eval-{name}" for name in LISTS)]
    list_columns = {
        name: _split_names(text) for name, _, text in (item.partition("=") for item in columns or ())
    }
    if not set(list_columns) <= set(list_names):
        raise typer.BadParameter(f"--columns takes LIST=NAMES, where LIST is one of {', '.join(list_names)}")
    sets = {"dev": Evaluation(train or (), index or (), key, list_columns, audio or (), speakers or ())}
    eval_columns = {
        name.removeprefix("eval-"): names for name, names in list_columns.items() if name.startswith("eval-")
    }
    if eval_train or eval_index or eval_key or eval_audio or eval_speakers or eval_columns:
        sets["eval"] = Evaluation(
            eval_train or (), eval_index or (), eval_key, eval_columns, eval_audio or (), eval_speakers or ()
        )
    last = "eval" if "eval" in sets else "dev"
    conditions = {
        name.strip(): value.strip() for name, _, value in (item.partition("=") for item in only or ())
    }
    sets[last] = replace(sets[last], year=year, only=conditions)
    table = submission_table(sets[last], train_condition, test_condition)
    prepared = prepare_nist(root, background, sets, list_columns.get("background"), allow_shared_speaker_ids)
    _write_corpus(output, replace(prepared, submission=table))


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _write_corpus(output: Path, prepared: "Prepared") -> None:
    from rkhs_dask.corpus.recipes.output import write_prepared

    config = write_prepared(output, prepared)
    print(f"background: {len(prepared.background.audio):,} recordings")
    for name, trial_set in prepared.sets.items():
        trials, models = trial_set.trials, {model for _, model in trial_set.enroll.speakers}
        counts = f"{len(models):,} models, {len(trial_set.test.audio):,} tests, {len(trials):,} trials"
        target = trials.target
        labels = "without labels" if target is None else f"of which {target.sum():,} are targets"
        print(f"{name}: {counts}, {labels}")
        if trial_set.sessions == len(trial_set.enroll.audio) + len(trial_set.test.audio):
            print("  Each recording is taken as a session of its own.")
        elif trial_set.sessions:
            print(
                f"  {name} has {trial_set.sessions:,} sessions. "
                "Nobody is enrolled and tested on the same one."
            )
    if prepared.cost:
        print("cost: " + ", ".join(f"{name} = {value}" for name, value in prepared.cost.items()))
    print(f"\nCheck all the audio with:\n  rkhs-dask validate {shlex.quote(str(config))}")
    print(f"Run it with:\n  rkhs-dask run {shlex.quote(str(config))}")
