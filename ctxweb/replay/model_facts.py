"""The window, the cache and the prices under which a model's steps are played."""

from dataclasses import dataclass, replace
from functools import lru_cache

from ctxweb.agents.base import Agent
from ctxweb.core import prices
from ctxweb.core.config import Price, Provider, Settings
from ctxweb.core.prices import Rates, Tariff
from ctxweb.core.usage import Usage
from ctxweb.core.window import Source, Window
from ctxweb.prompt import caching
from ctxweb.replay.script import Model

USUAL_WINDOW, LARGE_WINDOW = 200_000, 1_000_000
USUAL_PRICE = Price(input=3, output=15, cache_read=0.3, cache_write=3.75)
BAND = 8_000  # tokens: long-context rates begin at multiples of this
UNNAMED = Provider(base_url="http://unnamed.invalid")  # only its lack of known habits is used


@dataclass(frozen=True)
class ModelFacts:
    name: str
    window: int
    cache_seconds: int | None  # None: no pause makes the cache cold
    rates: Rates
    tariff: Tariff
    writes_for_an_hour: bool
    window_assumed: bool
    price_assumed: bool

    def cost(self, usage: Usage) -> float:
        """Of a simulated call. Asking the catalog for each would take longer than playing it."""
        size = max(-(-usage.prompt // BAND), 1) * BAND
        plain, read, write, output = per_token(self.tariff, size, self.writes_for_an_hour)
        uncached = usage.prompt - usage.cache_read - usage.cache_write
        cached = usage.cache_read * read + usage.cache_write * write
        return uncached * plain + cached + usage.output * output

    def billed(self, usage: Usage) -> float:
        """Of a logged call, with whatever it says of tiers, rounds and searches."""
        as_simulated = (usage.long_write or 0) == usage.cache_write * self.writes_for_an_hour
        if usage.tier or usage.rounds or usage.searches or not as_simulated:
            return self.tariff.cost(usage) or 0
        return self.cost(usage)


@lru_cache(maxsize=4_096)
def per_token(tariff: Tariff, size: int, for_an_hour: bool) -> tuple[float, ...]:
    """Of plain input, a cache read, a cache write and output, in a prompt of this size."""
    written = Usage(size, 0, size, long_write=size * for_an_hour)
    samples = Usage(size), Usage(size, size), written, Usage(size, output=size)
    plain, read, write, both = ((tariff.cost(each) or 0) / size for each in samples)
    return plain, read, write, both - plain


def facts_of(
    model: Model, agent: Agent, settings: Settings, window: int, largest: int
) -> ModelFacts:
    """`window` is the user's choice, if any, and `largest` a prompt that the model has taken."""
    provider, asked = provider_of(model, settings), model.cache_seconds or None
    limits = provider.models.get(model.name)
    window = window or (limits and limits.context_window) or 0
    found = model.window or in_the_catalog(provider, model.name, agent)
    usual = found or USUAL_WINDOW
    tariff = prices.tariff(provider, model.name)
    return ModelFacts(
        model.name,
        window or (usual if largest <= usual else max(largest, LARGE_WINDOW)),
        caching.lifetime(provider, model.name, asked),
        caching.rates(provider, model.name, asked),
        tariff if tariff.is_known else replace(tariff, price=USUAL_PRICE),
        writes_for_an_hour=caching.writes_long(model.name, asked),
        window_assumed=not (window or found),
        price_assumed=not tariff.is_known,
    )


def provider_of(model: Model, settings: Settings) -> Provider:
    """The one that the log names, unless only another says something about this model."""
    named = settings.all_providers.get(model.provider)
    candidates = filter(None, [named, *settings.providers.values()])
    return next((each for each in candidates if model.name in each.models), named or UNNAMED)


def in_the_catalog(provider: Provider, model: str, agent: Agent) -> int:
    size = prices.window_of(provider.base_url, model) or 0
    return min(size, agent.own_window(model, {}, Window(size, Source.CATALOG)))
