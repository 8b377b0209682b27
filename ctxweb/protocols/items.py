"""A request's history as stretches of its body, so that what was seen is not parsed again."""

import re
import secrets
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import overload

from xxhash import xxh3_128_digest

from ctxweb.protocols.wire import Raw

BETWEEN_ITEMS = re.compile(rb"[\s,]*")
UNSETTLED = 8  # items at the end, whose cache markers an agent may yet move
PROBE = 64  # bytes

# Fast, and only ever a key to this process's memory. The seed keeps collisions unplannable.
fingerprint = partial(xxh3_128_digest, seed=secrets.randbits(64))


@dataclass(frozen=True)
class Items(Sequence[Raw]):
    buffer: bytes = b""
    starts: "array[int]" = field(default_factory=lambda: array("q"))
    ends: "array[int]" = field(default_factory=lambda: array("q"))
    fingerprints: list[bytes] = field(default_factory=list)

    @classmethod
    def of(cls, encoded: list[bytes]) -> "Items":
        return cls(b",".join(encoded)).followed_by(map(Raw, encoded), 0)

    def followed_by(self, added: Iterable[Raw], position: int) -> "Items":
        """`added` stand in the buffer from `position` on; ValueError if they do not."""
        items = self[:]
        for raw in added:
            between = BETWEEN_ITEMS.match(self.buffer, position)
            start = between.end() if between else position
            if not self.buffer.startswith(raw, start):
                raise ValueError("the history is not where it was")
            position = start + len(raw)
            items.starts.append(start)
            items.ends.append(position)
            items.fingerprints.append(fingerprint(raw))
        return items

    def __len__(self) -> int:
        return len(self.starts)

    @overload
    def __getitem__(self, at: int) -> Raw: ...
    @overload
    def __getitem__(self, at: slice) -> "Items": ...
    def __getitem__(self, at: int | slice) -> "Raw | Items":
        if isinstance(at, slice):
            return Items(self.buffer, self.starts[at], self.ends[at], self.fingerprints[at])
        return Raw(memoryview(self.buffer)[self.starts[at] : self.ends[at]])

    def size_of(self, at: int) -> int:
        return self.ends[at] - self.starts[at]

    def stretch(self, start: int, stop: int) -> list[Raw]:
        """These items in one piece, commas and all, to be written into a list."""
        if start >= stop:
            return []
        return [Raw(memoryview(self.buffer)[self.starts[start] : self.ends[stop - 1]])]


@dataclass(frozen=True)
class Prefix:
    """The start of a body, up to one of its last items, without any of its text."""

    items: Items  # without their buffer
    length: int
    probe: bytes  # its end, which tells most other bodies apart without hashing them
    digest: bytes

    @classmethod
    def of(cls, body: bytes, items: Items) -> "Prefix | None":
        if items.buffer is not body or len(items) <= UNSETTLED:
            return None
        settled, length = items[:-UNSETTLED], items.starts[-UNSETTLED]
        bare = Items(b"", settled.starts, settled.ends, settled.fingerprints)
        return cls(bare, length, probe_of(body, length), fingerprint(memoryview(body)[:length]))

    def may_open(self, body: bytes) -> bool:
        return probe_of(body, self.length) == self.probe

    def opens(self, body: bytes) -> bool:
        return fingerprint(memoryview(body)[: self.length]) == self.digest

    def cut_from(self, body: bytes) -> bytes:
        """The same request without these items."""
        return body[: self.items.starts[0]] + body[self.length :]


def probe_of(body: bytes, length: int) -> bytes:
    return fingerprint(body[max(length - PROBE, 0) : length])
