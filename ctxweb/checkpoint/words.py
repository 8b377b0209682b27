"""The user's own words in a checkpoint: verbatim, in order, and shortened only under duress."""

from collections.abc import Sequence
from itertools import product

from ctxweb.core import prune, tokens

LIMITS = (4_000, 1_200, 400, 160)  # characters left of a long message, round by round
HEADING_TOKENS = 6
RECENT = 3  # messages before the current request


def user_messages(typed: Sequence[str], current: int, budget: int) -> str:
    """The last `current` of `typed` are the current request, which stays whole at any cost.

    So does the latest message before it that is within `budget` by itself.
    """
    shown = dict(enumerate(typed))
    sizes = [tokens.count(text) + HEADING_TOKENS for text in typed]
    older = range(len(typed) - current)
    # The real request may be a few back: a "go on" or a notice of the agent's has followed it.
    recent = [number for number in older[-RECENT:] if sizes[number] <= budget]
    # A long current request is not paid for by forgetting everything before it.
    allowed = budget - min(sum(sizes[len(older) :]), budget // 2)
    excess = sum(sizes[number] for number in older if number not in recent[-1:]) - allowed

    others = [number for number in older if number not in recent]
    for group in (others, *([number] for number in recent[:-1])):
        for limit, number in product(LIMITS, group):
            if excess > 0 and len(typed[number]) > limit:
                shown[number] = prune.shorten(typed[number], limit)
                size = tokens.count(shown[number]) + HEADING_TOKENS
                excess -= sizes[number] - size
                sizes[number] = size
        for number in group:
            is_short_opening = number == 0 and sizes[number] <= budget // 4
            if excess > 0 and not is_short_opening:
                excess -= sizes[number]
                del shown[number]

    blocks = [
        f"### Message {number + 1}{'' if number in older else ' (the current request)'}\n{text}"
        for number, text in shown.items()
    ]
    if missing := len(typed) - len(shown):
        blocks.insert(0, f"({missing} older messages found no room; recall has them.)")
    return "\n\n".join(blocks)
