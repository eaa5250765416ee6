"""Workers as jobs of SLURM, PBS, SGE or LSF, through dask-jobqueue. The scheduler runs in this process."""

import logging
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dask.utils import parse_bytes
from distributed import Security, SpecCluster
from distributed.core import Status

from rkhs_dask.cluster import tls
from rkhs_dask.cluster.local import WORKER_ENVIRONMENT
from rkhs_dask.cluster.scaling import Scaling
from rkhs_dask.cluster.scheduler import scheduler_options
from rkhs_dask.cluster.settings import Cluster
from rkhs_dask.errors import UserError

DEFAULT_WORKERS = 16

log = logging.getLogger("rkhs_dask")


@contextmanager
def batch_cluster(settings: Cluster, logs: Path) -> Iterator[tuple[SpecCluster, Callable[[], None]]]:
    """Start a scheduler and queue jobs. Yield the cluster, and a check that raises if jobs keep failing."""
    kind = getattr(_import_jobqueue(), f"{settings.kind.upper()}Cluster")
    if not shutil.which(command := kind.job_cls.submit_command):
        raise UserError(
            f"`{command}` is not on the PATH; run on a submit host of {settings.kind.upper()}, "
            "or on this machine with `changes=cluster.kind=local`"
        )
    logs.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        security = None
        if settings.tls:
            security = _keys(Path(stack.enter_context(TemporaryDirectory(prefix="keys-", dir=logs))))
        else:
            log.warning("cluster.tls is off: anyone who reaches this machine can run code as you")
        jobs = max(1, (settings.workers or DEFAULT_WORKERS) // settings.cores)
        with scheduler_options(settings) as options:
            try:
                cluster = kind(
                    job_cls=_job_class(kind.job_cls, logs),
                    name="rkhs-dask",
                    security=security,
                    interface=settings.interface,
                    scheduler_options=options,
                    silence_logs=logging.CRITICAL,
                    **_job_options(settings),
                )
            except (RuntimeError, ValueError) as error:
                raise UserError(f"cannot start the scheduler: {error}") from None
            stack.enter_context(cluster)
            scaling = cluster.adapt(Scaling, minimum_jobs=1, maximum_jobs=jobs, settings=settings)
        yield cluster, scaling.check


def _import_jobqueue() -> Any:
    """Import dask-jobqueue, and take back the handler that it installs: Ctrl-C would exit with status 0."""
    before = signal.getsignal(signal.SIGINT)
    try:
        import dask_jobqueue
    except ImportError as error:
        raise UserError(f"a batch cluster needs {error.name}: pip install 'rkhs-dask[jobqueue]'") from None
    except ValueError:  # only the main thread may install a handler
        raise UserError("to start a batch cluster in a thread, import dask_jobqueue beforehand") from None
    except SystemExit:  # its handler ran
        raise KeyboardInterrupt from None
    finally:
        if signal.getsignal(signal.SIGINT) is not before:
            signal.signal(signal.SIGINT, before)
    return dask_jobqueue


def _keys(folder: Path) -> Security:
    """Make a key for this run alone, in a file that only the user can read."""
    made, path = Security.temporary(), folder / "run.pem"
    path.touch(0o600)
    path.write_text(made.tls_worker_cert + made.tls_worker_key)
    roles = [f"tls_{role}_{part}" for role in ("client", "scheduler", "worker") for part in ("cert", "key")]
    return Security(require_encryption=True, **dict.fromkeys(["tls_ca_file", *roles], str(path)))


def _job_options(settings: Cluster) -> dict[str, Any]:
    hours, minutes, seconds = map(int, settings.walltime.split(":"))
    walltime = hours * 3600 + minutes * 60 + seconds
    margin = min(walltime // 6, 300)  # to hand over in good order before the job is killed
    arguments = ["--lifetime", f"{walltime - margin}s", "--lifetime-stagger", f"{margin // 4}s"]
    exports = [f"export {name}={value}" for name, value in WORKER_ENVIRONMENT.items()]
    exports.append("export DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False")  # as on a local cluster
    # SGE and PBS would run the script in the queue's or the user's shell, whatever its first line says.
    shell = ["-S /bin/bash"] if settings.kind in ("sge", "pbs") else []
    return {
        "job_name": "rkhs-dask",
        "cores": settings.cores,
        "processes": settings.cores,
        "memory": parse_bytes(settings.memory) * settings.cores,
        "walltime": f"{hours}:{minutes:02}" if settings.kind == "lsf" else settings.walltime,
        "queue": settings.queue,
        "account" if settings.kind in ("slurm", "pbs") else "project": settings.account,
        "python": shlex.quote(sys.executable),
        "worker_extra_args": [*arguments, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        # The script opens its own log, since directives have no common way to quote a path.
        "job_extra_directives": [*shell, "-o /dev/null", "-e /dev/null", *settings.directives],
        "job_script_prologue": [*exports, *settings.prologue],
    }


def _job_class(base: Any, logs: Path) -> type:
    class Job(base):
        """A batch job that writes its own log, and records a refused submission."""

        refusal: str | None = None
        """What the submit command said, if it failed."""
        remote_cluster: str | None = None
        """The SLURM cluster that took the job, where that is not the default one."""

        def __init__(self, scheduler: str, name: str, security: Security | None, **options: Any) -> None:
            self.log = logs / f"{name}.log"
            redirect = f"exec >>{shlex.quote(str(self.log))} 2>&1"
            options["job_script_prologue"] = [redirect, *options["job_script_prologue"]]
            if security:  # dask-jobqueue would not quote the path
                path = shlex.quote(security.get_tls_config_for_role("worker")["cert"])
                files = [f"--tls-{part} {path}" for part in ("ca-file", "cert", "key")]
                options["worker_extra_args"] = [
                    *options["worker_extra_args"],
                    *files,
                    f"--preload {tls.__name__}",
                    f"--preload-nanny {tls.__name__}",
                ]
            super().__init__(scheduler, name, **options)

        async def _submit_job(self, script: str) -> str:
            if getattr(self, "use_stdin", False):  # dask-jobqueue would discard what LSF's bsub says
                return str(await self._call([f"{self.submit_command} < {shlex.quote(script)}"], shell=True))
            answer = str(await super()._submit_job(script))
            if found := re.search(r" on cluster (\S+)", answer):
                self.remote_cluster = found[1]
                self.cancel_command = f"{base.cancel_command} --clusters={shlex.quote(found[1])}"
            return answer

        async def start(self) -> None:
            """Submit the job."""
            try:
                await super().start()
            except (RuntimeError, ValueError, OSError) as error:
                said = str(error).rpartition("stdout:")[2].replace("stderr:", "")
                self.refusal = " ".join(said.split() or str(error).split())
                self.status = Status.running  # until `Scaling` removes it

    return Job
