"""What the pages and the worker need to know of a session's latest request."""

import textwrap

import msgspec

from ctxweb.checkpoint.frame import FILES, PLAN, SKILLS
from ctxweb.core import secrets
from ctxweb.core.gate import Channel
from ctxweb.core.messages import Kind
from ctxweb.core.window import Source
from ctxweb.prompt.conversation import Conversation
from ctxweb.prompt.gating import Offer
from ctxweb.proxy.exchange import Exchange
from ctxweb.store import sql
from ctxweb.store.models import Catalog, Session

LONGEST_TITLE = 120
SHOWN_APART = {PLAN: "plan", SKILLS: "loaded_skills", FILES: "files"}  # of a checkpoint's parts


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
                words = " ".join(secrets.mask(part.text)[: 4 * LONGEST_TITLE].split())
                return title_from(words)
    return ""


def title_from(words: str) -> str:
    whole_words = textwrap.shorten(words, LONGEST_TITLE, placeholder="…", break_on_hyphens=False)
    long_enough = len(whole_words) >= min(len(words), LONGEST_TITLE // 2)  # Chinese has no spaces
    return whole_words if long_enough else f"{words[: LONGEST_TITLE - 1]}…"
