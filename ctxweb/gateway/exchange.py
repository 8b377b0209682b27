"""One request on its way through the gateway, and what was decided for it."""

from dataclasses import dataclass, replace

from ctxweb.agents.base import Purpose
from ctxweb.core.config import Settings
from ctxweb.core.edits import Checkpoint, Edit, InForce
from ctxweb.core.meter import Meter
from ctxweb.core.window import Window
from ctxweb.prompt.conversation import Conversation
from ctxweb.prompt.render import Prompt, render
from ctxweb.store.models import Session


@dataclass(frozen=True)
class Exchange:
    conversation: Conversation
    settings: Settings
    session: Session | None  # None: it has none, or the database cannot say
    window: Window | None
    meter: Meter
    in_force: InForce
    prompt: Prompt

    @property
    def stepping(self) -> Session | None:
        """The session, if this request moves its state."""
        return self.session if self.conversation.purpose is Purpose.STEP else None

    @property
    def output_cap(self) -> int:
        return self.conversation.protocol.output_cap(self.conversation.request.fields)

    @property
    def room(self) -> int | None:
        return self.window.room(self.output_cap) if self.window else None

    @property
    def occupancy(self) -> int:
        return self.meter.occupancy(self.prompt.tokens)

    @property
    def fits(self) -> bool:
        return self.room is None or self.meter.fits(self.prompt.tokens, self.room)

    def plus(self, edit: Edit, checkpoint: Checkpoint | None = None) -> "Exchange":
        in_force = self.in_force.plus(edit, checkpoint)
        return replace(self, in_force=in_force, prompt=render(self.conversation, in_force))
