"""All that the fixtures know of the server's insides."""

from ctxweb.store import sessions
from ctxweb.store.models import Compaction


def wait_for_every_write(monkeypatch):
    """However loaded the machine, a step or a page sees all that the steps before it found out."""
    monkeypatch.setattr("ctxweb.server.PAGE_WAIT_SECONDS", 30)
    monkeypatch.setattr("ctxweb.worker.loop.SECONDS_TO_FINISH", 0)
    monkeypatch.setattr("ctxweb.proxy.writes.DISCOVERY_WAIT_SECONDS", 20)


def application_of(server):
    return server._uvicorn.config.app


async def store_steps(application):
    await application.catch_up()


async def wake_worker(application):
    application.services.worker.wake()


def is_compacting(session_id):
    jobs = Compaction.objects.filter(state__in=Compaction.UNDER_WAY)
    return jobs.exists() and jobs.filter(session=sessions.find(session_id)).exists()
