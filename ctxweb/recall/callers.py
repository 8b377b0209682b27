"""Which session a call of the recall tools is about. The model's word alone is never enough."""

import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from ctxweb.recall.answers import Refused
from ctxweb.store import sessions
from ctxweb.store.models import Session
from ctxweb.store.projects import shareable_with

Found = TypeVar("Found")

AT_WORK = timedelta(minutes=10)
STORING_SECONDS, POLL_SECONDS = 3.0, 0.05
WHICH = "`session`: the id that follows --session in the checkpoint or the marker."


def of_run(public_id: str) -> Session:
    """After /clear, an agent keeps its servers but goes on in a new thread under the same id."""
    named = once_stored(lambda: sessions.to_recall(public_id))
    threads = Session.objects.filter(given_id=public_id, subagent=False)
    return max([named, *threads], key=lambda session: session.active_at)


def of_connected(named: str, thread: str) -> tuple[Session, Session]:
    """The session to read, and the caller.

    `named` is the model's word, and `thread` the agent's: Codex gives it with each call.
    """
    own = once_stored(lambda: sessions.find(thread)) if thread else None
    workspace = own.workspace if own and own.workspace != "default" else str(Path.cwd())
    found = sessions.to_recall(named)
    if named and (found is None or (found != own and found.workspace != workspace)):
        raise Refused(f"this workspace has no session {named:.200}")
    possible = [own] if own else once_stored(lambda: at_work_in(workspace))
    if found and (found in possible or root_of(found) in possible):
        return found, found
    if len(possible) > 1:
        raise Refused(f"several sessions are at work here, so this call needs {WHICH}")
    [caller] = possible
    if found and not Session.objects.filter(shareable_with(caller.provider), pk=found.pk).exists():
        raise Refused(f"session {named} is private")
    return found or caller, caller


def at_work_in(workspace: str) -> list[Session] | None:
    """A call follows a step, so its session has just been active, or one of its subagents.

    The id that Claude Code tells its servers does not settle it: it is out of date after /clear.
    """
    here = Session.objects.filter(workspace=workspace).order_by("active_at")
    if (latest := here.last()) is None:
        return None
    recent = here.filter(active_at__gt=latest.active_at - AT_WORK)
    return list({root_of(session) for session in recent})


def root_of(session: Session) -> Session:
    return root_of(session.parent) if session.subagent and session.parent else session


def once_stored(find: Callable[[], Found | None]) -> Found:
    """A step is stored after its reply, so the call that the reply makes may come first."""
    deadline = time.monotonic() + STORING_SECONDS
    while (found := find()) is None:
        if time.monotonic() > deadline:
            raise Refused("ctxweb has stored nothing of this conversation yet")
        time.sleep(POLL_SECONDS)
    return found
