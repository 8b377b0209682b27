"""What a step leaves in the database, and the compaction that it may start. Blocking."""

import textwrap
from collections import Counter
from dataclasses import replace
from datetime import datetime

import msgspec
from django.utils import timezone

from ctxweb.agents.base import Thread
from ctxweb.core import ladder, meter, prices, savings
from ctxweb.core.gate import Channel
from ctxweb.core.history import digest_of
from ctxweb.core.messages import Kind
from ctxweb.core.usage import Usage
from ctxweb.gate import catalog
from ctxweb.gateway.exchange import Exchange
from ctxweb.prompt import gating
from ctxweb.prompt.conversation import Conversation
from ctxweb.prompt.gating import Offer
from ctxweb.store import bills, compactions, notices, originals, sessions, sql
from ctxweb.store.models import Catalog, Compaction, Session, Step, Use

LONGEST_TITLE = 120
TRUNCATED = (
    "The provider reported a far smaller prompt than was sent: it may be dropping old messages "
    "silently, as Ollama does. Raise its context length, or set this model's real window."
)


def record(exchange: Exchange, session: Session, usage: Usage | None, at: datetime) -> bool:
    """Once while the reply is awaited, if that takes a while, and once with its usage.

    Returns whether the session has a compaction waiting for the worker.
    """
    conversation = exchange.conversation
    history = conversation.history
    at_head = originals.keep(session, history, conversation.message)
    sessions.remember_id(session, conversation.caller.given_id)
    if usage and is_believable(exchange, session, usage):
        exchange = replace(exchange, meter=meter.Meter(usage.prompt, exchange.prompt.tokens))
    elif usage:
        usage = Usage()
    offer = gating.offer_of(conversation)

    with sessions.changing(session.pk) as session:
        step = sql.first(Step, "digest = %s AND session_id = %s", history.end.digest, session.pk)
        if step is None:
            session.step_count += 1
            step = Step(session=session, number=session.step_count, digest=history.end.digest)
            count_uses(conversation, session, offer)
        if step.pk is None or usage is not None:
            step.tokens, step.unedited_tokens = exchange.occupancy, unedited_tokens(exchange)
        if usage and usage.prompt:
            charge(exchange, session, step, usage)
        sql.save(step)
        if at_head and session.trail == history.tallies[-1].trail:
            move(exchange, session, offer)
        elif at_head and usage and usage.prompt:  # the agent went on before the stream had ended
            session.reported, session.counted = exchange.meter.reported, exchange.meter.counted
        session.active_at = max(session.active_at, at)  # writes of two sessions may overtake
    compacted_since = session.checkpoint_id != exchange.in_force.checkpoint.id
    return at_head and usage is not None and not compacted_since and climb(exchange, session)


def is_believable(exchange: Exchange, session: Session, usage: Usage) -> bool:
    certain = exchange.prompt.tokens - exchange.prompt.size.thinking
    if meter.looks_truncated(usage.prompt, certain):
        notices.add(TRUNCATED, session.pk)
    return meter.believable(
        usage.prompt, certain, exchange.window.size if exchange.window else None
    )


def unedited_tokens(exchange: Exchange) -> int:
    preamble, history = exchange.conversation.preamble, exchange.conversation.history
    whole = preamble.system_tokens + preamble.tool_tokens + history.tallies[-1].tokens
    return exchange.occupancy + round((whole - exchange.prompt.tokens) * exchange.meter.ratio)


def count_uses(conversation: Conversation, session: Session, offer: Offer) -> None:
    history = conversation.history
    # A session may begin in the middle of a history, but a subagent's is its parent's.
    start = 0 if session.step_count == 1 and not session.subagent else history.newest_step
    calling = (at for at in range(start, len(history)) if history.entries[at].has(Kind.CALL))
    parts = (part for at in calling for part in conversation.message(at).parts)
    calls = (part for part in parts if part.kind is Kind.CALL)
    used = Counter(key for call in calls for key in catalog.used_by(call, offer.rows))
    for key, times in used.items():
        use = sql.first(Use, "session_id = %s AND key = %s", session.pk, key)
        use = use or Use(session=session, key=key)
        use.count += times
        sql.save(use)


