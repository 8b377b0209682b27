"""What a server says of its sessions, for `run` and `status` to pass on."""

from typing import Any

from ctxweb.agents.setup import CannotConnect
from ctxweb.takeover import server

LADDER_OFF = "Tiered compaction is off, so only the stock policy compacts."


def ask(server_url: str, path: str, **query: object) -> Any:
    """None where it knows no such session."""
    answer = server.call(server_url, "GET", path, params=query)
    if answer.is_server_error:
        raise CannotConnect(f"the server at {server_url} answers {answer.status_code}")
    return answer.json() if answer.is_success else None


def session(server_url: str, any_id: str, latest: bool = False) -> dict[str, Any] | None:
    """`latest`: the conversation that its launch went on in, as after /clear."""
    answer = ask(server_url, "/api/rich-indexing/state", sessionId=any_id, latest=latest)
    return answer["state"]["session"] if answer else None


def sessions(server_url: str, workspace: str = "") -> list[dict[str, Any]]:
    """The most recently active first."""
    answer = ask(server_url, "/api/sessions", workspace=workspace)
    return answer["sessions"] if answer else []
