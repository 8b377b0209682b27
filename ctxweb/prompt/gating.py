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
from ctxweb.protocols import content
from ctxweb.protocols.wire import Json, Raw, at, decode, encode


@dataclass(frozen=True)
class Offer:
    """What a request offers the model."""

    digest: str
    rows: list[Row]
    skills_in_system: bool


def standing_of(conversation: Conversation) -> list[tuple[int, int]]:
    return cut.carried(conversation.history, len(conversation.history))


def declared_tools(conversation: Conversation, lead: list[Json]) -> list[Row]:
    lists = conversation.request.fields.get("tools"), *(item.get("tools") for item in lead)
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
    request = conversation.request
    lead = [decode(raw) for raw in request.items[: conversation.lead]]
    system = [request.fields.get(request.protocol.system_field), *(at(i, "content") for i in lead)]
    blocks = [block for each in system for block in content.blocks_of(each)]
    prompts = [block["text"] for block in blocks if content.is_text(block)]
    found = [piece.row for text in prompts for piece in texts.pieces_in(text, True)]
    skills_in_system = any(row.channel is Channel.SKILL for row in found)
    found += declared_tools(conversation, lead)

    for position, index in standing_of(conversation):
        message = conversation.message(position)
        part = message.parts[index]
        if part.kind is Kind.RECORD:
            found += tools.rows_of(at(decode(part.text.encode()), "tools"))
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
    request = conversation.request
    lead = [decode(raw) for raw in request.items[: conversation.lead]]
    # Only the agent knows some tools' groups, so from here on tools go by name.
    by_name = Gate(frozenset(row.key for row in gate.hidden(declared_tools(conversation, lead))))
    trimmed = Trimmed(changed_fields=tools.changed_fields(request.fields, by_name))

    def hide(text: str) -> str:
        left, saved = texts.hide(text, True, gate)
        trimmed.system_tokens += saved
        return left

    def count_hidden(declared: object) -> None:
        loaded = [tool for tool in tools.definitions(declared) if not tool.get("defer_loading")]
        trimmed.tool_tokens += sum(row.tokens for row in by_name.hidden(tools.rows_of(loaded)))

    count_hidden(request.fields.get("tools"))
    name = request.protocol.system_field
    if (system := texts.edit_blocks(request.fields.get(name), hide)) != request.fields.get(name):
        trimmed.changed_fields[name] = None if texts.is_empty(system) else system

    for raw, item in zip(request.items, lead, strict=False):
        count_hidden(item.get("tools"))
        of_use = tools.hide_in_item(item, by_name) and texts.edit_item(item, hide)
        if of_use:
            trimmed.lead.append(raw if item == decode(raw) else Raw(encode(item)))
    return trimmed
