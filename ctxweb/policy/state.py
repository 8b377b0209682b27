"""What the policy knows of a session, and the conditions under which it decides."""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from ctxweb.core.config import Settings
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint, InForce
from ctxweb.core.history import START, Place
from ctxweb.core.meter import Meter
from ctxweb.core.prices import Rates
from ctxweb.core.window import Window


class Trigger(StrEnum):
    TIER = "tier"
    STOCK = "stock"
    GROWTH = "growth"  # carrying the history has become dearer than folding it
    IDLE = "idle"  # the provider's cache has lapsed
    OVERFLOW = "overflow"
    OWN_COMPACTION = "handover"  # the agent has compacted by itself
    MANUAL = "manual"
    REDO = "redo"
    UNDO = "undo"


class Stage(Enum):
    UNDER_WAY = auto()
    READY = auto()  # the next new request takes it
    SPARE = auto()  # it waits for a request that it fits, and holds up no other job


@dataclass(frozen=True)
class Job:
    """A compaction that has not applied yet."""

    trigger: Trigger
    law: str
    retain_ratio: float
    room: int  # the provider's tokens that the ratios are shares of
    tier_pointer: int  # where the pointer stands under its checkpoint
    id: int | None = None
    stage: Stage = Stage.UNDER_WAY
    budget: int = 0  # after an overflow: what the history must fit
    basis: Place = START  # the history that it was asked for, and later made from
    base_id: int | None = None  # the checkpoint that it merges
    replaces_id: int | None = None  # the checkpoint that it redoes or undoes
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    fold: Fold = field(default_factory=Fold)
    route: str = ""  # that wrote its summary; empty if none was paid for
    tokens_before: int = 0
    tokens_after: int = 0


@dataclass(frozen=True)
class Habits:
    """How a session's history has behaved."""

    passing: bool = False  # its requests end in typed text that the next one leaves out
    left: tuple[Place, ...] = ()  # the tips of the lines that it has moved away from
    shared: bool = False  # it came back to one of them: several conversations share its id
    unused: int = 0  # summaries in a row that were paid for and have not applied
    trial: Place = START  # while they are paused: a place that the history must keep...
    trial_until: int = 0  # ...until this step
    refused_reminders: int = 0  # by the provider
    refused_folds: tuple[int, ...] = ()  # the checkpoints that it has refused in a row


@dataclass(frozen=True)
class Ledger:
    """What `policy.price` weighs, as of the last step, in tokens of plain input."""

    spent: float = 0  # on the session's prompts
    carried: float = 0  # the part of that which a fold would have saved...
    cut_depth: int = 0  # ...since the one that cut here
    fold_cost: float = 0
    fold_saving: float = 0  # at each step
    dollars: float = 0  # for one such token, while tiers wait for their price; else 0
    cached: bool = False  # the provider has reported a read or a write of its cache


@dataclass(frozen=True)
class State:
    in_force: InForce = field(default_factory=InForce)  # along the history in view
    latest: Checkpoint = field(default_factory=Checkpoint)  # that of the session's last step
    meter: Meter = field(default_factory=Meter)
    jobs: tuple[Job, ...] = ()
    steps: int = 0
    active_at: float = 0
    root: str = ""  # the first place of the last step's history,
    head: Place = START  # its end,
    settled: Place = START  # and the last place in it that the next must pass through
    largest_served: int = 0  # the provider has taken a prompt of this size
    pointer: int = -1  # the tier that fired last
    cooldown_steps: int = 0  # the length of the last cooldown
    cooldown_until: int = 0  # a step
    ledger: Ledger = field(default_factory=Ledger)
    habits: Habits = field(default_factory=Habits)

    @property
    def pending(self) -> Job | None:
        """The job that another must wait for."""
        return next((job for job in self.jobs if job.stage is not Stage.SPARE), None)


@dataclass(frozen=True)
class Conditions:
    settings: Settings
    window: Window | None = None
    output_cap: int = 0
    rates: Rates = field(default_factory=Rates)
    cache_seconds: float | None = None  # None: no pause makes the cache cold
    has_model: bool = True  # some route may write a summary
    session_id: str = "ID"  # as recall knows it
    subagent: bool = False
    anonymous: bool = False  # told by its history alone
    local: bool = False  # a server of the user's own, which may drop messages silently
    provider_compacts: bool = False  # the request asks it to, so its usage is no measure of ours
    foldable: bool = True  # not so where the agent rebuilds its prompt each time

    @property
    def room(self) -> int | None:
        return self.window.room(self.output_cap) if self.window else None

    @property
    def may_summarise(self) -> bool:
        return self.has_model and self.settings.rich_indexing.summaries

    @property
    def by_price(self) -> bool:
        indexing = self.settings.rich_indexing
        return indexing.enabled and indexing.by_price and self.foldable
