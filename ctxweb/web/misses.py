"""Cache misses as the pages tell them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from django.utils.translation import gettext_lazy

from ctxweb.core.misses import Cause, Misses, dearest_first
from ctxweb.store.models import Session

LABELS = {
    Cause.FOLD: gettext_lazy("A fold"),
    Cause.GATE: gettext_lazy("A change of the gate"),
    Cause.PAUSE: gettext_lazy("A pause"),
    Cause.MODEL: gettext_lazy("Another model or effort"),
    Cause.TOOLS: gettext_lazy("Changed tools"),
    Cause.SYSTEM: gettext_lazy("A changed system prompt"),
    Cause.HISTORY: gettext_lazy("A rewritten history"),
    Cause.UNKNOWN: gettext_lazy("No visible cause"),
}
ADVICE = {
    Cause.FOLD: gettext_lazy(
        "A fold writes the shorter prompt to the cache once, and Saved allows for that. "
        "If Saved stays negative, fold by price, or raise the first tier."
    ),
    Cause.GATE: gettext_lazy(
        "Set the gate before a session's first step, or save it as the workspace's template."
    ),
    Cause.PAUSE: gettext_lazy(
        "The cache lapsed between two steps. If your pauses are mostly under an hour, ask for a "
        "longer cache: in Claude Code, set CLAUDE_CODE_PROMPT_CACHE_TTL to 1h. "
        "After a long break, start a new task in a new session."
    ),
    Cause.MODEL: gettext_lazy(
        "Each model and effort has a cache of its own. Choose them at the start of a session, "
        "or switch just after a fold."
    ),
    Cause.TOOLS: gettext_lazy(
        "The agent's tools changed in mid-session. Connect MCP servers before you start, "
        "and hide one that comes and goes with the gate."
    ),
    Cause.SYSTEM: gettext_lazy(
        "The agent changed its system prompt. Look for a date, a mode or a file of instructions "
        "that changes in mid-session."
    ),
    Cause.HISTORY: gettext_lazy(
        "The agent changed messages that it had already sent. Switch off its own pruning of old "
        "results, if it has any. A rewind also counts here."
    ),
    Cause.UNKNOWN: gettext_lazy(
        "The prompt was unchanged, so the provider dropped its cache. Behind a router, keep to "
        "one upstream. If the cache is shorter than ctxweb assumes, set cacheSeconds."
    ),
}


class Row(NamedTuple):
    cause: Cause
    misses: Misses
    share: float  # of the whole cost

    @property
    def label(self) -> str:
        return str(LABELS[self.cause])

    @property
    def advice(self) -> str:
        return str(ADVICE[self.cause])


class StepMiss(NamedTuple):
    step: int
    cause: Cause
    cost: float | None

    @property
    def label(self) -> str:
        return str(LABELS[self.cause])


def listed(misses: dict[Cause, Misses], whole_cost: float = 0) -> list[Row]:
    return [
        Row(cause, each, each.cost / whole_cost if whole_cost else 0)
        for cause, each in dearest_first(misses).items()
    ]


def of_session(session: Session) -> list[StepMiss]:
    rows = session.steps.exclude(miss=None).values_list("number", "miss", "miss_cost")
    return [StepMiss(number, Cause(cause), cost) for number, cause, cost in rows if cause]


def summed(misses: Iterable[StepMiss]) -> list[Row]:
    sums: dict[Cause, Misses] = defaultdict(Misses)
    for _, cause, cost in misses:
        sums[cause] += Misses(1, int(cost is not None), cost=cost or 0)
    return listed(sums)
