"""What a step leaves in the database is right, however late or crowded its writing."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from django.db import connection

from ctxweb.core.history import History
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.store import originals
from ctxweb.store.models import Original, Session
from tests.support import seed
from tests.support.provider import Answer, completion
from tests.support.servers import opened, until


def billed():
    return Session.objects.filter(prompt_tokens__gt=0).count()


def test_a_crowd_of_sessions_that_open_alike_are_all_billed(server):
    agents = [server.agent(session=None) for _ in range(20)]
    for agent in agents:
        agent.add_step()
    with ThreadPoolExecutor(len(agents)) as pool:
        list(pool.map(lambda agent: agent.send(), agents))

    assert billed() == len(agents)


def test_usage_that_ends_after_the_next_step_has_begun_still_sets_the_meter(server, provider):
    agent, ends = server.agent(), [threading.Event(), threading.Event()]

    def linger(call):
        *start, last = completion(call, prompt=500).chunks
        yield from start[:2]
        ends[len(call.body["messages"]) > 2].wait(50)
        yield from [*start[2:], last]

    provider.on_step = lambda call: Answer(linger(call))
    with opened(agent) as first:
        until(lambda: Session.objects.filter(step_count=1).exists())
        agent.add_step()
        with opened(agent):
            until(lambda: Session.objects.filter(step_count=2).exists())
            ends[0].set()
            first.read()
            assert until(lambda: Session.objects.get().reported) == 500
            ends[1].set()


def test_a_result_rewritten_early_in_a_long_history_is_not_rewound(server, monkeypatch):
    monkeypatch.setattr(originals, "BATCH", 1_000)
    agent = server.agent()
    for _ in range(8):
        agent.step()
    for rewritten, at in enumerate((2, 4), 1):
        agent.history[at]["result"] = "[cleared]"
        agent.step()
        server.drain()
        left = Original.objects.exclude(line__in=["current", "reply"]).values_list(
            "line", flat=True
        )
        assert list(left) == ["replaced"] * rewritten


def test_two_threads_that_keep_one_history_write_it_once(transactional_db, monkeypatch):
    monkeypatch.setattr(originals, "BATCH", 1)
    messages = [Message(Role.USER, (Part(Kind.TYPED, f"Line {n}."),)) for n in range(5)]
    session, history = seed.session(), History.of(messages)

    def keep(_):
        originals.keep(session, history, messages.__getitem__)
        connection.close()

    with (
        patch.object(originals, "append", wraps=originals.append) as append,
        ThreadPoolExecutor(2) as pool,
    ):
        list(pool.map(keep, range(2)))

    assert append.call_count == 5
    assert [each.parts[0].text for each in originals.load(session.pk)] == [
        each.parts[0].text for each in messages
    ]
