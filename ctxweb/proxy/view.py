"""What the policy is shown of a request."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from django.db import Error, OperationalError, connection
from msgspec import structs

from ctxweb.core.edits import Edit, InForce
from ctxweb.core.history import Place
from ctxweb.core.messages import Kind, Message, Role
from ctxweb.core.size import Size
from ctxweb.policy.view import Originals, View
from ctxweb.prompt.conversation import Conversation
from ctxweb.prompt.render import Prompt, render
from ctxweb.store import notes, notices, originals
from ctxweb.store.models import Session
from ctxweb.worker.views import beside_the_history, directory_of


class RequestView(View):
    """Its sizes are those of the prompts that would be sent."""

    def __init__(self, conversation: Conversation, session_id: int | None = None) -> None:
        super().__init__(conversation.history, agent=conversation.agent)
        self.conversation, self.session_id = conversation, session_id
        self._rendered: list[tuple[InForce, Prompt]] = []

    def prompt(self, in_force: InForce) -> Prompt:
        for edits, prompt in self._rendered:
            if edits == in_force:
                return prompt
        prompt = render(self.conversation, in_force)
        self._rendered = [(in_force, prompt), *self._rendered[:1]]
        return prompt

    def size(self, in_force: InForce) -> Size:
        return self.prompt(in_force).size

    def is_changed_by(self, in_force: InForce, edit: Edit) -> bool:
        return self.prompt(in_force).body != self.prompt(in_force.plus(edit)).body

    def text_offset(self, place: Place, until: int) -> int | None:
        history = self.history
        since = range(history.newest_step, len(history))
        step = [
            self.conversation.item(at) for at in since if history.entries[at].role is Role.ASSISTANT
        ]
        takes_text = self.conversation.protocol.takes_text(step)
        return super().text_offset(place, until) if takes_text else None

    def can_hold_text(self, position: int) -> bool:
        return self.conversation.protocol.add_line(self.conversation.item(position), "-")

    def originals(self) -> Originals:
        messages = map(self.conversation.message, range(len(self.history)))
        return replace(
            self._stored,
            messages=list(map(without_media_data, messages)),
            directory=directory_of(self.conversation.caller.workspace),
        )

    def notes(self) -> Sequence[str] | None:
        try:
            return notes.of(self.session_id) if self.session_id else None
        except Error as error:
            connection.close()
            notices.failure("read a session's notes", error)
            return None

    @cached_property
    def _stored(self) -> Originals:
        """The agent goes on, with a poorer checkpoint, if the database fails."""
        try:
            if session := self.session_id and Session.objects.filter(pk=self.session_id).first():
                with suppress(OperationalError):  # a locked or full one can still be read
                    originals.keep(session, self.history, self.conversation.message)
                return beside_the_history(session.pk)
        except (Error, Session.DoesNotExist) as error:
            connection.close()
            notices.failure("read a session's earlier history for a checkpoint", error)
        return Originals()


def without_media_data(message: Message) -> Message:
    """All of it together may be as large as the request, and no checkpoint reads it."""
    parts = (structs.replace(p, text="") if p.kind is Kind.MEDIA else p for p in message.parts)
    return Message(message.role, tuple(parts))
