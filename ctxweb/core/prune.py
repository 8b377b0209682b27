"""Shortening a long text around a marker that says how to get the rest back."""

import shlex
from collections.abc import Container

from ctxweb.core.history import Entry, digest_of
from ctxweb.core.messages import Kind, Role

LIMIT = 8_192  # characters: a longer result keeps its first 4,096 and last 1,024
HANDLE = 12  # characters of a text's digest
MARKER_TOKENS = 60


def handle_of(text: str) -> str:
    return digest_of(text)[:HANDLE]


def split(text: str, limit: int) -> tuple[str, str, str]:
    """What is kept of the start, what goes, and what is kept of the end."""
    start, end = limit // 2, len(text) - limit // 8
    return text[:start], text[start:end], text[end:]


def prune(text: str, limit: int, session_id: str) -> str:
    if len(text) <= limit:
        return text
    start, gone, end = split(text, limit)
    first = start.count("\n") + 1
    last = first + gone.count("\n")
    handle, total = handle_of(text), last + end.count("\n")
    return (
        f"{start}\n[ctxweb pruned {len(gone)} characters here (lines {first}-{last} of {total}). "
        f"Get them back with the ctxweb recall tools, handle {handle}, "
        f"or run: {recall_command(session_id)} {handle}]\n{end}"
    )


def recall_command(session_id: str) -> str:
    return f"ctxweb recall --session {shlex.quote(session_id)}"


def shorten(text: str, limit: int, handle: str = "") -> str:
    """As `prune`, with a short marker. `handle` is that of a stored text that holds this one."""
    if len(text) <= limit:
        return text
    start, gone, end = split(text, limit)
    handle = handle or handle_of(text)
    return f"{start} [… {len(gone)} characters left out, handle {handle} …] {end}"


def tokens_saved(entry: Entry, limit: int, spared: Container[str] = ()) -> int:
    """What a provider's own tools return is inside the model's message, and stays whole."""
    kept = limit // 2 + limit // 8
    return sum(
        round(part.tokens * (1 - kept / part.characters)) - MARKER_TOKENS
        for part in entry.parts
        if part.kind is Kind.RESULT and part.characters > limit and entry.role is Role.USER
        if part.call_id not in spared
    )
