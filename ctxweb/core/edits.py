"""Edits, and which of them are in force for a history.

The upstream prompt is a pure function of the agent's request and these. An edit is pinned to
the place where it first applied, so it applies to every history that passes through that place.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from ctxweb.core.gate import Gate
from ctxweb.core.history import START, History, Place


class EditKind(StrEnum):
    CHECKPOINT = "checkpoint"
    REMINDER = "reminder"
    GATE = "gate"
    HANDOVER = "handover"  # pinned at the very start, which every history passes through
    REPAIR = "repair"  # the provider refused a thinking signature
    WITHDRAWAL = "withdrawal"  # it refused an earlier edit, which no longer applies from here on


@dataclass(frozen=True)
class Checkpoint:
    """The default is no checkpoint: nothing is folded and nothing pruned."""

    id: int | None = None
    text: str = ""
    tokens: int = 0
    cut: Place = START
    prune_depth: int = 0
    prune_limit: int = 0
    tier_pointer: int = -1
    summary: str = ""  # the part of the text that a model wrote...
    summary_depth: int = 0  # ...and how far that part reaches
    spared: tuple[str, ...] = ()  # the calls whose results are not pruned
    media: tuple[str, ...] = ()  # the digests of the head's images that stay in the prompt
    part_tokens: tuple[tuple[str, int], ...] = ()  # by the parts' titles

    @property
    def summarised(self) -> int:
        """How far a model has read. With no summary, `summary_depth` only places the text."""
        return self.summary_depth if self.summary else 0


@dataclass(frozen=True)
class Handover:
    """What another session knew. It opens the prompt, and no fold takes it away."""

    text: str = ""
    tokens: int = 0
    only_for: str = ""  # a provider, where the text is private


@dataclass(frozen=True)
class Edit:
    kind: EditKind
    pin: Place
    details: dict[str, Any] = field(default_factory=dict)
    checkpoint_id: int | None = None

    @property
    def gate(self) -> Gate:
        return Gate(frozenset(self.details["off"]))


@dataclass(frozen=True)
class InForce:
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    session_id: str = ""  # the one that pruning markers name
    handover: Handover = field(default_factory=Handover)
    reminders: tuple[Edit, ...] = ()
    gates: tuple[Edit, ...] = ()  # oldest first; the last one holds
    rewritten_depth: int = 0  # what precedes this was changed under the thinking that it holds
    repaired_depth: int = 0
    last_pin: Place = START

    @property
    def gate(self) -> Gate:
        return self.gates[-1].gate if self.gates else Gate()

    @property
    def window_line(self) -> str:
        """The latest reminder of how full the window is. Others pass on the user's notes."""
        lines = (edit.details for edit in reversed(self.reminders))
        return next((line["text"] for line in lines if "notes" not in line), "")

    def plus(self, edit: Edit, checkpoint: Checkpoint | None = None) -> "InForce":
        """With one more edit, pinned no earlier than the others."""
        if edit.kind is EditKind.HANDOVER:
            return replace(self, handover=Handover(**edit.details))
        pinned = replace(self, last_pin=edit.pin)
        if edit.kind is EditKind.REMINDER:
            return replace(pinned, reminders=(*self.reminders, edit))
        rewritten = replace(pinned, rewritten_depth=edit.pin.depth)
        if edit.kind is EditKind.GATE:
            return replace(
                rewritten if edit.details["rewrites"] else pinned, gates=(*self.gates, edit)
            )
        if edit.kind is EditKind.WITHDRAWAL:  # `along` has left out the edit that it names
            return rewritten if edit.details["rewrites"] else pinned
        if edit.kind is EditKind.REPAIR:
            return replace(rewritten, repaired_depth=edit.pin.depth)
        # The reminders so far speak of a window that the checkpoint has emptied.
        return replace(
            rewritten,
            checkpoint=checkpoint or Checkpoint(),
            session_id=edit.details["session"],
            reminders=(),
        )


def withdrawal(edit: Edit, pin: Place, rewrites: bool) -> Edit:
    named = {"kind": edit.kind, "depth": edit.pin.depth, "checkpoint": edit.checkpoint_id}
    return Edit(EditKind.WITHDRAWAL, pin, named | {"rewrites": rewrites})


def along(history: History, edits: Iterable[Edit]) -> list[Edit]:
    """The edits that a history passes through, in its order, but for those withdrawn on the way."""
    standing: list[Edit] = []
    for edit in sorted((e for e in edits if e.pin in history), key=lambda edit: edit.pin.depth):
        if edit.kind is EditKind.WITHDRAWAL:
            named = tuple(map(edit.details.get, ("kind", "depth", "checkpoint")))
            standing = [e for e in standing if (e.kind, e.pin.depth, e.checkpoint_id) != named]
        standing.append(edit)
    return standing


def in_force(
    history: History, edits: Iterable[Edit], checkpoint_of: Callable[[Edit], Checkpoint]
) -> InForce:
    """Only the latest checkpoint is asked for, since it replaces those before it."""
    passed = along(history, edits)
    latest = next((edit for edit in reversed(passed) if edit.kind is EditKind.CHECKPOINT), None)
    found = InForce()
    for edit in passed:
        found = found.plus(edit, checkpoint_of(edit) if edit is latest else None)
    return found
