"""A request body, split into its fields and items without decoding them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from ctxweb.protocols.base import Protocol
from ctxweb.protocols.wire import Json, Raw, Unreadable, at, decode, encode

LONGEST_OPENING = 32  # items

split_fields = msgspec.json.Decoder(dict[str, Raw]).decode
split_items = msgspec.json.Decoder(list[Raw] | str).decode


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
    fields: RawFields
    items: Sequence[Raw]

    @classmethod
    def split(cls, protocol: Protocol, body: bytes) -> "Request":
        name = protocol.history_field
        try:
            fields = split_fields(body)
            items = split_items(fields.get(name, b"[]"))
        except ValueError:
            fields, items = split_slowly(body, name)
        if isinstance(items, str):
            if name != "input":
                raise Unreadable(f"`{name}` is not a list")
            items = [Raw(encode({"role": "user", "content": items}))]
        return cls(protocol, body, RawFields(fields), items)

    def opening(self) -> tuple[int, int]:
        """How many items belong to the system prompt, and how many reach the model's first."""
        lead = 0
        for position, raw in enumerate(self.items[:LONGEST_OPENING]):
            item = decode(raw)
            role = "system" if at(item, "type") == "additional_tools" else at(item, "role")
            if role in ("system", "developer"):
                lead += lead == position
            elif role != "user":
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
        return encode(fields)


def split_slowly(body: bytes, name: str) -> tuple[dict[str, Raw], list[Raw] | str]:
    try:
        whole = decode(body)
    except ValueError:
        raise Unreadable("it is not valid JSON") from None
    if not isinstance(whole, dict):
        raise Unreadable("it is not a JSON object")
    items = whole.get(name) or []
    if not isinstance(items, list | str):
        raise Unreadable(f"`{name}` is not a list")
    fields = {key: Raw(encode([] if key == name else value)) for key, value in whole.items()}
    return fields, items if isinstance(items, str) else [Raw(encode(item)) for item in items]
