"""Where each agent stands, and the commands to copy."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ctxweb import agents
from ctxweb.agents.base import Agent
from ctxweb.agents.setup import CannotConnect
from ctxweb.store.models import Session
from ctxweb.takeover import addresses, record
from ctxweb.takeover.addresses import Address
from ctxweb.takeover.files import read_document, user_setup
from ctxweb.takeover.routing import DEFAULT_URL, Router
from ctxweb.takeover.settings import Stored

State = Literal["not connected", "pending restart", "active", "cut off"]


@dataclass(frozen=True)
class Status:
    name: str
    label: str
    state: State
    recipe: str
    files: list[Path]  # that `connect` has written, or would


def statuses(server_url: str) -> list[Status]:
    return [
        Status(
            name=agent.name,
            label=agent.label,
            state=state_of(agent.name),
            recipe=shlex.join(["ctxweb", "run", *url_option(server_url), agent.name]),
            files=files_of(agent),
        )
        for agent in agents.KNOWN
    ]


def files_of(agent: Agent) -> list[Path]:
    """The record knows best: the server need not have the variable that moved a file."""
    if written := record_in_force(agent.name):
        return [Path(file.path) for file in written.files]
    return [agent.configuration(user_setup())]


def state_of(agent_name: str) -> State:
    if agents.named(agent_name) is agents.UNKNOWN or not (written := record_in_force(agent_name)):
        return "not connected"
    if local_providers(written) - Stored().base_urls().keys():
        return "cut off"
    seen = Session.objects.filter(
        agent=agent_name, step_count__gt=0, active_at__gte=written.written_at
    )
    return "active" if seen.exists() else "pending restart"


def record_in_force(agent_name: str) -> record.Record | None:
    try:
        written = record.load(agent_name)
    except CannotConnect:
        return None
    return None if not written or taken_out_by_hand(written) else written


def taken_out_by_hand(written: record.Record) -> bool:
    try:
        return not addresses.within(read_document(Path(written.path)))
    except CannotConnect:
        return False  # half edited; release says where


def addresses_of(written: record.Record) -> list[Address]:
    """Where the agent's file sends it now."""
    with suppress(CannotConnect):
        found = addresses.within(read_document(Path(written.path)))
        ours = {change.key for change in written.patch.changes}
        # Another gateway's address may look like ctxweb's.
        return [found[key] for key in found if key in ours] or list(found.values())
    return []


def local_providers(written: record.Record) -> set[str]:
    """A server elsewhere has settings of its own."""
    return {each.provider for each in addresses_of(written) if addresses.is_local(each.server)}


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
