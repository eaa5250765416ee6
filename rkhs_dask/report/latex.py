"""Tables as LaTeX, for the package booktabs."""

import re
from collections.abc import Sequence

from rkhs_dask.report.evaluation_tables import ResultTable
from rkhs_dask.report.text import escape_unprintable

_ESCAPES = str.maketrans(
    {
        **{character: rf"\{character}" for character in "#$%&_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # `\\` would take them as its arguments
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        "–": r"\textendash{}",
        "†": r"\textsuperscript{\dag}",
    }
)
_LIGATURE = re.compile(r"([-,])(?=\1)")
_MINUS = re.compile(r"(?<!\S)-(?=\d)")


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text` as it is. Letters outside ASCII stay, for the document's fonts."""
    return _LIGATURE.sub(r"\1\\kern0pt", escape_unprintable(text).translate(_ESCAPES))


def encode_latex(table: ResultTable, comments: Sequence[str]) -> bytes:
    """Return `table` as a `tabular` environment, below its title and `comments` as LaTeX comments."""
    text_count = len(table.text_headings)

    def format_row(cells: Sequence[str]) -> str:
        escaped = list(map(escape_latex, cells))
        numbers = (_MINUS.sub("$-$", cell) for cell in escaped[text_count:])
        return " & ".join([*escaped[:text_count], *numbers]) + r" \\"

    lines = [
        r"% Requires \usepackage{booktabs}.",
        *(f"% {escape_unprintable(comment)}" for comment in [table.title, *comments] if comment),
        rf"\begin{{tabular}}{{{'l' * text_count}{'r' * len(table.number_headings)}}}",
        r"\toprule",
        format_row([*table.text_headings, *table.number_headings]),
        r"\midrule",
        *map(format_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join([*lines, ""]).encode()
