"""Rendering a page of audio players, grouped into cards and sections."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rkhs_dask.report.templating import TEMPLATES

MAX_CARDS, MAX_CLIPS_PER_CARD = 40, 4
"""The limits for each section of a page. The CSV table has every finding."""


class Clip(NamedTuple):
    """One recording on a page. `path` is relative to the page, or None if there is no audio."""

    name: str
    note: str
    path: str | None
    description: str = ""
    """Which parts of the recording the audio holds."""
    times: str = ""
    """When the speaker in question speaks, if the clip is of turns."""


class Card(NamedTuple):
    """The clips of one finding."""

    title: str
    clips: Sequence[Clip]
    note: str = ""


class Section(NamedTuple):
    """The first `cards` of one kind of finding, of which there are `total`."""

    title: str
    cards: Sequence[Card]
    total: int


def render_listening_page(
    title: str, summary: str, sections: Sequence[Section], skipped: Mapping[str, str]
) -> bytes:
    """Return the UTF-8 HTML of `sections`. `skipped` gives the cause for each skipped recording."""
    template = TEMPLATES.get_template("listening.html.j2")
    return template.render(title=title, summary=summary, sections=sections, skipped=skipped).encode()
