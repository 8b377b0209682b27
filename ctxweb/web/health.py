"""How the routes that write a session's summaries have fared, in any session."""

from dataclasses import dataclass

from django.db.models import Count, Max, Q
from django.utils import timezone
from django.utils.translation import gettext as _

from ctxweb.core.config import Settings
from ctxweb.store.models import Attempt, Session
from ctxweb.upstream import routes as routing


@dataclass(frozen=True)
class Health:
    role: str
    provider: str
    model: str
    effort: str
    tries: int = 0
    failures: int = 0
    last: Attempt | None = None
    last_failure: Attempt | None = None

    @property
    def rests_for(self) -> float:
        """The seconds left of the wait that the provider asked for."""
        if not self.last or not self.last.retry_at:
            return 0
        return max(0, (self.last.retry_at - timezone.now()).total_seconds())


def chain(session: Session, settings: Settings) -> list[Health]:
    usable = routing.without_callers_key if session.login else routing.allowed
    routes = [
        Health(
            _("Fallback {number}").format(number=at) if at else _("Primary"),
            each.provider,
            each.model,
            each.reasoning_effort,
        )
        for at, each in enumerate(usable(settings, session.provider))
    ]
    if session.model and not session.login:
        routes.append(Health(_("Own route"), session.provider, session.model, "default"))
    return routes


def of(session: Session, settings: Settings) -> list[Health]:
    routes, failed = chain(session, settings), ~Q(error="")
    tried = Attempt.objects.filter(
        provider__in=[route.provider for route in routes],
        model__in=[route.model for route in routes],
    )
    records = tried.values_list("provider", "model").annotate(
        tries=Count("pk"),
        failures=Count("pk", filter=failed),
        last=Max("pk"),
        last_failure=Max("pk", filter=failed),
    )
    attempts = Attempt.objects.in_bulk([pk for record in records for pk in record[-2:] if pk])
    history = {
        (provider, model): (tries, failures, attempts.get(last), attempts.get(last_failure))
        for provider, model, tries, failures, last, last_failure in records
    }
    return [
        Health(r.role, r.provider, r.model, r.effort, *history.get((r.provider, r.model), ()))
        for r in routes
    ]
