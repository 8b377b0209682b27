"""Tells a request's MCP servers apart. Their tools and their instructions each settle the other.

A heading inside a server's instructions looks like the next server, and in `my_db_query` nothing
says where the server's name ends.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ctxweb.core.gate import Row
from ctxweb.gate import rows
from ctxweb.gate.rows import Piece

NOT_IN_A_NAME = re.compile(r"[\W_]+")


def squashed(name: str) -> str:
    """In a tool's name, agents write _ for whatever else a server's name holds."""
    return NOT_IN_A_NAME.sub("_", name).strip("_")


def joined(text: str, pieces: Sequence[Piece], servers: Collection[str]) -> list[Piece]:
    """Each heading that names none of the `servers` goes with the one before it.

    Where no heading names one, nothing tells them apart, and each is taken for a server.
    """
    named = {squashed(server): server for server in servers}
    headed = [p for p in pieces if p.row.instructs and text.startswith("##", p.start)]
    if not any(squashed(piece.row.group) in named for piece in headed):
        return list(pieces)

    def wholes() -> Iterator[Piece]:
        for parts in rows.runs(headed, lambda piece: squashed(piece.row.group) in named):
            first, last = parts[0], parts[-1]
            server = named.get(squashed(first.row.group), first.row.group)
            row = rows.section(first.row.name, text[first.start : last.end], server)
            yield Piece(row, first.start, last.end, tuple(parts))

    starts = {piece.start for piece in headed}
    return [*(p for p in pieces if not (p.row.instructs and p.start in starts)), *wholes()]


def with_server(tool: Row, guess: str, instructing: Collection[str]) -> Row:
    """The agent's `guess` ends at the first underscore. A longer name may have instructions."""
    name = tool.name[tool.name.find(f"{guess}_") :]
    server = max(
        (each for each in instructing if name.startswith(f"{each}_")), key=len, default=guess
    )
    return replace(tool, group=server, mcp=True, other_groups=(rows.as_server(server), guess))
