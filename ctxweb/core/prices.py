"""What a call costs, by the settings or by the catalog in `genai-prices` (never fetched)."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from ctxweb.core import config, model_names
from ctxweb.core.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider, TieredPrices


RATE_SAMPLE = 10_000  # tokens: few enough to stay below any long-context rate
# Times the input's price: Claude's cache of an hour, and OpenAI's of twelve.
LONG_WRITE, OPENAI_LONG_WRITE = 2.0, 2.5
FREE = config.Price(input=0, output=0)


@dataclass(frozen=True)
class Rates:
    """Prices as multiples of plain input. The defaults are the usual ones."""

    read: float = 0.1
    write: float = 1.25
    output: float = 5
    dollars: float = 0  # for a token of plain input; 0: it is free, or its price is unknown
    step: int = 0  # the size of a prompt above which all rates are...
    above_step: float = 1  # ...this many times higher

    def factor_at(self, prompt: int) -> float:
        return self.above_step if prompt > self.step else 1


@lru_cache(maxsize=256)
def rates_of(base_url: str, model: str) -> Rates:
    size = RATE_SAMPLE
    samples = Usage(size), Usage(size, size), Usage(size, 0, size), Usage(output=size)
    plain, read, write, output = (cost_of(base_url, model, usage) or 0 for usage in samples)
    if not plain:
        return Rates()
    step = Tariff(base_url, model).price_step or 0
    above = (cost_of(base_url, model, Usage(step + size)) or 0) / (step + size) / (plain / size)
    return Rates(read / plain, write / plain, output / plain, plain / size, step, above)


def listings(base_url: str, model: str) -> "Iterator[tuple[Provider, ModelInfo]]":
    """At this address; on Bedrock, if the name is of its making; and at the model's maker."""
    from genai_prices.data_snapshot import get_snapshot  # slow to import, so only when needed

    name = model.rpartition("/")[2]
    on_bedrock = [(name, "aws", None)] if model_names.ON_BEDROCK.fullmatch(name) else []
    places = (model, None, base_url), *on_bedrock, (model_names.plain(model), None, None)
    for called, seller, url in places:
        with suppress(LookupError):
            yield get_snapshot().find_provider_model(called, None, seller, url)


@lru_cache(maxsize=256)
def look_up(base_url: str, model: str) -> "tuple[Provider, ModelInfo] | None":
    return next(listings(base_url, model), None)


@lru_cache(maxsize=256)
def window_of(base_url: str, model: str) -> int | None:
    sizes = (listed.context_window for _, listed in listings(base_url, model))
    return next(filter(None, sizes), None)


def cost_of(base_url: str, model: str, usage: Usage) -> float | None:
    """In US dollars, by the catalog; None where the price is unknown."""
    return Tariff(base_url, model).cost(usage)


def tariff(provider: config.Provider | None, model: str) -> "Tariff":
    """A price in the settings comes first. Without one, a local provider is free."""
    if provider is None:  # it has been removed from the settings
        return Tariff("", model)
    own = provider.models[model].price if model in provider.models else None
    return Tariff(provider.base_url, model, own or (FREE if provider.local else None))


def behind(provider: config.Provider | None, asked: str, served: str) -> str:
    """The model that a reply names, where only that has a price, as behind a deployment."""
    is_alias = served not in ("", asked) and len(served) <= 200 and served.isprintable()
    if is_alias and not tariff(provider, asked).is_known and tariff(provider, served).is_known:
        return served
    return ""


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
        return self.at_price(usage) if self.price else self.by_catalog(usage)

    @property
    def long_write(self) -> float:
        return OPENAI_LONG_WRITE if "gpt-" in self.model else LONG_WRITE

    @property
    def price_step(self) -> int | None:
        """The size of a prompt above which its rates rise."""
        found = None if self.price else look_up(self.base_url, self.model)
        rate = found and found[1].get_prices(datetime.now(UTC)).input_mtok
        return min((tier.start for tier in getattr(rate, "tiers", ())), default=None)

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
        listed_rates = priced.model_price
        plain = rate_at(listed_rates.input_mtok, usage.prompt)
        write = rate_at(listed_rates.cache_write_mtok, usage.prompt) or plain
        more = 0.0
        if provider.id == "openrouter" and write < plain:  # Gemini's: only the storage is listed
            more += usage.cache_write * plain
        elif listed_rates.cache_write_1h_mtok is None:  # as at OpenAI, and at resellers
            more += long_write * (self.long_write * plain - write)
        return float(priced.total_price) + more / 1e6

    def at_price(self, usage: Usage) -> float:
        """Also of many calls' summed counts."""
        price = self.price or FREE
        read = price.input if price.cache_read is None else price.cache_read
        write = price.input if price.cache_write is None else price.cache_write
        long_write = min(usage.long_write or 0, usage.cache_write)
        millionths = (
            max(usage.prompt - usage.cache_read - usage.cache_write, 0) * price.input
            + usage.cache_read * read
            + (usage.cache_write - long_write) * write
            + long_write * max(write, self.long_write * price.input)
            + usage.output * price.output
        )
        return millionths / 1e6


def rate_at(rate: "Decimal | TieredPrices | None", prompt: int) -> float:
    """One of the catalog's rates, for a prompt of this size."""
    if rate is None or isinstance(rate, Decimal):
        return float(rate or 0)
    return float(next((tier.price for tier in rate.tiers[::-1] if prompt > tier.start), rate.base))
