"""Asks the policy about a request, and stores its answer before anything is sent. Blocking.

If the database fails, the policy is asked all the same, and the answer is stored with the step.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from django.core.exceptions import ObjectDoesNotExist
from django.db import Error, connection

from ctxweb import policy
from ctxweb.core.phrases import phrase
from ctxweb.policy import events
from ctxweb.policy.actions import Action, Pin, Resize, Shorten, Start, Try, Wait
from ctxweb.policy.state import State
from ctxweb.prompt.conversation import Conversation
from ctxweb.protocols.errors import Overflow
from ctxweb.proxy import conditions
from ctxweb.proxy.exchange import Exchange, SessionKey
from ctxweb.proxy.identify import Identifier
from ctxweb.proxy.memory import Memory
from ctxweb.store import edits, notices, originals, sessions, states
from ctxweb.store.models import Session
from ctxweb.store.threads import Breaker
from ctxweb.store.windows import Windows

RACES = 3
OUTRUN = phrase(
    "Other processes kept changing a session while one of its requests was planned, so that "
    "request went on with the edits that were stored by then."
)


class Planner:
    def __init__(self, memory: Memory, identifier: Identifier) -> None:
        self.memory, self.identifier = memory, identifier
        self.writing = Breaker()

    def plan(self, conversation: Conversation, may_write: bool) -> Exchange:
        known = self.memory.known()
        if may_write and (
            done := self.tried(lambda: self.ask(self.identifier.load(conversation, known)))
        ):
            return done
        return self.ask(self.as_last_known(conversation, known).without_database())

    def as_last_known(self, conversation: Conversation, known: Windows) -> Exchange:
        """A database that is locked or full can still be read."""
        if not self.memory.is_ahead(conversation):
            with suppress(Error, ObjectDoesNotExist), self.memory.reading.guard():
                return self.identifier.load(conversation, known, may_write=False)
        return self.memory.recall(conversation, conditions.for_request(conversation, known, None))

    def plan_again(self, exchange: Exchange, may_wait: bool = True) -> Exchange:
        stored = self.tried(lambda: self.ask(self.identifier.reload(exchange), may_wait))
        return stored or self.ask(exchange.without_database())

    def tried(self, attempt: Callable[[], Exchange]) -> Exchange | None:
        try:
            for _ in range(RACES):
                with self.writing.guard(), suppress(edits.Outdated):
                    return attempt()
            notices.add(OUTRUN)
        except (Error, ObjectDoesNotExist) as error:
            notices.failure("use its database, and forwarded with the edits that it knew", error)
        return None

    def ask(self, exchange: Exchange, may_wait: bool = True) -> Exchange:
        conversation = exchange.conversation
        must_fit, may_wait = not conversation.counts_tokens, may_wait and bool(exchange.stepping)
        event = events.Asked(
            exchange.served, exchange.gate, conversation.purpose, must_fit, may_wait
        )
        return self.act(exchange, event)

    def act(self, exchange: Exchange, event: events.Event) -> Exchange:
        state, actions = decide(exchange, event)
        excess = sum(each.excess for each in actions if isinstance(each, Shorten))
        decided = replace(exchange, state=state, excess=excess, awaited=None)
        if key := exchange.stepping:
            decided = self.store(key, exchange.state, decided, actions)
        elif exchange.deferred and actions:
            exchange.deferred.decisions.append((exchange.state, state, actions))
        decided.prompt  # noqa: B018 (it is rendered here, and not on the event loop)
        if exchange.is_step:
            self.memory.remember(decided)
        return decided

    def store(
        self, key: SessionKey, before: State, decided: Exchange, actions: list[Action]
    ) -> Exchange:
        conversation, history, state = decided.conversation, decided.view.history, decided.state
        if not actions:
            # This process may be killed before the step is stored, and another get the retry.
            if not decided.served and (state.jobs or connection.vendor == "postgresql"):
                edits.mark_sent(key.pk, key.edit_count, history.end)
            return decided
        kinds = set(map(type, actions))
        if Start in kinds:  # the worker reads the history and its size from the database
            originals.keep(sessions.get(key.pk), history, conversation.message)
        with sessions.changing(key.pk) as session:
            was_sent = not decided.served and history.end.digest in session.sent
            if Pin in kinds and (was_sent or session.edit_count != key.edit_count):
                raise edits.Outdated
            if not decided.served:
                edits.mark_sent(key.pk, key.edit_count, history.end)
            if Start in kinds:
                vars(session).update(conversation.route, **vars(state.meter))
                session.tokens = decided.occupancy
            started = states.save(session, before, state, actions)
        in_force, latest = self.memory.edits_of(session, history)
        return replace(
            decided,
            state=replace(state, in_force=in_force, latest=latest),
            session=replace(key, edit_count=session.edit_count),
            awaited=((state.pending and state.pending.id) or started) if Wait in kinds else None,
        )

    # When the provider refuses

    def overflowed(self, exchange: Exchange, overflow: Overflow) -> tuple[Exchange, Resize | None]:
        """The exchange as the provider's error shows it to be: too large."""
        state, actions = decide(exchange, events.Overflowed(overflow))
        resize = next((each for each in actions if isinstance(each, Resize)), None)
        if key := exchange.stepping:
            with suppress(Error, Session.DoesNotExist), sessions.changing(key.pk) as row:
                states.save(row, exchange.state, replace(state, meter=exchange.state.meter), [])
        window = resize.window if resize else exchange.conditions.window
        given = replace(exchange.conditions, window=window)
        return replace(exchange, state=state, conditions=given), resize

    def lighter(self, exchange: Exchange) -> Exchange:
        """In a window that makes it fold, after a refusal of its bytes or its counts."""
        [resize] = (a for a in decide(exchange, events.TooBulky())[1] if isinstance(a, Resize))
        given = replace(exchange.conditions, window=resize.window)
        return self.plan_again(replace(exchange, conditions=given))

    def repair(self, exchange: Exchange) -> Exchange:
        event = events.SignatureRefused()

        def attempt() -> Exchange:
            current = self.identifier.reload(exchange)
            is_mended = current.state.in_force != exchange.state.in_force  # by a retry
            return current if is_mended else self.act(current, event)

        return self.tried(attempt) or self.act(exchange.without_database(), event)

    def without_newest_edit(self, exchange: Exchange) -> tuple[Exchange, Try] | None:
        """For one try. Nothing is stored."""
        if not (key := exchange.stepping):
            return None
        exchange, stored = self.identifier.reload(exchange), edits.load(sessions.get(key.pk))
        event = events.Refused(stored, lambda edit: edits.checkpoint(edit.checkpoint_id or 0))
        state, actions = decide(exchange, event)
        trial = next((each for each in actions if isinstance(each, Try)), None)
        return (replace(exchange, state=state), trial) if trial else None

    def withdraw(self, exchange: Exchange, trial: Try, words: str) -> Exchange:
        """If that cannot be stored, the next request is refused and tried again."""
        return (
            self.tried(lambda: self.act(exchange, events.Tolerated(trial.edits, words))) or exchange
        )


def decide(exchange: Exchange, event: events.Event) -> tuple[State, list[Action]]:
    return policy.decide(exchange.state, exchange.view, exchange.conditions, event, time.time())
