"""The gate's work on one request: what its catalog is, and its preamble without what is off."""

from collections.abc import Collection
from dataclasses import dataclass, field
from threading import Lock

import msgspec
from cachetools import LRUCache, cached

from ctxweb.core import cut
from ctxweb.core.gate import Channel, Gate, Row
from ctxweb.core.history import digest_of
from ctxweb.core.messages import Kind
from ctxweb.gate import catalog, servers, texts, tools
from ctxweb.prompt.conversation import Conversation
from ctxweb.protocols.declarations import definitions
from ctxweb.protocols.wire import Json, Raw, decode, encode


@dataclass(frozen=True)
class Offer:
    """What a request offers the model."""

    digest: str
    rows: list[Row]
    skills_in_system: bool
    servers: frozenset[str]  # the MCP servers that have tools
    instructing: frozenset[str]  # and those that have instructions


def standing_of(conversation: Conversation) -> list[tuple[int, int]]:
    return cut.carried(conversation.history, len(conversation.history), trusting=True)


def declared_tools(
    conversation: Conversation, lead: list[Json], instructing: Collection[str]
) -> list[Row]:
    lists = map(conversation.protocol.tools_in, [conversation.request.fields, *lead])
    return [
        servers.with_server(row, guess, instructing)
        if not row.namespace and (guess := conversation.agent.server_of(row.name))
        else row
        for declared in lists
        for row in tools.rows_of(declared)
    ]


def offer_key(conversation: Conversation) -> tuple[str, ...]:
    entries = conversation.history.entries
    standing = (entries[at].parts[index].digest for at, index in standing_of(conversation))
    return conversation.agent.name, conversation.preamble.digest, *standing


@cached(LRUCache(64), key=offer_key, lock=Lock())
def offer_of(conversation: Conversation) -> Offer:
    request, protocol = conversation.request, conversation.protocol
    lead = [decode(raw) for raw in request.items[: conversation.lead]]
    parts = [part for item in lead for part in protocol.read(item).parts]
    prompts = protocol.system_texts(request.fields)
    prompts += [part.text for part in parts if part.kind is Kind.STANDING]
    instructions = [(text, True) for text in prompts]
    recorded: list[Row] = []
    for position, index in standing_of(conversation):
        message = conversation.message(position)
        part = message.parts[index]
        if part.kind is not Kind.RECORD:
            instructions.append((part.text, texts.is_section(message.role, part.text)))
        elif isinstance(record := decode(part.text.encode()), dict):
            recorded += tools.rows_of(protocol.tools_in(record))

    def listed(found: list[tuple[str, bool]], known: Collection[str] = ()) -> list[Row]:
        return [piece.row for each in found for piece in texts.pieces_in(*each, known)]

    instructing = frozenset(row.group for row in listed(instructions) if row.instructs)
    declared = declared_tools(conversation, lead, instructing)
    known = frozenset(row.group for row in [*declared, *recorded, *listed(instructions)] if row.mcp)
    in_system = listed(instructions[: len(prompts)], known)
    in_history = listed(instructions[len(prompts) :], known)
    rows = catalog.merged([*in_system, *declared, *in_history, *recorded])
    skills_in_system = any(row.channel is Channel.SKILL for row in in_system)
    digest = digest_of(msgspec.json.encode(rows).decode())
    return Offer(digest, rows, skills_in_system, known, instructing)


@dataclass
class Trimmed:
    lead: list[Raw] = field(default_factory=list)
    changed_fields: Json = field(default_factory=dict)
    system_tokens: int = 0  # saved
    tool_tokens: int = 0


def trim_preamble(conversation: Conversation, gate: Gate) -> Trimmed:
    request, protocol = conversation.request, conversation.protocol
    lead = [decode(raw) for raw in request.items[: conversation.lead]]
    # Only the agent knows some tools' groups, so from here on tools go by name.
    offer = offer_of(conversation)
    declared = declared_tools(conversation, lead, offer.instructing)
    by_name = Gate(frozenset(row.key for row in gate.hidden(declared)))
    tool_filter = tools.filter_of(by_name)
    trimmed = Trimmed(changed_fields=protocol.hide_tools(request.fields, tool_filter))

    def hide(text: str) -> str:
        left, saved = texts.hide(text, True, gate, offer.servers)
        trimmed.system_tokens += saved
        return left

    def count_hidden(declared: object) -> None:
        loaded = [tool for tool in definitions(declared) if not protocol.is_deferred(tool)]
        trimmed.tool_tokens += sum(row.tokens for row in by_name.hidden(tools.rows_of(loaded)))

    count_hidden(protocol.tools_in(request.fields))
    trimmed.changed_fields |= protocol.edit_system(request.fields, hide)

    for raw, item in zip(request.items, lead, strict=False):
        count_hidden(protocol.tools_in(item))
        of_use = protocol.hide_tools_in(item, tool_filter) and protocol.edit_texts(item, hide)
        if of_use:
            trimmed.lead.append(raw if item == decode(raw) else Raw(encode(item)))
    return trimmed
