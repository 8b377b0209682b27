"""Stores a step in two parts: its request, and later its reply with what that cost. Blocking.

Both go by the time at which the request was sent, since a cache's lifetime starts then.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from ctxweb import policy
from ctxweb.agents.base import Purpose
from ctxweb.core import prices
from ctxweb.core.edits import Checkpoint
from ctxweb.core.messages import Kind, Message
from ctxweb.core.usage import Usage
from ctxweb.core.window import Source
from ctxweb.gate import catalog
from ctxweb.policy.actions import Action, Bill, Start
from ctxweb.policy.events import Served
from ctxweb.prompt import gating
from ctxweb.prompt.conversation import Conversation
from ctxweb.protocols import replies
from ctxweb.proxy import billing, conditions
from ctxweb.proxy.describe import describe
from ctxweb.proxy.exchange import Exchange
from ctxweb.proxy.identify import Identifier, inherit
from ctxweb.proxy.memory import Memory
from ctxweb.proxy.view import RequestView
from ctxweb.store import edits, identity, notices, originals, sessions, sql, states, windows
from ctxweb.store.models import Alias, Session, Step, Use


class Recorder:
    def __init__(self, memory: Memory, identifier: Identifier) -> None:
        self.memory, self.identifier = memory, identifier

    def request(self, exchange: Exchange, at: datetime) -> None:
        exchange = self.caught_up(exchange)
        if not (key := exchange.stepping):
            return
        conversation = exchange.conversation
        with originals.keeping(key.pk, conversation.history, conversation.message) as session:
            _, row, _ = served(exchange, session, None, at)
            if row.pk is None:
                sql.save(row)

    def reply(self, exchange: Exchange, copy: bytes, at: datetime, with_request: bool) -> bool:
        """Returns whether it has started a compaction."""
        ending = replace(exchange.ending, said=said_in(exchange.conversation, copy))
        exchange = self.caught_up(self.with_served_model(replace(exchange, ending=ending)))
        conversation = exchange.conversation
        if not (key := exchange.stepping):
            if conversation.purpose is Purpose.COMPACTION:
                self.identifier.expect_summary(exchange)
            billing.side_call(exchange, at)
            return False
        history = conversation.history
        keeping = originals.keeping(key.pk, history, conversation.message)
        with keeping if with_request else sessions.changing(key.pk) as session:
            exchange, row, actions = served(exchange, session, ending.usage, at)
            if originals.keep_reply(session, history, ending.said, at):
                used = uses_in(conversation, ending.said)
                count_uses(session, used)
                session.reply_uses = dict(used | Counter(session.reply_uses))
            kinds = set(map(type, actions))
            is_first = session.step_count == 1 and not session.prompt_tokens
            session.only_refused = ending.refused and (is_first or session.only_refused)
            billing.step(exchange, session, row, Bill in kinds, at)
        return Start in kinds

    def with_served_model(self, exchange: Exchange) -> Exchange:
        """A deployment's name tells nothing, but its replies do."""
        name, model = exchange.conversation.provider, exchange.conversation.model
        provider = exchange.conditions.settings.all_providers[name]
        served = prices.behind(provider, model, exchange.ending.model)
        if not served or served == self.memory.known().priced_as(name, model):
            return exchange
        size = prices.window_of(provider.base_url, served)
        windows.learn(name, Source.SERVED, {model: size}, served_as=served)
        return self.with_window(exchange)

    def with_window(self, exchange: Exchange) -> Exchange:
        """It may have been found out while the provider answered."""
        window = conditions.window_for(exchange.conversation, self.memory.known())
        return replace(exchange, conditions=replace(exchange.conditions, window=window))

    def caught_up(self, exchange: Exchange) -> Exchange:
        """A step that was planned without the database gets its session, and stores its edits."""
        if not (deferred := exchange.deferred):
            return exchange
        conversation, history = exchange.conversation, exchange.conversation.history
        if deferred.session_id is None:
            conversation, found = self.identifier.find(conversation)
            session = None if found.is_rival else found.session or identity.gone_past(conversation)
            if conversation.purpose is not Purpose.STEP:
                return replace(exchange, view=RequestView(conversation))
            deferred.session_id = (session or identity.start(conversation, found)).pk
        session = sessions.get(deferred.session_id)
        if history.newest_step and not session.step_count:
            with suppress(edits.Outdated):
                session = inherit(session, conversation)
        while deferred.decisions:
            with suppress(edits.Outdated), sessions.changing(session.pk) as session:
                states.save(session, *deferred.decisions[0])
                if not sessions.find(name := exchange.conditions.session_id):  # in its checkpoint
                    Alias.objects.get_or_create(name=name, defaults={"session": session})
            del deferred.decisions[0]
        stored = self.identifier.of_session(
            conversation, exchange.conditions, sessions.get(session.pk)
        )
        assert stored.session is not None
        if stored.state.in_force.checkpoint.text == exchange.state.in_force.checkpoint.text:
            return replace(exchange, session=stored.session, state=stored.state)
        # It is billed, but the session does not follow it.
        return replace(exchange, session=replace(stored.session, edit_count=-1))


