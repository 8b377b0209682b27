"""Turns the end of an agent's call into figures, and stores them. Blocking."""

from contextlib import suppress
from datetime import datetime

import msgspec

from ctxweb import agents
from ctxweb.core import prices, savings
from ctxweb.core.config import Settings
from ctxweb.core.figures import Figures
from ctxweb.core.history import digest_of
from ctxweb.core.misses import Cause, Misses
from ctxweb.core.succession import Shape, Succession, Trace
from ctxweb.core.usage import Usage
from ctxweb.prompt import caching
from ctxweb.prompt.conversation import Conversation
from ctxweb.protocols.wire import as_text
from ctxweb.proxy.exchange import Ending, Exchange
from ctxweb.store import bills, sessions, sql
from ctxweb.store.models import Session, Step

EFFORT_FIELDS = ("thinking", "output_config", "reasoning", "reasoning_effort", "speed")


def step(exchange: Exchange, session: Session, row: Step, is_measured: bool, at: datetime) -> None:
    """Charges and saves the step's row. The caller saves the session's."""
    conversation, conditions, ending = exchange.conversation, exchange.conditions, exchange.ending
    settings, stock, miss = conditions.settings, None, None
    if is_measured:
        it = succession_of(exchange, session, at)
        window = conditions.window
        room = savings.stock_room(window, conditions.output_cap) if window else None
        stock, session.stock_folded = savings.stock_calls(
            it.usage, it.sizes(room), it.found_directly, session.stock_folded
        )
        session.trace, row.unedited_tokens = msgspec.to_builtins(it.trace), it.unedited
        if it.missed:
            tariff = tariff_of(conversation, settings, ending)
            miss = it.cause, Misses.of_call(it.missed, it.usage, tariff)
            bills.mark_miss(row, *miss)
    figures = figures_of(conversation, settings, ending, stock, exchange.occupancy)
    if not row.answered and not figures.failed and (ending.started or ending.has_usage):
        row.answered, figures.steps = True, 1
    bills.charge(row, figures)
    sql.save(row)
    charge(session, figures, ending)
    tally(conversation, session, figures, at, miss)


def succession_of(exchange: Exchange, session: Session, sent_at: datetime) -> Succession:
    conversation, in_force = exchange.conversation, exchange.state.in_force
    preamble, fields = conversation.preamble, conversation.request.fields
    shape = Shape(
        model=f"{conversation.provider}/{conversation.model}",
        effort=digest_of(*(as_text(fields.get(name)) for name in EFFORT_FIELDS)),
        tools=preamble.tools_digest,
        system=preamble.system_digest,
        gate=digest_of(*sorted(in_force.gate.off)),
        fold=f"{in_force.checkpoint.id} {in_force.rewritten_depth}",
    )
    return Succession(
        before=msgspec.convert(session.trace, Trace | None),
        shape=shape,
        sent_at=sent_at.timestamp(),
        usage=as_billed(conversation, exchange.ending.usage),
        history=conversation.history,
        cut=conversation.history.tail_start(in_force.checkpoint.cut.depth),
        counted=exchange.prompt.size,
        counted_preamble=preamble.system_tokens + preamble.tool_tokens,
        ratio=exchange.state.meter.ratio,
        cache_seconds=exchange.conditions.cache_seconds,
        preamble_is_marked=preamble.is_marked,
        preamble_is_edited=bool(exchange.prompt.changed_fields or in_force.gate),
    )


def unmanaged(
    conversation: Conversation, settings: Settings, session: Session, ending: Ending
) -> Figures:
    """A step whose history the provider keeps, and which ctxweb therefore leaves as it is."""
    figures = figures_of(conversation, settings, ending)
    figures.steps = int(not figures.failed)
    charge(session, figures, ending)
    return figures


def side_call(exchange: Exchange, at: datetime) -> None:
    """A title, say, or the agent's own compaction. It may come before its session's first step."""
    conversation, settings = exchange.conversation, exchange.conditions.settings
    figures = figures_of(conversation, settings, exchange.ending, own_count=exchange.occupancy)
    with suppress(Session.DoesNotExist):  # it was deleted meanwhile
        if exchange.session:
            with sessions.changing(exchange.session.pk) as session:
                bills.charge_session(session, figures)
                return tally(conversation, session, figures, at)
    with sql.writing():
        return tally(conversation, None, figures, at)


def unread(provider: str, at: datetime) -> None:
    """A request that ctxweb could not read, so that not even its model is known."""
    with sql.writing():
        payer = bills.Payer("default", agents.UNKNOWN.name, provider, "")
        bills.tally(payer, Figures(calls=1, unreported=1), at)


def tally(
    conversation: Conversation,
    session: Session | None,
    figures: Figures,
    at: datetime,
    miss: tuple[Cause, Misses] | None = None,
) -> None:
    who = session or conversation.caller
    payer = bills.Payer(who.workspace, who.agent, conversation.provider, conversation.model)
    bills.tally(payer, figures, at, miss)


def charge(session: Session, figures: Figures, ending: Ending) -> None:
    bills.charge_session(session, figures)
    if ending.failure:
        session.failure, session.failures = ending.failure, session.failures + 1
    elif ending.started:
        session.failure, session.failures = "", 0


def figures_of(
    conversation: Conversation,
    settings: Settings,
    ending: Ending,
    stock: list[Usage] | None = None,
    own_count: int = 0,
) -> Figures:
    """Without `stock`, the stock policy would have made the same call."""
    if ending.failure and not (ending.started or ending.has_usage):
        return Figures(failed=1)
    if ending.has_usage:
        usage = as_billed(conversation, ending.usage)
        tariff = tariff_of(conversation, settings, ending)
        figures = Figures.of_call(usage, tariff, [usage] if stock is None else stock)
        figures.unreported = int(not ending.complete)  # its output was never counted
    else:
        figures = Figures(calls=1, unreported=1, unreported_tokens=own_count)
    figures.subscribed = int(conversation.origin.login)
    return figures


def tariff_of(conversation: Conversation, settings: Settings, ending: Ending) -> prices.Tariff:
    provider = settings.all_providers.get(conversation.provider)
    served = prices.behind(provider, conversation.model, ending.model)
    return prices.tariff(provider, served or conversation.model)


def as_billed(conversation: Conversation, usage: Usage) -> Usage:
    """OpenAI and resellers of Claude do not say which cache they wrote to, but the request does."""
    is_unstated = usage.long_write is None and usage.billed.cache_write > 0
    if is_unstated and caching.writes_long(conversation.model, caching.asked_in(conversation)):
        return usage.with_long_writes()
    return usage
