"""Checks the server, and the address that each connected agent really has."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from django.db import DatabaseError
from django.utils import timezone

from ctxweb import agents, takeover
from ctxweb.agents.base import Agent
from ctxweb.agents.setup import CannotConnect
from ctxweb.core.config import InvalidSettings
from ctxweb.management.findings import Finding
from ctxweb.management.statusline import failures
from ctxweb.takeover import reports, server, service, status, unrecorded
from ctxweb.takeover.addresses import Address, is_local
from ctxweb.takeover.connection import caveats_here
from ctxweb.takeover.settings import Served

RECENT = timedelta(hours=12)


def examine(server_url: str, database_up: bool) -> Iterator[Finding]:
    yield server_at(server_url)
    yield from connected_agents(database_up)


def server_at(url: str) -> Finding:
    try:
        server.settings_at(url)
    except server.Down as error:
        if not is_local(url):
            return Finding("problem", sentence(error), "Check the address.")
        return Finding("note", f"No server runs at {url}.", "`ctxweb serve` or `run` starts one.")
    except server.Taken as error:
        remedy = "Stop that program, or give `ctxweb serve` another --port."
        return Finding("problem", sentence(error), remedy)
    except server.Locked as error:
        return Finding("note", sentence(error))
    except CannotConnect as error:
        return Finding("problem", sentence(error), "If it is ctxweb, its log says more.")
    return Finding("ok", f"The server answers at {url}.")


def compaction_at(url: str) -> Iterator[Finding]:
    if not Served(url).ladder_is_on():
        yield Finding("note", reports.LADDER_OFF, f"Switch it on at {url}/settings")
    for session in reports.sessions(url):
        is_recent = timezone.now() - datetime.fromisoformat(session["activeAt"]) < RECENT
        if is_recent and (failed := session.get("failedSummaries")):
            text = f"In session {session['id']}, {failures(failed)}."
            yield Finding("problem", text, "`ctxweb doctor` and the session's page say why.")


def connected_agents(database_up: bool) -> Iterator[Finding]:
    local: list[str] = []
    for agent in agents.KNOWN:
        written = status.record_in_force(agent.name)
        found = status.addresses_of(written) if written else unrecorded.addresses_of(agent)
        local += [address.server for address in found if server.can_start(address.server)]
        for url in dict.fromkeys(address.server for address in found):
            yield connection(agent, [each for each in found if each.server == url], database_up)
        if found:
            yield from (Finding("note", text) for text in caveats_here(agent))
        if written and not found:
            yield Finding(
                "problem", f"{written.path} cannot be read.", "Mend it: it is the agent's."
            )
        if written and written.program and not Path(written.program).exists():
            text = f"{agent.label}'s recall runs {written.program}, which is gone."
            yield Finding("problem", text, "Run `ctxweb connect` for it again.")
    if service.is_installed():
        yield Finding("ok", f"The service is installed, as {service.manager().path}.")
    elif local and service.is_offered():
        text = "After a reboot, connected agents fail until the server is started."
        command = service.install_command(local[0])
        yield Finding("note", text, f"`{command}` starts it when you log in.")


def connection(agent: Agent, addresses: list[Address], database_up: bool) -> Finding:
    url, release = addresses[0].server, f"`ctxweb release {agent.name}`"
    connected = f"{agent.label} is connected to {url}"
    try:
        known = Served(url).base_urls()
    except server.Down:
        start = f"Run `ctxweb serve {' '.join(server.options_for(url)[2:])}`"
        remedy = f"{start if server.can_start(url) else 'Start that server'}, or {release}."
        return Finding("problem", f"{connected}, and cannot work while the server is down.", remedy)
    except server.Locked as error:
        return Finding("note", f"{connected}. It was not checked: {error}.")
    except CannotConnect as error:
        return Finding("problem", f"{connected}, but {error}.", f"Connect it again, or {release}.")
    if unknown := sorted({each.provider for each in addresses} - known.keys()):
        text = f"{connected}, which has no provider {', '.join(unknown)}: each request gets 404."
        move = f"`ctxweb connect --provider NAME {agent.name}`"
        return Finding("problem", text, f"Add that provider again, or run {move}, or {release}.")
    with suppress(DatabaseError, InvalidSettings):  # other checks name those
        if database_up and is_local(url) and takeover.state_of(agent.name) == "pending restart":
            return Finding("note", f"{connected}, but has sent nothing yet.", "Restart it.")
    return Finding("ok", f"{connected}.")


def sentence(error: Exception) -> str:
    return f"{str(error)[:1].upper()}{str(error)[1:]}."
