"""One request on its way through the gateway, and what was decided for it."""

from dataclasses import dataclass, field
from functools import cached_property

from ctxweb.agents.base import Purpose
from ctxweb.core import meter
from ctxweb.core.gate import Gate
from ctxweb.core.usage import Usage
from ctxweb.policy.state import Conditions, State
from ctxweb.prompt.conversation import Conversation
from ctxweb.prompt.render import Prompt, render
from ctxweb.service.views import RequestView


@dataclass(frozen=True)
class SessionKey:
    pk: int
    public_id: str
    edit_count: int  # as the decision saw or left it
    # False for an old point of a session without an id: it may be another caller's conversation.
    is_own: bool = True


@dataclass(frozen=True)
class Ending:
    """How a call ended."""

    usage: Usage = field(default_factory=Usage)
    started: bool = False  # content came
    complete: bool = False
    failure: str = ""  # the provider's error, without keys

    @property
    def has_usage(self) -> bool:
        return meter.believable(self.usage.prompt, 0, None)


@dataclass(frozen=True)
class Exchange:
    view: RequestView
    conditions: Conditions
    state: State
    session: SessionKey | None = None  # None: it has none, or the database cannot say
    gate: Gate | None = None  # as selected
    served: bool = True
    awaited: int | None = None  # the compaction that it needs in order to fit
    unrecorded: bool = False  # a step whose session the database could not give it in time
    excess: int = 0  # tokens that are taken from its largest message
    refused: bool = False  # in the end, by the provider
    ending: Ending = field(default_factory=Ending)

    @property
    def conversation(self) -> Conversation:
        return self.view.conversation

    @property
    def stepping(self) -> SessionKey | None:
        """The session, if this request moves its state."""
        return self.session if self.conversation.purpose is Purpose.STEP else None

    @cached_property
    def prompt(self) -> Prompt:
        if self.excess:
            return render(self.conversation, self.state.in_force, self.excess)
        return self.view.prompt(self.state.in_force)

    @property
    def occupancy(self) -> int:
        return self.state.meter.occupancy(self.prompt.tokens)

    @property
    def fits(self) -> bool:
        room = self.conditions.room
        return room is None or self.state.meter.fits(self.prompt.tokens, room)
