"""Every decision on when and where to fold. It does no I/O and reads no clock.

The gateway, the worker, the replay and the tests all call `decide`, and carry out its actions.
"""

from ctxweb.policy import events, jobs, overflow, refusals, requests, steps
from ctxweb.policy.actions import Action
from ctxweb.policy.decision import Decision
from ctxweb.policy.events import Event
from ctxweb.policy.state import Conditions, State
from ctxweb.policy.view import View


def decide(
    state: State, view: View, conditions: Conditions, event: Event, now: float
) -> tuple[State, list[Action]]:
    """`now` is in seconds, on the same clock as `state.active_at`."""
    decision = Decision(state, view, conditions, now)
    match event:
        case events.Asked():
            requests.asked(decision, event)
        case events.SignatureRefused():
            requests.repair(decision)
        case events.Overflowed():
            overflow.refused(decision, event)
        case events.TooBulky():
            overflow.too_bulky(decision)
        case events.Refused():
            refusals.refused(decision, event)
        case events.Tolerated():
            refusals.tolerated(decision, event)
        case events.Served():
            steps.served(decision, event)
        case events.Ordered():
            jobs.ordered(decision)
        case events.Claimed():
            jobs.claimed(decision, event)
        case events.Written():
            jobs.written(decision, event)
        case events.Failed():
            jobs.failed(decision, event)
    return decision.state, decision.actions
