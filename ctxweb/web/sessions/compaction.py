"""The Compaction tab: pressure, the session's life, routes and cost."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST, require_safe

from ctxweb import agents, takeover
from ctxweb.policy.price import LATEST_PRESSURE
from ctxweb.store import gates, settings
from ctxweb.store.models import Compaction
from ctxweb.web import health, misses, pressure
from ctxweb.web.bill import Bill
from ctxweb.web.sessions import drawings, frame
from ctxweb.web.sessions.checkpoints import checkpoints_of
from ctxweb.worker import jobs


@require_safe
def show(request: HttpRequest, public_id: str) -> HttpResponse:
    session, current = frame.found(public_id), settings.load().settings
    if not gates.has_started(session):
        url = request.build_absolute_uri("/")
        command = takeover.start_command(session.agent, session.public_id, session.workspace, url)
        return frame.tab(request, session, "waiting", command=command)
    [level] = pressure.of([session], current)
    rungs, by_price = drawings.ladder(level), current.rich_indexing.by_price
    checkpoints = list(checkpoints_of(session))
    job = frame.job_of(request, session)
    steps = session.steps.order_by("number").values_list("number", "tokens", "unedited_tokens")
    missed = misses.of_session(session)
    return frame.tab(
        request,
        session,
        "compaction",
        settings=current,
        pressure=level,
        foldable=agents.named(session.agent).foldable,
        offer=level.offer if current.rich_indexing.enabled and by_price else None,
        latest_pressure=LATEST_PRESSURE,
        rungs=rungs,
        roomy=drawings.is_roomy(rungs),
        chart=drawings.chart(list(steps), checkpoints, missed, level),
        misses=misses.summed(missed),
        makeup=drawings.makeup(session.makeup),
        **job,
        pending=job["latest"] and job["latest"].state in Compaction.PENDING,
        checkpoint=checkpoints[-1] if checkpoints else None,
        routes=health.of(session, current),
        bill=Bill.of(session),
        notices=session.notices.order_by("-seen_at")[:3],
        takeover=takeover.state_of(session.agent),
    )


@require_POST
def compact(request: HttpRequest, public_id: str) -> HttpResponse:
    session = frame.found(public_id)
    return frame.attempt(request, _("Not compacted"), lambda: jobs.compact_now(session))
