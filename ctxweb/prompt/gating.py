"""The gate's work on one request: what its catalog is, and its preamble without what is off."""

from dataclasses import dataclass, field
from threading import Lock

import msgspec
from cachetools import LRUCache, cached
from msgspec.structs import replace

from ctxweb.core import cut
from ctxweb.core.gate import Channel, Gate, Row
from ctxweb.core.history import digest_of
from ctxweb.core.messages import Kind
from ctxweb.gate import catalog, texts, tools
from ctxweb.prompt.conversation import Conversation
from ctxweb.protocols.declarations import definitions
from ctxweb.protocols.wire import Json, Raw, decode, encode


@dataclass(frozen=True)
class Offer:
    """What a request offers the model."""

    digest: str
    rows: list[Row]
    skills_in_system: bool


def standing_of(conversation: Conversation) -> list[tuple[int, int]]:
    return cut.carried(conversation.history, len(conversation.history), trusting=True)


def declared_tools(conversation: Conversation, lead: list[Json]) -> list[Row]:
    lists = map(conversation.protocol.tools_in, [conversation.request.fields, *lead])
    return [
        replace(row, group=server, mcp=True)
        if not row.namespace and (server := conversation.agent.server_of(row.name))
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
    found = [piece.row for text in prompts for piece in texts.pieces_in(text, True)]
    skills_in_system = any(row.channel is Channel.SKILL for row in found)
    found += declared_tools(conversation, lead)

    for position, index in standing_of(conversation):
        message = conversation.message(position)
        part = message.parts[index]
        if part.kind is Kind.RECORD:
            record = decode(part.text.encode())
            found += tools.rows_of(protocol.tools_in(record)) if isinstance(record, dict) else ()
        else:
            pieces = texts.pieces_in(part.text, texts.is_section(message.role, part.text))
            found += [piece.row for piece in pieces]
    rows = catalog.merged(found)
    return Offer(digest_of(msgspec.json.encode(rows).decode()), rows, skills_in_system)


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
    by_name = Gate(frozenset(row.key for row in gate.hidden(declared_tools(conversation, lead))))
    tool_filter = tools.filter_of(by_name)
    trimmed = Trimmed(changed_fields=protocol.hide_tools(request.fields, tool_filter))

    def hide(text: str) -> str:
        left, saved = texts.hide(text, True, gate)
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
