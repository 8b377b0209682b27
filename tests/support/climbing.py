"""Driving a session up the ladder, one settled step at a time."""

import json
from itertools import pairwise

NEARLY_FULL = 4_400  # tokens: three steps short of the first tier of the usual window


def climb(server, agent, steps, session="s1"):
    for _ in range(steps):
        agent.step()
        server.drain(session)


def climb_to_checkpoint(server, agent, provider, session="s1"):
    """Steps until the provider gets another checkpoint than the last, and returns that call.

    A short history first grows without being sent.
    """
    while len(json.dumps(agent.body())) // 4 < NEARLY_FULL:
        agent.add_step()
    before = provider.steps[-1].checkpoint if provider.steps else None
    for _ in range(60):
        climb(server, agent, 1, session)
        if provider.steps[-1].checkpoint not in (None, before):
            return provider.steps[-1]
    raise AssertionError("no checkpoint came")


def cache_breaks(calls):
    """The numbers of the calls whose prompt does not extend the one before."""
    return [
        number
        for number, (before, after) in enumerate(pairwise(calls), 1)
        if after.units[: len(before.units)] != before.units
    ]


def route(model, effort="default", provider="other"):
    return {"provider": provider, "model": model, "reasoningEffort": effort}


def compacted(server, agent=None, steps=6):
    """The engine's state after some steps and a Compact now."""
    agent = agent or server.agent()
    for _ in range(steps):
        agent.step()
    server.compact()
    return server.settled()["engine"]
