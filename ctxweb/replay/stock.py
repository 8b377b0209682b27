"""The agent on its own, by the same estimate as the dashboard's savings."""

from ctxweb.core import cut, savings
from ctxweb.core.cut import Fold
from ctxweb.replay.player import Player


class Stock(Player):
    folded = 0  # tokens

    def send(self) -> int:
        history, fixed = self.history, self.script.prefix
        sizes = savings.Sizes(
            unedited=fixed + self.scaled(history.tallies[-1].tokens),
            fixed=fixed,
            new=self.scaled(history.tokens_between(history.newest_step, len(history))),
            room=self.step.model.window,
        )
        calls, self.folded = savings.stock_step(sizes, self.folded, self.is_warm)
        for call in calls:
            self.pay(call)
        if len(calls) > 1:
            self.score.folds += self.step.counts
            kept = (calls[-1].prompt - fixed - savings.SUMMARY_TOKENS) / self.script.scale
            fold = cut.plan(history, self.fold, round(kept)) or self.fold
            self.now_shows(Fold(fold.cut), "")
        return calls[-1].prompt

    def went_back(self) -> None:
        if len(self.history) <= self.fold.cut:
            self.folded, self.is_warm = 0, self.is_warm and not self.fold.cut
        self.now_shows(self.fold if self.folded else Fold(), "")
