"""A request body, split into its fields and items without decoding them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ctxweb.core.messages import Role
from ctxweb.core.phrases import phrase
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.items import Items, Prefix
from ctxweb.protocols.wire import Json, Raw, Unreadable, decode, encode, split_list, split_object

LONGEST_OPENING = 32  # items

split_fields, split_items = split_object, split_list


@dataclass(frozen=True)
class RawFields(Mapping[str, Any]):
    """Decodes a field afresh each time that it is asked for, so callers may change the value."""

    raw: dict[str, Raw]

    def __getitem__(self, name: str) -> Any:
        return decode(self.raw[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.raw)

    def __len__(self) -> int:
        return len(self.raw)


@dataclass(frozen=True)
class Request:
    protocol: Protocol
    body: bytes
    fields: RawFields  # of the history, it may hold only the end: `items` has the whole
    items: Items
    around: dict[str, Raw] | None = None  # the top level, where `fields` are in an envelope
    is_restored: bool = False  # so `body` is not what the agent sent

    @classmethod
    def split(cls, protocol: Protocol, body: bytes, seen: Prefix | None = None) -> "Request":
        """`seen` is known to open this body."""
        name, around = protocol.history_field, None
        try:
            fields = split_fields(seen.cut_from(body) if seen else body)
            if protocol.envelope and protocol.envelope in fields:
                around, fields = fields, split_fields(fields[protocol.envelope])
            items = located(body, fields.get(name, Raw(b"[]")), seen)
        except ValueError:
            around = None
            fields, items = split_slowly(body, name)
        return cls(protocol, body, RawFields(fields), items, around)

    def opening(self) -> tuple[int, int]:
        """How many items belong to the system prompt, and how many reach the model's first."""
        lead = 0
        for position, raw in enumerate(self.items[:LONGEST_OPENING]):
            role = self.protocol.speaker(decode(raw))
            if role is Role.SYSTEM:
                lead += lead == position
            elif role is Role.ASSISTANT:
                return lead, position + 1
        return lead, min(len(self.items), LONGEST_OPENING)

    def rewritten(self, items: Sequence[Raw], changed: Json) -> bytes:
        """Whatever is not given keeps its bytes. A field changed to None is left out."""
        fields = self.fields.raw | {self.protocol.history_field: items}
        for name, value in changed.items():
            if value is None:
                fields.pop(name, None)
            else:
                fields[name] = Raw(encode(value))
        return encode(self.around | {self.protocol.envelope: fields} if self.around else fields)


def located(body: bytes, history: Raw, seen: Prefix | None) -> Items:
    added = split_items(history)
    if not seen:
        return Items(body).followed_by(added, position_of(history, body) + len(b"["))
    if not added:
        raise ValueError("the history ends in a comma")
    return replace(seen.items, buffer=body).followed_by(added, seen.length)


def position_of(piece: Raw, body: bytes) -> int:
    """By its start if that will do, since a search prepares all that it looks for."""
    likely = body.find(memoryview(piece)[:4_096])
    return likely if body.startswith(piece, likely) else body.find(piece)


def split_slowly(body: bytes, name: str) -> tuple[dict[str, Raw], Items]:
    try:
        whole = decode(body)
    except ValueError:
        raise Unreadable("it is not valid JSON") from None
    if not isinstance(whole, dict):
        raise Unreadable("it is not a JSON object")
    items = whole.get(name) or []
    if isinstance(items, str) and name == "input":
        items = [{"role": "user", "content": items}]
    if not isinstance(items, list):
        raise Unreadable(phrase("`{name}` is not a list", name=name))
    fields = {key: Raw(encode([] if key == name else value)) for key, value in whole.items()}
    return fields, Items.of(list(map(encode, items)))
