"""`rkhs-dask group`: an archive's recordings, clustered by speaker."""

from collections import Counter

import typer

from rkhs_dask.cli.option_groups import ArchiveOptions
from rkhs_dask.cli.options import (
    ArchiveSources,
    Json,
)
from rkhs_dask.cli.output import (
    exit_if_incomplete,
    print_json,
    print_page_path,
    print_rows,
)
from rkhs_dask.cli.sources import join_sources
from rkhs_dask.turns import SPEAKER_MARKER


def group(source: ArchiveSources, as_json: Json = False, *, options: ArchiveOptions) -> None:
    """Sort the speakers of all recordings by person, with no count and no threshold given."""
    from rkhs_dask.corpus.intervals import merge_turns_by_speaker

    archive = options.open_archive(join_sources(source))
    groups = archive.group()
    sizes = list(Counter(groups.values()).values())
    recording_count = len({name.partition(SPEAKER_MARKER)[0] for name in groups})
    summary = f"{recording_count:,} recordings are of about {len(sizes):,} speaker(s)."
    if 1 in sizes and max(sizes) > 1:
        summary += f" {sizes.count(1):,} of the groups hold a single recording."
    typer.echo(summary, err=True)
    print_page_path(archive.write_groups(groups))
    if as_json:
        speakers = {
            f"{name}{SPEAKER_MARKER}{label.rpartition('_')[2]}": {
                "recording": name,
                "speaker": label,
                "segments": segments,
            }
            for name, turns in archive.turns.items()
            for label, segments in merge_turns_by_speaker(turns).items()
        }
        print_json(
            [{"recording": name, "group": number} | speakers.get(name, {}) for name, number in groups.items()]
        )
    else:
        print_rows([("recording", "group"), *sorted(groups.items(), key=lambda item: item[1])])
    exit_if_incomplete(archive)
