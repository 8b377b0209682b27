"""Finds a request's session and pins the edits that are due. An edit is stored before it is sent.

Blocking: it runs in a thread.
"""

from contextlib import suppress
from dataclasses import replace

from django.db import Error, connection, transaction

from ctxweb.agents.base import Purpose
from ctxweb.core import reminder
from ctxweb.core.edits import RENDERING, Checkpoint, Edit, EditKind, InForce, along
from ctxweb.core.gate import Gate
from ctxweb.core.messages import Role
from ctxweb.core.meter import Meter
from ctxweb.gateway.exchange import Exchange
from ctxweb.gateway.memory import Memory
from ctxweb.prompt.conversation import Conversation
from ctxweb.prompt.render import render
from ctxweb.store import compactions, edits, gates, notices, originals, sessions, sql
from ctxweb.store.models import Compaction, Session
from ctxweb.store.windows import Windows

State = Compaction.State
RACES = 3


class Planner:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory

    def plan(self, conversation: Conversation, known: Windows) -> Exchange:
        try:
            for _ in range(RACES):
                with suppress(edits.Outdated):
                    return self.pin_what_is_due(self.as_stored(conversation, known))
        except (Error, Session.DoesNotExist) as error:
            connection.close()
            notices.failure("use its database, and forwarded with the edits that it knew", error)
        stored = self.memory.last_edits(conversation.key)
        return exchange_for(
            conversation, known, None, self.memory.in_force(conversation.history, stored)
        )

    def as_stored(self, conversation: Conversation, known: Windows) -> Exchange:
        caller, history = conversation.caller, conversation.history
        session = sessions.identify(caller, history)
        if session and only_opens_alike(conversation, session):
            session = None
        if session and is_side_call(conversation, session):
            conversation = replace(conversation, purpose=Purpose.SIDE)
        is_step = conversation.purpose is Purpose.STEP
        another_line = session is None or session.root != history.root or not session.step_count
        if session is None and is_step:
            session = sessions.start(caller, history, **conversation.route)

        stored = self.memory.edits_of(conversation.key, session) if session else []
        if another_line and history.newest_step and not along(history, stored):
            stored = edits.of_origin(session.workspace if session else caller.workspace, history)
            if session and is_step and stored:
                edits.pin(session, *stored)
        in_force = self.memory.in_force(history, stored)
        if session and conversation.purpose is Purpose.COMPACTION:
            in_force = self.with_latest_checkpoint(conversation, session, in_force)
        return exchange_for(conversation, known, session, in_force)

    def with_latest_checkpoint(
        self, conversation: Conversation, session: Session, in_force: InForce
    ) -> InForce:
        """An agent may have only its older messages summarised, and so stop short of the pin."""
        if not session.checkpoint_id or session.checkpoint_id == in_force.checkpoint.id:
            return in_force
        history, latest = conversation.history, self.memory.checkpoint(session.checkpoint_id)
        if latest.cut not in history or history.tail_start(latest.cut.depth) == len(history):
            return in_force
        return in_force.plus(checkpoint_edit(conversation, session.public_id, latest), latest)

    def pin_what_is_due(self, exchange: Exchange) -> Exchange:
        conversation = exchange.conversation
        if not (session := exchange.stepping):
            ungated = conversation.preamble.has_tools and not exchange.in_force.gates
            change = gate_edit(exchange) if ungated else None
            return exchange.plus(change) if change else exchange
        ready = compactions.ready(session.pk)
        remind = exchange.meter.reported and reminder.is_due(
            exchange.settings.reminder, conversation.history, session.subagent
        )
        due = (ready or remind) and not edits.was_served(session, conversation.history.end)
        if change := gate_edit(exchange):
            self.pin(exchange, session, change)
            exchange = exchange.plus(change)
        if not due:
            return exchange
        if ready:
            exchange = self.take(exchange, session, ready)
        if remind and (line := reminder_edit(exchange)):
            self.pin(exchange, session, line)
            exchange = exchange.plus(line)
        return exchange

    def take(self, exchange: Exchange, session: Session, ready: Compaction) -> Exchange:
        """Pins a finished checkpoint here, unless the history has moved away from it."""
        current = exchange.in_force.checkpoint
        behind = ready.cut_depth < current.cut.depth and not ready.replaces_id
        if behind or ready.basis not in exchange.conversation.history:
            with transaction.atomic():
                session.tier_pointer = current.tier_pointer
                session.save(update_fields=["tier_pointer"])
                compactions.withdraw(ready, "The history had moved on before it could apply.")
            return exchange
        return self.apply(exchange, session, ready)

    def apply(self, exchange: Exchange, session: Session, compaction: Compaction) -> Exchange:
        checkpoint = compaction.as_checkpoint()
        edit = checkpoint_edit(exchange.conversation, session.public_id, checkpoint)
        after = exchange.plus(edit, checkpoint)
        with sql.writing():
            edits.pin(session, edit)
            committed = Compaction.objects.filter(pk=compaction.pk, state__in=Compaction.COMMITTED)
            if not committed.update(
                state=State.APPLIED,
                step_number=session.step_count + 1,
                tokens_before=exchange.occupancy,
                tokens_after=after.occupancy,
            ):
                raise edits.Outdated  # it was undone or redone just now
            # Where even a checkpoint leaves it at the last tier, the next would do no better.
            last_tier = exchange.settings.rich_indexing.ladder[-1]
            if after.room and after.occupancy >= after.room * last_tier.ratio:
                compactions.cool_down(session)
            else:
                Session.objects.filter(pk=session.pk).update(cooldown_steps=0, cooldown_until=0)
        self.memory.edits_of(exchange.conversation.key, session)
        self.memory.checkpoint(compaction.pk)
        return after

    def pin(self, exchange: Exchange, session: Session, edit: Edit) -> None:
        edits.pin(session, edit)
        self.memory.edits_of(exchange.conversation.key, session)

    def refreshed(self, exchange: Exchange) -> Exchange:
        """With the edits that a retry of the same request may have pinned meanwhile."""
        if not (session := exchange.stepping):
            return exchange
        session.refresh_from_db()
        conversation = exchange.conversation
        stored = self.memory.edits_of(conversation.key, session)
        in_force = self.memory.in_force(conversation.history, stored)
        if in_force == exchange.in_force:
            return exchange
        return replace(exchange, in_force=in_force, prompt=render(conversation, in_force))

    def repair(self, exchange: Exchange) -> Exchange | None:
        """Drops all signed thinking so far, after a provider refused some. None: it had none."""
        edit = Edit(EditKind.REPAIR, exchange.conversation.history.end)
        repaired = exchange.plus(edit)
        if repaired.prompt.body == exchange.prompt.body:
            return None
        if session := exchange.stepping:
            with suppress(edits.Outdated):
                self.pin(exchange, session, edit)
            text = "The provider refused a thinking signature, so the thinking so far was dropped."
            notices.add(text, session.pk)
        return repaired


