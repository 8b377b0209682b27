"""The page's replay: one at a time, in the background, and kept only in this process's memory."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from django.db import connection

from ctxweb.replay import files, run
from ctxweb.replay.compare import Options
from ctxweb.replay.report import Report
from ctxweb.web.replay import stored

LOGS, STORED = "logs", "stored"

log = logging.getLogger(__name__)


@dataclass
class Run:
    source: str
    options: Options
    asked: dict[str, Any]  # the form, as it was filled in
    share: float = 0  # of the steps, that has been played
    report: Report | None = None
    failure: str = ""
    stopped: bool = False

    @property
    def is_under_way(self) -> bool:
        return not (self.report or self.failure or self.stopped)

    def progress(self, done: float, total: int) -> None:
        if self.stopped:
            raise run.Stopped
        self.share = min(done / max(total, 1), 1)

    def work(self) -> None:
        try:
            self.report = self.of_logs() if self.source == LOGS else self.of_sessions()
        except run.Stopped:
            self.stopped = True
        except Exception as error:
            log.exception("the replay failed")
            self.failure = repr(error)
        finally:
            connection.close()

    def of_logs(self) -> Report:
        return run.of_logs(files.usual_logs(os.environ, Path.home()), self.options, self.progress)

    def of_sessions(self) -> Report:
        sessions = list(stored.sessions_since(self.options.since))
        total = sum(session.step_count - 1 for session in sessions)
        scripts = stored.scripts_of(sessions, self.options)
        return run.of_scripts(scripts, total, self.options, self.progress)


latest: Run | None = None
starting = Lock()


def start(wanted: Run) -> None:
    """Does nothing while another is under way."""
    global latest
    with starting:
        if not (latest and latest.is_under_way):
            latest = wanted
            Thread(target=wanted.work, name="replay").start()
