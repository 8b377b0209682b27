"""What a replay found, and what it recommends."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ctxweb.replay.policies import CHOICES, CURRENT, NAMES, NO_MODEL, STOCK
from ctxweb.replay.score import Score

MOST_CURVES = 30
WORTH_A_CHANGE = 0.02  # of stock's cost
LEAST_SAVING = 0.01
NOTICEABLE = 0.05  # of a conversation's cost under stock
TOLERATED_LOSS = 0.02  # of what was needed, beyond what stock loses; and one miss in any case


@dataclass(frozen=True)
class Curves:
    """The size of each step's prompt in one conversation, by policy."""

    title: str
    agent: str
    window: int
    prompts: dict[str, list[int]]

    @property
    def steps(self) -> int:
        return len(self.prompts[STOCK])


@dataclass(frozen=True)
class Costs:
    """Of one conversation."""

    window: int
    by_policy: dict[str, float]

    def ratio(self, name: str) -> float:
        stock = self.by_policy[STOCK]
        return self.by_policy[name] / stock if stock else 1.0

    def plus(self, part: "Costs") -> "Costs":
        both = {name: cost + part.by_policy[name] for name, cost in self.by_policy.items()}
        return Costs(max(self.window, part.window), both)


@dataclass(frozen=True)
class Spread:
    """How single conversations fared under a policy, against stock."""

    median: float
    worst: float
    cheaper: int
    dearer: int

    @classmethod
    def of(cls, conversations: Iterable[Costs], name: str) -> "Spread":
        ratios = [each.ratio(name) for each in conversations] or [1.0]
        cheaper = sum(ratio < 1 - NOTICEABLE for ratio in ratios)
        dearer = sum(ratio > 1 + NOTICEABLE for ratio in ratios)
        return cls(statistics.median(ratios), max(ratios), cheaper, dearer)


@dataclass
class Logged:
    """What the logs' own usage figures come to."""

    steps: int = 0
    input_cost: float = 0
    output_cost: float = 0


@dataclass
class Report:
    in_use: str = CURRENT  # the policy that the current settings amount to
    costs: dict[str, Costs] = field(default_factory=dict)  # by conversation
    steps: int = 0
    scores: dict[str, Score] = field(default_factory=lambda: {name: Score() for name in NAMES})
    logged: Logged = field(default_factory=Logged)
    skipped: dict[str, str] = field(default_factory=dict)  # reasons, by path
    prices_assumed: set[str] = field(default_factory=set)  # for these models
    windows_assumed: set[str] = field(default_factory=set)
    curves: list[Curves] = field(default_factory=list)  # of the longest conversations

    @property
    def conversations(self) -> int:
        return len(self.costs)

    def add(self, other: "Report") -> None:
        for key, costs in other.costs.items():
            self.costs[key] = self.costs[key].plus(costs) if key in self.costs else costs
        self.steps += other.steps
        for name, score in other.scores.items():
            self.scores[name].add(score)
        self.logged.steps += other.logged.steps
        self.logged.input_cost += other.logged.input_cost
        self.logged.output_cost += other.logged.output_cost
        self.skipped |= other.skipped
        self.prices_assumed |= other.prices_assumed
        self.windows_assumed |= other.windows_assumed
        curves = sorted([*self.curves, *other.curves], key=lambda each: (-each.steps, each.title))
        self.curves = curves[:MOST_CURVES]

    def ratio(self, name: str) -> float:
        stock = self.scores[STOCK].cost
        return self.scores[name].cost / stock if stock else 1.0

    def spread(self, name: str) -> Spread:
        return Spread.of(self.costs.values(), name)

    def keeps_enough(self, name: str) -> bool:
        pairs = zip(self.scores[name].shares, self.scores[STOCK].shares, strict=True)
        return all(
            mine.kept >= stock.kept - max(TOLERATED_LOSS * stock.needed, 1) for mine, stock in pairs
        )

    @property
    def recommended(self) -> str:
        """The cheapest, by preference of those that keep about as much as stock.

        It is `current` if a change gains little, and `stock` if none saves money. A replay's
        summaries hold no facts, which flatters doing without them, so it never advises that.
        """
        names = (name for name in (CURRENT, *CHOICES) if name != NO_MODEL)
        saving = [name for name in names if self.saves(name)]
        helpful = [name for name in saving if self.keeps_enough(name)] or saving
        best = min(helpful, key=self.ratio, default=STOCK)
        gains_little = self.ratio(CURRENT) - self.ratio(best) < WORTH_A_CHANGE
        return CURRENT if gains_little and CURRENT in helpful else best

    def saves(self, name: str) -> bool:
        return self.ratio(name) <= 1 - LEAST_SAVING

    def as_json(self) -> dict[str, Any]:
        return {
            "conversations": self.conversations,
            "steps": self.steps,
            "skipped": [
                {"path": path, "reason": why} for path, why in sorted(self.skipped.items())
            ],
            "policies": [
                {
                    "name": name,
                    "cost": round(score.cost, 6),
                    "ratio": round(self.ratio(name), 4),
                    "folds": score.folds,
                    "lookUps": score.look_ups,
                    "detailsKept": round(score.details.value, 4),
                    "editTargetsKept": round(score.edit_targets.value, 4),
                    "userWordsKept": round(score.user_words.value, 4),
                    "median": round(spread.median, 4),
                    "cheaper": round(spread.cheaper / max(self.conversations, 1), 4),
                    "dearer": round(spread.dearer / max(self.conversations, 1), 4),
                    "worst": round(spread.worst, 4),
                }
                for name, score in self.scores.items()
                for spread in [self.spread(name)]
            ],
            "recommended": self.recommended,
            "logged": {
                "steps": self.logged.steps,
                "inputCost": round(self.logged.input_cost, 6),
                "outputCost": round(self.logged.output_cost, 6),
            },
            "pricesAssumed": sorted(self.prices_assumed),
            "windowsAssumed": sorted(self.windows_assumed),
        }
