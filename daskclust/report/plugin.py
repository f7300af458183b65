"""The part of the dashboard page that lives in the scheduler."""

import re
import time
from contextlib import suppress
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from tornado.web import RequestHandler

from daskclust.report.curves import descent
from daskclust.report.html import render
from daskclust.report.status import Snapshot

TOPIC = "daskclust-status"
_MOST_RUNS = 8
# A client reports twice a second; one that is silent this long has probably been killed.
_SILENCE = 15.0


class Page(SchedulerPlugin):
    """Keeps the latest snapshot of each recent run, and serves them at ``/daskclust``."""

    name = "daskclust-page"
    idempotent = True

    def __init__(self) -> None:
        self.runs: dict[str, Snapshot] = {}

    async def start(self, scheduler: Scheduler) -> None:
        panels = scheduler.http_application.applications
        prefix = re.escape(panels[0].prefix) if panels else ""
        route = (rf"{prefix}/daskclust(/runs)?", _Handler, {"page": self})
        scheduler.http_application.add_handlers(".*", [route])
        # The link in Dask's own menu is a convenience that the page works without.
        with suppress(ImportError, KeyError):
            from distributed.dashboard.scheduler import template_variables

            template_variables(scheduler)["pages"].append("daskclust")

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == TOPIC:
            self.runs[msg["id"]] = msg | {"heard": time.monotonic()}
            if len(self.runs) > _MOST_RUNS:
                del self.runs[min(self.runs, key=lambda run: self.runs[run]["heard"])]

    def views(self) -> list[Snapshot]:
        """The runs, newest first, each with its current phase and the plot of its latest curve."""
        views = []
        for run in reversed(self.runs.values()):
            silent = run["state"] == "running" and time.monotonic() - run["heard"] > _SILENCE
            passes = [phase for phase in run["phases"] if phase["passes"]]
            falling = [phase for phase in run["phases"] if phase["curve"]]
            last = falling[-1] if falling else None
            extra = {
                "state": "silent" if silent else run["state"],
                "current": max(reversed(passes), key=lambda phase: phase["running"], default=None),
                "falling": last,
                "plot": last and descent(last["curve"], last["measure"], last["name"]),
            }
            views.append(run | extra)
        return views


class _Handler(RequestHandler):
    def initialize(self, page: Page) -> None:
        self.page = page

    def get(self, part: str | None) -> None:
        self.set_header("Cache-Control", "no-store")
        self.write(render("runs.html" if part else "live.html", runs=self.page.views()))
