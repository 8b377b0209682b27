"""Reading the tallies: what was used over a range of days, in anybody's time zone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

from django.db import connection

from ctxweb.core import misses
from ctxweb.core.config import Settings
from ctxweb.core.figures import NAMES, Figures
from ctxweb.core.misses import Cause, Misses
from ctxweb.store import late_prices, sql
from ctxweb.store.late_prices import LatePrice
from ctxweb.store.models import Spender, Tally

By = Literal["day", "workspace", "model", "agent"]
DAY = timedelta(days=1)
IN_STRETCH = "span = length AND start >= low AND start < high"


def sums_of(names: Sequence[str]) -> str:
    return ", ".join(
        f"SUM({name})" if name.endswith("cost") else f"CAST(SUM({name}) AS BIGINT)"
        for name in names
    )


@dataclass(frozen=True)
class Report:
    settings: Settings
    since: date | None = None
    until: date | None = None  # included
    zone: tzinfo | None = None  # None: this machine's
    prices_late: bool = True  # calls that had no price get the first that became known

    def rows(self, by: By) -> dict[str, Figures]:
        """Days in their order, and the rest with the dearest first. None is empty."""
        if by == "day":
            return {day.isoformat(): figures for day, figures in self.by_period(self.days).items()}
        rows: dict[str, Figures] = defaultdict(Figures)
        for spender, figures in self.by_spender.items():
            rows[getattr(spender, by)] += figures
        return dict(sorted(rows.items(), key=lambda r: (-r[1].cost, -r[1].prompt_tokens, r[0])))

    @cached_property
    def total(self) -> Figures:
        return sum(self.by_spender.values(), Figures())

    def by_period(self, first_days: Sequence[date]) -> dict[date, Figures]:
        """Each period lasts until the next, and the last to the end of the range."""
        periods: dict[date, Figures] = {}
        for at, _, figures in self.summed(first_days, self.late_spender):
            day = first_days[at]
            periods[day] = periods[day] + figures if day in periods else figures
        return periods

    def days_in_use(self) -> list[date]:
        """Far cheaper than their sums."""
        query = (
            "SELECT DISTINCT number FROM stretch "
            f"WHERE EXISTS (SELECT 1 FROM store_tally WHERE {IN_STRETCH}) ORDER BY 1"
        )
        return [self.days[at] for (at,) in self.select(self.days, query)]

    @cached_property
    def by_spender(self) -> dict[Spender, Figures]:
        summed = list(self.summed(self.days[:1], "spender_id"))
        spenders = Spender.objects.in_bulk()
        return {spenders[spender]: figures for _, spender, figures in summed}

    @cached_property
    def days(self) -> list[date]:
        """Those of the range that lie between the first call and the last."""
        ends = (
            sql.value(f"SELECT {end}(start) FROM store_tally WHERE span = %s", Tally.SPANS[-1])
            for end in ("MIN", "MAX")
        )
        known = [datetime.fromtimestamp(end, self.zone).date() for end in ends if end is not None]
        if len(known) < 2:
            return []
        first, last = max(known[0], self.since or date.min), min(known[1], self.until or date.max)
        return [first + number * DAY for number in range((last - first).days + 1)]

    @cached_property
    def late_prices(self) -> dict[int, LatePrice]:
        return late_prices.by_spender(self.settings) if self.prices_late else {}

    @cached_property
    def late_spender(self) -> str:
        """Only those that have a price by now are summed apart, which keeps the rows few."""
        apart = ", ".join(map(str, [0, *self.late_prices]))
        return f"CASE WHEN spender_id IN ({apart}) THEN spender_id ELSE 0 END"

    def summed(
        self, first_days: Sequence[date], spender: str
    ) -> Iterator[tuple[int, int, Figures]]:
        """For each period, by its number, and each value of `spender`."""
        query = (  # CROSS JOIN fixes the order in SQLite: a look-up for each stretch
            f"SELECT number, {spender}, {sums_of(NAMES)} FROM stretch CROSS JOIN store_tally "
            f"WHERE {IN_STRETCH} GROUP BY 1, 2 ORDER BY 1"
        )
        for at, who, *sums in self.select(first_days, query):
            figures = Figures(*sums)
            if late := self.late_prices.get(who):
                figures = figures.priced_later(late.tariff, late.is_listed, late.spender.summaries)
            yield at, who, figures

    def misses(self, by: By | None = None) -> dict[str, dict[Cause, Misses]]:
        """Under the keys of `rows`. Without a grouping, all are under the empty key."""
        periods = self.days if by == "day" else self.days[:1]
        spender = self.late_spender if by in ("day", None) else "spender_id"
        query = (
            f"SELECT number, {spender}, cause, {sums_of(misses.NAMES)} "
            f"FROM stretch CROSS JOIN store_misstally WHERE {IN_STRETCH} GROUP BY 1, 2, 3"
        )
        summed = self.select(periods, query)
        spenders = {} if by in ("day", None) else Spender.objects.in_bulk()
        found: dict[str, dict[Cause, Misses]] = defaultdict(lambda: defaultdict(Misses))
        for at, who, cause, *sums in summed:
            late, some = self.late_prices.get(who), Misses(*sums)
            key = periods[at].isoformat() if by == "day" else by and getattr(spenders[who], by)
            found[key or ""][Cause(cause)] += some.priced_later(late.tariff) if late else some
        return found

    def select(self, first_days: Sequence[date], query: str) -> list[tuple[Any, ...]]:
        """`query` can read `stretch`: the runs of tallies that make up each numbered period."""
        if not self.days:
            return []
        bounds = (max(day, self.days[0]) for day in (*first_days, self.days[-1] + DAY))
        midnights = (int(datetime.combine(day, time(), self.zone).timestamp()) for day in bounds)
        stretches = ", ".join(
            f"({at}, {span}, {low}, {high})"
            for at, (start, end) in enumerate(pairwise(midnights))
            for span, low, high in covering(start, end, Tally.SPANS)
        )
        if not stretches:  # a day that the zone skipped
            return []
        with connection.cursor() as cursor:
            cursor.execute(
                f"WITH stretch (number, length, low, high) AS (VALUES {stretches}) {query}"
            )
            return cursor.fetchall()


def covering(start: int, end: int, spans: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """The fewest tallies that make up a stretch of time, as runs of one span: long ones first."""
    if start >= end or not spans:
        return
    span = spans[0]
    low, high = start + -start % span, end - end % span
    if low >= high:
        yield from covering(start, end, spans[1:])
        return
    yield span, low, high
    yield from covering(start, low, spans[1:])
    yield from covering(high, end, spans[1:])
