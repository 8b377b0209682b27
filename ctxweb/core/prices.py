"""Prices and windows from the catalog that ships in `genai-prices`. It is never fetched."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from ctxweb.core.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


RATE_SAMPLE = 10_000  # tokens: few enough to stay below any long-context rate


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
    """In US dollars; None where the price is unknown."""
    import genai_prices

    if not (found := look_up(base_url, model)):
        return None
    provider, listed = found
    tokens = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    try:
        return float(listed.calc_price(tokens, provider).total_price)
    except ValueError:  # figures that contradict each other
        return None
