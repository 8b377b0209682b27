"""When a compaction is due, and at which tier."""

from collections.abc import Sequence
from itertools import takewhile

from ctxweb.core.config import Tier

FIRST_COOLDOWN = 3  # steps
LONGEST_COOLDOWN = 3 * 2**10


def firing(tiers: Sequence[Tier], pressure: float, pointer: int) -> int | None:
    """The highest tier reached, if it is above the pointer. The last tier always fires."""
    reached = sum(tier.ratio <= pressure for tier in tiers) - 1
    return reached if reached > pointer or reached == len(tiers) - 1 else None


def next_tier(tiers: Sequence[Tier], pointer: int) -> int:
    return min(pointer + 1, len(tiers) - 1)


def rows_in_common(old: Sequence[Tier], new: Sequence[Tier]) -> int:
    """How many tiers, from the first on, have kept their ratios."""
    same = (before.ratio == after.ratio for before, after in zip(old, new, strict=False))
    return len(list(takewhile(bool, same)))


def next_cooldown(last: int) -> int:
    return min(last * 2, LONGEST_COOLDOWN) or FIRST_COOLDOWN
