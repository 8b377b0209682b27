"""What sessions used, and the estimate of what they saved against the stock policy."""

from dataclasses import dataclass, fields
from typing import Self

from django.db.models import Count, F, Q, QuerySet, Sum

from ctxweb.store.models import Session


@dataclass(frozen=True)
class Bill:
    prompt_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    stock_prompt_tokens: int
    cost: float | None
    saved: float | None
    unpriced: int  # these three count calls, as in core.figures
    unreported: int
    approximate: int
    subscribed: int  # sessions

    @classmethod
    def of(cls, session: Session) -> Self:
        cost, stock = session.cost, session.stock_cost
        return cls(
            session.prompt_tokens,
            session.cache_read_tokens,
            session.cache_write_tokens,
            session.output_tokens,
            session.stock_prompt_tokens,
            cost,
            saved=None if cost is None or stock is None else stock - cost,
            unpriced=session.unpriced,
            unreported=session.unreported,
            approximate=session.approximate,
            subscribed=session.login,
        )

    @classmethod
    def total(cls, sessions: QuerySet[Session]) -> Self:
        counts = [field.name for field in fields(cls) if field.name.endswith("_tokens")]
        counts += ["unpriced", "unreported", "approximate"]
        sums = sessions.aggregate(
            saved=Sum(F("stock_cost") - F("cost")),
            subscribed=Count("pk", filter=Q(login=True)),
            **{name: Sum(name, default=0) for name in counts},
            cost=Sum("cost"),
        )
        return cls(**sums)

    @property
    def left_out(self) -> int:
        return self.unpriced + self.unreported

    @property
    def partial(self) -> bool:
        return bool(self.left_out or self.approximate)

    @property
    def saved_tokens(self) -> int:
        return self.stock_prompt_tokens - self.prompt_tokens

    @property
    def cache_hit_rate(self) -> float:
        return self.cache_read_tokens / self.prompt_tokens if self.prompt_tokens else 0
