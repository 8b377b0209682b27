"""JSON as agents send it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

Json = dict[str, Any]
Raw = msgspec.Raw

MAX_NESTING = 200


class Unreadable(ValueError):
    """The body is not what its protocol describes. The message quotes none of it."""


class HiddenHistory(Exception):
    """An item stands for one that only the provider holds."""


class TooDeep(Exception):
    def __str__(self) -> str:
        return f"the request nests deeper than ctxweb's limit of {MAX_NESTING} levels"


def decode(data: bytes | Raw) -> Any:
    with suppress(ValueError):
        return msgspec.json.decode(data)
    # Node writes half a surrogate pair when it cuts a string in an emoji. Providers take it and
    # msgspec does not, and it comes back with every later step.
    with suppress(ValueError):
        return json.loads(bytes(data))
    raise Unreadable("it is not valid JSON")


def encode(value: Any, sort_keys: bool = False) -> bytes:
    try:
        return msgspec.json.encode(value, order="sorted" if sort_keys else None)
    except UnicodeEncodeError:
        return json.dumps(
            value, separators=(",", ":"), sort_keys=sort_keys, default=decode
        ).encode()


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value, sort_keys=True).decode()


def storable(text: str) -> str:
    """Without half surrogate pairs and NULs, which databases refuse. The length stays."""
    clean = text if text.isascii() else text.encode(errors="replace").decode()
    return clean.replace("\0", "\ufffd")


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [child for node in level for child in children_of(node)]
        if not level:
            return
    raise TooDeep


def children_of(node: Any) -> Iterator[Any]:
    if isinstance(node, dict | list):
        yield from node.values() if isinstance(node, dict) else node


def number(value: Any) -> int:
    """A count as a provider or an agent gave it; 0 for anything else."""
    return value if type(value) is int and 0 <= value < 2**40 else 0


def at(value: Any, *keys: str) -> Any:
    """The value under nested keys, or None wherever the shape is another."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
