"""Whether a worker runs the same code as the driver, so that what it stores fits the keys."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from xxhash import xxh3_128

from rkhs_dask.errors import UserError

VERSION_NAME = "rkhs_dask:__version__"


@dataclass(frozen=True)
class CodeVersion:
    """The package's version and source digest, and the version of each component in use."""

    version: str
    source_digest: str
    components: tuple[tuple[str, int], ...]

    @classmethod
    def from_process(cls, components: Mapping[str, int]) -> CodeVersion:
        """Describe this process's code. `components` has versions by `module:Class`."""
        return cls(pkgutil.resolve_name(VERSION_NAME), _hash_source(), tuple(sorted(components.items())))

    def describe_mismatch(self) -> str | None:
        """Return how the code of the calling process differs, or None if it is the same."""
        if (version := pkgutil.resolve_name(VERSION_NAME)) != self.version:
            return f"has rkhs-dask {version}, and this machine has {self.version}"
        if _hash_source() != self.source_digest:
            return f"has other source code for rkhs-dask {self.version} than this machine; install the same"
        for path, expected in self.components:
            try:
                if (actual := pkgutil.resolve_name(path).version) != expected:
                    return f"has version {actual} of {path}, and this machine has {expected}"
            except (ImportError, AttributeError) as error:
                return f"cannot import {path} ({error})"
        return None

    def check_process(self) -> None:
        """Raise `UserError` on a worker whose code differs."""
        if mismatch := self.describe_mismatch():
            raise UserError(f"a worker {mismatch}")


@cache
def _hash_source() -> str:
    root, hasher = Path(str(files("rkhs_dask"))), xxh3_128()
    for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
        hasher.update(f"{name}\0{(root / name).read_text('utf-8')}\0".encode())
    return hasher.hexdigest()
