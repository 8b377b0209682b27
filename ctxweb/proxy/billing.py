"""Turns the end of an agent's call into figures, and stores them. Blocking."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from ctxweb import agents
from ctxweb.core import prices, savings
from ctxweb.core.config import Settings
from ctxweb.core.figures import Figures
from ctxweb.core.usage import Usage
from ctxweb.prompt import caching
from ctxweb.prompt.conversation import Conversation
from ctxweb.proxy.exchange import Ending, Exchange
from ctxweb.store import bills, sessions, sql
from ctxweb.store.models import Session, Step


def step(exchange: Exchange, session: Session, row: Step, is_measured: bool) -> Figures:
    """Charges both rows, which the caller saves before it calls `tally`."""
    conversation, settings = exchange.conversation, exchange.conditions.settings
    ending = exchange.ending
    usage = as_billed(conversation, ending.usage)
    stock = stock_of(exchange, session, row, usage) if is_measured else [usage]
    figures = figures_of(conversation, settings, ending, stock, exchange.occupancy)
    if not row.answered and not figures.failed and (ending.started or ending.has_usage):
        row.answered, figures.steps = True, 1
    bills.charge(row, figures)
    charge(session, figures, ending)
    return figures


def stock_of(exchange: Exchange, session: Session, row: Step, usage: Usage) -> list[Usage]:
    """The calls that the stock policy would have made for this step."""
    conversation, ratio = exchange.conversation, exchange.state.meter.ratio
    history, preamble = conversation.history, conversation.preamble
    window = exchange.conditions.window
    sizes = savings.Sizes(
        unedited=row.unedited_tokens,
        fixed=round((preamble.system_tokens + preamble.tool_tokens) * ratio),
        new=round(history.tokens_between(history.newest_step, len(history)) * ratio),
        room=savings.stock_room(window, exchange.conditions.output_cap) if window else None,
    )
    calls, session.stock_folded = savings.stock_calls(usage, sizes, session.stock_folded)
    *summaries, last = calls
    last = last if last == usage else with_the_extras_of(usage, last)
    return [*(on_the_terms_of(usage, call) for call in summaries), last]


def on_the_terms_of(real: Usage, call: Usage) -> Usage:
    return replace(call, tier=real.tier, long_write=call.cache_write if real.long_write else 0)


def with_the_extras_of(real: Usage, call: Usage) -> Usage:
    """The stock agent would have paid for the same searches and further rounds."""
    call = replace(on_the_terms_of(real, call), searches=real.searches)
    last = next((each for each in reversed(real.rounds) if each.prompt == real.prompt), None)
    if last is None:
        return call
    rounds = (
        replace(call, output=last.output, searches=0) if r is last else r for r in real.rounds
    )
    return replace(call, rounds=tuple(rounds))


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
    conversation: Conversation, session: Session | None, figures: Figures, at: datetime
) -> None:
    who = session or conversation.caller
    payer = bills.Payer(who.workspace, who.agent, conversation.provider, conversation.model)
    bills.tally(payer, figures, at)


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
    provider = settings.all_providers.get(conversation.provider)
    if ending.failure and not (ending.started or ending.has_usage):
        return Figures(failed=1)
    if ending.has_usage:
        usage = as_billed(conversation, ending.usage)
        tariff = prices.tariff(provider, conversation.model)
        figures = Figures.of_call(usage, tariff, [usage] if stock is None else stock)
        figures.unreported = int(not ending.complete)  # its output was never counted
    else:
        figures = Figures(calls=1, unreported=1, unreported_tokens=own_count)
    figures.subscribed = int(conversation.origin.login)
    return figures


def as_billed(conversation: Conversation, usage: Usage) -> Usage:
    """Resellers of Claude do not say which cache they wrote to, but the request does."""
    is_unstated = usage.long_write is None and usage.billed.cache_write > 0
    if is_unstated and caching.asked_in(conversation) == caching.HOUR:
        return usage.with_long_writes()
    return usage
