"""One request, and what was decided for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ctxweb.agents.base import Purpose
from ctxweb.core import meter
from ctxweb.core.gate import Gate
from ctxweb.core.messages import Message
from ctxweb.core.usage import Usage
from ctxweb.policy.actions import Action
from ctxweb.policy.state import Conditions, State
from ctxweb.prompt.conversation import Conversation
from ctxweb.prompt.render import Prompt, render
from ctxweb.proxy.view import RequestView
from ctxweb.worker.credentials import PROMPT_SECONDS, SentPrompt


@dataclass(frozen=True)
class SessionKey:
    pk: int
    public_id: str
    edit_count: int  # as the decision saw or left it
    # False for an old point of a session without an id: it may be another caller's conversation.
    is_own: bool = True


@dataclass
class Deferred:
    """What a step that was planned without the database leaves for its record to store."""

    session_id: int | None = None  # once it is known
    decisions: list[tuple[State, State, list[Action]]] = field(default_factory=list)


@dataclass(frozen=True)
class Ending:
    """How a call ended."""

    usage: Usage = field(default_factory=Usage)
    started: bool = False  # content came
    complete: bool = False
    failure: str = ""  # the provider's error, without keys
    refused: bool = False  # so the provider has cached nothing that is worth keeping
    model: str = ""  # that the reply names
    said: Sequence[Message] = ()  # the reply, as the next request would hold it

    @property
    def has_usage(self) -> bool:
        return meter.believable(self.usage.billed.prompt, 0, None)


@dataclass(frozen=True)
class Exchange:
    view: RequestView
    conditions: Conditions
    state: State
    session: SessionKey | None = None  # None: it has none, or the database cannot say
    gate: Gate | None = None  # as selected
    served: bool = True
    awaited: int | None = None  # the compaction that it needs in order to fit
    excess: int = 0  # tokens that are taken from its largest message
    deferred: Deferred | None = None
    ending: Ending = field(default_factory=Ending)

    @property
    def conversation(self) -> Conversation:
        return self.view.conversation

    @property
    def is_step(self) -> bool:
        return self.conversation.purpose is Purpose.STEP

    @property
    def stepping(self) -> SessionKey | None:
        """The session, if this request moves its state."""
        return self.session if self.is_step else None

    @property
    def opens_without_an_id(self) -> bool:
        conversation = self.conversation
        return (
            self.is_step and conversation.caller.anonymous and not conversation.history.newest_step
        )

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

    def as_sent(self) -> SentPrompt:
        prompt, history = self.prompt, self.conversation.history
        seconds = self.conditions.cache_seconds or PROMPT_SECONDS
        checkpoint_id = self.state.in_force.checkpoint.id
        return SentPrompt(
            prompt.body, checkpoint_id, history, prompt.item_count, prompt.removed, seconds
        )

    def without_database(self) -> "Exchange":
        """No other process would see a new edit, so it takes none that it can do without."""
        deferred = self.deferred or Deferred(self.session.pk if self.session else None)
        return replace(self, session=None, served=True, deferred=deferred if self.is_step else None)
