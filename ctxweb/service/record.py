"""Stores a step: its text, its cost, and what the policy makes of it. Blocking."""

import textwrap
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from ctxweb import policy
from ctxweb.checkpoint.compose import FILES, PLAN, SKILLS
from ctxweb.core.edits import Checkpoint
from ctxweb.core.gate import Channel
from ctxweb.core.messages import Kind
from ctxweb.core.size import Size
from ctxweb.core.usage import Usage
from ctxweb.core.window import Source
from ctxweb.gate import catalog
from ctxweb.policy.actions import Bill, WakeAt
from ctxweb.policy.events import Served
from ctxweb.policy.view import View
from ctxweb.prompt import gating
from ctxweb.prompt.conversation import Conversation
from ctxweb.prompt.gating import Offer
from ctxweb.service import billing
from ctxweb.service.exchange import Exchange
from ctxweb.service.pauses import Pause
from ctxweb.store import originals, sessions, sql, states
from ctxweb.store.models import Catalog, Session, Step, Use

LONGEST_TITLE = 120
SHOWN_APART = {PLAN: "plan", SKILLS: "loaded_skills", FILES: "files"}  # of a checkpoint's parts


@dataclass(frozen=True)
class Outcome:
    started: bool  # a compaction waits for the worker
    pause: Pause | None


def step(exchange: Exchange, usage: Usage | None, at: datetime, seconds: float) -> Outcome:
    """Once while the reply is awaited, if that takes a while, and once with its usage."""
    conversation, key = exchange.conversation, exchange.session
    assert key is not None
    history, offer = conversation.history, gating.offer_of(conversation)
    at_head = originals.keep(sessions.get(key.pk), history, conversation.message)

    with sessions.changing(key.pk) as session:
        sessions.remember_id(session, conversation.caller.given_id)
        row = sql.first(Step, "digest = %s AND session_id = %s", history.end.digest, session.pk)
        is_latest = at_head and session.trail == history.tallies[-1].trail
        is_latest &= session.edit_count == key.edit_count
        if is_latest and (session.provider, session.model) != (
            conversation.provider,
            conversation.model,
        ):
            session.largest_served = 0
        before = states.load(session, exchange.state.in_force, Checkpoint(session.checkpoint_id))
        event = Served(usage, row is None, is_latest, seconds)
        state, actions = policy.decide(
            before, exchange.view, exchange.conditions, event, at.timestamp()
        )
        started = states.save(session, before, state, actions)
        exchange = replace(exchange, state=state)

        if row is None:
            row = Step(session=session, number=session.step_count, digest=history.end.digest)
            row.at = at
            count_uses(conversation, session, offer)
        if row.pk is None or usage is not None:
            row.tokens, row.unedited_tokens = exchange.occupancy, unedited_tokens(exchange)
        is_measured = any(isinstance(each, Bill) for each in actions)
        figures = None if usage is None else billing.step(exchange, session, row, is_measured)
        sql.save(row)
        if is_latest:
            describe(exchange, session, offer)
        if usage is not None:
            is_first = session.step_count == 1 and not session.prompt_tokens
            session.only_refused = exchange.refused and (is_first or session.only_refused)
        session.active_at = max(session.active_at, at)  # writes of two sessions may overtake
        if figures:
            billing.tally(conversation, session, figures, at)
    wake_at = next((each.time for each in actions if isinstance(each, WakeAt)), None)
    return Outcome(bool(started), pause_of(exchange, key.pk, wake_at) if wake_at else None)


def pause_of(exchange: Exchange, session_id: int, until: float) -> Pause:
    """Without the request's body, which is too large to hold for so long."""
    size, state = exchange.prompt.size, exchange.state
    view = View(exchange.conversation.history, Size(size.system, size.tools))
    return Pause(session_id, until, state.steps, view, state.in_force, exchange.conditions)


