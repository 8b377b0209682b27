"""What a provider says that a call used."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

STANDARD_TIERS = ("", "auto", "default", "standard", "unspecified", "traffic_type_unspecified")


@dataclass(frozen=True)
class Usage:
    prompt: int = 0  # all of the input: cache reads and writes are parts of it
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cleared: int = 0  # sent, but taken out by the provider's context editing: no part of `prompt`
    long_write: int | None = (
        None  # the part of `cache_write` kept long, at a higher rate; None: not stated
    )
    tier: str = ""  # of service, such as fast, priority or flex; empty for the standard one
    searches: int = 0  # of the web, by the provider
    # Where the provider ran a model several times for one call. Then these are what it bills,
    # while the counts above describe the prompt of the last.
    rounds: tuple["Usage", ...] = ()
    model: str = ""  # of a round, where it is not the call's

    @property
    def billed(self) -> "Usage":
        return total(self.rounds) if self.rounds else self

    def with_long_writes(self) -> "Usage":
        """For a request that asked for a long cache, unless the provider has said otherwise."""
        written = self.cache_write if self.long_write is None else self.long_write
        return replace(
            self, long_write=written, rounds=tuple(each.with_long_writes() for each in self.rounds)
        )


def total(usages: Iterable[Usage]) -> Usage:
    """Of the token counts."""
    counts = [(u.prompt, u.cache_read, u.cache_write, u.output, u.long_write or 0) for u in usages]
    prompt, read, write, output, long_write = map(sum, zip((0,) * 5, *counts, strict=True))
    return Usage(prompt, read, write, output, long_write=long_write)


def tier_named(name: object) -> str:
    """However a provider spells it."""
    tier = name[:40].lower().removeprefix("on_demand").lstrip("_") if isinstance(name, str) else ""
    return "" if tier in STANDARD_TIERS else tier
