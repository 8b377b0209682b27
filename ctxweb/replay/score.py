"""What a policy cost and kept."""

from dataclasses import dataclass, field


@dataclass
class Share:
    kept: int = 0
    needed: int = 0

    def add(self, kept: int, needed: int) -> None:
        self.kept += kept
        self.needed += needed

    @property
    def value(self) -> float:
        """Where nothing was needed, nothing was lost."""
        return self.kept / self.needed if self.needed else 1.0


@dataclass
class Score:
    cost: float = 0  # US dollars: all input, and the output of summaries and look-ups
    folds: int = 0
    look_ups: int = 0
    details: Share = field(default_factory=Share)
    edit_targets: Share = field(default_factory=Share)
    user_words: Share = field(default_factory=Share)

    @property
    def shares(self) -> tuple[Share, Share, Share]:
        return self.details, self.edit_targets, self.user_words

    def add(self, other: "Score") -> None:
        self.cost += other.cost
        self.folds += other.folds
        self.look_ups += other.look_ups
        for mine, theirs in zip(self.shares, other.shares, strict=True):
            mine.add(theirs.kept, theirs.needed)
