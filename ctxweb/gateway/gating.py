"""The gate's work on one request: what its catalog is, and its preamble without what is off."""

from dataclasses import dataclass, field
from threading import Lock

import msgspec
from cachetools import LRUCache, cached

from ctxweb.core import cut
from ctxweb.core.gate import Channel, Gate, Row
from ctxweb.core.history import digest_of
from ctxweb.core.messages import Kind
from ctxweb.gate import catalog, texts, tools
from ctxweb.gateway.conversation import Conversation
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


def offer_key(conversation: Conversation) -> tuple[str, ...]:
    entries = conversation.history.entries
    standing = (entries[at].parts[index].digest for at, index in standing_of(conversation))
    return conversation.preamble.digest, *standing


@cached(LRUCache(64), key=offer_key, lock=Lock())
def offer_of(conversation: Conversation) -> Offer:
    request = conversation.request
    lead = [decode(raw) for raw in request.items[: conversation.lead]]
    system = [request.fields.get(request.protocol.system_field), *(at(i, "content") for i in lead)]
    blocks = [block for each in system for block in content.blocks_of(each)]
    prompts = [block["text"] for block in blocks if content.is_text(block)]
    found = [piece.row for text in prompts for piece in texts.pieces_in(text, True)]
    skills_in_system = any(row.channel is Channel.SKILL for row in found)
    for declared in (request.fields.get("tools"), *(item.get("tools") for item in lead)):
        found += tools.rows_of(declared)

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
    trimmed = Trimmed(changed_fields=tools.changed_fields(request.fields, gate))

    def hide(text: str) -> str:
        left, saved = texts.hide(text, True, gate)
        trimmed.system_tokens += saved
        return left

    def count_hidden(declared: object) -> None:
        loaded = [tool for tool in tools.definitions(declared) if not tool.get("defer_loading")]
        trimmed.tool_tokens += sum(row.tokens for row in gate.hidden(tools.rows_of(loaded)))

    count_hidden(request.fields.get("tools"))
    name = request.protocol.system_field
    if (system := texts.edit_blocks(request.fields.get(name), hide)) != request.fields.get(name):
        trimmed.changed_fields[name] = None if texts.is_empty(system) else system

    for raw in request.items[: conversation.lead]:
        item = decode(raw)
        count_hidden(item.get("tools"))
        of_use = tools.hide_in_item(item, gate) and texts.edit_item(item, hide)
        if of_use:
            trimmed.lead.append(raw if item == decode(raw) else Raw(encode(item)))
    return trimmed
