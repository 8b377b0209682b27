"""What a step uses under the stock policy: the baseline of "Saved" and of `ctxweb replay`.

It is an estimate. The stock agent is taken to send its whole history, and to stop and summarise
whenever it has passed the stock tier.
"""

from dataclasses import dataclass, replace

from ctxweb.core.config import STOCK_TIER
from ctxweb.core.usage import Usage
from ctxweb.core.window import Window

SUMMARY_TOKENS = 2_000


@dataclass(frozen=True)
class Sizes:
    """Of one step, in the provider's tokens."""

    unedited: int  # the request as the agent wrote it
    fixed: int  # its system prompt and tools
    new: int  # what the step before had not sent
    room: int | None


@dataclass(frozen=True)
class Found:
    """What the stock agent reads from the provider's cache at one step."""

    start: int  # at least so many tokens at the prompt's start
    unread: int | None  # all but so many at its end; None: the cache lacks the history
    writes: bool  # the provider charges for writing to it


def stock_room(window: Window, output_cap: int) -> int:
    """The room whose stock tier is the point at which the agent alone would compact."""
    whole = replace(window, ceiling=0).room(output_cap)
    point = window.ceiling_alone or window.ceiling
    return round(point / STOCK_TIER.ratio) if 0 < point <= whole else whole


def stock_step(sizes: Sizes, folded: int, warm: bool) -> tuple[list[Usage], int]:
    """The calls for one step, the step's own last, and how many tokens are folded after them."""
    if sizes.unedited - folded < sizes.fixed + sizes.new:
        folded = 0  # the history was rewound, or the agent compacted it
    prompt, room = sizes.unedited - folded, sizes.room

    def call(prompt: int, cached: int, output: int = 0) -> Usage:
        read = min(max(cached, 0), prompt)
        return Usage(prompt, read, prompt - read, output)

    if room and (prompt - sizes.new >= room * STOCK_TIER.ratio or prompt > room):
        kept = max(round(room * STOCK_TIER.retain_ratio), sizes.new)
        after, head = sizes.fixed + SUMMARY_TOKENS + kept, min(prompt - kept, room)
        if after < prompt:
            made = [call(head, head * warm, SUMMARY_TOKENS), call(after, sizes.fixed)]
            return made, sizes.unedited - after
    return [call(prompt, (prompt - sizes.new) * warm)], folded


def stock_calls(real: Usage, sizes: Sizes, found: Found, folded: int) -> tuple[list[Usage], int]:
    """The same for a step that really took place, and so on its terms."""
    (*summaries, own), folded = stock_step(sizes, folded, warm=found.unread is not None)
    if not summaries:
        read = max(found.start, 0 if found.unread is None else own.prompt - found.unread)
    else:
        read = own.cache_read if found.start or found.unread is not None or found.writes else 0
    plain = real.prompt - real.cache_read - real.cache_write  # behind the last cache marker

    def like_real(call: Usage, read: int) -> Usage:
        read = min(read, call.prompt)
        written = max(call.prompt - read - plain, 0) if found.writes else 0
        long_write = written if real.long_write else 0
        return Usage(call.prompt, read, written, call.output, long_write=long_write, tier=real.tier)

    own = with_extras(like_real(replace(own, output=real.output), read), real)
    return [*(like_real(each, each.cache_read) for each in summaries), own], folded


def with_extras(call: Usage, real: Usage) -> Usage:
    """The stock agent would have paid for the same searches and further rounds."""
    if (call.prompt, call.cache_read) == (real.prompt, real.cache_read):
        return real
    last = next((each for each in reversed(real.rounds) if each.prompt == real.prompt), None)
    rounds = (
        replace(call, output=each.output, model=each.model) if each is last else each
        for each in real.rounds
    )
    return replace(call, searches=real.searches, rounds=tuple(rounds) if last else ())
