"""Which session a call of the recall tools is about. The model's word alone is never enough."""

import re
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from ctxweb.core.errors import Refused
from ctxweb.core.messages import Kind
from ctxweb.store import originals, sessions
from ctxweb.store.models import Session
from ctxweb.store.projects import shareable_with

Found = TypeVar("Found")

TOOL = re.compile("recall_(?:search|read)")
AT_WORK = timedelta(minutes=10)
STORING_SECONDS, POLL_SECONDS = 3.0, 0.05
WHICH = "`session`: the id that follows --session in the checkpoint or the marker."


def of_run(public_id: str) -> Session:
    return sessions.latest_of_launch(once_stored(lambda: sessions.to_recall(public_id)), public_id)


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
    """Those that have just been active, narrowed to those whose last reply calls recall.

    The id that Claude Code tells its servers does not settle it: it is out of date after /clear.
    """
    here = Session.objects.filter(workspace=workspace).order_by("active_at")
    if (latest := here.last()) is None:
        return None
    recent = list(here.filter(active_at__gt=latest.active_at - AT_WORK))
    return list({root_of(each) for each in list(filter(awaits_recall, recent)) or recent})


def awaits_recall(session: Session) -> bool:
    parts = (part for message in originals.last_reply(session.pk) for part in message.parts)
    return any(part.kind is Kind.CALL and TOOL.search(part.name + part.text) for part in parts)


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
