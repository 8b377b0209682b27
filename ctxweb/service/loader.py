"""Finds a request's session, and loads its state for the policy. Blocking."""

from dataclasses import replace

from ctxweb.agents.base import Purpose
from ctxweb.core.edits import Checkpoint, along
from ctxweb.core.gate import Gate
from ctxweb.core.history import Place
from ctxweb.policy.state import Conditions, State
from ctxweb.prompt.conversation import Conversation
from ctxweb.service import conditions
from ctxweb.service.clients import Clients
from ctxweb.service.exchange import Exchange, SessionKey
from ctxweb.service.memory import Memory
from ctxweb.service.views import RequestView
from ctxweb.store import (
    compactions,
    edits,
    gates,
    identity,
    notes,
    sessions,
    states,
)
from ctxweb.store.models import Session
from ctxweb.store.windows import Windows


class Loader:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.clients = memory, Clients()

    def load(self, conversation: Conversation, known: Windows) -> Exchange:
        caller, history = conversation.caller, conversation.history
        found = self.clients.identify(conversation)
        session = found.session
        if self.clients.is_side_call(conversation, session):
            conversation = replace(conversation, purpose=Purpose.SIDE)
        is_step = conversation.purpose is Purpose.STEP
        is_elsewhere = session is None or session.root != history.root or not session.step_count
        if is_step and (session is None or found.is_rival):
            session = identity.start(conversation, found)
            is_elsewhere = True

        given = conditions.for_request(conversation, known, session)
        inherits = is_elsewhere and history.newest_step > 0
        if inherits and is_step and session:
            session = inherit(session, conversation)
        if session is None:
            view = RequestView(conversation)
            stored = edits.of_origin(caller.workspace, history) if inherits else []
            counts = conversation.counts_tokens
            gate = Gate.of(sessions.first_selections(caller)) if counts else None
            return Exchange(view, given, State(edits.in_force(history, stored)), gate=gate)
        exchange = self.of_session(conversation, given, session, found.is_own)
        if inherits and not is_step and not exchange.state.in_force.last_pin.depth:
            in_force = edits.in_force(history, edits.of_origin(session.workspace, history))
            exchange = replace(exchange, state=replace(exchange.state, in_force=in_force))
        return exchange

    def of_session(
        self, conversation: Conversation, given: Conditions, session: Session, is_own: bool
    ) -> Exchange:
        history, is_step = conversation.history, conversation.purpose is Purpose.STEP
        gate = Gate.of(gates.selections_of(session))
        held = self.memory.of(session, conversation.key, history, gate)
        in_force = held.in_force(history)
        latest = held.checkpoints.get(session.checkpoint_id or 0, Checkpoint())
        is_like_a_step = conversation.preamble.has_tools or conversation.counts_tokens
        takes_gate = is_step or (is_like_a_step and not in_force.gates)
        return Exchange(
            RequestView(conversation, session.pk if is_step else None),
            given,
            states.load(session, in_force, latest),
            SessionKey(session.pk, session.public_id, session.edit_count, is_own),
            gate if takes_gate else None,
            served=not is_step or was_served(session, history.end),
        )

    def reload(self, exchange: Exchange) -> Exchange:
        if not (key := exchange.stepping):
            return exchange
        session = sessions.get(key.pk)
        current = self.of_session(exchange.conversation, exchange.conditions, session, key.is_own)
        state = replace(current.state, meter=exchange.state.meter)
        return replace(current, view=exchange.view, state=state, served=True)

    def as_it_stands(self, conversation: Conversation, known: Windows) -> Exchange:
        """As `load`, but it starts no session."""
        caller, history = conversation.caller, conversation.history
        found = identity.identify(conversation)
        given = conditions.for_request(conversation, known, found.session)
        if found.session:
            return self.of_session(conversation, given, found.session, found.is_own)
        shared = edits.of_origin(caller.workspace, history) if history.newest_step else []
        first = Gate.of(sessions.first_selections(caller))
        gate = first if conversation.preamble.has_tools else None
        state = State(edits.in_force(history, shared))
        return Exchange(RequestView(conversation), given, state, gate=gate)

    def remembered(self, conversation: Conversation, given: Conditions) -> Exchange:
        held = self.memory.last(conversation.key, conversation.history)
        state = State(held.in_force(conversation.history), meter=held.meter)
        given = replace(given, session_id=held.public_id)
        gate = held.gate if conversation.preamble.has_tools else None
        return Exchange(RequestView(conversation), given, state, gate=gate)


def inherit(session: Session, conversation: Conversation) -> Session:
    """A history that began elsewhere brings along the edits and summaries that it shares."""
    history = conversation.history
    if along(history, edits.load(session)):
        return session
    if shared := edits.rows_of_origin(session.workspace, history):
        with sessions.changing(session.pk) as locked:
            if locked.edit_count != session.edit_count:
                raise edits.Outdated
            edits.add(locked, *map(edits.as_edit, shared))
            notes.inherit(locked, shared[0].session_id)
        session = locked
    if not session.step_count and not states.has_open_jobs(session):
        compactions.inherit_summaries(session, history)
    return session


def was_served(session: Session, place: Place) -> bool:
    """A branch gets its own row only once it is known as one, which may be between two tries."""
    if edits.was_served(session, place):
        return True
    is_new_branch = session.branch and not session.step_count and session.parent_id
    return bool(is_new_branch) and edits.was_served(sessions.get(session.parent_id or 0), place)
