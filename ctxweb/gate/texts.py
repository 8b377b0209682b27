"""Gating text: a system prompt's, and that of the instructions inside a history."""

from collections.abc import Collection
from threading import Lock

from cachetools import LRUCache, cached

from ctxweb.core.gate import Gate
from ctxweb.core.history import digest_of
from ctxweb.core.messages import Role
from ctxweb.gate import listings, rows, sections, servers
from ctxweb.gate.rows import Piece
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.wire import Json, storable


@cached(LRUCache(512), key=lambda text, sectioned: (digest_of(text), sectioned), lock=Lock())
def entries_in(text: str, sectioned: bool) -> list[Piece]:
    text = storable(text)
    listed = listings.pieces_in(text)
    return [*sections.pieces_in(text, listed), *listed] if sectioned else listed


def pieces_in(text: str, sectioned: bool, known_servers: Collection[str] = ()) -> list[Piece]:
    return servers.joined(text, entries_in(text, sectioned), known_servers)


def is_section(role: Role, instruction: str) -> bool:
    """Codex updates a tagged section of its prompt by a new copy further on in the history."""
    tagged = instruction.startswith("<") and not instruction.startswith("<system-reminder>")
    return role is Role.SYSTEM and tagged


def hide(
    text: str, sectioned: bool, gate: Gate, known_servers: Collection[str] = ()
) -> tuple[str, int]:
    """The text without what is off, and the tokens that this saves."""
    hidden = []
    for piece in pieces_in(text, sectioned, known_servers):
        parts = [part for part in piece.parts if gate.hides(part.row)]
        hidden += [piece] if gate.hides(piece.row) else parts
    return rows.without(text, hidden), sum(piece.row.tokens for piece in hidden)


def replace_in(protocol: Protocol, item: Json, old: str, new: str) -> bool:
    """Returns whether the item is still of use."""
    return protocol.edit_texts(
        item, lambda text: storable(text).replace(old, new) if old in storable(text) else text
    )
