"""The policy's part in a compaction that a user orders or a worker holds. Blocking."""

import time
from dataclasses import dataclass

from ctxweb import agents, policy
from ctxweb.core.edits import Checkpoint
from ctxweb.core.errors import Refused
from ctxweb.core.history import History
from ctxweb.core.phrases import phrase
from ctxweb.policy.actions import Action, Drop, Keep, Summarise
from ctxweb.policy.events import Claimed, Event, Failed, Ordered, Written
from ctxweb.policy.state import Conditions, Job, State
from ctxweb.policy.view import View
from ctxweb.store import edits, leases, sessions, settings, states, windows
from ctxweb.store.compactions import pending
from ctxweb.store.models import Compaction, Session
from ctxweb.upstream import routes
from ctxweb.worker import views


@dataclass(frozen=True)
class Stored:
    """A session as the database holds it."""

    session: Session
    known: windows.Windows
    view: View
    state: State

    @classmethod
    def of(cls, session_id: int, view: View | None = None) -> "Stored":
        session = Session.objects.get(pk=session_id)
        view = view or views.stored(session)
        in_force = edits.in_force(view.history, edits.load(session))
        state = states.load(session, in_force, Checkpoint(session.checkpoint_id))
        known = windows.load(settings.load().settings)
        return cls(session, known, views.sized(view, session, in_force), state)

    def decide(self, event: Event) -> tuple[State, list[Action]]:
        given = conditions_of(self.session, self.known)
        return policy.decide(self.state, self.view, given, event, time.time())


def conditions_of(session: Session, known: windows.Windows) -> Conditions:
    """Between its requests."""
    return Conditions(
        known.settings,
        window=known.of(session),
        output_cap=session.output_cap,
        cache_seconds=session.cache_seconds,
        has_model=routes.has_model(known.settings, session.provider, session.login),
        session_id=session.public_id,
        subagent=session.subagent,
    )


def compact_now(session: Session) -> Compaction:
    """The session's pending compaction, which is a new one if it had none."""
    if session.unmanaged:
        raise Refused(
            phrase("The provider keeps this session's history, so ctxweb cannot compact it.")
        )
    if not agents.named(session.agent).foldable:
        raise Refused(
            phrase("This agent rebuilds its prompt each time, so ctxweb does not compact it.")
        )
    if not session.step_count:
        raise Refused(phrase("This session has not started yet."))
    with sessions.changing(session.pk) as session:
        stored = Stored.of(session.pk, View(History()))
        states.save(session, stored.state, *stored.decide(Ordered()))
        job = pending(session.pk)
    assert job is not None
    return job


def begin(row: Compaction) -> tuple[Stored, Summarise] | str:
    """What a model is to summarise, or else how the job has ended."""
    stored, redone = Stored.of(row.session_id), None
    if row.replaces:
        redone = (
            row.replaces.as_checkpoint(),
            row.base.as_checkpoint() if row.base else Checkpoint(),
        )
    state, actions = stored.decide(Claimed(states.job_of(row), redone))
    order = next((each for each in actions if isinstance(each, Summarise)), None)
    return (stored, order) if order else end(row, stored, state, actions)


def finish(row: Compaction, begun: Stored, job: Job, summary: str, route: str) -> str:
    """With the steps taken while the summary was written, unless the history has left its cut."""
    stored = Stored.of(row.session_id)
    if job.checkpoint.cut not in stored.view.history:
        stored = Stored.of(row.session_id, begun.view)
    return end(row, stored, *stored.decide(Written(job, summary, route)))


def fail(row: Compaction, reason: str) -> str:
    stored = Stored.of(row.session_id, View(History()))
    return end(row, stored, *stored.decide(Failed(states.job_of(row), reason)))


def end(row: Compaction, stored: Stored, state: State, actions: list[Action]) -> str:
    """Returns the outcome, for the log."""
    with sessions.changing(row.session_id) as session:
        if not leases.held(row).exists():
            return "was taken over"
        states.save(session, stored.state, state, actions)
    for action in actions:
        if isinstance(action, Keep):
            return f"{action.job.tokens_before} -> {action.job.tokens_after} tokens"
    return (
        "failed" if any(isinstance(each, Drop) and each.failed for each in actions) else "skipped"
    )
