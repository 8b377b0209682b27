"""What a step leaves in the database is right, however late or crowded its writing."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from ctxweb.core import tokens
from ctxweb.core.history import CALL_OVERHEAD, History
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.service import record, write_queue
from ctxweb.store import originals
from ctxweb.store.models import Original, Session
from tests.support import seed
from tests.support.provider import Answer, completion
from tests.support.servers import opened, until


def billed():
    return Session.objects.filter(prompt_tokens__gt=0).count()


def held_up(monkeypatch):
    """No step is recorded until the event that it returns is set."""
    released, store = threading.Event(), record.step
    monkeypatch.setattr(write_queue, "WRITE_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(record, "step", lambda *step: released.wait(50) and store(*step))
    return released


def test_a_crowd_of_sessions_that_open_alike_are_all_billed(server, monkeypatch):
    released = held_up(monkeypatch)
    for _ in range(40):
        agent = server.agent(session=None)
        agent.add_step()
        agent.send()
    released.set()

    assert until(lambda: billed() == 40)


def test_the_latest_session_is_the_last_to_step_and_not_the_last_written(server, monkeypatch):
    released, store = threading.Event(), record.step

    def first_held_up(exchange, *rest):
        released.wait(50 * (exchange.session.public_id == "first"))
        return store(exchange, *rest)

    monkeypatch.setattr(write_queue, "WRITE_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(record, "step", first_held_up)
    server.agent(session="first").step()
    server.agent(session="second").step()
    until(lambda: billed() == 1)
    released.set()
    until(lambda: billed() == 2)

    assert [each["id"] for each in server.sessions()] == ["second", "first"]


def test_steps_that_wait_for_the_database_hold_bounded_memory(server, monkeypatch):
    released = held_up(monkeypatch)
    monkeypatch.setattr(write_queue, "MOST_HELD", 3 * write_queue.OVERHEAD)
    agent = server.agent()
    for _ in range(6):
        agent.step()
    released.set()

    until(lambda: "too slow to record every step" in server.text())
    assert until(lambda: agent.step() and server.state()["steps"] > 3)


def test_usage_that_ends_after_the_next_step_has_begun_still_sets_the_meter(server, provider):
    agent, ends = server.agent(), [threading.Event(), threading.Event()]

    def linger(call):
        yield from completion(call, prompt=500).chunks
        ends[len(call.body["messages"]) > 2].wait(50)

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
        left = Original.objects.exclude(line="current").values_list("line", flat=True)
        assert list(left) == ["replaced"] * rewritten


def test_two_threads_that_keep_one_history_write_it_once(transactional_db, monkeypatch):
    monkeypatch.setattr(originals, "BATCH", 1)
    messages = [Message(Role.USER, (Part(Kind.TYPED, f"Line {n}."),)) for n in range(5)]
    session, history = seed.session(), History.of(messages)

    def read_while_overtaken(at):
        with ThreadPoolExecutor(1) as other:
            other.submit(originals.keep, session, history, messages.__getitem__).result()
        return messages[at]

    with patch.object(originals, "append", wraps=originals.append) as append:
        originals.keep(session, history, read_while_overtaken)

    assert append.call_count == 5
    assert [each.parts[0].text for each in originals.load(session.pk)] == [
        each.parts[0].text for each in messages
    ]


def test_a_long_history_is_sent_before_it_is_counted_and_stored_with_its_count(server, provider):
    provider.window, agent = 1_000_000, server.agent()
    for _ in range(200):
        agent.add_step()
    sent, count, counted_early = [], tokens.count, []
    provider.on_step = sent.append

    def counting(text):
        counted_early.extend([] if sent else [text])
        return count(text)

    with patch.object(tokens, "count", counting):
        agent.send()
    server.drain()

    result = agent.history[2]["result"]
    assert result not in counted_early
    stored = Original.objects.filter(kind="result").order_by("pk").first()
    assert stored.tokens == count(result) + CALL_OVERHEAD
    assert server.state()["tokens"] == sent[0].size


def test_writes_stand_back_for_a_crowd_but_not_when_a_session_needs_them(server, monkeypatch):
    monkeypatch.setattr(write_queue, "CROWD", 0)
    monkeypatch.setattr(write_queue, "CROWD_SECONDS", 600)
    agent = server.agent()
    agent.step(), server.agent(session="s2").step(), agent.step()
    assert list(Session.objects.order_by("pk").values_list("step_count", flat=True)) == [1, 0]
    assert [each["steps"] for each in server.sessions()] == [2, 1]
