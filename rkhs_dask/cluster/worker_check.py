"""Checking the scheduler and the workers of a cluster that this process did not start."""

import asyncio
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from distributed import Client

from rkhs_dask.cluster.code_check import VERSION_NAME
from rkhs_dask.errors import Problems, UserError

ANSWER_SECONDS = 300
Check = Callable[[], str | None]
"""Runs on a worker, and returns what the worker lacks, or None."""
_GET_VERSION = (pkgutil.resolve_name, VERSION_NAME)
"""A call that a process without this package can receive."""


def check_scheduler(client: Client) -> None:
    """Raise `UserError` unless the scheduler, which unpickles the tasks, has this version of the package."""
    try:
        version = client.run_on_scheduler(*_GET_VERSION)
    except ImportError as error:
        version = error
    if mismatch := _describe_version(version):
        raise UserError(f"the scheduler {client.scheduler.address} {mismatch}")


def admit_workers(client: Client, checks: Sequence[Check], workers: list[str]) -> list[str]:
    """Raise `Problems` if any of `workers` fails `checks`. Return the addresses of those that answered."""
    versions = _call_workers(client, workers, *_GET_VERSION)
    mismatches = {worker: _describe_version(version) for worker, version in versions.items()}
    matching = [worker for worker, mismatch in mismatches.items() if not mismatch]
    failures = _call_workers(client, matching, _run_checks, checks)
    if lines := _format_failures(mismatches | failures):
        raise Problems(["some workers cannot take part:", *lines])
    return list(failures)


def list_failures(client: Client, checks: Sequence[Check]) -> list[str]:
    """Run `checks` on all workers, and return a line for each distinct failure."""
    return _format_failures(_call_workers(client, None, _run_checks, checks))


def _call_workers(client: Client, workers: list[str] | None, *call: Any) -> dict[str, Any]:
    """Return the results by address. Workers that leave meanwhile give none."""
    if workers == []:
        return {}
    try:
        results = client.run(*call, workers=workers, on_error="return", callback_timeout=ANSWER_SECONDS)
    except TimeoutError:
        raise UserError(f"workers took over {ANSWER_SECONDS} s to open the store and the audio") from None
    return {worker: result for worker, result in results.items() if not isinstance(result, OSError)}


async def _run_checks(checks: Sequence[Check]) -> str:
    """The checks run in a thread, so that the worker goes on answering the scheduler."""
    return "; and ".join(filter(None, await asyncio.to_thread(lambda: [check() for check in checks])))


def _describe_version(version: Any) -> str | None:
    expected = pkgutil.resolve_name(VERSION_NAME)
    if isinstance(version, Exception):
        return f"cannot import rkhs_dask ({version}); install rkhs-dask {expected} there"
    return None if version == expected else f"has rkhs-dask {version}, and this machine has {expected}"


def _format_failures(failures: Mapping[str, Any]) -> list[str]:
    workers_by_failure = defaultdict(list)
    for worker, failure in sorted(failures.items()):
        if failure:
            workers_by_failure[str(failure)].append(worker)
    return [
        f"worker {', '.join(workers[:4])}{f' and {len(workers) - 4} more' * (len(workers) > 4)}: {failure}"
        for failure, workers in workers_by_failure.items()
    ]
