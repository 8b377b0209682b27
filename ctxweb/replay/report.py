"""What a replay found, and what it recommends."""

from dataclasses import dataclass, field
from typing import Any

from ctxweb.replay.policies import CHOICES, CURRENT, NAMES, NO_MODEL, STOCK
from ctxweb.replay.score import Score

MOST_CURVES = 30
WORTH_A_CHANGE = 0.02  # of stock's cost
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


@dataclass
class Logged:
    """What the logs' own usage figures come to."""

    steps: int = 0
    input_cost: float = 0
    output_cost: float = 0


@dataclass
class Report:
    in_use: str = CURRENT  # the policy that the current settings amount to
    conversations: int = 0
    steps: int = 0
    scores: dict[str, Score] = field(default_factory=lambda: {name: Score() for name in NAMES})
    logged: Logged = field(default_factory=Logged)
    skipped: dict[str, str] = field(default_factory=dict)  # reasons, by path
    prices_assumed: set[str] = field(default_factory=set)  # for these models
    windows_assumed: set[str] = field(default_factory=set)
    in_parts: int = 0  # conversations
    curves: list[Curves] = field(default_factory=list)  # of the longest conversations

    def add(self, other: "Report") -> None:
        self.conversations += other.conversations
        self.steps += other.steps
        for name, score in other.scores.items():
            self.scores[name].add(score)
        self.logged.steps += other.logged.steps
        self.logged.input_cost += other.logged.input_cost
        self.logged.output_cost += other.logged.output_cost
        self.skipped |= other.skipped
        self.prices_assumed |= other.prices_assumed
        self.windows_assumed |= other.windows_assumed
        self.in_parts += other.in_parts
        curves = sorted([*self.curves, *other.curves], key=lambda each: (-each.steps, each.title))
        self.curves = curves[:MOST_CURVES]

    def ratio(self, name: str) -> float:
        stock = self.scores[STOCK].cost
        return self.scores[name].cost / stock if stock else 1.0

    def keeps_enough(self, name: str) -> bool:
        pairs = zip(self.scores[name].shares, self.scores[STOCK].shares, strict=True)
        return all(
            mine.kept >= stock.kept - max(TOLERATED_LOSS * stock.needed, 1) for mine, stock in pairs
        )

    @property
    def recommended(self) -> str:
        """The cheapest that keeps about as much as stock; `current` if a change gains little.

        A replay's summaries hold no facts, which flatters doing without them. So it never
        recommends that change.
        """
        names = [name for name in CHOICES if name != NO_MODEL]
        sound = [name for name in names if self.keeps_enough(name)]
        if not sound:
            return min([CURRENT, *names], key=lambda name: self.scores[name].look_ups)
        best = min(sound, key=self.ratio)
        gains_little = self.ratio(CURRENT) - self.ratio(best) < WORTH_A_CHANGE
        return CURRENT if gains_little and self.keeps_enough(CURRENT) else best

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
                }
                for name, score in self.scores.items()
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
