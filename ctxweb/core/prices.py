"""What a call costs, by the settings or by the catalog in `genai-prices` (never fetched)."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from ctxweb.core import config
from ctxweb.core.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


RATE_SAMPLE = 10_000  # tokens: few enough to stay below any long-context rate
LONG_WRITE = 2.0  # times the input's price, for a cache of an hour
FREE = config.Price(input=0, output=0)


@dataclass(frozen=True)
class Rates:
    """Prices as multiples of plain input. The defaults are the usual ones."""

    read: float = 0.1
    write: float = 1.25
    output: float = 5


@lru_cache(maxsize=256)
def rates_of(base_url: str, model: str) -> Rates:
    size = RATE_SAMPLE
    samples = Usage(size), Usage(size, size), Usage(size, 0, size), Usage(output=size)
    plain, read, write, output = (cost_of(base_url, model, usage) or 0 for usage in samples)
    return Rates(read / plain, write / plain, output / plain) if plain else Rates()


@lru_cache(maxsize=256)
def look_up(base_url: str, model: str) -> "tuple[Provider, ModelInfo] | None":
    """At this address, or else at the model's maker."""
    from genai_prices.data_snapshot import get_snapshot  # slow to import, so only when needed

    for url, name in ((base_url, model), (None, model.rpartition("/")[2])):
        try:
            return get_snapshot().find_provider_model(name, None, None, url)
        except LookupError:
            continue
    return None


def window_of(base_url: str, model: str) -> int | None:
    found = look_up(base_url, model)
    return found[1].context_window if found else None


def cost_of(base_url: str, model: str, usage: Usage) -> float | None:
    """In US dollars, by the catalog; None where the price is unknown."""
    return Tariff(base_url, model).cost(usage)


def tariff(provider: config.Provider | None, model: str) -> "Tariff":
    """A price in the settings comes first. Without one, a private provider is free."""
    if provider is None:  # it has been removed from the settings
        return Tariff("", model)
    own = provider.models[model].price if model in provider.models else None
    return Tariff(provider.base_url, model, own or (FREE if provider.private else None))


@dataclass(frozen=True)
class Tariff:
    """What one model costs at one provider."""

    base_url: str
    model: str
    price: config.Price | None = None  # None: the catalog's

    @property
    def is_known(self) -> bool:
        return self.cost(Usage(RATE_SAMPLE)) is not None

    def cost(self, usage: Usage) -> float | None:
        """Of one call, in US dollars. None: no price is known, or the counts are impossible."""
        if usage.rounds:
            searches = Usage(searches=usage.searches)
            costs = [
                self.of_round(each).cost(replace(each, tier=usage.tier))
                for each in (*usage.rounds, searches)
            ]
            return None if None in costs else sum(filter(None, costs))
        if usage.cache_read + usage.cache_write > usage.prompt:
            return None
        return at_price(self.price, usage) if self.price else self.by_catalog(usage)

    @property
    def for_short_prompts(self) -> config.Price | None:
        """What the summed counts of many calls are priced by."""
        if self.price or (plain := self.cost(Usage(RATE_SAMPLE))) is None:
            return self.price
        rates, dollars = rates_of(self.base_url, self.model), plain / RATE_SAMPLE * 1e6
        multiples = {"input": 1, "output": rates.output}
        multiples |= {"cacheRead": rates.read, "cacheWrite": rates.write}
        return config.Price(**{name: dollars * times for name, times in multiples.items()})

    def knows_tier(self, tier: str) -> bool:
        """If not, `cost` uses the standard rates."""
        if not tier or self.price:
            return not tier or self.price == FREE
        found = look_up(self.base_url, self.model)
        variants = (found and found[1].price_variants) or []
        return any(tier in variant.when.values() for variant in variants)

    def of_round(self, usage: Usage) -> "Tariff":
        is_own = usage.model in ("", self.model)
        return self if is_own else Tariff(self.base_url, usage.model)

    def by_catalog(self, usage: Usage) -> float | None:
        import genai_prices

        if not (found := look_up(self.base_url, self.model)):
            return None
        provider, listed = found
        long_write = min(usage.long_write or 0, usage.cache_write)
        tokens = genai_prices.Usage(
            input_tokens=usage.prompt,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            cache_write_1h_tokens=long_write or None,
            output_tokens=usage.output,
            web_searches=usage.searches or None,
        )
        tier = dict.fromkeys(("speed", "service_tier"), usage.tier) if usage.tier else None
        try:
            priced = listed.calc_price(tokens, provider, price_context=tier)
        except ValueError:  # figures that contradict each other
            return None
        dollars = float(priced.total_price)
        if long_write and priced.model_price.cache_write_1h_mtok is None:  # as at resellers
            plain = (self.cost(Usage(RATE_SAMPLE)) or 0) / RATE_SAMPLE
            dollars += long_write * plain * (LONG_WRITE - rates_of(self.base_url, self.model).write)
        return dollars


def at_price(price: config.Price, usage: Usage) -> float:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    long_write = min(usage.long_write or 0, usage.cache_write)
    millionths = (
        max(usage.prompt - usage.cache_read - usage.cache_write, 0) * price.input
        + usage.cache_read * read
        + (usage.cache_write - long_write) * write
        + long_write * max(write, LONG_WRITE * price.input)
        + usage.output * price.output
    )
    return millionths / 1e6
