"""JSON as agents send it."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from ctxweb.core.errors import Invalid, Refused

Json = dict[str, Any]
Raw = msgspec.Raw

MAX_NESTING = 200

_members = msgspec.json.Decoder(dict[str, Raw]).decode
_elements = msgspec.json.Decoder(list[Raw]).decode


class Unreadable(Invalid):
    """The body is not what its protocol describes. The message quotes none of it."""


class HiddenHistory(Exception):
    """An item stands for one that only the provider holds."""


class TooLarge(Refused):
    """The body is past one of ctxweb's limits, which the message names."""


class TooDeep(Refused):
    def __str__(self) -> str:
        return f"the request nests deeper than ctxweb's limit of {MAX_NESTING} levels"


def decode(data: bytes | Raw) -> Any:
    try:
        return json.loads(bytes(data))
    except ValueError:
        raise Unreadable("it is not valid JSON") from None


# Node writes half a surrogate pair when it cuts a string in an emoji. Providers take it, and it
# comes back with every later step, but msgspec refuses it. `json` cannot serve in its place below:
# it splits nothing without decoding it, and spells floats unlike the digests that are stored.


def encode(value: Any, sort_keys: bool = False) -> bytes:
    try:
        return msgspec.json.encode(value, order="sorted" if sort_keys else None)
    except UnicodeEncodeError:
        return json.dumps(
            value, separators=(",", ":"), sort_keys=sort_keys, default=decode
        ).encode()


def split_object(data: bytes | Raw) -> dict[str, Raw]:
    """The members as stretches of `data`, not decoded. ValueError if it is no JSON object."""
    try:
        return _members(data)
    except msgspec.DecodeError:
        members = _members(masked := without_surrogates(data))
        if not all(name.isascii() and "\\" not in name for name in members):
            raise  # the mask may have changed a name
        return dict(zip(members, unmasked(members.values(), masked, data), strict=True))


def split_list(data: bytes | Raw) -> list[Raw]:
    try:
        return _elements(data)
    except msgspec.DecodeError:
        masked = without_surrogates(data)
        return list(unmasked(_elements(masked), masked, data))


def without_surrogates(data: bytes | Raw) -> bytes:
    """JSON of the same length and shape."""
    return bytes(data).replace(b"\\ud", b"\\u0").replace(b"\\uD", b"\\u1")


def unmasked(pieces: Iterable[Raw], masked: bytes, data: bytes | Raw) -> Iterator[Raw]:
    end = 0
    for piece in pieces:
        start = masked.index(piece, end)
        end = start + len(piece)
        yield Raw(memoryview(data)[start:end])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value, sort_keys=True).decode()


def storable(text: str) -> str:
    """Without half surrogate pairs and NULs, which databases refuse. The length stays."""
    clean = text if text.isascii() else text.encode(errors="replace").decode()
    return clean.replace("\0", "\ufffd")


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [each for node in level for each in children_of(node) if type(each) in (dict, list)]
        if not level:
            return
    raise TooDeep


def children_of(node: Any) -> Iterator[Any]:
    return iter(node.values() if isinstance(node, dict) else node if isinstance(node, list) else ())


def object_in(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Json]:
    """The objects in a list; none wherever the shape is another."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def number(value: Any) -> int:
    """A count as a provider or an agent gave it; 0 for anything else."""
    return value if type(value) is int and 0 <= value < 2**40 else 0


def at(value: Any, *keys: str) -> Any:
    """The value under nested keys, or None wherever the shape is another."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def joined(pieces: Iterable[Json], name: str) -> str:
    """A text that a stream has sent in pieces."""
    return "".join(text for each in pieces if isinstance(text := each.get(name), str))
