"""The user's own words in a checkpoint: verbatim, in order, and shortened only under duress."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from ctxweb.checkpoint.frame import quoted
from ctxweb.core import prune, tokens

LIMITS = (4_000, 1_200, 400, 160)  # characters left of a long message, round by round
HEADING_TOKENS = 6
RECENT = 3  # messages before the latest request
MOST_HANDLES = 8


@dataclass(frozen=True)
class Said:
    place: tuple[int, int]  # of its message, and of its part in that
    text: str
    handle: str  # of the stored text that holds it
    remark: str = ""


def user_messages(said: Sequence[Said], latest: int, budget: int) -> str:
    """The last `latest` are the request in hand, which stays whole at any cost.

    So does the last message before it that is within `budget` by itself.
    """
    shown = {number: each.text for number, each in enumerate(said)}
    sizes = [tokens.count(each.text) + HEADING_TOKENS for each in said]
    older = range(len(said) - latest)
    # The real request may be a few back: a "go on" or a notice of the agent's has followed it.
    recent = [number for number in older[-RECENT:] if sizes[number] <= budget]
    yielding = [number for number in older if number not in recent[-1:]]
    # A long request is not paid for by forgetting everything before it.
    allowed = budget - min(sum(sizes[len(older) :]), budget // 2)
    excess = sum(sizes[number] for number in yielding) - allowed

    for group in ([number for number in yielding if number not in recent], recent[:-1]):
        for limit, number in product(LIMITS, group):
            if excess > 0 and len(said[number].text) > limit:
                shown[number] = prune.shorten(said[number].text, limit, said[number].handle)
                size = tokens.count(shown[number]) + HEADING_TOKENS
                excess -= sizes[number] - size
                sizes[number] = size
    for number in in_order_of_going(said, yielding):
        if excess > 0 and not (number == 0 and sizes[number] <= budget // 4):
            excess -= sizes[number]
            del shown[number]

    blocks = [
        f"### Message {number + 1}\n{quoted(text)}{said[number].remark}"
        for number, text in shown.items()
    ]
    gone = [number for number in older if number not in shown]
    return "\n\n".join([left_out(said, gone), *blocks] if gone else blocks)


def in_order_of_going(said: Sequence[Said], numbers: list[int]) -> list[int]:
    """Repeats, then long ones, then short ones, which are the rules; old before new."""
    last = {each.text: number for number, each in enumerate(said)}

    def rank(number: int) -> tuple[bool, int]:
        text = said[number].text
        return last[text] == number, sum(len(text) <= limit for limit in LIMITS)

    return sorted(numbers, key=rank)


def left_out(said: Sequence[Said], gone: list[int]) -> str:
    handles = ", ".join(f"{number + 1}: {said[number].handle}" for number in gone[-MOST_HANDLES:])
    return (
        f"({len(gone)} of the user's {len(said)} messages found no room, and may have changed what "
        f"these say. Search for them with recall, or give it a handle. Message {handles}.)"
    )
