"""A history without its text: sizes, pairs and the chain of digests that names each place in it.

A place is a digest chained over *marks*: typed text, the model's text, calls and call ids.
Whatever agents rewrite between steps (system prompts, injected text, reasoning, result bodies)
leaves no mark, so a place survives a model switch and a moved cache marker.
"""

import hashlib
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from ctxweb.core import tokens
from ctxweb.core.messages import Kind, Message, Part, Role

MESSAGE_OVERHEAD = 4  # tokens of framing
CALL_OVERHEAD = 10  # a call's or a result's id and wrapping
MARKED = {Kind.TYPED, Kind.SUMMARY, Kind.SAID, Kind.CALL, Kind.RESULT}


def digest_of(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:32]


class Place(NamedTuple):
    depth: int  # the number of marks up to here
    digest: str


START = Place(0, "")


class Outline(Struct, frozen=True, gc=False):
    """A part without its text."""

    kind: Kind
    call_id: str
    name: str
    characters: int
    tokens: int
    digest: str
    within: str = ""


def outline(part: Part) -> Outline:
    size = part.tokens
    if size is None:
        size = tokens.count(part.text)
        size += CALL_OVERHEAD if part.call_id else 0
    digest = digest_of(part.text)
    return Outline(part.kind, part.call_id, part.name, len(part.text), size, digest, part.within)


class Entry(Struct, frozen=True, gc=False):
    """A message without its text."""

    role: Role
    parts: tuple[Outline, ...]

    @classmethod
    def of(cls, message: Message) -> "Entry":
        return cls(message.role, tuple([outline(part) for part in message.parts]))

    @property
    def tokens(self) -> int:
        return MESSAGE_OVERHEAD + sum(part.tokens for part in self.parts)

    def has(self, kind: Kind) -> bool:
        return any(part.kind is kind for part in self.parts)


class Tally(Struct, frozen=True, gc=False):
    """Running totals over the start of a history."""

    depth: int = 0
    trail: str = ""  # chained over everything, marked or not
    tokens: int = 0
    result_tokens: int = 0
    thinking_tokens: int = 0
    turn_steps: int = 0  # the model's steps since the person last typed
    steps: int = 0
    summary_depth: int = 0  # of the last mark that the agent's own compaction left
    media_tokens: int = 0


@dataclass(frozen=True)
class History:
    entries: list[Entry] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=lambda: [Tally()])  # [n]: the first n entries
    chain: list[str] = field(default_factory=lambda: [START.digest])  # by depth
    ends: list[int] = field(default_factory=lambda: [0])  # by depth: the entries up to that mark
    standing: list[int] = field(default_factory=list)  # the entries that hold instructions

    @classmethod
    def of(cls, messages: Iterable[Message]) -> "History":
        return cls().continued(0, [Entry.of(message) for message in messages])

    def continued(self, kept: int, added: Sequence[Entry]) -> "History":
        """The first `kept` entries and then `added`, with nothing computed twice."""
        entries, tallies = self.entries[:kept], self.tallies[: kept + 1]
        chain, ends = self.chain[: tallies[-1].depth + 1], self.ends[: tallies[-1].depth + 1]
        standing = self.standing[: bisect_left(self.standing, kept)]
        for entry in added:
            sizes: dict[Kind, int] = {}
            for part in entry.parts:
                sizes[part.kind] = sizes.get(part.kind, 0) + part.tokens
            if Kind.STANDING in sizes or Kind.RECORD in sizes:
                standing.append(len(entries))
            before = tallies[-1]
            new_step = entry.role is Role.ASSISTANT and not (
                entries and entries[-1].role is Role.ASSISTANT
            )
            entries.append(entry)
            summary_depth = before.summary_depth
            for part in entry.parts:
                if part.kind in MARKED:
                    body = "" if part.kind is Kind.RESULT else part.name + part.digest
                    chain.append(digest_of(chain[-1], part.kind, part.call_id, body))
                    ends.append(len(entries))
                    summary_depth = len(chain) - 1 if part.kind is Kind.SUMMARY else summary_depth
            content = [part.kind + part.call_id + part.digest for part in entry.parts]
            tallies.append(
                Tally(
                    depth=len(chain) - 1,
                    trail=digest_of(before.trail, entry.role, *content),
                    tokens=before.tokens + MESSAGE_OVERHEAD + sum(sizes.values()),
                    result_tokens=before.result_tokens + sizes.get(Kind.RESULT, 0),
                    thinking_tokens=before.thinking_tokens + sizes.get(Kind.THINKING, 0),
                    turn_steps=0 if Kind.TYPED in sizes else before.turn_steps + new_step,
                    steps=before.steps + new_step,
                    summary_depth=summary_depth,
                    media_tokens=before.media_tokens + sizes.get(Kind.MEDIA, 0),
                )
            )
        return History(entries, tallies, chain, ends, standing)

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, place: Place) -> bool:
        return place.depth < len(self.chain) and self.chain[place.depth] == place.digest

    @property
    def end(self) -> Place:
        return self.place_before(len(self))

    @property
    def settled(self) -> Place:
        """The end, before any typed text that the model has not answered yet.

        That text may be retyped, and some agents put a status there that the next request leaves
        out, so this is the last place that the next request can be trusted to pass through.
        """
        depth = self.end.depth
        for entry in reversed(self.entries):
            for part in reversed(entry.parts):
                if part.kind is Kind.TYPED and depth > 1:
                    depth -= 1
                elif part.kind in MARKED:
                    return Place(depth, self.chain[depth])
            if entry.role is Role.ASSISTANT:
                break
        return self.end

    @property
    def root(self) -> str:
        return self.chain[min(1, len(self.chain) - 1)]

    @property
    def newest_step(self) -> int:
        """The position at which the model's last step starts; 0 before its first."""
        at = len(self)
        while at and self.entries[at - 1].role is not Role.ASSISTANT:
            at -= 1
        while at and self.entries[at - 1].role is Role.ASSISTANT:
            at -= 1
        return at

    @property
    def current_request(self) -> list[int]:
        """The positions of what the person last typed, in one message or several in a row."""
        return self.request_before(len(self))

    def request_before(self, position: int) -> list[int]:
        found: list[int] = []
        for at in reversed(range(position)):
            if self.entries[at].has(Kind.TYPED):
                found.insert(0, at)
            elif found and self.entries[at].role is Role.ASSISTANT:
                break
        return found

    def place_before(self, position: int) -> Place:
        depth = self.tallies[position].depth
        return Place(depth, self.chain[depth])

    def tokens_between(self, start: int, stop: int) -> int:
        return self.tallies[stop].tokens - self.tallies[start].tokens

    def next_step(self, depth: int) -> int:
        """The position of the model's first message after a place, or the end."""
        after = range(self.ends[depth], len(self))
        return next((at for at in after if self.entries[at].role is Role.ASSISTANT), len(self))

    def tail_start(self, cut_depth: int) -> int:
        """The position of the first message that a cut keeps. Depth 0 is no cut."""
        if not cut_depth:
            return 0
        # The person may have typed again before the model answered.
        next_mark = self.ends[cut_depth + 1] - 1 if cut_depth < self.end.depth else len(self)
        return min(self.next_step(cut_depth), next_mark)
