"""The window, the cache and the prices under which a model's steps are played."""

from dataclasses import dataclass, replace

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
UNNAMED = Provider(base_url="http://unnamed.invalid")  # only its lack of known habits is used


@dataclass(frozen=True)
class Terms:
    model: str
    window: int
    cache_seconds: int | None  # None: no pause makes the cache cold
    rates: Rates
    tariff: Tariff
    writes_for_an_hour: bool
    window_assumed: bool
    price_assumed: bool

    def cost(self, usage: Usage) -> float:
        if self.writes_for_an_hour:
            usage = usage.with_long_writes()
        return self.tariff.cost(usage) or 0


def terms_of(model: Model, agent: Agent, settings: Settings, window: int, largest: int) -> Terms:
    """`window` is the user's choice, if any, and `largest` a prompt that the model has taken."""
    provider, asked = provider_of(model, settings), model.cache_seconds or None
    limits = provider.models.get(model.name)
    window = window or (limits and limits.context_window) or 0
    found = model.window or in_the_catalog(provider, model.name, agent)
    usual = found or USUAL_WINDOW
    tariff = prices.tariff(provider, model.name)
    return Terms(
        model.name,
        window or (usual if largest <= usual else max(largest, LARGE_WINDOW)),
        caching.lifetime(provider, model.name, asked),
        caching.rates(provider, model.name, asked),
        tariff if tariff.is_known else replace(tariff, price=USUAL_PRICE),
        writes_for_an_hour=asked == caching.HOUR and "claude" in model.name,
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
