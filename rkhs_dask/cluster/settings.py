"""The `[cluster]` table of the config. docs/clusters.md explains each key."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from rkhs_dask.settings import Count, Positive, Settings


def _shaped(pattern: str, shape: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"should be {shape}")
        return text

    return AfterValidator(check)


Word = Annotated[str, _shaped(r"[\w.,:@/+-]+", "one word")]
Line = Annotated[str, _shaped(r".+", "one line")]
Address = Annotated[str, _shaped(r"((tcp|tls)://)?[\w.:\[\]-]+:\d+", "tcp://HOST:PORT or tls://HOST:PORT")]
Size = Annotated[str, _shaped(r"[1-9]\d*(\.\d+)? ?[MGT]i?B", 'a size such as "4GB"')]
Duration = Annotated[str, _shaped(r"(?!0+:00:)\d+:[0-5]\d:[0-5]\d", '"HH:MM:SS", and a minute or more')]


class Cluster(Settings):
    """Which cluster to start or join, and how."""

    kind: Literal["local", "slurm", "pbs", "sge", "lsf"] = "local"
    scheduler: Address | None = None
    """The address of a scheduler to join. If it is set, `kind` is ignored."""
    workers: Count | None = None
    wait: Positive | None = None
    dashboard_port: Annotated[int, Field(ge=0, le=65_535)] = 8787
    performance_report: bool = False

    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None

    cores: Count = 1
    memory: Size = "4GB"
    walltime: Duration = "04:00:00"
    queue: Word | None = None
    account: Word | None = None
    interface: Word | None = None
    directives: tuple[Line, ...] = ()
    prologue: tuple[str, ...] = ()
    tls: bool = True

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.tls_ca) != bool(self.tls_cert) or (self.tls_key and not self.tls_cert):
            raise ValueError("give tls_ca and tls_cert, and tls_key unless the certificate's file holds it")
        if self.tls_ca and self.scheduler and self.scheduler.startswith("tcp://"):
            raise ValueError("with TLS files, the scheduler's address starts with tls://")
        if self.is_batch and self.workers and self.workers < self.cores:
            raise ValueError(f"workers = {self.workers} is less than one job of cores = {self.cores}")
        return self

    @property
    def is_local(self) -> bool:
        """Whether the run starts workers on this machine."""
        return self.kind == "local" and not self.scheduler

    @property
    def is_batch(self) -> bool:
        """Whether the run submits workers to a batch system."""
        return self.kind != "local" and not self.scheduler

    @property
    def timeout(self) -> float:
        """Seconds to wait for a scheduler, or without any worker, before giving up."""
        return self.wait or (86_400 if self.is_batch else 60)
