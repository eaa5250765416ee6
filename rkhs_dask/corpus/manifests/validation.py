"""Collecting the faults of lists without flooding the user."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice

from rkhs_dask.errors import Problems, UserError, suggestion

SHOWN = 10
"""How many faults of one kind, in one file, are spelled out."""
Line = int | str
"""A line's number; for an argument given in memory, an id."""


class ValidationErrors:
    """Faults by file and kind. Beyond the first few of a kind they are only counted."""

    def __init__(self) -> None:
        self._shown: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, file: object, line: Line, kind: str, cause: str) -> None:
        """Note one fault. `kind` is a plural, such as `bad scores`."""
        self.add_many(file, kind, 1, [(line, cause)])

    def add_many(self, file: object, kind: str, count: int, faults: Iterable[tuple[Line, str]]) -> None:
        """Note `count` faults, and draw from `faults` only the lines and causes that will be shown."""
        key = (str(file), kind)
        room = min(count, SHOWN - len(self._shown[key]))
        self._shown[key] += [f"{file}:{line}: {cause}" for line, cause in islice(faults, room)]
        self._counts[key] += count

    def add_unknown(self, file: object, line: Line, what: str, name: str, speller: Speller) -> None:
        """Note a name that refers to nothing. Its nearest is only looked for if the fault is shown."""
        faults = ((line, f"no {what} is named {word!r}{speller.suggest(word)}") for word in [name])
        self.add_many(file, f"unknown {what}s", 1, faults)

    def note(self, message: str) -> None:
        """Note a fault of a whole file."""
        self._shown[message, ""] = [message]

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Note an error that ends the reading of one file, and go on."""
        try:
            yield
        except UserError as error:
            self.note(str(error))

    def lines(self) -> list[str]:
        """Return the messages, with a total for each kind that has more faults than are shown."""
        lines = []
        for (file, kind), shown in self._shown.items():
            lines += shown
            if (count := self._counts[file, kind]) > len(shown):
                lines.append(f"{file}: {count:,} {kind} in all")
        return list(dict.fromkeys(lines))

    def raise_any(self) -> None:
        """Raise `Problems` if any fault was noted."""
        if lines := self.lines():
            raise Problems(lines)


class Speller:
    """Suggests the nearest of very many ids: a typo leaves either the start or the end of an id intact."""

    _NEIGHBOURS = 25

    def __init__(self, known: Iterable[str]) -> None:
        self._known = known

    @cached_property
    def _orders(self) -> list[tuple[Callable[[str], str], list[str]]]:
        keys: list[Callable[[str], str]] = [str.casefold, lambda word: word.casefold()[::-1]]
        return [(key, sorted(self._known, key=key)) for key in keys]

    def suggest(self, word: str) -> str:
        """Return ` (did you mean 'x'?)` for the nearest known id, or nothing if none is close."""
        near: dict[str, None] = {}
        for key, order in self._orders:
            at = bisect_left(order, key(word), key=key)
            if at < len(order) and key(order[at]) == key(word):
                return f" (did you mean {order[at]!r}?)"
            near |= dict.fromkeys(order[max(at - self._NEIGHBOURS, 0) : at + self._NEIGHBOURS])
        # Comparing is quadratic in the length, and nobody mistypes an id of a thousand characters.
        return suggestion(word, near) if len(word) < 1000 else ""
