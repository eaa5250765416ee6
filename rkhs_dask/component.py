"""What extractors, mappings and back ends have in common, and how one is found by its name."""

import pkgutil
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import ClassVar

from pydantic import PydanticUserError

from rkhs_dask.errors import UserError, suggestion
from rkhs_dask.settings import Settings


class Component(Settings):
    """A step of a system. Its fields are its settings, and its methods compute with them."""

    version: ClassVar[int] = 1
    """Raise it when the output changes for the same settings and input. What was cached is then not used."""

    @classmethod
    def path(cls) -> str:
        """Return the `module:Class` by which the component can be imported."""
        return f"{cls.__module__}:{cls.__qualname__}"


class Registry[Kind: Component]:
    """The components that one setting chooses among: built in, from entry points, or by `module:Class`."""

    def __init__(self, base: type[Kind], entry_point_group: str, built_in: Mapping[str, type[Kind]]) -> None:
        self._base, self._group, self.built_in = base, entry_point_group, built_in

    def get_required_module(self, name: str) -> str | None:
        """Return the module that `find(name)` would import, or None if the user has opted in to the class.

        That holds for built-in components, installed entry points, and classes that are already defined.
        """
        if ":" not in name or name in self._list_installed().values():
            return None
        classes = [self._base]
        for component in classes:
            classes += component.__subclasses__()
        return None if name in (component.path() for component in classes) else name.partition(":")[0]

    def _list_installed(self) -> dict[str, str]:
        return {point.name: point.value for point in entry_points(group=self._group)}

    def find(self, name: str) -> type[Kind]:
        """Return the class that a config's value names. Raises `UserError` if there is none."""
        if name in self.built_in:
            return self.built_in[name]
        installed = self._list_installed()
        if ":" not in (path := installed.get(name, name)):
            known = [*self.built_in, *installed]
            hint = suggestion(name, known) or f"; choose from {', '.join(known)}, or give a module:Class"
            raise UserError(f"there is no {self._base.__name__} named {name!r}{hint}")
        try:
            found = pkgutil.resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(f"cannot import {path} ({error}); install it, or put it on PYTHONPATH") from None
        except PydanticUserError as error:
            raise UserError(
                f"cannot import {path}: {error.message.partition('. ')[0]}. "
                "A setting needs a type, as in `order: int = 2`; `width` and `frame_rate` need `@property`"
            ) from None
        if not (isinstance(found, type) and issubclass(found, self._base)):
            raise UserError(f"{path} is not a subclass of rkhs_dask.{self._base.__name__}")
        return found
