"""One claimed compaction: what it folds, and the checkpoint that it ends in. Blocking."""

from dataclasses import dataclass, replace
from typing import Any

from ctxweb.core import checkpoint, cut, laws, transcript
from ctxweb.core.checkpoint import Material
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint
from ctxweb.core.history import History
from ctxweb.store import compactions, originals, settings, windows
from ctxweb.store.models import Compaction, Session

Trigger = Compaction.Trigger
WORTH_A_CALL = 0.02  # of the room: a tier that would fold less waits
SUMMARY_SHARE = 4  # a summary takes at most one part in this many of the room


class NothingToFold(Exception):
    pass


@dataclass(frozen=True)
class Task:
    job: Compaction
    session: Session
    known: windows.Windows
    material: Material
    base: Checkpoint  # the one that is merged in
    fold: Fold

    @classmethod
    def prepare(cls, job: Compaction) -> "Task":
        material = material_for(job)
        history = material.history
        base = job.base.as_checkpoint() if job.base else Checkpoint()
        if base.cut not in history:
            base = Checkpoint()
        fold = fold_for(job, history, Fold.of(base, history), material.room)
        if fold is None or fold.cut <= history.tail_start(base.summary_depth):
            raise NothingToFold
        return cls(job, job.session, windows.load(settings.load().settings), material, base, fold)

    @property
    def max_tokens(self) -> int:
        return min(self.known.settings.rich_indexing.max_tokens, self.job.room // SUMMARY_SHARE)

    def instruction(self, max_tokens: int) -> str:
        return laws.instruction(laws.LAWS[self.job.law], max_tokens, self.job.guidance)

    @property
    def unsummarised(self) -> slice:
        """The stretch that no model has read, which includes a model-free checkpoint's."""
        return slice(self.material.history.tail_start(self.base.summary_depth), self.fold.cut)

    @property
    def source_tokens(self) -> int:
        stretch = self.unsummarised
        return self.base.tokens + self.material.history.tokens_between(stretch.start, stretch.stop)

    def transcript(self, chunk_tokens: int) -> list[str]:
        return transcript.chunks(self.material.messages[self.unsummarised], chunk_tokens)

    def caught_up(self) -> "Task":
        """With the steps taken while the summary was written: the same edit prunes them too."""
        material = material_for(self.job)
        if self.job.replaces or self.material.history.end not in material.history:
            return self
        cut_at = material.history.tail_start(self.material.history.tallies[self.fold.cut].depth)
        if cut_at != self.fold.cut:  # the agent has rendered its history another way
            return self
        pruned = max(self.fold.pruned, material.history.newest_step)
        return replace(self, material=material, fold=replace(self.fold, pruned=pruned))

    def columns(self, summary: str, route: str) -> dict[str, Any]:
        job, history, fold = self.job, self.material.history, self.fold
        kept = fold.kept_tokens(history)
        limit = job.budget - kept if job.budget else self.material.room
        depth = history.tallies[fold.cut].depth
        made = checkpoint.compose(self.material, fold, job.law, summary, depth, limit)

        in_force = job.replaces.as_checkpoint() if job.replaces else self.base
        freed = (
            in_force.tokens + Fold.of(in_force, history).kept_tokens(history) - made.tokens - kept
        )
        if freed <= 0 and job.trigger in (Trigger.TIER, Trigger.STOCK):
            raise NothingToFold
        return compactions.columns_of(made, fold) | {
            "route": route,
            "basis_depth": history.end.depth,
            "basis_digest": history.end.digest,
            "tokens_after": max(job.tokens_before - round(freed * self.session.meter.ratio), 0),
        }


def material_for(job: Compaction) -> Material:
    messages = originals.load(job.session_id)
    room = round(job.room / job.session.meter.ratio)
    material = Material(job.session.public_id, messages, History.of(messages), room)
    return compactions.with_stored_parts(material, job.session)


def fold_for(job: Compaction, history: History, base: Fold, room: int) -> Fold | None:
    keep = round(job.retain_ratio * room)
    if job.replaces:
        redone = job.replaces.as_checkpoint()
        return Fold.of(redone, history) if redone.cut in history else None
    if job.trigger == Trigger.OVERFLOW:
        return cut.squeeze(history, base, keep, job.budget, room)
    if job.trigger == Trigger.MANUAL:  # the user wants it smaller, however small it is
        return cut.plan(
            history, base, min(keep, history.tokens_between(base.cut, len(history)) // 2)
        )
    fold = cut.plan(history, base, keep)
    return (
        fold if fold and history.tokens_between(base.cut, fold.cut) >= room * WORTH_A_CALL else None
    )
