"""How full a session's window is, and where that stands on the ladder."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctxweb.core.config import STOCK_TIER, Settings, Tier
from ctxweb.core.ladder import firing, next_tier
from ctxweb.core.window import Window
from ctxweb.policy.price import Offer
from ctxweb.store import states, windows
from ctxweb.store.models import Session


@dataclass(frozen=True)
class Pressure:
    session: Session
    window: Window | None
    ladder: list[Tier]

    @property
    def room(self) -> int | None:
        return self.window.room(self.session.output_cap) if self.window else None

    @property
    def fraction(self) -> float | None:
        return self.session.tokens / self.room if self.room else None

    @property
    def width(self) -> float:
        """Of a bar, in percent."""
        return round(min(self.fraction or 0, 1) * 100, 2)

    @property
    def high(self) -> bool:
        """A last tier that is set low is no cause for alarm."""
        return (self.fraction or 0) >= max(self.ladder[-1].ratio, STOCK_TIER.ratio)

    @property
    def next_row(self) -> int:
        return next_tier(self.ladder, self.session.tier_pointer)

    @property
    def next_tier(self) -> Tier:
        return self.ladder[self.next_row]

    @property
    def headroom(self) -> int:
        """The tokens to go until the next tier."""
        return max(0, round((self.room or 0) * self.next_tier.ratio) - self.session.tokens)

    @property
    def offer(self) -> Offer | None:
        """In dollars, while tiers wait for their folds to be worth it."""
        ledger = states.ledger_of(self.session)
        worth = Offer(ledger.fold_cost * ledger.dollars, ledger.fold_saving * ledger.dollars)
        return worth if ledger.dollars else None

    @property
    def due_tier(self) -> Tier | None:
        row = firing(self.ladder, self.fraction or 0, self.session.tier_pointer)
        return None if row is None else self.ladder[row]

    @property
    def cooling_steps(self) -> int:
        return max(0, self.session.cooldown_until - self.session.step_count)


def of(sessions: Sequence[Session], settings: Settings) -> list[Pressure]:
    known = windows.load(settings, [session.model for session in sessions])
    ladder = settings.rich_indexing.ladder
    return [Pressure(each, known.of(each), ladder) for each in sessions]
