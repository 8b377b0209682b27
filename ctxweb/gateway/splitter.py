"""Splits a body into its fields and items, within the limits, and parses only what is new."""

import re
from itertools import islice

from ctxweb.gateway.bodies import MEGABYTE
from ctxweb.gateway.refusal import Refusal
from ctxweb.protocols.base import Protocol
from ctxweb.protocols.items import Prefix
from ctxweb.protocols.request import Request
from ctxweb.service.cache import Cache
from ctxweb.service.reader import REMEMBERED_SECONDS

# Decoded, a value takes up to a hundred times the memory of its bytes.
MOST_MESSAGES, MOST_VALUES = 200_000, 5_000_000
MOST_PREFIXES = 200  # each request is held against them all
PREFIX_BYTES, BYTES_AN_ITEM = 32 * MEGABYTE, 75
WORTH_REMEMBERING = 100_000  # bytes
# Outside strings, a comma or a bracket stands before each value.
UP_TO_A_VALUE = re.compile(rb'(?:[^",\[{]++|"(?:[^"\\]++|\\.?)*+"?)*+([,\[{]?)', re.DOTALL)


class Splitter:
    def __init__(self) -> None:
        self._prefixes: Cache[tuple[str, bytes], Prefix] = Cache(PREFIX_BYTES, REMEMBERED_SECONDS)

    def split(self, protocol: Protocol, body: bytes) -> Request:
        seen = self._take_prefix(protocol, body) if len(body) >= WORTH_REMEMBERING else None
        if has_too_many_values(seen.cut_from(body) if seen else body):
            raise Refusal(413, f"the body is over the limit of {MOST_VALUES:,} values")
        request = Request.split(protocol, body, seen)
        if len(request.items) > MOST_MESSAGES:
            raise Refusal(413, f"the history is over the limit of {MOST_MESSAGES:,} messages")
        if len(body) >= WORTH_REMEMBERING and (prefix := Prefix.of(body, request.items)):
            size = max(len(prefix.items) * BYTES_AN_ITEM, PREFIX_BYTES // MOST_PREFIXES)
            self._prefixes.put((protocol.name, prefix.digest), prefix, size)
        return request

    def _take_prefix(self, protocol: Protocol, body: bytes) -> Prefix | None:
        held = [each for (name, _), each in self._prefixes.items() if name == protocol.name]
        likely = sorted((each for each in held if each.may_open(body)), key=lambda p: -p.length)
        if found := next((each for each in likely[:2] if each.opens(body)), None):
            self._prefixes.pop((protocol.name, found.digest))
        return found


def has_too_many_values(body: bytes) -> bool:
    """A JSON library would build them all before it could count them."""
    if len(body) <= MOST_VALUES or sum(map(body.count, b",[{")) <= MOST_VALUES:
        return False
    marks = (True for found in UP_TO_A_VALUE.finditer(body) if found[1])
    return any(islice(marks, MOST_VALUES, None))