def served(
    exchange: Exchange, session: Session, usage: Usage | None, at: datetime
) -> tuple[Exchange, Step, list[Action]]:
    """Tells the policy, within `sessions.changing`. The step's row is the caller's to save."""
    conversation, history, key = exchange.conversation, exchange.view.history, exchange.session
    sessions.remember_id(session, conversation.caller.given_id)
    row = sql.first(Step, "digest = %s AND session_id = %s", history.end.digest, session.pk)
    is_latest = session.trail == history.tallies[-1].trail
    is_latest &= key is not None and key.edit_count == session.edit_count
    if is_latest and (session.provider, session.model) != (
        conversation.provider,
        conversation.model,
    ):
        session.largest_served = 0
    before = states.load(session, exchange.state.in_force, Checkpoint(session.checkpoint_id))
    event = Served(usage, row is None, is_latest)
    state, actions = policy.decide(
        before, exchange.view, exchange.conditions, event, at.timestamp()
    )
    states.save(session, before, state, actions)
    exchange = replace(exchange, state=state)

    if row is None:
        row = Step(session=session, number=session.step_count, digest=history.end.digest, at=at)
        count_uses(session, uses_in(conversation, new_messages(conversation, session)))
        session.reply_uses = {}
    row.tokens, row.unedited_tokens = exchange.occupancy, unedited_tokens(exchange)
    if is_latest:
        describe(exchange, session, gating.offer_of(conversation))
    session.active_at = max(session.active_at, at)  # writes of two nodes may overtake
    return exchange, row, actions


def delivery(exchange: Exchange) -> None:
    """From now on, the same opening words are another client's, and no retry."""
    key, deferred = exchange.session, exchange.deferred
    if session_id := key.pk if key else deferred and deferred.session_id:
        sql.update("UPDATE store_session SET opened = %s WHERE id = %s", True, session_id)


def said_in(conversation: Conversation, copy: bytes) -> list[Message]:
    try:
        return replies.messages_in(conversation.protocol, copy)
    except Exception as error:
        notices.failure("read a reply, and relayed it as it came", error)
        return []


def unedited_tokens(exchange: Exchange) -> int:
    preamble, history = exchange.conversation.preamble, exchange.conversation.history
    whole = preamble.system_tokens + preamble.tool_tokens + history.tallies[-1].tokens
    return exchange.occupancy + round((whole - exchange.prompt.tokens) * exchange.state.meter.ratio)


def new_messages(conversation: Conversation, session: Session) -> Iterable[Message]:
    """Those that may use a tool or a skill, and that no earlier step has brought."""
    history = conversation.history
    # A session may begin in the middle of a history, but a subagent's is its parent's.
    start = 0 if session.step_count == 1 and not session.subagent else history.newest_step
    for at, entry in enumerate(history.entries[start:], start):
        if entry.has(Kind.CALL) or entry.has(Kind.TYPED):
            yield conversation.message(at)


def uses_in(conversation: Conversation, messages: Iterable[Message]) -> Counter[str]:
    readers = {Kind.CALL: catalog.used_by, Kind.TYPED: catalog.invoked_by}
    used: Counter[str] = Counter()
    if parts := [part for message in messages for part in message.parts if part.kind in readers]:
        rows = gating.offer_of(conversation).rows
        used.update(key for part in parts for key in readers[part.kind](part, rows))
    return used


def count_uses(session: Session, used: Counter[str]) -> None:
    """But for those that were counted when the reply came, which is now back as history."""
    for key, times in (used - Counter(session.reply_uses)).items():
        use = sql.first(Use, "session_id = %s AND key = %s", session.pk, key)
        use = use or Use(session=session, key=key)
        use.count += times
        sql.save(use)
