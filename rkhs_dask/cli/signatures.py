"""Presenting dataclasses of options to Typer as separate parameters."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that each parameter of a dataclass type is replaced by the dataclass's fields.

    Groups may be nested. The wrapper takes keyword arguments, and passes `command` the dataclass instances.
    """

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        _call_with_groups(command, arguments)

    parameters = list(_flatten_parameters(command))
    run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _flatten_parameters(function: Callable[..., Any]) -> Iterator[Parameter]:
    for parameter in signature(function).parameters.values():
        if _is_group(parameter):
            yield from _flatten_parameters(parameter.annotation)
        else:
            yield parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _call_with_groups(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """Call `function` with its share of the flat `arguments`, constructing each group from its fields."""
    return function(
        **{
            name: _call_with_groups(parameter.annotation, arguments)
            if _is_group(parameter)
            else arguments[name]
            for name, parameter in signature(function).parameters.items()
        }
    )


def _is_group(parameter: Parameter) -> bool:
    return is_dataclass(parameter.annotation)
