"""The bars of the Usage page. Positions are percentages of the drawing."""

import math
from dataclasses import dataclass
from datetime import date, timedelta

from django.utils.translation import gettext as _

from ctxweb.core.figures import Figures
from ctxweb.store.spending import Report
from ctxweb.web import formats

MOST_BARS, MOST_LABELS, RULES = 93, 5, 4
WIDEST = 6.0  # of a bar


@dataclass(frozen=True)
class Bar:
    first: date
    last: date
    figures: Figures
    x: str
    width: str
    parts: list[tuple[str, str, str]]  # from the bottom: a name, a top and a height

    @property
    def title(self) -> str:
        figures = self.figures
        days = str(self.first) if self.first == self.last else f"{self.first} – {self.last}"
        lines = [days, f"{_('Prompt tokens')}: {formats.tokens(figures.prompt_tokens)}"]
        if figures.has_cost:
            lines.append(f"{_('Cost')}: {formats.money(figures.cost)}")
            lines.append(f"{_('Saved, estimated')}: {formats.money(figures.saved)}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Chart:
    in_money: bool
    days_a_bar: int
    bars: list[Bar]
    rules: list[tuple[str, str]]  # a height and its amount
    ticks: list[tuple[str, date]]


def parts_of(figures: Figures, in_money: bool) -> dict[str, float]:
    if in_money:
        own, saved = figures.summary_cost, max(figures.saved, 0)
        return {"agents": figures.cost - own, "summaries": own, "spared": saved}
    read = figures.cache_read_tokens
    return {"agents": figures.prompt_tokens - read + figures.output_tokens, "cached": read}


def round_step(largest: float) -> float:
    """Between the rules: 1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(largest / RULES))
    return next(power * times for times in (1, 2, 5, 10) if power * times * RULES >= largest)


def draw(report: Report, first: date, last: date, in_money: bool) -> Chart:
    count = (last - first).days + 1
    size = 1 if count <= MOST_BARS else 7 * math.ceil(count / MOST_BARS / 7)
    slots = math.ceil(count / size)
    starts = [first + timedelta(days=slot * size) for slot in range(slots)]
    periods = report.by_period([day for day in starts if day <= report.days[-1]])
    sums = {(day - first).days // size: figures for day, figures in periods.items()}
    stacks = {slot: parts_of(figures, in_money) for slot, figures in sums.items()}
    largest = max([0.02 if in_money else 10, *(sum(each.values()) for each in stacks.values())])
    step = max(round_step(largest), 0.01)
    top, width = step * math.ceil(largest / step), min(72 / slots, WIDEST)

    def middle(slot: int) -> float:
        return 100 * (slot + 0.5) / slots

    bars = []
    for slot, stack in stacks.items():
        parts, y = [], 100.0
        for name, amount in stack.items():
            y -= (height := 100 * amount / top)
            parts += [(name, f"{y:.2f}", f"{height:.2f}")] if amount > 0 else []
        end = first + timedelta(days=min((slot + 1) * size, count) - 1)
        x = f"{middle(slot) - width / 2:.2f}"
        bars.append(Bar(starts[slot], end, sums[slot], x, f"{width:.2f}", parts))
    amounts = (number * step for number in range(round(top / step) + 1))
    rules = [(f"{100 - 100 * each / top:.2f}", label(each, step, in_money)) for each in amounts]
    every = math.ceil(slots / MOST_LABELS)
    ticks = [(f"{middle(slot):.2f}", starts[slot]) for slot in range(every // 2, slots, every)]
    return Chart(in_money, size, bars, rules, ticks)


def label(amount: float, step: float, in_money: bool) -> str:
    if not in_money:
        return formats.tokens(amount)
    return f"${amount:,.2f}" if step < 1 else f"${amount:,.0f}"
