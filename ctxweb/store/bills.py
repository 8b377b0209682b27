"""Adding a call's usage to the rows that total it."""

from ctxweb.core.usage import Usage
from ctxweb.store.models import Billed

COLUMNS = ["prompt_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "cost"]


def plus(total: float | None, cost: float | None) -> float | None:
    return total if cost is None else (total or 0) + cost


def charge(row: Billed, usage: Usage, cost: float | None) -> None:
    """Changes the instance; the caller holds the row's lock and saves it."""
    row.prompt_tokens += usage.prompt
    row.cache_read_tokens += usage.cache_read
    row.cache_write_tokens += usage.cache_write
    row.output_tokens += usage.output
    row.cost = plus(row.cost, cost)
