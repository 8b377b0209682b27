"""Recall as an MCP server.

For one run, the session is fixed when the server starts, and no argument reaches another. A
connected agent has one entry in its configuration for all sessions, so each call is traced.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from django.db import DatabaseError, connection
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from ctxweb.recall import callers
from ctxweb.recall.answers import Recall, Refused
from ctxweb.recall.callers import WHICH
from ctxweb.store.models import Session

READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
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


def server_for(public_id: str) -> MCPServer:
    """The session is looked up at each call, since an agent starts its servers before it speaks."""
    server = MCPServer("ctxweb", version=version("ctxweb"), log_level=None)

    @server.tool(description=SEARCH, annotations=READ_ONLY, structured_output=False)
    def recall_search(query: str, within: str = "", skip: int = 0) -> str:
        with database():
            return search(callers.of_run(public_id), query, within, skip)

    @server.tool(description=READ, annotations=READ_ONLY, structured_output=False)
    def recall_read(handle: str, lines: str = "", column: int = 1) -> str:
        with database():
            return recall_of(callers.of_run(public_id)).read(handle, lines, column)

    return server


def server_for_any() -> MCPServer:
    server = MCPServer("ctxweb", version=version("ctxweb"), log_level=None)

    @server.tool(description=f"{SEARCH} {WHICH}", annotations=READ_ONLY, structured_output=False)
    def recall_search(
        call: Context, query: str, session: str = "", within: str = "", skip: int = 0
    ) -> str:
        with database():
            return search(meant(call, session), query, within, skip)

    @server.tool(description=f"{READ} {WHICH}", annotations=READ_ONLY, structured_output=False)
    def recall_read(
        call: Context, handle: str, session: str = "", lines: str = "", column: int = 1
    ) -> str:
        with database():
            return recall_of(meant(call, session)).read(handle, lines, column)

    return server


def meant(call: Context, session: str) -> Session:
    meta: dict[str, object] = dict(call.request_context.meta or {})
    return callers.of_connected(session.strip(), str(meta.get("threadId") or ""))


def recall_of(session: Session) -> Recall:
    return Recall(session, option=lambda name, value: f"{name}={value}")


def search(session: Session, query: str, within: str, skip: int) -> str:
    recall = recall_of(session)
    if within:
        return recall.search_within(within, query, skip)
    return recall.read(query) if recall.by_handle(query) else recall.search(query, skip)


@contextmanager
def database() -> Iterator[None]:
    try:
        yield
    except (Refused, DatabaseError) as error:
        raise ToolError(str(error)) from error
    finally:
        connection.close()
