"""Reads a request as a conversation, working out only what an earlier request did not hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne
from threading import Lock

from cachetools import LRUCache, cached

from ctxweb.agents.base import Agent, Purpose, Signs, Thread
from ctxweb.core import tokens
from ctxweb.core.history import Entry, History, digest_of
from ctxweb.core.messages import Kind, Role
from ctxweb.prompt.conversation import LONGEST_WORKSPACE, Caller, Conversation, Origin, Preamble
from ctxweb.protocols import wire
from ctxweb.protocols.base import CACHE_MARKER, Protocol
from ctxweb.protocols.items import fingerprint
from ctxweb.protocols.request import Request
from ctxweb.protocols.wire import Json, Raw, TooLarge, Unreadable

OPENING = 12  # messages in which the working directory is looked for
LONGEST_MODEL = 200
PREAMBLE_BYTES = 8 * 2**20
MOST_TOOLS, MOST_PARTS = 10_000, 50_000  # of a request, and of a message
LISTS = ("content", "parts", "tool_calls", "tools", "summary", "output")  # in which they nest


@dataclass(frozen=True)
class Branch:
    """What was worked out for the latest request on one branch of a conversation."""

    fingerprints: list[bytes] = field(default_factory=list)
    history: History = field(default_factory=History)
    directory: str = ""
    preamble_digest: str = ""

    def shared_with(self, fingerprints: list[bytes]) -> int:
        shortest = min(len(fingerprints), len(self.fingerprints))
        return next(compress(count(), map(ne, fingerprints, self.fingerprints)), shortest)


def checked(request: Request, position: int) -> Json:
    item = request.protocol.item_at(request.items, position)
    if request.items.size_of(position) > 2 * MOST_TOOLS:
        check_count({"tools": wire.at(item, "tools")}, MOST_TOOLS, "tools")
        check_count(item, MOST_PARTS, "parts in a message")
    if request.items.size_of(position) > 2 * wire.MAX_NESTING:  # two brackets a level
        wire.check_nesting(item)
    if not isinstance(item, dict):
        raise Unreadable("a message is not a JSON object")
    return item


def check_count(holder: object, most: int, what: str) -> None:
    """Before each is hashed and counted, which takes a hundred times as long."""
    level, found = [wire.object_in(holder)], 0
    while level := [
        each for block in level for name in LISTS for each in wire.objects_in(block.get(name))
    ]:
        if (found := found + len(level)) > most:
            raise TooLarge(f"the request is over the limit of {most:,} {what}")


def preamble_fields(request: Request) -> list[Raw | bytes]:
    return [request.fields.raw.get(name, b"") for name in request.protocol.preamble_fields]


def preamble_key(request: Request, lead: int) -> tuple[str | bytes, ...]:
    fields = preamble_fields(request)
    return request.protocol.name, *map(fingerprint, fields), *request.items.fingerprints[:lead]


@cached(LRUCache(PREAMBLE_BYTES, lambda read: len(read.system) + 500), preamble_key, Lock())
def read_preamble(request: Request, lead: int) -> Preamble:
    protocol = request.protocol
    parts = [part for at in range(lead) for part in protocol.read(checked(request, at)).parts]
    texts = ["\n".join(protocol.system_texts(request.fields))]
    texts += [part.text for part in parts if part.kind is Kind.STANDING]
    system = wire.storable("\n\n".join(filter(None, texts)))
    tools = protocol.tools_in(request.fields) or []
    check_count({"tools": tools}, MOST_TOOLS, "tools")
    check_count(
        {"content": request.fields.get(protocol.system_field)}, MOST_PARTS, "parts in a message"
    )
    wire.check_nesting(tools)
    if not isinstance(tools, list):
        raise Unreadable("`tools` is not a list")
    records = [part.text for part in parts if part.kind is Kind.RECORD]
    loaded = [wire.as_text(tool) for tool in tools if not protocol.is_deferred(tool)]
    return Preamble(
        digest=digest_of(system, wire.as_text(tools), *records),
        system=system,
        system_tokens=tokens.count(system),
        tool_tokens=sum(map(tokens.count, loaded + records)),
        has_tools=bool(tools or records),
        system_digest=digest_of(system),
        tools_digest=digest_of(*loaded, *records),
        is_marked=any(map(CACHE_MARKER.search, [*preamble_fields(request), *request.items[:lead]])),
    )


def continued(
    known: Sequence[Branch],
    request: Request,
    lead: int,
    opening: int,
    agent: Agent,
    preamble: Preamble,
) -> Branch:
    """The request's branch, built on the known one that shares most with it."""
    protocol, items = request.protocol, request.items[lead:]
    fingerprints = items.fingerprints
    shares = ((each.shared_with(fingerprints), each) for each in known)
    kept, before = max(shares, key=lambda share: share[0], default=(0, Branch()))
    seen = dict(zip(before.fingerprints[kept:], before.history.entries[kept:], strict=True))
    if protocol.pairs_by_position:
        seen.clear()
    added = [
        seen.get(mark) or Entry.of(agent.sorted(protocol.read(checked(request, at))))
        for at, mark in enumerate(fingerprints[kept:], lead + kept)
    ]
    directory = before.directory
    if before.preamble_digest != preamble.digest:
        directory = directory_in(protocol, agent, preamble, items[: min(opening - lead, OPENING)])
    history = before.history.continued(kept, added)
    return Branch(fingerprints, history, directory, preamble.digest)


def conversation_of(
    request: Request, origin: Origin, agent: Agent, preamble: Preamble, lead: int, branch: Branch
) -> Conversation:
    workspace = origin.workspace or branch.directory or "default"
    thread = agent.thread(origin.headers, preamble.system)
    if not agent.foldable:  # nothing in its requests lasts for a whole chat
        thread = Thread(f"{agent.name}-{digest_of(workspace, origin.account)[:12]}")
    return Conversation(
        request,
        agent,
        Caller(agent.name, workspace, origin.session_id, thread),
        purpose_of(request, agent, origin.headers, preamble, branch.history),
        origin,
        wire.storable(request.protocol.model(request.fields, origin.path))[:LONGEST_MODEL],
        preamble,
        lead,
        branch.history,
    )


def user_texts(protocol: Protocol, raw: Raw) -> list[str]:
    parts = protocol.read(wire.decode(raw)).parts
    return [part.text for part in parts if part.kind in (Kind.TYPED, Kind.STANDING)]


def directory_in(
    protocol: Protocol, agent: Agent, preamble: Preamble, opening: Sequence[Raw]
) -> str:
    texts = [preamble.system, *(text for raw in opening for text in user_texts(protocol, raw))]
    found = next(filter(None, map(agent.working_directory, texts)), "")
    return found if len(found) <= LONGEST_WORKSPACE and found.isprintable() else ""


def purpose_of(
    request: Request, agent: Agent, headers: Mapping[str, str], preamble: Preamble, history: History
) -> Purpose:
    if not history.entries:
        return Purpose.SIDE
    if request.protocol.asks_for_compaction(request.fields, request.items[-1]):
        return Purpose.COMPACTION
    last_text = ""
    for back, entry in enumerate(reversed(history.entries), 1):
        if entry.role is not Role.SYSTEM:
            has_text = any(part.kind not in (Kind.RESULT, Kind.MEDIA) for part in entry.parts)
            texts = user_texts(request.protocol, request.items[-back]) if has_text else []
            last_text = texts[-1] if texts else ""
            break
    return agent.purpose(Signs(headers, preamble.system, preamble.has_tools, last_text))
