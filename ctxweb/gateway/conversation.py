"""A request, read: who sent it, why, and the history that it holds.

An agent resends everything at each step, so what was worked out for the step before is kept,
and only messages with new bytes are decoded, hashed and counted.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import ne

from cachetools import TTLCache

from ctxweb import agents
from ctxweb.agents.base import Agent, Purpose
from ctxweb.core import tokens
from ctxweb.core.history import Entry, History, digest_of
from ctxweb.core.messages import Kind, Message, Role
from ctxweb.gateway.address import LONGEST_WORKSPACE, Address
from ctxweb.protocols import content, wire
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.items import Items, fingerprint
from ctxweb.protocols.request import Request
from ctxweb.protocols.wire import Json, Raw, Unreadable
from ctxweb.store.sessions import Caller
from ctxweb.upstream import client

REMEMBERED_MESSAGES = 50_000
REMEMBERED_SECONDS = 1_800
OPENING = 12  # messages in which the working directory is looked for
LONGEST_MODEL = 200


@dataclass(frozen=True)
class Preamble:
    """What comes before the history and is never folded: the system prompt and the tools."""

    digest: str
    system: str
    system_tokens: int
    tool_tokens: int
    has_tools: bool


@dataclass(frozen=True)
class Conversation:
    request: Request
    agent: Agent
    caller: Caller
    purpose: Purpose
    provider: str
    model: str
    preamble: Preamble
    lead: int  # the items at the start that belong to the preamble
    history: History
    sends_key: bool

    @property
    def route(self) -> dict[str, str | bool]:
        """What a session's row needs for a summary by the conversation's own route."""
        return {
            "provider": self.provider,
            "protocol": self.protocol.name,
            "model": self.model,
            "sends_key": self.sends_key,
        }

    @property
    def protocol(self) -> Protocol:
        return self.request.protocol

    @property
    def key(self) -> tuple[str, str]:
        """The same for all requests that may be of one session."""
        caller = self.caller
        if caller.anonymous:
            return caller.workspace, self.history.root
        return caller.given_id, caller.thread.id

    def item(self, position: int) -> Json:
        """A fresh copy, free to change."""
        return wire.decode(self.request.items[self.lead + position])

    def message(self, position: int) -> Message:
        return self.agent.sorted(self.protocol.read(self.item(position)))


def checked(raw: Raw) -> Json:
    item = wire.decode(raw)
    wire.check_nesting(item)
    if not isinstance(item, dict):
        raise Unreadable("a message is not a JSON object")
    return item


def read_preamble(request: Request, lead: int) -> Preamble:
    protocol = request.protocol
    parts = [part for raw in request.items[:lead] for part in protocol.read(checked(raw)).parts]
    texts = [content.text_of(request.fields.get(protocol.system_field))]
    texts += [part.text for part in parts if part.kind is Kind.STANDING]
    system = wire.storable("\n\n".join(filter(None, texts)))
    tools = request.fields.get("tools") or []
    wire.check_nesting(tools)
    if not isinstance(tools, list):
        raise Unreadable("`tools` is not a list")
    records = [part.text for part in parts if part.kind is Kind.RECORD]
    loaded = [wire.as_text(tool) for tool in tools if not wire.at(tool, "defer_loading")]
    return Preamble(
        digest=digest_of(system, wire.as_text(tools), *records),
        system=system,
        system_tokens=tokens.count(system),
        tool_tokens=sum(map(tokens.count, loaded + records)),
        has_tools=bool(tools or records),
    )


@dataclass(frozen=True)
class Remembered:
    fingerprints: list[bytes]
    history: History
    directory: str
    preamble_digest: str


class Reader:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._preambles: TTLCache[bytes, Preamble] = TTLCache(
            4 * 2**20, REMEMBERED_SECONDS, getsizeof=lambda each: min(len(each.system), 2**20) + 500
        )
        self._histories: TTLCache[tuple[str, str, bytes], Remembered] = TTLCache(
            REMEMBERED_MESSAGES,
            REMEMBERED_SECONDS,
            getsizeof=lambda each: min(len(each.history) + 10, REMEMBERED_MESSAGES),
        )

    def read(self, request: Request, address: Address, headers: Mapping[str, str]) -> Conversation:
        protocol = request.protocol
        lead, opening = request.opening()
        fingerprints = request.items.fingerprints
        preamble = self._preamble(request, fingerprints[:lead])
        agent = agents.recognise(headers, preamble.system)

        # Up to the model's first step, a conversation is unlike others and stays as it is.
        key = protocol.name, agent.name, fingerprint(b"".join(fingerprints[lead:opening]))
        with self._lock:
            before = self._histories.get(key) or Remembered([], History(), "", "")
        items = request.items[lead:]
        history = continued(before, protocol, agent, items)
        directory = before.directory
        if before.preamble_digest != preamble.digest:
            directory = directory_in(
                protocol, agent, preamble, items[: min(opening - lead, OPENING)]
            )
        with self._lock:
            self._histories[key] = Remembered(
                items.fingerprints, history, directory, preamble.digest
            )

        workspace = address.workspace or directory or "default"
        model = wire.storable(wire.as_text(request.fields.get("model") or ""))[:LONGEST_MODEL]
        return Conversation(
            request,
            agent,
            Caller(agent.name, workspace, address.session_id, agent.thread(headers)),
            purpose_of(request, agent, headers, preamble, history),
            address.provider,
            model,
            preamble,
            lead,
            history,
            sends_key=bool(client.keys_in(headers, address.query)),
        )

    def _preamble(self, request: Request, lead: list[bytes]) -> Preamble:
        fields = [
            request.fields.raw.get(name, b"") for name in (request.protocol.system_field, "tools")
        ]
        key = b"".join([*map(fingerprint, fields), *lead])
        with self._lock:
            preamble = self._preambles.get(key)
        preamble = preamble or read_preamble(request, len(lead))
        with self._lock:
            self._preambles[key] = preamble
        return preamble


def continued(before: Remembered, protocol: Protocol, agent: Agent, items: Items) -> History:
    fingerprints = items.fingerprints
    shortest = min(len(fingerprints), len(before.fingerprints))
    kept = next(compress(count(), map(ne, fingerprints, before.fingerprints)), shortest)
    seen = dict(zip(before.fingerprints[kept:], before.history.entries[kept:], strict=True))
    added = [
        seen.get(mark) or Entry.of(agent.sorted(protocol.read(checked(raw))))
        for mark, raw in zip(fingerprints[kept:], items[kept:], strict=True)
    ]
    return before.history.continued(kept, added)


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
    if request.protocol.asks_for_compaction(request.items[-1]):
        return Purpose.COMPACTION
    last_text = ""
    for back, entry in enumerate(reversed(history.entries), 1):
        if entry.role is not Role.SYSTEM:
            has_text = any(part.kind not in (Kind.RESULT, Kind.MEDIA) for part in entry.parts)
            texts = user_texts(request.protocol, request.items[-back]) if has_text else []
            last_text = texts[-1] if texts else ""
            break
    return agent.purpose(headers, preamble.has_tools, last_text)
