"""Recall as an MCP server.

For one run, the session is fixed when the server starts, and no argument reaches beyond its
project. A connected agent has one server for all its sessions, so each call is traced.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Literal

from django.db import DatabaseError, connection
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from ctxweb.core.errors import Refused
from ctxweb.recall import which_session
from ctxweb.recall.answers import Recall
from ctxweb.recall.which_session import WHICH
from ctxweb.store import projects
from ctxweb.store.models import Session

Scope = Literal["session", "project"]

READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
# Every request carries these, so they are short.
SEARCH = (
    "Search this conversation's full history, including what was summarised or pruned out of "
    "your context. The query is plain text (a path, an identifier, an error message, a few "
    "words), not a pattern. Gives matching lines and a handle for each text. "
    "`scope`: project, to search the project's other conversations too. "
    "`within`: a handle, to list every matching line of that text. `skip`: for the next page."
)
READ = (
    "Read a text from this conversation's history by its handle, from a pruning marker or "
    "recall_search. `lines`: a range such as 120-180. `column`: where to start in a very long line."
)


def server_for(public_id: str) -> MCPServer:
    """The session is looked up at each call, since an agent starts its servers before it speaks."""
    server = MCPServer("ctxweb", version=version("ctxweb"), log_level=None)

    @server.tool(description=SEARCH, annotations=READ_ONLY, structured_output=False)
    def recall_search(query: str, scope: Scope = "session", within: str = "", skip: int = 0) -> str:
        with database():
            return search(recall_of(which_session.of_run(public_id)), query, scope, within, skip)

    @server.tool(description=READ, annotations=READ_ONLY, structured_output=False)
    def recall_read(handle: str, lines: str = "", column: int = 1) -> str:
        with database():
            return recall_of(which_session.of_run(public_id)).read(handle, lines, column)

    return server


def server_for_any() -> MCPServer:
    server = MCPServer("ctxweb", version=version("ctxweb"), log_level=None)

    @server.tool(description=f"{SEARCH} {WHICH}", annotations=READ_ONLY, structured_output=False)
    def recall_search(
        call: Context,
        query: str,
        scope: Scope = "session",
        session: str = "",
        within: str = "",
        skip: int = 0,
    ) -> str:
        with database():
            return search(meant(call, session), query, scope, within, skip)

    @server.tool(description=f"{READ} {WHICH}", annotations=READ_ONLY, structured_output=False)
    def recall_read(
        call: Context, handle: str, session: str = "", lines: str = "", column: int = 1
    ) -> str:
        with database():
            return meant(call, session).read(handle, lines, column)

    return server


def meant(call: Context, session: str) -> Recall:
    meta: dict[str, object] = dict(call.request_context.meta or {})
    return recall_of(*which_session.of_connected(session.strip(), str(meta.get("threadId") or "")))


def recall_of(session: Session, caller: Session | None = None) -> Recall:
    project, is_own = projects.open_to(caller or session), caller in (None, session)
    return Recall(lambda name, value: f"{name}={value}", session, project, is_own)


def search(recall: Recall, query: str, scope: Scope, within: str, skip: int) -> str:
    if within:
        return recall.search_within(within, query, skip)
    if recall.by_handle(query):
        return recall.read(query)
    if scope == "session":
        return recall.search(query, skip)
    if not recall.project.exists():
        raise Refused("this conversation is in no project, so only it can be searched")
    return recall.search_project(query, skip)


@contextmanager
def database() -> Iterator[None]:
    try:
        yield
    except (Refused, DatabaseError) as error:
        raise ToolError(str(error)) from error
    finally:
        connection.close()
