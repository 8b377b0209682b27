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


def stock_room(window: Window, output_cap: int) -> int:
    """An agent on its own keeps no distance from the size at which it compacts."""
    whole = replace(window, ceiling=0).room(output_cap)
    return min(whole, round(window.ceiling / STOCK_TIER.ratio) or whole)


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


def stock_calls(real: Usage, sizes: Sizes, folded: int) -> tuple[list[Usage], int]:
    """For a step that really took place: the stock agent finds the cache as that step did."""
    calls, folded = stock_step(sizes, folded, warm=real.cache_read > 0)
    if [call.prompt for call in calls] == [real.prompt]:
        return [real], folded
    calls[-1] = replace(calls[-1], output=real.output)
    if not (real.cache_read or real.cache_write):
        calls = [replace(call, cache_read=0) for call in calls]
    return [call if real.cache_write else replace(call, cache_write=0) for call in calls], folded
