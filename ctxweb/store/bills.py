"""Adding a call's figures to the rows that total them."""

from datetime import datetime
from typing import NamedTuple

from ctxweb.core import misses
from ctxweb.core.figures import NAMES, TOKEN_NAMES, Figures, values_of
from ctxweb.core.history import digest_of
from ctxweb.core.misses import Cause, Misses
from ctxweb.store import sql
from ctxweb.store.models import Billed, Session, Spender, Step, Tally


def adding_to(table: str, keys: tuple[str, ...], sums: tuple[str, ...]) -> str:
    """The statement that adds to one row of each span."""
    one = f"({', '.join(['%s'] * len(keys + sums))})"
    return (
        f"INSERT INTO {table} ({', '.join(keys + sums)}) "
        f"VALUES {', '.join([one] * len(Tally.SPANS))} "
        f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET "
        + ", ".join(f"{name} = {table}.{name} + excluded.{name}" for name in sums)
    )


KEYS = ("span", "start", "spender_id")
ADD_FIGURES = adding_to("store_tally", KEYS, NAMES)
ADD_MISSES = adding_to("store_misstally", (*KEYS, "cause"), misses.NAMES)


class Payer(NamedTuple):
    workspace: str
    agent: str
    provider: str
    model: str
    summaries: bool = False  # ctxweb's own calls


def plus(total: float | None, cost: float | None) -> float | None:
    return total if cost is None else (total or 0) + cost


def charge(row: Billed, figures: Figures) -> None:
    """Changes the instance; the caller holds the row's lock and saves it."""
    for name in TOKEN_NAMES:
        setattr(row, name, getattr(row, name) + getattr(figures, name))
    row.cost = plus(row.cost, figures.cost if figures.priced else None)


def mark_miss(step: Step, cause: Cause, miss: Misses) -> None:
    step.miss, step.miss_cost = (
        cause.value,
        plus(step.miss_cost, miss.cost if miss.priced else None),
    )


def charge_session(session: Session, figures: Figures) -> None:
    charge(session, figures)
    session.stock_prompt_tokens += figures.stock_prompt_tokens
    if figures.priced and figures.stock_prompt_tokens:
        session.stock_cost = plus(session.stock_cost, figures.stock_cost)
    session.unpriced += figures.unpriced
    session.unreported += figures.unreported
    session.approximate += figures.approximate


def tally(
    payer: Payer, figures: Figures, at: datetime, miss: tuple[Cause, Misses] | None = None
) -> None:
    """Last in its transaction: other sessions wait for these rows until it ends."""
    spender, second = spender_id(payer, bool(figures.unpriced)), int(at.timestamp())

    def add(statement: str, *values: object) -> None:
        rows = ((span, second - second % span, spender, *values) for span in Tally.SPANS)
        sql.row(statement, *(value for row in rows for value in row))

    add(ADD_FIGURES, *values_of(figures))
    if miss:
        add(ADD_MISSES, miss[0].value, *misses.values_of(miss[1]))


def spender_id(payer: Payer, lacks_price: bool) -> int:
    digest = digest_of(*map(str, (*payer, lacks_price)))
    if known := sql.value("SELECT id FROM store_spender WHERE digest = %s", digest):
        return known
    about = payer._asdict() | {"lacks_price": lacks_price}
    return Spender.objects.get_or_create(digest=digest, defaults=about)[0].pk
