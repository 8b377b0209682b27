"""Geometry for the ladder, the chart and the make-up bar. All lengths are percentages."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.translation import gettext_lazy

from ctxweb.core.config import Tier
from ctxweb.store.models import Compaction
from ctxweb.web.misses import StepMiss
from ctxweb.web.pressure import Pressure

CHART_COLUMNS = 250
LABEL_HEIGHT = 6.5
# A long history is many windows high. Drawn whole, it would flatten the line that matters.
HEIGHT_IN_WINDOWS = 1.3
ONLY_IF_THERE = ("plan", "loaded_skills", "files")  # parts of the checkpoint
MAKEUP = {
    "system": gettext_lazy("System prompt"),
    "tools": gettext_lazy("Tools"),
    "skills": gettext_lazy("Skills"),
    "checkpoint": gettext_lazy("Checkpoint"),
    "plan": gettext_lazy("Plan"),
    "loaded_skills": gettext_lazy("Skills in use"),
    "files": gettext_lazy("Working files"),
    "results": gettext_lazy("Tool results"),
    "rest": gettext_lazy("The rest"),
}


def share(part: float, whole: float) -> float:
    return round(100 * part / whole, 2)


@dataclass(frozen=True)
class Rung:
    tier: Tier
    x: float
    y: float
    width: float
    tokens: float  # where it fires
    kept: float
    pointer: bool
    next: bool


def ladder(pressure: Pressure) -> list[Rung]:
    """A staircase: each tier is a step that starts at its ratio."""
    tiers, room, pointer = pressure.ladder, pressure.room or 0, pressure.session.tier_pointer
    ends = [*(tier.ratio for tier in tiers[1:]), 1]
    return [
        Rung(
            tier,
            x=share(tier.ratio, 1),
            y=round(76 - 52 * (row + 1) / len(tiers), 2),
            width=share(end - tier.ratio, 1),
            tokens=tier.ratio * room,
            kept=tier.retain_ratio * room,
            pointer=row == pointer,
            next=row == pressure.next_row,
        )
        for row, (tier, end) in enumerate(zip(tiers, ends, strict=True))
    ]


def is_roomy(rungs: Sequence[Rung]) -> bool:
    """Whether each step is wide enough for its law's name and a word after it."""
    return all(rung.width >= 6 + 0.55 * len(rung.tier.law) for rung in rungs)


@dataclass(frozen=True)
class Rule:
    y: float
    tokens: float
    name: str
    labelled: bool  # not so where its label would cover another


@dataclass(frozen=True)
class Marker:
    x: float
    y: float
    checkpoint: Compaction


@dataclass(frozen=True)
class MissMark:
    x: float
    miss: StepMiss


@dataclass(frozen=True)
class Chart:
    sent: str  # SVG points
    unedited: str
    rules: list[Rule]
    markers: list[Marker]
    misses: list[MissMark]
    ticks: list[tuple[float, int]]  # x and step number
    last_sent: int
    last_unedited: int


def chart(
    steps: Sequence[tuple[int, int, int]],
    checkpoints: Sequence[Compaction],
    misses: Sequence[StepMiss],
    pressure: Pressure,
) -> Chart | None:
    """`steps` holds each step's number, its prompt as sent and its prompt as the agent wrote it."""
    if len(steps) < 2:
        return None
    numbers, sent, unedited = zip(*steps, strict=True)
    first, span = numbers[0], max(1, numbers[-1] - numbers[0])
    peak = max(1, *sent, min(max(unedited), (pressure.room or max(sent)) * HEIGHT_IN_WINDOWS))
    levels = levels_of(pressure) or [(peak / 2, ""), (peak, "")]
    top = 1.05 * next((level for level, _ in levels if level >= peak), peak)

    def x_of(number: int) -> float:
        return share(number - first, span)

    def y_of(size: float) -> float:
        return share(top - size, top)

    def points(sizes: Sequence[int]) -> str:
        return " ".join(f"{x_of(numbers[at])},{y_of(sizes[at])}" for at in extremes(sizes))

    rules: list[Rule] = []
    free_from = -LABEL_HEIGHT
    for level, name in reversed([each for each in levels if each[0] <= top]):
        rules.append(Rule(y_of(level), level, name, labelled=y_of(level) >= free_from))
        if rules[-1].labelled:
            free_from = y_of(level) + LABEL_HEIGHT
    sent_at = dict(zip(numbers, sent, strict=True))
    markers = [
        Marker(x_of(checkpoint.step_number), y_of(sent_at[checkpoint.step_number]), checkpoint)
        for checkpoint in checkpoints
        if checkpoint.step_number is not None and checkpoint.step_number in sent_at
    ]
    ticks = [(x_of(number), number) for number in round_numbers(first, numbers[-1])]
    by_cost = sorted(misses, key=lambda miss: miss.cost or 0)
    dearest = {(miss.step - first) * CHART_COLUMNS // span: miss for miss in by_cost}  # a column
    marks = [MissMark(x_of(miss.step), miss) for miss in dearest.values()]
    lines = points(sent), points(unedited)
    return Chart(*lines, rules, markers, marks, ticks, sent[-1], unedited[-1])


def levels_of(pressure: Pressure) -> list[tuple[float, str]]:
    if not pressure.room:
        return []
    tiers = [(tier.ratio * pressure.room, tier.law) for tier in pressure.ladder]
    return [*tiers, (pressure.room, "window")]


def extremes(sizes: Sequence[int]) -> list[int]:
    """The positions worth drawing: each column's lowest and highest, so that no drop is lost."""
    stride = len(sizes) // CHART_COLUMNS + 1
    kept = {0, len(sizes) - 1}
    for start in range(0, len(sizes), stride):
        column = range(start, min(start + stride, len(sizes)))
        kept |= {min(column, key=sizes.__getitem__), max(column, key=sizes.__getitem__)}
    return sorted(kept)


def round_numbers(first: int, last: int) -> range:
    strides = (digit * 10**power for power in range(10) for digit in (1, 2, 5))
    stride = next(stride for stride in strides if (last - first) / stride <= 6)
    return range(first + -first % stride, last + 1, stride)


@dataclass(frozen=True)
class Slice:
    key: str
    label: str
    tokens: int
    share: float
    x: float
    width: float


def makeup(sizes: dict[str, int]) -> list[Slice]:
    total, before, slices = sum(sizes.get(key, 0) for key in MAKEUP), 0, []
    for key, label in MAKEUP.items() if total else ():
        size = sizes.get(key, 0)
        if key in ONLY_IF_THERE and not size:
            continue
        slices.append(
            Slice(key, str(label), size, size / total, share(before, total), share(size, total))
        )
        before += size
    return slices
