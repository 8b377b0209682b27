"""This process's copies of what the database holds.

They spare each step the reading of what has not changed, and they are what the proxy goes on with
while the database fails.
"""

import math
import secrets
import time
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from django.db import Error

from ctxweb.core.edits import Checkpoint, Edit, InForce, in_force
from ctxweb.core.gate import Gate
from ctxweb.core.history import History, Place
from ctxweb.policy.state import Conditions, State
from ctxweb.prompt.conversation import Conversation
from ctxweb.proxy.errors import Refusal
from ctxweb.proxy.exchange import Exchange
from ctxweb.proxy.view import RequestView
from ctxweb.store import edits, gates, notices, settings, sql, windows
from ctxweb.store.cache import MEGABYTE, Cache
from ctxweb.store.models import Session
from ctxweb.store.threads import Breaker

MOST_BYTES, REMEMBERED_SECONDS = 96 * MEGABYTE, 12 * 3_600
BYTES_AN_EDIT, BYTES_A_SESSION = 500, 2_000
GATES_SECONDS = 10
MOST_LINES = 8  # of conversations that share an id, or an opening


@dataclass(frozen=True)
class Copy:
    """Of a session's edits, and of the checkpoints that its last step needed."""

    public_id: str = ""
    edit_count: int = -1
    edits: list[Edit] = field(default_factory=list)
    checkpoints: dict[int, Checkpoint] = field(default_factory=dict)


@dataclass(frozen=True)
class LastStep:
    """What was decided for the latest step on one line of a conversation."""

    settled: Place
    state: State
    gate: Gate | None
    session_id: int | None
    public_id: str
    is_ahead: bool  # of the database


class Memory:
    def __init__(self) -> None:
        self._known: tuple[object, windows.Windows] | None = None
        self._copies: Cache[int, Copy] = Cache(MOST_BYTES, REMEMBERED_SECONDS)
        self._steps: Cache[Hashable, list[LastStep]] = Cache(MOST_BYTES, REMEMBERED_SECONDS)
        self.gated: set[str] = set()  # the workspaces in which anything is switched off
        self._gated_at = -math.inf
        self.reading = Breaker()

    def known(self) -> windows.Windows:
        """The settings and the windows, as they are now."""
        try:
            with self.reading.guard():
                revisions = sql.row("SELECT revision, models_revision FROM store_settingsdocument")
                if self._known is None or self._known[0] != revisions:
                    self._known = revisions, windows.load(settings.load().settings)
                if time.monotonic() > self._gated_at + GATES_SECONDS:
                    self.gated, self._gated_at = gates.gated_workspaces(), time.monotonic()
        except Error as error:
            if self._known is None:
                raise
            notices.failure("read its settings, and goes on with the last that it read", error)
        return self._known[1]

    def edits_of(self, session: Session, history: History) -> tuple[InForce, Checkpoint]:
        """Those along this history, and the checkpoint of the session's last step."""
        held = self._copies.get(session.pk)
        held = held if held and held.public_id == session.public_id else Copy()
        stored = held.edits if held.edit_count == session.edit_count else edits.load(session)
        needed: dict[int, Checkpoint] = {}

        def checkpoint(pk: int | None) -> Checkpoint:
            if not pk:
                return Checkpoint()
            needed[pk] = needed.get(pk) or held.checkpoints.get(pk) or edits.checkpoint(pk)
            return needed[pk]

        along = in_force(history, stored, lambda edit: checkpoint(edit.checkpoint_id))
        latest = checkpoint(session.checkpoint_id)
        size = sum(map(size_of, needed.values())) + BYTES_AN_EDIT * len(stored) + BYTES_A_SESSION
        self._copies.put(
            session.pk, Copy(session.public_id, session.edit_count, stored, needed), size
        )
        return along, latest

    def remember(self, exchange: Exchange) -> None:
        conversation, history = exchange.conversation, exchange.conversation.history
        step = LastStep(
            history.settled,
            exchange.state,
            exchange.gate,
            exchange.view.session_id,
            exchange.conditions.session_id,
            is_ahead=exchange.deferred is not None,
        )
        others = [s for s in self._steps.get(conversation.key) or () if s.settled not in history]
        steps = [step, *others][:MOST_LINES]
        size = sum(size_of(s.state.in_force.checkpoint) + BYTES_A_SESSION for s in steps)
        self._steps.put(conversation.key, steps, size)

    def is_ahead(self, conversation: Conversation) -> bool:
        """Whether the conversation goes on from a step that was planned without the database."""
        steps = self._steps.get(conversation.key) or ()
        return any(s.is_ahead and s.settled in conversation.history for s in steps)

    def recall(self, conversation: Conversation, given: Conditions) -> Exchange:
        """With the edits of the step that it follows furthest."""
        history, caller = conversation.history, conversation.caller
        steps = self._steps.get(conversation.key) or []
        passed = (s.state for s in steps if s.state.in_force.last_pin in history)
        state = max(passed, key=lambda each: each.in_force.last_pin, default=State())
        own = [s for s in steps if s.settled in history] or ([] if caller.anonymous else steps)
        if not own and caller.workspace in self.gated:
            raise Refusal(503, "its database cannot be read, so this session's gate is unknown")
        gate = own[0].gate if own and conversation.preamble.has_tools else None
        view = RequestView(conversation, own[0].session_id if own else None)
        name = own[0].public_id if own else name_for(conversation)
        return Exchange(view, replace(given, session_id=name), state, gate=gate)


def size_of(checkpoint: Checkpoint) -> int:
    return len(checkpoint.text) + len(checkpoint.summary)


def name_for(conversation: Conversation) -> str:
    """What a checkpoint may call a session that is not stored yet. Its record makes that true."""
    caller = conversation.caller
    given_id = "" if caller.thread.subagent else caller.given_id
    return caller.thread.id or given_id or secrets.token_hex(6)
