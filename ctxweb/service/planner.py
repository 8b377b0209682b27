"""Asks the policy about a request, and stores its answer before anything is sent.

Blocking: it runs in a thread.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from django.core.exceptions import ObjectDoesNotExist
from django.db import Error, connection

from ctxweb import policy
from ctxweb.agents.base import Purpose
from ctxweb.policy.actions import Action, Pin, Resize, Shorten, Start, Try, Wait
from ctxweb.policy.events import (
    Asked,
    Event,
    Overflowed,
    Refused,
    SignatureRefused,
    Tolerated,
    TooBulky,
)
from ctxweb.policy.state import State
from ctxweb.prompt.conversation import Conversation
from ctxweb.protocols.errors import Overflow
from ctxweb.service import conditions
from ctxweb.service.breaker import Breaker
from ctxweb.service.exchange import Exchange, SessionKey
from ctxweb.service.loader import Loader
from ctxweb.service.memory import Memory
from ctxweb.service.reader import Reader
from ctxweb.service.views import NotCounted, RequestView
from ctxweb.store import (
    edits,
    notices,
    originals,
    sessions,
    states,
)
from ctxweb.store.models import Session
from ctxweb.store.windows import Windows

RACES = 3
SURELY_FITS = 0.7  # of the room, by an estimate


class Planner:
    def __init__(self, memory: Memory, reader: Reader) -> None:
        self.memory, self.reader = memory, reader
        self._reading, self._writing = Breaker(), Breaker()
        self.loader = Loader(memory)

    def plan(self, conversation: Conversation, known: Windows, must_fit: bool = True) -> Exchange:
        def attempt() -> Exchange:
            exchange = self.loader.load(conversation, known)
            if conversation.estimated and not needs_no_count(exchange):
                exchange = self.counted(exchange)
            return self.ask(exchange, must_fit)

        def without_writing() -> Exchange:
            return self.ask_unrecorded(self.loader.as_it_stands(conversation, known), must_fit)

        def without_reading() -> Exchange:
            given = conditions.for_request(conversation, known, None)
            return self.ask_unrecorded(self.loader.remembered(conversation, given), must_fit)

        return (
            tried(attempt, self._writing)
            or tried(without_writing, self._reading)
            or without_reading()
        )

    def plan_again(self, exchange: Exchange, may_wait: bool, must_fit: bool = True) -> Exchange:
        """With whatever has been written or pinned for its session since."""

        def attempt() -> Exchange:
            return self.ask(self.loader.reload(exchange), must_fit, may_wait)

        return tried(attempt, self._writing) or self.ask_unrecorded(exchange, must_fit)

    def counted(self, exchange: Exchange) -> Exchange:
        if not exchange.conversation.estimated:
            return exchange
        conversation = self.reader.counted(exchange.conversation)
        return replace(exchange, view=RequestView(conversation, exchange.view.session_id))

    def for_the_record(self, exchange: Exchange) -> Exchange:
        """With the exact count and the session that it may have been sent without."""
        exchange = self.counted(exchange)
        if not exchange.unrecorded:
            return exchange
        loaded = replace(self.loader.load(exchange.conversation, self.memory.known()), served=True)
        with suppress(edits.Outdated):
            loaded = self.ask(loaded, must_fit=False)  # which pins a new session's gate
        key = loaded.stepping
        if key and loaded.state.in_force.checkpoint != exchange.state.in_force.checkpoint:
            key = replace(key, edit_count=-1)  # it is billed, but the session does not follow it
        return replace(exchange, session=key)

    def overflowed(self, exchange: Exchange, overflow: Overflow) -> tuple[Exchange, Resize | None]:
        """The exchange as the provider's error shows it to be: too large."""
        state, actions = decide(exchange, Overflowed(overflow))
        resize = next((each for each in actions if isinstance(each, Resize)), None)
        if exchange.stepping:
            with (
                suppress(Error, Session.DoesNotExist),
                sessions.changing(exchange.stepping.pk) as row,
            ):
                states.save(row, exchange.state, replace(state, meter=exchange.state.meter), [])
        window = resize.window if resize else exchange.conditions.window
        given = replace(exchange.conditions, window=window)
        return replace(exchange, state=state, conditions=given), resize

    def lighter(self, exchange: Exchange) -> Exchange:
        """With a window that makes it fold, after a refusal of its bytes or its counts."""
        [window] = (
            each.window for each in decide(exchange, TooBulky())[1] if isinstance(each, Resize)
        )
        return replace(exchange, conditions=replace(exchange.conditions, window=window))

    def without_newest_edit(self, exchange: Exchange) -> tuple[Exchange, Try] | None:
        """For one try. Nothing is stored."""
        if not (key := exchange.stepping):
            return None
        exchange, stored = self.loader.reload(exchange), edits.load(sessions.get(key.pk))
        event = Refused(stored, lambda edit: edits.checkpoint(edit.checkpoint_id or 0))
        state, actions = decide(exchange, event)
        trial = next((each for each in actions if isinstance(each, Try)), None)
        return (replace(exchange, state=state), trial) if trial else None

    def withdraw(self, exchange: Exchange, trial: Try, words: str) -> Exchange:
        """If that cannot be stored, the next request is refused and tried again."""
        event = Tolerated(trial.edits, words)
        return tried(lambda: self.act(exchange, event), self._writing) or exchange

    def repair(self, exchange: Exchange) -> Exchange:
        def attempt() -> Exchange:
            current = self.loader.reload(exchange)
            is_mended = current.state.in_force != exchange.state.in_force  # by a retry
            return current if is_mended else self.act(current, SignatureRefused())

        return tried(attempt, self._writing) or self.act(unrecorded(exchange), SignatureRefused())

    def ask(self, exchange: Exchange, must_fit: bool, may_wait: bool = True) -> Exchange:
        purpose = exchange.conversation.purpose
        may_wait &= exchange.stepping is not None
        return self.act(
            exchange, Asked(exchange.served, exchange.gate, purpose, must_fit, may_wait)
        )

    def ask_unrecorded(self, exchange: Exchange, must_fit: bool) -> Exchange:
        return self.ask(unrecorded(self.counted(exchange)), must_fit)

    def act(self, exchange: Exchange, event: Event) -> Exchange:
        state, actions = decide(exchange, event)
        excess = sum(each.excess for each in actions if isinstance(each, Shorten))
        decided = replace(exchange, state=state, excess=excess, awaited=None)
        if not (key := exchange.stepping):
            return decided
        if not actions:
            # One process stores a session's steps in order, but it may be killed in between.
            if not exchange.served and (state.jobs or connection.vendor == "postgresql"):
                edits.mark_sent(key.pk, key.edit_count, exchange.view.history.end)
            return decided
        session, compaction_id = self.store(key, exchange.state, decided, actions)
        held = self.memory.of(
            session, exchange.conversation.key, exchange.view.history, exchange.gate
        )
        waits = any(isinstance(each, Wait) for each in actions)
        return replace(
            decided,
            state=replace(state, in_force=held.in_force(exchange.view.history)),
            session=replace(key, edit_count=session.edit_count),
            awaited=((state.pending and state.pending.id) or compaction_id) if waits else None,
        )

    def store(
        self, key: SessionKey, before: State, decided: Exchange, actions: list[Action]
    ) -> tuple[Session, int | None]:
        conversation = decided.conversation
        if starts := any(isinstance(each, Start) for each in actions):
            # The worker reads the history and its size from the database.
            session = sessions.get(key.pk)
            originals.keep(session, conversation.history, conversation.message)
        with sessions.changing(key.pk) as session:
            pins = any(isinstance(each, Pin) for each in actions)
            if pins and session.edit_count != key.edit_count:
                raise edits.Outdated
            if not decided.served:
                if pins and conversation.history.end.digest in session.sent:
                    raise edits.Outdated  # another process has just sent it without them
                edits.mark_sent(key.pk, key.edit_count, conversation.history.end)
            if starts:
                vars(session).update(conversation.route, **vars(decided.state.meter))
                session.tokens = decided.occupancy
            return session, states.save(session, before, decided.state, actions)


def decide(exchange: Exchange, event: Event) -> tuple[State, list[Action]]:
    return policy.decide(exchange.state, exchange.view, exchange.conditions, event, time.time())


def tried(attempt: Callable[[], Exchange], breaker: Breaker) -> Exchange | None:
    try:
        for _ in range(RACES):
            with breaker.guarding(), suppress(edits.Outdated):
                return attempt()
    except (Error, ObjectDoesNotExist) as error:
        connection.close()
        notices.failure("use its database, and forwarded with the edits that it knew", error)
    return None


def unrecorded(exchange: Exchange) -> Exchange:
    """Nothing can be pinned, so it takes no edit that it can do without."""
    is_step = exchange.conversation.purpose is Purpose.STEP
    return replace(exchange, session=None, served=True, unrecorded=is_step)


def needs_no_count(exchange: Exchange) -> bool:
    """A step that is far from the limit and takes no new edit is counted once it is sent."""
    room = exchange.conditions.room
    if not exchange.stepping or exchange.state.jobs:
        return False
    if room and exchange.occupancy > SURELY_FITS * room:
        return False
    try:
        return not decide(exchange, Asked(exchange.served, exchange.gate))[1]
    except NotCounted:
        return False
