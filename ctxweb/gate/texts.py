"""Gating text: a system prompt's, and that of the instructions inside a history."""

from collections.abc import Callable
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from ctxweb.core.gate import Gate
from ctxweb.core.history import digest_of
from ctxweb.core.messages import Role
from ctxweb.gate import listings, rows, sections
from ctxweb.gate.rows import Piece
from ctxweb.protocols import content
from ctxweb.protocols.wire import Json, storable

MARKER = "cache_control"


@cached(LRUCache(512), key=lambda text, sectioned: (digest_of(text), sectioned), lock=Lock())
def pieces_in(text: str, sectioned: bool) -> list[Piece]:
    text = storable(text)
    listed = listings.pieces_in(text)
    return [*sections.pieces_in(text, listed), *listed] if sectioned else listed


def is_section(role: Role, instruction: str) -> bool:
    """Codex updates a tagged section of its prompt by a new copy further on in the history."""
    tagged = instruction.startswith("<") and not instruction.startswith("<system-reminder>")
    return role is Role.SYSTEM and tagged


def hide(text: str, sectioned: bool, gate: Gate) -> tuple[str, int]:
    """The text without what is off, and the tokens that this saves."""
    hidden = [piece for piece in pieces_in(text, sectioned) if gate.hides(piece.row)]
    return rows.without(text, hidden), sum(piece.row.tokens for piece in hidden)


def edit_blocks(blocks: Any, change: Callable[[str], str]) -> Any:
    """Changes each text. A block that is left empty goes, since providers refuse one."""
    if not isinstance(blocks, list):
        return change(blocks) if isinstance(blocks, str) else blocks

    def changed(block: Json) -> Json | None:
        if block.get("type") == "tool_result" and block.get("content"):
            return block | {"content": edit_blocks(block["content"], change)}
        if not content.is_text(block) or (text := change(block["text"])) == block["text"]:
            return block
        return block | {"text": text} if text.strip() else None

    return keeping_markers(blocks, list(map(changed, blocks)))


def is_empty(blocks: Any) -> bool:
    return not (blocks.strip() if isinstance(blocks, str) else blocks)


def edit_item(item: Json, change: Callable[[str], str]) -> bool:
    """Returns whether the item is still of use."""
    if is_empty(item.get("content")):
        return True
    item["content"] = edit_blocks(item["content"], change)
    return not is_empty(item["content"])


def replace_in(item: Json, old: str, new: str) -> bool:
    return edit_item(
        item, lambda text: storable(text).replace(old, new) if old in storable(text) else text
    )


def keeping_markers(before: list[Json], after: list[Json | None]) -> list[Json]:
    """What is left of a list. A cache marker on what went moves to its nearest neighbour."""
    for position, block in enumerate(before):
        if after[position] is None and block.get(MARKER):
            nearest = [*reversed(after[:position]), *after[position:]]
            heirs = (each for each in nearest if each and not each.get("defer_loading"))
            next(heirs, {}).setdefault(MARKER, block[MARKER])
    return [block for block in after if block is not None]
