"""A history as the policy sees it. It need have no wire form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ctxweb import agents
from ctxweb.agents.base import Agent
from ctxweb.core.edits import Edit, InForce
from ctxweb.core.history import History, Place
from ctxweb.core.messages import Message, Role
from ctxweb.core.size import Size, measure


@dataclass(frozen=True)
class Originals:
    """The text behind a history, which only a checkpoint needs."""

    messages: Sequence[Message] = ()
    earlier: Sequence[Message] = ()  # what the agent's own compaction replaced
    cleared: Mapping[str, str] = field(default_factory=dict)  # results as they were, by call id
    directory: str = ""  # in which the conversation began, if that is known


@dataclass
class View:
    history: History
    preamble: Size = field(default_factory=Size)  # the system prompt and the tools
    agent: Agent = agents.UNKNOWN
    text: Originals = field(default_factory=Originals)
    pinned_notes: Sequence[str] = ()

    def originals(self) -> Originals:
        return self.text

    def notes(self) -> Sequence[str] | None:
        """None while they cannot be read."""
        return self.pinned_notes

    def size(self, in_force: InForce) -> Size:
        return measure(self.history, in_force, self.preamble)

    def is_changed_by(self, in_force: InForce, edit: Edit) -> bool:
        return self.size(in_force.plus(edit)) != self.size(in_force)

    def text_offset(self, place: Place, until: int) -> int | None:
        """The last message before `until` that can hold a line, counted from a place's own."""
        marked = max(self.history.ends[place.depth] - 1, 0)
        holders = (at for at in range(marked, until) if self.can_hold_text(at))
        return max((at - marked for at in holders), default=None)

    def can_hold_text(self, position: int) -> bool:
        return self.history.entries[position].role is Role.USER
