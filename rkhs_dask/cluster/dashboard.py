"""The scheduler's side of the job page. Jobs put their HTML in its metadata, and a plugin serves it."""

import time
from importlib.resources import files
from typing import Any

from distributed import Client, Scheduler, SchedulerPlugin
from tornado import web

JOBS, LAST_VISIT = "rkhs-dask-jobs", "rkhs-dask-last-visit"
"""Keys of the scheduler's metadata."""
_JOBS_SHOWN = 10


def add_job_page(client: Client) -> str:
    """Add the job page to the scheduler's dashboard, unless it is there, and return its URL."""
    client.register_plugin(_Plugin())
    host, port = client.run_on_scheduler(_http_address)
    if host == "127.0.0.1":
        return f"http://{host}:{port}/job"
    return f"{client.dashboard_link.removesuffix('status')}job"


def _http_address(dask_scheduler: Scheduler) -> tuple[str, int]:
    return dask_scheduler.http_server.address, dask_scheduler.http_server.port


class _Plugin(SchedulerPlugin):
    name, idempotent = "rkhs-dask-job-page", True

    async def start(self, scheduler: Scheduler) -> None:
        scheduler.http_application.add_handlers(".*", [(r"(?:/.*)?/job", _Page, {"scheduler": scheduler})])
        for bokeh_server in scheduler.http_application.applications:  # none without a dashboard
            from bokeh.application.handlers import FunctionHandler

            for page in getattr(bokeh_server, "applications", {}).values():
                page.application.add(FunctionHandler(_add_tab))


def _add_tab(document: Any) -> None:
    document.template_variables["pages"] = ["job", *document.template_variables.get("pages", [])]


class _Page(web.RequestHandler):
    def initialize(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def get(self) -> None:
        self._scheduler.set_metadata([LAST_VISIT], time.time())
        jobs = list(self._scheduler.get_metadata([JOBS], {}).values())[-_JOBS_SHOWN:]
        frame = (files("rkhs_dask.cluster") / "templates/page.html").read_text(encoding="utf-8")
        self.write(frame.replace("<!-- jobs -->", "".join(reversed(jobs))))
