"""The catalog's row for each thing that is found, and where in a text it stands."""

from collections.abc import Iterable
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached
from msgspec.structs import replace

from ctxweb.core import tokens
from ctxweb.core.gate import OWN_GROUPS, Channel, Row
from ctxweb.core.history import digest_of

MCP = "mcp__"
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
    )


def skill(name: str, text: str) -> Row:
    plugin = name.rpartition(":")[0]
    return Row(Channel.SKILL, name, plugin or OWN_GROUPS[Channel.SKILL], len(text), size_of(text))


def section(name: str, text: str, server: str = "") -> Row:
    group = server or OWN_GROUPS[Channel.SECTION]
    return Row(Channel.SECTION, name, group, len(text), size_of(text))


def newer(row: Row) -> Row:
    """Of a shape that the first rendering did not find."""
    return replace(row, since=2)


def without(text: str, pieces: Iterable[Piece]) -> str:
    kept, position = [], 0
    for piece in sorted(pieces, key=lambda piece: piece.start):
        kept.append(text[position : piece.start])
        position = max(position, piece.end)
    return "".join(kept) + text[position:]