def unedited_tokens(exchange: Exchange) -> int:
    preamble, history = exchange.conversation.preamble, exchange.conversation.history
    whole = preamble.system_tokens + preamble.tool_tokens + history.tallies[-1].tokens
    return exchange.occupancy + round((whole - exchange.prompt.tokens) * exchange.state.meter.ratio)


def count_uses(conversation: Conversation, session: Session, offer: Offer) -> None:
    history = conversation.history
    # A session may begin in the middle of a history, but a subagent's is its parent's.
    start = 0 if session.step_count == 1 and not session.subagent else history.newest_step
    used: Counter[str] = Counter()
    for kind, keys_of in ((Kind.CALL, catalog.used_by), (Kind.TYPED, catalog.invoked_by)):
        holding = (at for at in range(start, len(history)) if history.entries[at].has(kind))
        parts = (part for at in holding for part in conversation.message(at).parts)
        used.update(key for part in parts if part.kind is kind for key in keys_of(part, offer.rows))
    for key, times in used.items():
        use = sql.first(Use, "session_id = %s AND key = %s", session.pk, key)
        use = use or Use(session=session, key=key)
        use.count += times
        sql.save(use)


def window_parts(exchange: Exchange, offer: Offer) -> dict[str, int]:
    """What fills the window, in the provider's tokens."""
    in_force, parts = exchange.state.in_force, vars(exchange.prompt.size).copy()
    del parts["thinking"]
    skills = (row for row in offer.rows if row.channel is Channel.SKILL)
    listed = sum(row.tokens for row in skills if not in_force.gate.hides(row))
    holder = "system" if offer.skills_in_system else "rest"
    parts["skills"] = min(listed, parts[holder])
    parts[holder] -= parts["skills"]
    for title, size in in_force.checkpoint.part_tokens:
        if name := SHOWN_APART.get(title):
            parts[name], parts["checkpoint"] = size, parts["checkpoint"] - size
    scale = exchange.occupancy / max(exchange.prompt.tokens, 1)
    return {name: round(max(size, 0) * scale) for name, size in parts.items()}


def describe(exchange: Exchange, session: Session, offer: Offer) -> None:
    """What the pages and the worker need to know of the session's latest request."""
    conversation = exchange.conversation
    vars(session).update(conversation.route)
    if not session.title or conversation.preamble.has_tools > session.sends_tools:
        session.title = title_of(conversation) or session.title  # a side call may have come first
    session.sends_tools, session.unmanaged = conversation.preamble.has_tools, False
    session.tokens, session.output_cap = exchange.occupancy, exchange.conditions.output_cap
    if window := exchange.conditions.window:
        session.agent_window = window.size if window.source is Source.AGENT else 0
        session.ceiling = window.ceiling
    session.cache_seconds = exchange.conditions.cache_seconds
    session.makeup = window_parts(exchange, offer)
    session.catalog_id = stored_catalog(offer)
    session.reminder = exchange.state.in_force.window_line


def stored_catalog(offer: Offer) -> int:
    if known := sql.value("SELECT id FROM store_catalog WHERE digest = %s", offer.digest):
        return known
    rows = msgspec.to_builtins(offer.rows)
    return Catalog.objects.get_or_create(digest=offer.digest, defaults={"rows": rows})[0].pk


def title_of(conversation: Conversation) -> str:
    history = conversation.history
    # A subagent may open with its parent's history, and its own task after that.
    typed = history.current_request if conversation.caller.thread.subagent else range(len(history))
    for at in typed:
        for part in conversation.message(at).parts if history.entries[at].has(Kind.TYPED) else ():
            if part.kind is Kind.TYPED:
                words = " ".join(part.text[: 4 * LONGEST_TITLE].split())
                return title_from(words)
    return ""


def title_from(words: str) -> str:
    whole_words = textwrap.shorten(words, LONGEST_TITLE, placeholder="…", break_on_hyphens=False)
    long_enough = len(whole_words) >= min(len(words), LONGEST_TITLE // 2)  # Chinese has no spaces
    return whole_words if long_enough else f"{words[: LONGEST_TITLE - 1]}…"
