"""The price of calls that had none when they were made: the first that became known."""

from typing import NamedTuple

from ctxweb.core import prices
from ctxweb.core.config import Price, Settings
from ctxweb.store.models import Spender


class LatePrice(NamedTuple):
    price: Price
    is_listed: bool  # the catalog's, whose rates may depend on each call's length
    spender: Spender

    @property
    def tariff(self) -> prices.Tariff:
        return prices.Tariff("", self.spender.model, self.price)


def by_spender(settings: Settings) -> dict[int, LatePrice]:
    found = (of(spender, settings) for spender in Spender.objects.filter(lacks_price=True))
    return {each.spender.pk: each for each in found if each}


def of(spender: Spender, settings: Settings) -> LatePrice | None:
    if kept := spender.late_price:
        return LatePrice(Price(**kept["price"]), kept["is_listed"], spender)
    tariff = prices.tariff(settings.all_providers.get(spender.provider), spender.model)
    price = tariff.for_short_prompts
    return LatePrice(price, tariff.price is None, spender) if price else None


def keep(outgoing: Settings) -> None:
    """Before the settings change, so that no change moves what a day has cost."""
    for price, is_listed, spender in by_spender(outgoing).values():
        if not spender.late_price:
            spender.late_price = {"price": price.model_dump(), "is_listed": is_listed}
            spender.digest += f"-{spender.pk}"  # later calls without a price get another spender
            spender.save()
