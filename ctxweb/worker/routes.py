"""The routes that may write a session's summary, in order, and the record of their tries."""

from dataclasses import dataclass, replace

from django.db.models import Q
from django.utils import timezone

from ctxweb.core import prices
from ctxweb.core.config import Provider
from ctxweb.core.figures import Figures
from ctxweb.core.phrases import phrase
from ctxweb.store import bills, sessions
from ctxweb.store.models import Attempt, Session
from ctxweb.upstream import keys, routes
from ctxweb.worker.calls import Answer, Endpoint
from ctxweb.worker.credentials import Credentials
from ctxweb.worker.task import Task


@dataclass(frozen=True)
class Link:
    """One route of the chain, ready to call or with the reason why it cannot be."""

    provider: str
    model: str
    effort: str
    own: bool
    tariff: prices.Tariff
    endpoint: Endpoint | None = None  # None, and no obstacle: it needs the caller's key
    obstacle: str = ""

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}"


def chain_for(task: Task, credentials: Credentials | None) -> list[Link]:
    """`credentials` are the caller's, for the session's provider at its present address."""
    session, settings = task.session, task.known.settings
    if session.provider not in (providers := settings.all_providers):
        return []
    configured = (routes.without_callers_key if session.login else routes.allowed)(
        settings, session.provider
    )
    wanted = [(r.provider, r.model, str(r.reasoning_effort), False) for r in configured]
    if not session.login:
        wanted.append((session.provider, session.model, "default", True))
    # A job that was taken over, or that waited for a key, does not repeat what has failed.
    failed = task.job.attempts.exclude(error="")
    tried = set(failed.values_list("provider", "model", "effort", "own_route"))
    links = []
    for name, model, effort, is_own in (route for route in wanted if route not in tried):
        provider = providers[name]
        endpoint = endpoint_for(session, name, provider, model, is_own, credentials)
        obstacle = resting(session, name, model, borrows_key(session, name, provider, is_own))
        if endpoint is None and name != session.provider:
            obstacle = keys.missing_key(provider)
        tariff = prices.tariff(provider, task.known.priced_as(name, model))
        links.append(Link(name, model, effort, is_own, tariff, endpoint, obstacle))
    return links


def borrows_key(session: Session, name: str, provider: Provider, own: bool) -> bool:
    """The caller's key goes to the provider that it was sent to, and to no other."""
    return name == session.provider and (own or not keys.configured_key(provider))


def endpoint_for(
    session: Session,
    name: str,
    provider: Provider,
    model: str,
    own: bool,
    credentials: Credentials | None,
) -> Endpoint | None:
    if credentials and borrows_key(session, name, provider, own):
        return Endpoint.borrowed(credentials, model)
    key = keys.configured_key(provider)
    needs_key = session.sends_key if name == session.provider else bool(provider.api_key_env)
    if needs_key and not key:
        return None
    return Endpoint.with_key(provider, session.protocol if own else provider.protocol, key, model)


def resting(session: Session, provider: str, model: str, on_callers_key: bool) -> str:
    """A limit on one caller's key is none on another's."""
    limited = Attempt.objects.filter(
        Q(compaction__session=session) if on_callers_key else Q(own_route=False),
        provider=provider,
        model=model,
        retry_at__gt=timezone.now(),
    )
    until = limited.order_by("-retry_at").values_list("retry_at", flat=True).first()
    if until is None:
        return ""
    time = f"{until:%H:%M:%S}"
    return phrase("it asked not to be called before {time} UTC (Retry-After)", time=time)


def record(task: Task, link: Link, answer: Answer, answers: list[Answer], seconds: float) -> None:
    attempt = Attempt(
        compaction=task.job,
        provider=link.provider,
        model=link.model,
        effort=link.effort,
        own_route=link.own,
        error=answer.error,
        retry_at=answer.retry_at,
        seconds=seconds,
    )
    charge(task, link, answers, attempt)


def charge(task: Task, link: Link, answers: list[Answer], attempt: Attempt | None = None) -> None:
    calls = sorted(  # one order for all locks
        (figures_of(each, link.tariff) for each in answers if each.usage.prompt or each.unreported),
        key=lambda each: each.unpriced,
    )
    with sessions.changing(task.session.pk) as session:
        for figures in calls:
            bills.charge_session(session, figures)
        if attempt:
            bills.charge(attempt, sum(calls, Figures()))
            attempt.save()
        payer = bills.Payer(session.workspace, session.agent, link.provider, link.model, True)
        for figures in calls:
            bills.tally(payer, figures, timezone.now())


def figures_of(answer: Answer, tariff: prices.Tariff) -> Figures:
    usage = answer.usage
    figures = Figures.of_call(usage, tariff, stock=[]) if usage.prompt else Figures(calls=1)
    return replace(figures, summary_cost=figures.cost, unreported=int(answer.unreported))
