"""What a step would have used under the stock policy: the baseline that savings are set against.

It is an estimate. The stock agent is taken to send its whole history, to find the cache as warm
as the real step did, and to stop and summarise whenever it passes the stock tier.
"""

from dataclasses import dataclass

from ctxweb.core.config import STOCK_TIER
from ctxweb.core.usage import Usage

SUMMARY_TOKENS = 2_000


@dataclass(frozen=True)
class Sizes:
    """Of one step, in the provider's tokens."""

    unedited: int  # the request as the agent wrote it
    fixed: int  # its system prompt and tools
    new: int  # what the step before had not sent
    room: int | None


def stock_calls(real: Usage, sizes: Sizes, folded: int) -> tuple[list[Usage], int]:
    """The stock agent's calls for this step, and how many tokens it has folded after them."""
    if sizes.unedited - folded < sizes.fixed + sizes.new:
        folded = 0  # the history was rewound, or the agent compacted it
    prompt = sizes.unedited - folded

    def call(prompt: int, cached: int, output: int) -> Usage:
        read = min(max(cached, 0), prompt) if real.cache_read else 0
        return Usage(prompt, read, prompt - read if real.cache_write else 0, output)

    if sizes.room and prompt - sizes.new >= sizes.room * STOCK_TIER.ratio:
        kept = round(sizes.room * STOCK_TIER.retain_ratio)
        after, head = sizes.fixed + SUMMARY_TOKENS + kept, min(prompt - kept, sizes.room)
        if after < prompt:
            made = [call(head, head, SUMMARY_TOKENS), call(after, sizes.fixed, real.output)]
            return made, sizes.unedited - after
    if prompt == real.prompt:
        return [real], folded
    return [call(prompt, prompt - sizes.new, real.output)], folded
