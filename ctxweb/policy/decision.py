"""One call of `decide` while it is being worked out."""

from dataclasses import dataclass, field, replace
from typing import Any

from ctxweb.core import ladder
from ctxweb.core.config import Tier
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint, Edit
from ctxweb.core.history import History
from ctxweb.core.size import Size
from ctxweb.policy.actions import Action, Drop, Keep, Pin, Start
from ctxweb.policy.state import Conditions, Job, State, Trigger
from ctxweb.policy.view import View

MOST_UNUSED = 2  # summaries in a row, after which no more are paid for


@dataclass
class Decision:
    state: State
    view: View
    conditions: Conditions
    now: float
    actions: list[Action] = field(default_factory=list)

    @property
    def history(self) -> History:
        return self.view.history

    @property
    def checkpoint(self) -> Checkpoint:
        return self.state.in_force.checkpoint

    @property
    def fold(self) -> Fold:
        return Fold.of(self.checkpoint, self.history)

    @property
    def size(self) -> Size:
        return self.view.size(self.state.in_force)

    @property
    def occupancy(self) -> int:
        return self.state.meter.occupancy(self.size.total)

    @property
    def fits(self) -> bool:
        room = self.conditions.room
        return room is None or self.state.meter.fits(self.size.total, room)

    @property
    def on_line(self) -> bool:
        """Whether the history goes on from the session's last step."""
        return self.state.settled in self.history

    @property
    def wastes_summaries(self) -> bool:
        return self.state.habits.unused >= MOST_UNUSED

    def own_count(self, tokens: int) -> int:
        """The provider's tokens in ctxweb's own count."""
        return round(tokens / self.state.meter.ratio)

    def update(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)

    def learn(self, **changes: Any) -> None:
        self.update(habits=replace(self.state.habits, **changes))

    def new_job(self, trigger: Trigger, tier: Tier, room: int) -> Job:
        return Job(
            trigger,
            tier.law,
            tier.retain_ratio,
            room,
            self.state.pointer,
            basis=self.history.settled,
            base_id=self.checkpoint.id,
            tokens_before=self.occupancy,
        )

    def start(self, job: Job) -> None:
        self.update(jobs=(*self.state.jobs, job))
        self.actions.append(Start(job))

    def keep(self, job: Job) -> None:
        self.update(jobs=(*self.jobs_but(job), job))
        self.actions.append(Keep(job))

    def drop(self, job: Job, reason: str, failed: bool = False) -> None:
        self.update(jobs=self.jobs_but(job))
        self.actions.append(Drop(job, reason, failed))

    def pin(self, edit: Edit, checkpoint: Checkpoint | None = None) -> None:
        self.update(in_force=self.state.in_force.plus(edit, checkpoint))
        self.actions.append(Pin(edit))

    def jobs_but(self, job: Job) -> tuple[Job, ...]:
        return tuple(each for each in self.state.jobs if each.id != job.id)

    def cool_down(self) -> None:
        steps = ladder.next_cooldown(self.state.cooldown_steps)
        self.update(cooldown_steps=steps, cooldown_until=self.state.steps + steps)