def makeup_of(exchange: Exchange, offer: Offer) -> dict[str, int]:
    gate, makeup = exchange.in_force.gate, vars(exchange.prompt.size).copy()
    del makeup["thinking"]
    listed = [row for row in offer.rows if row.channel is Channel.SKILL and not gate.hides(row)]
    holder = "system" if offer.skills_in_system else "rest"
    makeup["skills"] = min(sum(row.tokens for row in listed), makeup[holder])
    makeup[holder] -= makeup["skills"]
    scale = exchange.occupancy / max(exchange.prompt.tokens, 1)
    return {name: round(max(size, 0) * scale) for name, size in makeup.items()}


def move(exchange: Exchange, session: Session, offer: Offer) -> None:
    conversation, in_force = exchange.conversation, exchange.in_force
    history = conversation.history
    for column, value in conversation.route.items():
        setattr(session, column, value)
    session.root, (session.depth, session.digest) = history.root, history.end
    session.title = session.title or title_of(conversation)
    session.sends_tools, session.unmanaged = conversation.preamble.has_tools, False
    session.tokens, session.output_cap = exchange.occupancy, exchange.output_cap
    session.reported, session.counted = exchange.meter.reported, exchange.meter.counted
    session.makeup = makeup_of(exchange, offer)
    session.catalog_id = stored_catalog(offer)
    session.reminder = in_force.reminders[-1].details["text"] if in_force.reminders else ""
    # A new checkpoint, a rewind or the agent's own compaction: the pointer follows the history.
    if session.checkpoint_id != in_force.checkpoint.id:
        session.checkpoint_id = in_force.checkpoint.id
        session.tier_pointer = in_force.checkpoint.tier_pointer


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


def charge(exchange: Exchange, session: Session, step: Step, usage: Usage) -> None:
    conversation, ratio = exchange.conversation, exchange.meter.ratio
    history, preamble = conversation.history, conversation.preamble
    base_url = exchange.settings.all_providers[conversation.provider].base_url
    cost = prices.cost_of(base_url, conversation.model, usage)
    bills.charge(step, usage, cost)
    bills.charge(session, usage, cost)

    sizes = savings.Sizes(
        unedited=step.unedited_tokens,
        fixed=round((preamble.system_tokens + preamble.tool_tokens) * ratio),
        new=round(history.tokens_between(history.newest_step, len(history)) * ratio),
        room=exchange.room,
    )
    calls, session.stock_folded = savings.stock_calls(usage, sizes, session.stock_folded)
    for call in calls:
        session.stock_prompt_tokens += call.prompt
        stock_cost = cost if call == usage else prices.cost_of(base_url, conversation.model, call)
        session.stock_cost = bills.plus(session.stock_cost, stock_cost)


def climb(exchange: Exchange, session: Session) -> bool:
    indexing, room = exchange.settings.rich_indexing, exchange.room
    if not room or session.step_count < session.cooldown_until:
        return False
    tier = ladder.firing(indexing.ladder, exchange.occupancy / room, session.tier_pointer)
    if tier is None:
        return False
    trigger = Compaction.Trigger.TIER if indexing.enabled else Compaction.Trigger.STOCK
    pointer = tier if indexing.enabled else session.tier_pointer
    job = compactions.enqueue(session, trigger, indexing.ladder[tier], room, tier_pointer=pointer)
    return job.state == Compaction.State.QUEUED


def record_unmanaged(conversation: Conversation, usage: Usage) -> None:
    """The provider keeps this history, so all that can be shown is that it passed."""
    caller, history = conversation.caller, conversation.history
    if caller.anonymous:  # and nothing in its requests links one to the next
        caller = replace(caller, thread=Thread(f"unmanaged-{digest_of(caller.workspace)[:12]}"))
    found = sessions.identify(caller, history) or sessions.start(
        caller, history, **conversation.route
    )
    with sessions.changing(found.pk) as session:
        session.title = session.title or title_of(conversation)
        session.unmanaged, session.active_at = True, timezone.now()
        session.step_count += 1
        session.tokens = usage.prompt or session.tokens
