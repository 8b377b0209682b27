"""Why a step did not find its prompt in the provider's cache, and what that cost."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum
from operator import add, attrgetter

from ctxweb.core.prices import Tariff
from ctxweb.core.usage import Usage


class Cause(StrEnum):
    FOLD = "fold"
    GATE = "gate"
    PAUSE = "pause"
    MODEL = "model"  # or its reasoning effort
    TOOLS = "tools"
    SYSTEM = "system"
    HISTORY = "history"  # the agent changed what it had already sent
    UNKNOWN = "unknown"  # nothing changed, so the provider dropped it


@dataclass(frozen=True, slots=True)
class Misses:
    """One, or the sum of any number."""

    count: int = 0
    priced: int = 0
    tokens: int = 0  # that had been sent before, and were not read from the cache
    written: int = 0  # the part of them that was written to it again...
    long_written: int = 0  # ...and of those, for long
    cost: float = 0  # US dollars above the price of reading them

    def __add__(self, other: "Misses") -> "Misses":
        return Misses(*map(add, values_of(self), values_of(other)))

    @classmethod
    def of_call(cls, tokens: int, usage: Usage, tariff: Tariff) -> "Misses":
        written = min(tokens, usage.cache_write)
        long_written = min(written, usage.long_write or 0)
        missed = replace(usage, rounds=())
        hit = replace(
            missed,
            cache_read=usage.cache_read + tokens,
            cache_write=usage.cache_write - written,
            long_write=(usage.long_write or 0) - long_written,
        )
        paid, least = tariff.cost(missed), tariff.cost(hit)
        if paid is None or least is None:
            return cls(1, 0, tokens, written, long_written)
        return cls(1, 1, tokens, written, long_written, paid - least)

    def priced_later(self, tariff: Tariff) -> "Misses":
        """These had no price when they happened."""
        missed = Usage(self.tokens, 0, self.written, long_write=self.long_written)
        cost = tariff.at_price(missed) - tariff.at_price(Usage(self.tokens, self.tokens))
        return replace(self, priced=self.count, cost=cost)

    @property
    def has_cost(self) -> bool:
        return bool(self.priced or not self.count)


NAMES = tuple(field.name for field in fields(Misses))
values_of = attrgetter(*NAMES)


def dearest_first(misses: dict[Cause, Misses]) -> dict[Cause, Misses]:
    return dict(sorted(misses.items(), key=lambda each: (-each[1].cost, -each[1].tokens)))
