"""Printing the library's errors and warnings with command-line flags.

The library names an option as a Python keyword in backticks without spaces: `columns=`, `skip_bad=True` or
`pattern=VALUE`. These are printed as --columns, --skip-bad and --pattern VALUE.
"""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from typer.core import TyperGroup, TyperOption

from rkhs_dask.errors import Problems, UserError

KEYWORD = re.compile(r"(?<![^\s(])`(?P<name>[a-z][a-z0-9_]*)=(?P<value>[^\s`]*)`(?=[.,;:)]*(?:\s|$))")
"""Matches only a whole word, so that quoted values and paths are not rewritten."""
_CONFIG_KEYS = {"front_end": "systems.NAME.front_end", "segmentation": "diarization.segmentation"}
"""What stands for a keyword in a command that reads a config file in place of that option."""


class FlagFormatter:
    """Rewrites keywords as the flags of the Typer command `root` and of all its subcommands.

    A message may refer to an option of another command than the running one, which `get_command_name` gives.
    """

    def __init__(self, root: Any, get_command_name: Callable[[], str | None] = lambda: None) -> None:
        self._root, self._get_command_name = root, get_command_name
        options = list(_iterate_options(root))
        by_flag = {_get_flag(option).removeprefix("--").replace("-", "_"): option for option in options}
        self._options = by_flag | {option.name: option for option in options}

    def format_message(self, message: str) -> str:
        """Return `message` with flags for the keywords that name an option."""
        return KEYWORD.sub(self._format_keyword, message)

    def rewrite_error(self, error: UserError) -> None:
        """Rewrite the message of `error` in place, which keeps its type and its traceback."""
        if isinstance(error, Problems):
            error.problems = list(map(self.format_message, error.problems))
            error.args = (error.problems,)
        else:
            error.args = tuple(
                self.format_message(arg) if isinstance(arg, str) else arg for arg in error.args
            )

    def rewrite_record(self, record: logging.LogRecord) -> bool:
        """A logging filter that rewrites `record` in place, so that log files and reports show flags too."""
        message = record.getMessage()
        if (formatted := self.format_message(message)) != message:
            record.msg, record.args = formatted, ()
        return True

    def _format_keyword(self, match: re.Match[str]) -> str:
        option, value = self._options.get(match["name"]), match["value"]
        if (key := _CONFIG_KEYS.get(match["name"])) and self._lacks_option(match["name"]):
            return f'`{key} = "{value}"`' if value else f"`{key}`"
        if option is None or (option.is_flag and value not in ("", "True")):
            return match[0]
        return f"{_get_flag(option)} {value}" if value and not option.is_flag else _get_flag(option)

    def _lacks_option(self, name: str) -> bool:
        command = self._root.commands.get(self._get_command_name())
        return command is not None and all(option.name != name for option in _iterate_options(command))


class MessageGroup(TyperGroup):
    """A command group that prints warnings, and rewrites the keywords in warnings and errors as flags."""

    def invoke(self, ctx: Any) -> Any:
        """Run the subcommand that the context `ctx` names."""
        if ctx.parent:  # the root group covers nested groups
            return super().invoke(ctx)
        formatter, handler = (
            FlagFormatter(self, lambda: ctx.invoked_subcommand),
            _WarningHandler(logging.WARNING),
        )
        handler.addFilter(formatter.rewrite_record)
        logger = logging.getLogger("rkhs_dask")
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except UserError as error:
            formatter.rewrite_error(error)
            raise
        finally:
            logger.removeHandler(handler)


class _WarningHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, because progress bars replace it."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Print `record` as a warning, unless it repeats one. A command may read a list several times."""
        if (message := record.getMessage()) not in self._messages:
            self._messages.add(message)
            print(f"warning: {message}", file=sys.stderr)


def _iterate_options(command: Any) -> Iterator[TyperOption]:
    yield from (parameter for parameter in command.params if isinstance(parameter, TyperOption))
    if isinstance(command, TyperGroup):
        for subcommand in command.commands.values():
            yield from _iterate_options(subcommand)


def _get_flag(option: TyperOption) -> str:
    return max(option.opts, key=len)
