"""Works out what `connect` wrote when its record is lost, as after a move to a new data folder."""

import re
from pathlib import Path

from django.utils import timezone

from ctxweb.access import TOKEN_HEADER
from ctxweb.agents import claude_limits
from ctxweb.agents.base import Agent
from ctxweb.agents.setup import RECALL_SERVER, CannotConnect, Gateway, Values, lookup
from ctxweb.takeover import addresses, itself
from ctxweb.takeover.addresses import Address
from ctxweb.takeover.files import File, naming, read_document, user_setup
from ctxweb.takeover.formats import MARK
from ctxweb.takeover.patch import Change, Patch
from ctxweb.takeover.record import Record, Written
from ctxweb.takeover.settings import Stored

TOKEN = re.compile(rf"""{TOKEN_HEADER}"?\s*[:=]\s*"?([^"\\\s]+)""")
OUR_HEADERS = re.compile(f"\n(?:{TOKEN_HEADER}|{claude_limits.HEADER})")


def addresses_of(agent: Agent) -> list[Address]:
    """Another gateway's address may look the same, but one of ctxweb's elsewhere needs a token."""
    path = agent.configuration(user_setup())
    try:
        found, text = addresses.within(read_document(path)), File.read(path).text
    except CannotConnect:
        return []
    return [
        each for each in found.values() if addresses.is_local(each.server) or TOKEN_HEADER in text
    ]


def rebuild(agent: Agent) -> Record | None:
    """None where the agent is not connected. Raises where that cannot be undone."""
    if not (ours := addresses_of(agent)):
        return None
    setup = user_setup()
    path = agent.configuration(setup).absolute()
    with naming(path):
        file, document = File.read(path), read_document(path)
    headers = {TOKEN_HEADER: token[1]} if (token := TOKEN.search(file.text)) else {}
    gateway = Gateway(lambda url, _: url if addresses.parse(url) in ours else "", False, headers)
    managed = agent.routing(setup, gateway)
    values = {key: value for key, value in managed.items() if lookup(document, *key) == value}
    urls = {key: each for key, each in addresses.within(document).items() if each in ours}
    by_hand = f"{path} sends it to {ours[0].server}, and"
    if MARK not in file.text and values.keys() <= urls.keys():
        raise CannotConnect(f"{by_hand} `connect` did not write that. Edit the file yourself.")
    known = Stored().base_urls()
    if unknown := {each.provider for each in ours} - known.keys():
        raise CannotConnect(
            f"{by_hand} this data folder knows neither what stood there nor the provider "
            f"{min(unknown)}. Set CTXWEB_HOME to the folder that connected it, or edit the file."
        )
    changes = [
        Change(key, known[each.provider] + each.version, lookup(document, *key))
        for key, each in urls.items()
        if key in values and not any(name.startswith(RECALL_SERVER) for name in key)
    ]
    kept = {change.key for change in changes} | {("$schema",)}
    changes += [Change(key, their_part(values[key]), values[key]) for key in values.keys() - kept]
    if itself.has_status_line(line := document.get("statusLine")):
        changes.append(Change(("statusLine",), None, line))
    extras = agent.recall_for_good(setup, itself.recall_server([""]))
    changes += present(path, extras.pop(agent.configuration(setup), {}))
    others = [
        Written(str(other), Patch(found, [], ""), File.read(other).mode, [])
        for other in extras
        if (found := present(other, extras[other]))
    ]
    return Record(str(path), Patch(changes, [], ""), file.mode, [], timezone.now(), others)


def their_part(value: object) -> object:
    """The user's own items of a list, or lines of a text of headers that ends with ctxweb's."""
    if isinstance(value, list):
        return [item for item in value if not addresses.within([item])] or None
    theirs, *ours = OUR_HEADERS.split(f"\n{value}")
    return (ours and theirs.strip()) or None


def present(path: Path, values: Values) -> list[Change]:
    document = read_document(path)
    return [Change(key, None, found) for key in values if (found := lookup(document, *key))]
