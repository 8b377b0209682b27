from datetime import datetime
from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Query, Router, Status
from pydantic import Field

from ctxweb import agents, takeover
from ctxweb.core.config import RichIndexing, Settings, Tier
from ctxweb.core.errors import Refused
from ctxweb.store import notices, settings
from ctxweb.store.models import Attempt, Compaction, Session
from ctxweb.store.sessions import latest_of_launch
from ctxweb.web import pressure
from ctxweb.web.api import sessions
from ctxweb.web.api.base import BAD_SESSION, Problem, Shape, found
from ctxweb.web.sessions.checkpoints import checkpoints_of
from ctxweb.worker import jobs

FAILURES_LISTED = 20

router = Router(tags=["Compaction"], by_alias=True)


class Failure(Shape):
    provider: str
    model: str
    error: str
    created_at: datetime


class Job(Shape):
    id: int
    state: Compaction.State
    trigger: Compaction.Trigger
    law: str
    route: str = Field(description="provider/model; empty until written, or if model-free.")
    tokens_before: int
    tokens_after: int
    seconds: float
    step_number: int | None = Field(description="The first step that it applied to.")
    finished_at: datetime | None


class Engine(Shape):
    tier_pointer: int = Field(description="The tier that fired last, from 0; -1 before the first.")
    next_tier: Tier
    last_route: str | None
    fallback_log: list[Failure] = Field(description="The latest routes that failed, oldest first.")
    pending: Job | None


class SessionState(sessions.Summary):
    thread: str = Field(description="The agent's own id for it, if it sends one.")
    folds: int
    engine: Engine
    last_compaction: Job | None
    reminder: str
    notices: list[str] = Field(description="What the session's page warns of, oldest first.")


class State(Shape):
    takeover: str = Field(description="not connected, pending restart, active or cut off.")
    config: RichIndexing
    session: SessionState | None


class StateAnswer(Shape):
    ok: bool = True
    state: State


class CompactRequest(Shape):
    session_id: str


class Queued(Shape):
    ok: bool = True
    compaction: Job


class Released(Shape):
    ok: bool
    done: list[str]
    problems: list[str]
    at_risk: list[str] = Field(description="The sessions that do not fit their window unedited.")


def state_of(session: Session, current: Settings) -> SessionState:
    [level] = pressure.of([session], current)
    checkpoints = checkpoints_of(session)
    last, last_written = checkpoints.last(), checkpoints.exclude(route="").last()
    pending = session.compactions.filter(state__in=Compaction.PENDING).first()
    failed = Attempt.objects.filter(compaction__session=session).exclude(error="").order_by("-pk")
    return SessionState(
        **dict(sessions.summary(level, sessions.failed_summaries([session]))),
        thread=session.thread,
        folds=checkpoints.filter(state=Compaction.State.APPLIED, folded__gt=0).count(),
        engine=Engine(
            tier_pointer=session.tier_pointer,
            next_tier=level.next_tier,
            last_route=last_written.route if last_written else None,
            fallback_log=[Failure.model_validate(each) for each in failed[:FAILURES_LISTED]][::-1],
            pending=Job.model_validate(pending) if pending else None,
        ),
        last_compaction=Job.model_validate(last) if last else None,
        reminder=session.reminder,
        notices=notices.texts_of(session.pk),
    )


def furthest_takeover() -> str:
    states = {takeover.state_of(agent.name) for agent in agents.KNOWN}
    order = ("active", "pending restart", "cut off")
    return next((each for each in order if each in states), "not connected")


@router.get("/state", response={200: StateAnswer, **BAD_SESSION})
def read_state(
    request: HttpRequest,
    session_id: Annotated[str, Query(alias="sessionId")] = "",
    latest: bool = False,
) -> StateAnswer:
    """Without `sessionId`, `session` is null and `takeover` is the furthest of any agent.

    With `latest`, it is the conversation that was last active under that id, as after /clear.
    """
    current, session = settings.load().settings, found(session_id) if session_id else None
    session = latest_of_launch(session, session_id) if session and latest else session
    return StateAnswer(
        state=State(
            takeover=takeover.state_of(session.agent) if session else furthest_takeover(),
            config=current.rich_indexing,
            session=state_of(session, current) if session else None,
        )
    )


@router.post("/compact", response={202: Queued, 409: Problem, **BAD_SESSION})
def compact_now(request: HttpRequest, body: CompactRequest) -> Any:
    """Queues a compaction at the next tier's law. The pointer stays."""
    try:
        return Status(202, {"compaction": jobs.compact_now(found(body.session_id))})
    except Refused as refused:
        return Status(409, {"detail": str(refused)})


@router.post("/release", response=Released)
def release(request: HttpRequest) -> Released:
    """Restores every agent's configuration and sets `enabled: false`."""
    at_risk = [session.public_id for session in takeover.at_risk()]
    report = takeover.release()
    return Released(
        ok=not report.problems, done=report.lines, problems=report.problems, at_risk=at_risk
    )
