"""Recall as an MCP server.

For one run, the session is fixed when the server starts, and no argument reaches another. A
connected agent has one entry in its configuration for all sessions, so there each call names one.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

from django.db import DatabaseError, connection
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from ctxweb.recall.answers import Recall, Refused
from ctxweb.store import sessions
from ctxweb.store.models import Session

READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
LONG_STEP = timedelta(minutes=2)
STORING_SECONDS, POLL_SECONDS = 3.0, 0.05
# Every request carries these, so they are short.
SEARCH = (
    "Search this conversation's full history, including what was summarised or pruned out of "
    "your context. The query is plain text (a path, an identifier, an error message, a few "
    "words), not a pattern. Gives matching lines and a handle for each text. "
    "`within`: a handle, to list every matching line of that text. `skip`: for the next page."
)
READ = (
    "Read a text from this conversation's history by its handle, from a pruning marker or "
    "recall_search. `lines`: a range such as 120-180. `column`: where to start in a very long line."
)
SESSION = " `session`: the id that follows --session in the checkpoint or the marker."


def server_for(public_id: str) -> MCPServer:
    server = MCPServer("ctxweb", version=version("ctxweb"), log_level=None)

    @server.tool(description=SEARCH, annotations=READ_ONLY, structured_output=False)
    def recall_search(query: str, within: str = "", skip: int = 0) -> str:
        return search(public_id, query, within, skip)

    @server.tool(description=READ, annotations=READ_ONLY, structured_output=False)
    def recall_read(handle: str, lines: str = "", column: int = 1) -> str:
        return read(public_id, handle, lines, column)

    return server


def server_for_any() -> MCPServer:
    server = MCPServer("ctxweb", version=version("ctxweb"), log_level=None)

    @server.tool(description=SEARCH + SESSION, annotations=READ_ONLY, structured_output=False)
    def recall_search(
        call: Context, query: str, session: str = "", within: str = "", skip: int = 0
    ) -> str:
        public_id, caveat = meant(call, session)
        return search(public_id, query, within, skip) + caveat

    @server.tool(description=READ + SESSION, annotations=READ_ONLY, structured_output=False)
    def recall_read(
        call: Context, handle: str, session: str = "", lines: str = "", column: int = 1
    ) -> str:
        public_id, caveat = meant(call, session)
        return read(public_id, handle, lines, column) + caveat

    return server


def meant(call: Context, session: str) -> tuple[str, str]:
    """The session that a call is about, and a caveat for the answer if that is a guess."""
    meta: dict[str, object] = dict(call.request_context.meta or {})
    if named := session.strip() or meta.get("threadId"):  # Codex names its thread with each call
        return str(named), ""
    with database():
        guess = likeliest_caller(os.environ.get("CLAUDE_CODE_SESSION_ID", ""), str(Path.cwd()))
    if guess is None:
        raise ToolError(f"this call needs{SESSION}")
    caveat = f"(From session {guess.public_id}. If yours is another, give it as `session`.)"
    return guess.public_id, f"\n{caveat}"


def likeliest_caller(id_at_start: str, workspace: str) -> Session | None:
    """A call follows a step, so its session has just been active in the agent's folder.

    Claude Code tells its servers an id, which parts two sessions that work side by side. But that
    id is out of date after --continue, /resume and /clear.
    """
    told = sessions.find(id_at_start)
    latest = Session.objects.filter(workspace=workspace).order_by("-active_at").first()
    if told and (latest is None or latest.active_at - told.active_at < LONG_STEP):
        return told
    return (latest.parent or latest) if latest and latest.subagent else latest


def search(public_id: str, query: str, within: str, skip: int) -> str:
    with recall_for(public_id) as recall:
        if within:
            return recall.search_within(within, query, skip)
        return recall.read(query) if recall.by_handle(query) else recall.search(query, skip)


def read(public_id: str, handle: str, lines: str, column: int) -> str:
    with recall_for(public_id) as recall:
        return recall.read(handle, lines, column)


@contextmanager
def recall_for(public_id: str) -> Iterator[Recall]:
    """Looks the session up at each call, because an agent starts its servers before it speaks."""
    with database():
        session = once_stored(public_id)
        if session is None:
            raise Refused(f"ctxweb has stored nothing of this conversation yet ({public_id:.200})")
        yield Recall(session, option=lambda name, value: f"{name}={value}")


@contextmanager
def database() -> Iterator[None]:
    try:
        yield
    except (Refused, DatabaseError) as error:
        raise ToolError(str(error)) from error
    finally:
        connection.close()


def once_stored(public_id: str) -> Session | None:
    """A resumed launch's id is stored with its first step, which may be after that step's call."""
    deadline = time.monotonic() + STORING_SECONDS
    while (session := speaking_as(public_id)) is None and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return session


def speaking_as(public_id: str) -> Session | None:
    """After /clear, an agent keeps its servers but goes on in a new thread under the same id."""
    named = sessions.to_recall(public_id)
    if named is None:
        return None
    threads = Session.objects.filter(given_id=public_id, subagent=False)
    return max([named, *threads], key=lambda session: session.active_at)
