"""What any number of calls used and cost, and how far those sums can be trusted."""

from dataclasses import dataclass, fields, replace
from operator import add, attrgetter

from ctxweb.core.prices import Tariff
from ctxweb.core.usage import Usage, total


@dataclass(slots=True)
class Figures:
    steps: int = 0
    calls: int = 0  # steps, their retries, side calls and summaries; not those that failed
    failed: int = 0
    prompt_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    long_write_tokens: int = 0
    output_tokens: int = 0
    # The same under the stock policy, simulated.
    stock_prompt_tokens: int = 0
    stock_cache_read_tokens: int = 0
    stock_cache_write_tokens: int = 0
    stock_output_tokens: int = 0
    # US dollars, of the calls that had a price.
    cost: float = 0
    summary_cost: float = 0  # a part of `cost`
    stock_cost: float = 0
    # Counts of calls.
    priced: int = 0
    unpriced: int = 0
    unreported: int = 0  # the provider's usage did not come, or not all of it
    approximate: int = 0  # priced at the standard rates, where others may have applied
    subscribed: int = 0  # made under a subscription, so that their cost is no bill
    undated: int = 0  # steps stored by release 0.1.0, which kept no times
    unreported_tokens: int = 0  # the prompts that no usage came for, by ctxweb's own count

    def __add__(self, other: "Figures") -> "Figures":
        return Figures(*map(add, values_of(self), values_of(other)))

    @classmethod
    def of_call(cls, usage: Usage, tariff: Tariff, stock: list[Usage]) -> "Figures":
        """`stock` holds the calls that the stock policy would have made in its place."""
        cost, billed = tariff.cost(usage), usage.billed
        baseline = total(each.billed for each in stock)
        stock_costs = (cost if each == usage else tariff.cost(each) for each in stock)
        return cls(
            calls=1,
            prompt_tokens=billed.prompt,
            cache_read_tokens=billed.cache_read,
            cache_write_tokens=billed.cache_write,
            long_write_tokens=billed.long_write or 0,
            output_tokens=billed.output,
            stock_prompt_tokens=baseline.prompt,
            stock_cache_read_tokens=baseline.cache_read,
            stock_cache_write_tokens=baseline.cache_write,
            stock_output_tokens=baseline.output,
            cost=cost or 0,
            stock_cost=0 if cost is None else sum(filter(None, stock_costs)),
            priced=int(cost is not None),
            unpriced=int(cost is None),
            approximate=int(cost is not None and not tariff.knows_tier(usage.tier)),
        )

    def priced_later(self, tariff: Tariff, is_listed: bool, are_summaries: bool) -> "Figures":
        """These calls had no price when they were made."""
        long_share = self.long_write_tokens / (self.cache_write_tokens or 1)

        def cost_of(prompt: int, read: int, write: int, output: int) -> float:
            usage = Usage(prompt, read, write, output, long_write=round(write * long_share))
            return tariff.at_price(usage)

        cost = cost_of(*TOKENS(self))
        return replace(
            self,
            cost=cost,
            summary_cost=cost if are_summaries else 0,
            stock_cost=cost_of(*STOCK_TOKENS(self)),
            priced=self.unpriced,
            unpriced=0,
            approximate=self.unpriced if is_listed else 0,  # each call's length is not kept
        )

    @property
    def has_cost(self) -> bool:
        return bool(self.priced or not self.calls)

    @property
    def is_low(self) -> bool:
        """The cost leaves some calls out."""
        return bool(self.unpriced or self.unreported)

    @property
    def partial(self) -> bool:
        return self.is_low or bool(self.approximate or self.undated)

    @property
    def saved(self) -> float:
        return self.stock_cost - self.cost

    @property
    def saved_tokens(self) -> int:
        return self.stock_prompt_tokens - self.prompt_tokens

    @property
    def cache_hit_rate(self) -> float:
        return self.cache_read_tokens / self.prompt_tokens if self.prompt_tokens else 0


NAMES = tuple(field.name for field in fields(Figures))
TOKEN_NAMES = ("prompt_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
TOKENS = attrgetter(*TOKEN_NAMES)
STOCK_TOKENS = attrgetter(*(f"stock_{name}" for name in TOKEN_NAMES))
values_of = attrgetter(*NAMES)