def exchange_for(
    conversation: Conversation, known: Windows, session: Session | None, in_force: InForce
) -> Exchange:
    window = known.find(conversation.provider, conversation.model)
    meter = session.meter if session else Meter()
    prompt = render(conversation, in_force)
    return Exchange(conversation, known.settings, session, window, meter, in_force, prompt)


def only_opens_alike(conversation: Conversation, session: Session) -> bool:
    """With no id, the same words and another screenshot are no retry of an old request."""
    history = conversation.history
    return (
        conversation.caller.anonymous
        and session.head not in history
        and originals.shared_length(session, history) < len(history)
    )


def is_side_call(conversation: Conversation, session: Session) -> bool:
    """Of an agent that ctxweb does not know: under the session's id, but no part of it."""
    elsewhere = conversation.history.root != session.root
    return (
        conversation.purpose is Purpose.STEP
        and elsewhere
        and session.sends_tools
        and not conversation.preamble.has_tools
    )


def checkpoint_edit(conversation: Conversation, session_id: str, checkpoint: Checkpoint) -> Edit:
    details = {"session": session_id, "rendering": RENDERING}
    return Edit(EditKind.CHECKPOINT, conversation.history.end, details, checkpoint.id)


def gate_edit(exchange: Exchange) -> Edit | None:
    """What brings the gate in force into line with the session's selections."""
    session, history = exchange.session, exchange.conversation.history
    if not session or (gate := Gate.of(gates.selections_of(session))) == exchange.in_force.gate:
        return None
    # In a new session, or after the agent's own compaction, this is no change of mind.
    from_start = not session.step_count or session.root != history.root
    details = {"off": sorted(gate.off), "from_start": from_start, "rewrites": False}
    details["rendering"] = RENDERING
    edit = Edit(EditKind.GATE, history.end, details)
    rewrites = exchange.plus(edit).prompt.body != exchange.prompt.body
    return replace(edit, details=details | {"rewrites": rewrites})


def reminder_edit(exchange: Exchange) -> Edit | None:
    conversation, earlier = exchange.conversation, exchange.in_force.reminders
    history, protocol = conversation.history, conversation.protocol
    if not (exchange.window and exchange.fits):
        return None
    text = reminder.line(exchange.occupancy, exchange.window.size)
    if earlier and earlier[-1].details["text"] == text:
        return None
    since = range(history.newest_step, len(history))
    step = [conversation.item(at) for at in since if history.entries[at].role is Role.ASSISTANT]
    # The message with the last mark, and those after it, have not been sent before.
    marked = max(history.ends[-1] - 1, 0)
    for at in range(len(history) - 1, marked - 1, -1) if protocol.takes_text(step) else ():
        if protocol.add_line(conversation.item(at), text):
            details = {"text": text, "offset": at - marked, "rendering": RENDERING}
            return Edit(EditKind.REMINDER, history.end, details)
    return None
