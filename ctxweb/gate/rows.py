"""The catalog's row for each thing that is found, and where in a text it stands."""

from collections.abc import Callable, Iterable
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from ctxweb.core import tokens
from ctxweb.core.gate import OWN_GROUPS, Channel, Row
from ctxweb.core.history import digest_of

MCP = "mcp__"
PLUGIN = " (plugin)"  # ends the longer name of a plugin's group
CRITICAL = {
    *("read", "read_file", "write", "write_file", "edit", "edit_file", "multiedit"),
    *("apply_patch", "str_replace_editor", "str_replace_based_edit_tool"),
    *("bash", "pwsh", "powershell", "shell", "local_shell", "shell_command"),
    *("exec", "exec_command", "write_stdin", "run_code", "skill"),
    *("view", "read_files", "replace", "editor", "run_shell_command", "run_commands"),
    *("skills", "activate_skill"),
}


class Piece(NamedTuple):
    row: Row
    start: int
    end: int
    # Its stretches that look like entries themselves. A stored gate may name one of those.
    parts: tuple["Piece", ...] = ()


@cached(LRUCache(4_096), key=digest_of, lock=Lock())
def size_of(text: str) -> int:
    return tokens.count(text)


def tool(name: str, text: str, namespace: str = "", note: str = "") -> Row:
    """`name` is in full, with its namespace in front."""
    server = name.removeprefix(MCP).partition("__")[0] if name.startswith(MCP) else ""
    return Row(
        Channel.TOOL,
        name,
        server or namespace or OWN_GROUPS[Channel.TOOL],
        len(text),
        size_of(text),
        critical=name.lower() in CRITICAL,
        mcp=bool(server),
        namespace=f"{MCP}{server}" if server else namespace,
        note=note,
        other_groups=(as_server(server),) if server else (),
    )


def skill(name: str, text: str) -> Row:
    plugin = name.rpartition(":")[0]
    group, others = (plugin, (plugin + PLUGIN,)) if plugin else (OWN_GROUPS[Channel.SKILL], ())
    return Row(Channel.SKILL, name, group, len(text), size_of(text), other_groups=others)


def section(name: str, text: str, server: str = "") -> Row:
    group, others = (server, (as_server(server),)) if server else (OWN_GROUPS[Channel.SECTION], ())
    return Row(Channel.SECTION, name, group, len(text), size_of(text), other_groups=others)


def as_server(name: str) -> str:
    return f"{name} (MCP)"


def runs(pieces: Iterable[Piece], opens: Callable[[Piece], bool]) -> list[list[Piece]]:
    """A piece that opens no entry belongs to the one that ends where it starts."""
    found: list[list[Piece]] = []
    for piece in pieces:
        if found and found[-1][-1].end == piece.start and not opens(piece):
            found[-1].append(piece)
        else:
            found.append([piece])
    return found


def without(text: str, pieces: Iterable[Piece]) -> str:
    kept, position = [], 0
    for piece in sorted(pieces, key=lambda piece: piece.start):
        kept.append(text[position : piece.start])
        position = max(position, piece.end)
    return "".join(kept) + text[position:]
