"""An answered step beside the one before it: what changed, and what the cache made of that.

A name with `counted` is in ctxweb's own count. All other sizes are in the provider's tokens.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from ctxweb.core.history import History
from ctxweb.core.misses import Cause
from ctxweb.core.savings import Found, Sizes
from ctxweb.core.size import Size
from ctxweb.core.usage import Usage

SMALLEST_MISS = 1_024  # tokens: caches work in blocks, and keep nothing shorter
SMALLEST_UNEXPLAINED = 0.1  # of what could be read: an automatic cache may lag a few steps
SURELY_CACHED = 4_096  # the largest of the providers' minimums
LOOK_BACK = 20  # messages, in which a cache of marked prefixes looks for one
LANDMARK_SPACING, LANDMARK_LENGTH = 1.05, 6


class Shape(Struct, frozen=True):
    """Names for all that a cache depends on, beside the history."""

    model: str
    effort: str
    tools: str  # these two as the agent wrote them
    system: str
    gate: str
    fold: str


class Trace(Struct, frozen=True):
    """What is kept of a step for the next. It holds no text."""

    shape: Shape
    sent_at: float
    messages: int
    landmarks: str  # the start of the trail at each of `landmarks_in(messages)`
    counted: int
    counted_unedited: int
    prompt: int
    unedited: int
    cached: int  # what it left in the cache; 0 until the provider has shown that it has one
    writes: bool  # the provider caches only what it reports as written


def landmarks_in(messages: int) -> Iterator[int]:
    """Positions from the end back, ever sparser."""
    back = 0
    while back < messages:
        yield messages - back
        back = int(back * LANDMARK_SPACING) + 1


@dataclass(frozen=True)
class Succession:
    before: Trace | None
    shape: Shape
    sent_at: float
    usage: Usage
    history: History
    cut: int  # the messages before it are folded
    counted: Size  # as it was sent
    counted_preamble: int  # as the agent wrote it
    ratio: float
    cache_seconds: float | None
    preamble_is_marked: bool  # for a cache that keeps only what is marked
    preamble_is_edited: bool

    @property
    def trace(self) -> Trace:
        usage, before, tallies = self.usage, self.same_model, self.history.tallies
        touched = usage.cache_read + usage.cache_write
        caches = bool(touched or (before and before.cached))
        messages = len(self.history)
        landmarks = " ".join(tallies[at].trail[:LANDMARK_LENGTH] for at in landmarks_in(messages))
        return Trace(
            shape=self.shape,
            sent_at=self.sent_at,
            messages=messages,
            landmarks=landmarks,
            counted=self.counted.total,
            counted_unedited=self.counted_unedited,
            prompt=usage.prompt,
            unedited=self.unedited,
            cached=touched if self.writes and touched else usage.prompt * caches,
            writes=self.writes,
        )

    # What changed

    @property
    def same_model(self) -> Trace | None:
        return self.before if self.before and self.before.shape.model == self.shape.model else None

    @property
    def writes(self) -> bool:
        return bool(self.usage.cache_write or (self.same_model and self.same_model.writes))

    @cached_property
    def shared(self) -> int:
        """How many of the last step's messages, at most, the agent has left as they were."""
        if not self.before:
            return 0
        tallies, most = self.history.tallies, self.before.messages
        for at, trail in zip(landmarks_in(most), self.before.landmarks.split(), strict=True):
            if at < len(tallies) and tallies[at].trail.startswith(trail):
                break
            most = at - 1
        return min(most, len(self.history))

    @property
    def extends(self) -> bool:
        return bool(self.before and self.shared == self.before.messages)

    @property
    def is_edited_anew(self) -> bool:
        old, new = self.before.shape if self.before else self.shape, self.shape
        return (old.gate, old.fold) != (new.gate, new.fold)

    @cached_property
    def cause(self) -> Cause:
        """Of a miss, if there is one. What a direct run would also have met with comes first."""
        if (before := self.before) is None:
            return Cause.UNKNOWN
        old, new, tallies = before.shape, self.shape, self.history.tallies
        kept = tallies[self.shared].tokens / max(before.counted_unedited - self.counted_preamble, 1)
        is_late = self.sent_at - before.sent_at > (self.cache_seconds or math.inf)
        # An automatic cache may last longer than it is said to, and a fold must get no credit then.
        outlived = self.is_edited_anew and self.usage.cache_read and not self.writes
        reasons = (
            (Cause.MODEL, (old.model, old.effort) != (new.model, new.effort)),
            (Cause.PAUSE, is_late and not outlived),
            (Cause.TOOLS, old.tools != new.tools),
            (Cause.SYSTEM, old.system != new.system),
            (Cause.HISTORY, kept < 0.5),
            (Cause.GATE, old.gate != new.gate),
            (Cause.FOLD, old.fold != new.fold and not self.lost_preamble),
            (Cause.HISTORY, not self.extends),
        )
        return next((cause for cause, holds in reasons if holds), Cause.UNKNOWN)

    @property
    def lost_preamble(self) -> bool:
        """Which no fold explains: the provider would have had it, had its cache been there."""
        is_cached = self.fixed >= SURELY_CACHED and (self.preamble_is_marked or not self.writes)
        return is_cached and not (self.preamble_is_edited or self.usage.cache_read)

    # Sizes

    def scaled(self, counted: float) -> int:
        return round(counted * self.ratio)

    @property
    def fixed(self) -> int:
        return self.scaled(self.counted.fixed)

    @property
    def counted_unedited(self) -> int:
        return self.counted_preamble + self.history.tallies[-1].tokens

    @cached_property
    def unedited(self) -> int:
        """The request as the agent wrote it, by the provider's own figures where there are any.

        What a fold took away was measured while it was still sent.
        """
        prompt, removed = self.usage.prompt, self.counted_unedited - self.counted.total
        before = self.same_model
        if before and removed and not self.is_edited_anew:
            more = removed - (before.counted_unedited - before.counted)
            return prompt + before.unedited - before.prompt + self.scaled(more)
        if before and removed and self.cause is not Cause.HISTORY:
            return round(before.unedited * self.counted_unedited / before.counted_unedited)
        return prompt + self.scaled(removed)

    @property
    def new(self) -> int:
        """What the agent has added since its last step."""
        history, before = self.history, self.same_model
        if before and self.extends and before.shape == self.shape:
            return max(self.unedited - before.unedited, 0)
        start = self.shared if self.extends else history.newest_step
        return self.scaled(history.tokens_between(start, len(history)))

    def sizes(self, room: int | None) -> Sizes:
        return Sizes(self.unedited, self.scaled(self.counted_preamble), self.new, room)

    # The cache

    @property
    def missed(self) -> int:
        """The tokens that a warm cache would have held, and that were not read. 0 is no miss."""
        expected = min(self.before.cached if self.before else 0, self.usage.prompt - self.new)
        missed = expected - self.usage.cache_read
        is_noise = self.cause is Cause.UNKNOWN and missed < expected * SMALLEST_UNEXPLAINED
        return 0 if is_noise or missed < SMALLEST_MISS else missed

    @property
    def found_directly(self) -> Found:
        """How the agent on its own would have found the cache."""
        usage, before, history = self.usage, self.before, self.history
        read, hidden = usage.cache_read, self.scaled(self.counted_preamble) - self.fixed
        start = read + round(hidden * min(read / max(self.fixed, 1), 1))
        # A cache has mostly either lost the whole history, or all but a little at its end.
        is_warm = read - self.fixed > max(usage.prompt - self.new - self.fixed, 0) / 2
        unread = [usage.prompt - read] if is_warm else []
        start = min(start, self.fixed + hidden) if is_warm else start
        is_out_of_reach = self.writes and before and before.messages - self.shared > LOOK_BACK
        changed = self.scaled(
            history.tokens_between(0 if is_out_of_reach else self.shared, len(history))
        )
        if before and before.cached and self.cause in (Cause.FOLD, Cause.GATE):
            unread.append(changed + before.prompt - before.cached)
        elif before and is_warm and self.shared < self.cut and not self.is_edited_anew:
            unread = [changed]  # the agent rewrote what is folded, which the provider never saw
        return Found(start, min(unread, default=None), self.writes)
