"""Where each agent stands, and the commands to copy."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ctxweb import agents
from ctxweb.agents.setup import CannotConnect
from ctxweb.store.models import Session
from ctxweb.takeover import record
from ctxweb.takeover.files import read_document, user_setup
from ctxweb.takeover.routing import DEFAULT_URL, Router

State = Literal["not connected", "pending restart", "active"]


@dataclass(frozen=True)
class Status:
    name: str
    label: str
    state: State
    recipe: str
    files: list[Path]  # that `connect` has written, or would


def statuses(server_url: str) -> list[Status]:
    setup = user_setup()
    return [
        Status(
            name=agent.name,
            label=agent.label,
            state=state_of(agent.name),
            recipe=shlex.join(["ctxweb", "run", *url_option(server_url), agent.name]),
            files=[agent.configuration(setup)],
        )
        for agent in agents.KNOWN
    ]


def state_of(agent_name: str) -> State:
    if agents.named(agent_name) is agents.UNKNOWN:
        return "not connected"
    try:
        written = record.load(agent_name)
    except CannotConnect:
        return "not connected"
    if not written or taken_out_by_hand(written):
        return "not connected"
    seen = Session.objects.filter(
        agent=agent_name, step_count__gt=0, active_at__gte=written.written_at
    )
    return "active" if seen.exists() else "pending restart"


def taken_out_by_hand(written: record.Record) -> bool:
    try:
        document = read_document(Path(written.path))
    except CannotConnect:
        return False  # half edited; release says where
    return bool(written.patch.changes) and not written.patch.in_force(document)


def start_command(
    agent_name: str, session_id: str, workspace: str, server_url: str = DEFAULT_URL
) -> str:
    """Starts an agent in a session that was made for it. An unknown agent gets the base URL."""
    if agents.named(agent_name) is agents.UNKNOWN:
        prefix = Router(server_url.rstrip("/"), workspace=workspace, session=session_id)
        return f"export OPENAI_BASE_URL={shlex.quote(prefix.url_of('openai') + '/v1')}"
    options = [*option("--session", session_id), *option("--workspace", workspace)]
    return shlex.join(["ctxweb", "run", *url_option(server_url), *options, agent_name])


def option(name: str, value: str) -> list[str]:
    return [f"{name}={value}"] if value.startswith("-") else [name, value]


def url_option(server_url: str) -> list[str]:
    url = server_url.rstrip("/")
    return [] if url in (DEFAULT_URL, "http://localhost:8787") else ["--url", url]
