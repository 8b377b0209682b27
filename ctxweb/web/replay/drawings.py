"""Geometry for the replay's two drawings. All lengths are percentages."""

import math
from dataclasses import dataclass

from ctxweb.replay.policies import STOCK
from ctxweb.replay.report import Curves, Report
from ctxweb.web.sessions.drawings import extremes, round_numbers, share

LABEL_HEIGHT, LABEL_WIDTH = 7, 40
INSET = 0.05  # of the width, so that a dot at no look-ups is clear of the axis
Ticks = list[tuple[float, float]]  # a place, and the value there


@dataclass(frozen=True)
class Dot:
    name: str
    x: float
    y: float
    label_y: float

    @property
    def label_is_left(self) -> bool:
        return self.x > 100 - LABEL_WIDTH


@dataclass(frozen=True)
class Scatter:
    dots: list[Dot]
    look_ups: Ticks
    ratios: Ticks


def scatter(report: Report, names: list[str]) -> Scatter:
    """Cost, as a share of stock's, against look-ups."""
    most = max(5, *(report.scores[name].look_ups for name in names))
    across = round_numbers(0, most)
    right = across.step * math.ceil(most * 1.05 / across.step)
    percents = [100 * report.ratio(name) for name in names]
    low, high = max(math.floor(min(percents)) - 5, 0), math.ceil(max(percents)) + 5

    def x_of(count: int) -> float:
        return share(count + right * INSET, right * (1 + INSET))

    dots: list[Dot] = []
    for name in sorted(names, key=report.ratio, reverse=True):
        x = x_of(report.scores[name].look_ups)
        y = share(high - 100 * report.ratio(name), high - low)
        near = (dot.label_y + LABEL_HEIGHT for dot in dots if abs(dot.x - x) < 1.5 * LABEL_WIDTH)
        dots.append(Dot(name, x, y, max([y, *near])))
    return Scatter(
        dots,
        [(x_of(count), count) for count in range(0, right + 1, across.step)],
        [(share(high - each, high - low), each / 100) for each in round_numbers(low, high)],
    )


@dataclass(frozen=True)
class Lines:
    stock: str  # SVG points
    chosen: str
    steps: Ticks
    sizes: Ticks
    stock_mean: float
    chosen_mean: float


def lines(curves: Curves, name: str) -> Lines:
    stock, chosen = curves.prompts[STOCK], curves.prompts[name]
    top, span = round(1.05 * max(1, *stock, *chosen)), max(curves.steps - 1, 1)

    def points(sizes: list[int]) -> str:
        return " ".join(
            f"{share(at, span)},{share(top - sizes[at], top)}" for at in extremes(sizes)
        )

    return Lines(
        points(stock),
        points(chosen),
        [(share(number - 1, span), number) for number in round_numbers(1, curves.steps)],
        [(share(top - size, top), size) for size in round_numbers(1, top)],
        sum(stock) / curves.steps,
        sum(chosen) / curves.steps,
    )
