"""When the database fails, the agent goes on with the edits that ctxweb can still apply."""

import re
import threading
from contextlib import ExitStack, contextmanager

import pytest
from django.db import OperationalError, connection, transaction

from ctxweb.proxy import turns
from ctxweb.proxy.planner import Planner
from ctxweb.store import edits, identity, notices, originals, retention, sessions, settings, threads
from ctxweb.store.models import Compaction, Session, Step, Workspace
from tests.support import internals
from tests.support.climbing import cache_breaks
from tests.support.servers import InThread, Process, until


def with_a_checkpoint(server, provider):
    agent = server.agent("messages")
    while not (provider.steps and provider.steps[-1].checkpoint):
        agent.step()
        server.drain()
    return agent


def extends(later, earlier):
    return later.units[: len(earlier.units)] == earlier.units


@pytest.fixture
def impatient(transactional_db, monkeypatch):
    """For the connections of a server that starts after this."""
    short = {"timeout": 0.2} if connection.vendor == "sqlite" else {}
    for name, value in connection.settings_dict["OPTIONS"].items():
        short.setdefault(name, value.replace("=5s", "=200ms") if name == "options" else value)
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", short)


@contextmanager
def locked():
    with transaction.atomic():  # which on SQLite takes the one write lock
        if connection.vendor == "postgresql":
            connection.cursor().execute("LOCK TABLE store_session, store_compaction, store_notice")
        yield


def test_a_locked_database(impatient, server, provider):
    agent = with_a_checkpoint(server, provider)
    last, newcomer = provider.steps[-1], server.agent(session="s2")
    with locked():
        agent.step("said while it was locked")
        agent.step()
        assert extends(provider.steps[-1], last)
        newcomer.step()
        for _ in range(45):
            agent.add_step()
        agent.step()
        assert provider.overflows == []

    agent.step(), newcomer.step()
    until(lambda: "lock" in server.text())
    assert "while it was locked" in server.text("/sessions/s1/conversation", q="while it was")
    assert provider.refusals == [] and len(server.sessions()) == 2


def test_steps_under_a_lock_keep_their_usage_and_their_gate(impatient, server, provider):
    running, newcomer = server.agent(), server.agent(session="s2")
    Workspace.objects.create(name="default", selections={"tool:bash": False})
    running.step()
    server.drain()
    with transaction.atomic():
        if connection.vendor == "postgresql":
            connection.cursor().execute("LOCK TABLE store_session IN EXCLUSIVE MODE")
        running.step(), newcomer.step(), newcomer.step()
        until(lambda: any("keeps trying" in each.text for each in notices.unsaved()))

    until(lambda: Step.objects.filter(prompt_tokens__gt=0).count() == 4)
    newcomer.step()
    billed = Session.objects.get(public_id="s1").prompt_tokens
    assert billed == provider.steps[0].size + provider.steps[1].size
    assert not any("bash" in call.text for call in provider.steps)
    assert extends(provider.steps[-1], provider.steps[-2])


def test_a_summary_that_returns_under_a_lock_is_kept(impatient, server, provider):
    agent, is_locked = server.agent(), threading.Event()
    provider.on_summary = lambda call: is_locked.wait(30) and None
    while not Compaction.objects.exists():
        agent.step()
        server.sessions()
    until(lambda: provider.summaries)
    with locked():
        is_locked.set()
        until(lambda: any("keeps trying" in each.text for each in notices.unsaved()))

    server.drain()
    agent.step()
    assert provider.steps[-1].checkpoint and len(provider.summaries) == 1


def test_after_a_wait_in_vain_the_next_requests_do_not_wait(transactional_db, monkeypatch):
    guard, tries = threads.Breaker(), []

    def query():
        with pytest.raises(OperationalError, match="locked"), guard.guard():
            tries.append(1)
            raise OperationalError("database is locked")

    query(), query()
    monkeypatch.setattr(threads, "SLOW_SECONDS", 0)
    query(), query(), query()
    assert len(tries) == 3


@pytest.mark.parametrize("session", ["s1", None])
def test_a_checkpoint_made_under_a_lock_names_its_session_and_lasts(
    impatient, server, provider, session
):
    server.agent(session="other", opening="Another task.").step()  # so the window is known
    agent = server.agent(session=session)
    for _ in range(45):
        agent.add_step()
    with locked():
        agent.step(), agent.step()
    until(lambda: Step.objects.filter(prompt_tokens__gt=0).count() == 3)
    agent.step()

    name = re.search(r"--session ([\w-]+)", provider.steps[1].checkpoint)[1]
    assert sessions.to_recall(name).step_count == 3
    assert cache_breaks(provider.steps[1:]) == [] and provider.overflows == []


def test_a_database_that_cannot_be_read_opens_no_gate(server, provider, monkeypatch):
    def down(*_, **__):
        raise OperationalError("the server closed the connection")

    Workspace.objects.create(name="default", selections={"tool:bash": False})
    running = server.agent()
    running.step()
    with monkeypatch.context() as patched:
        patched.setattr(identity, "identify", down)
        running.step()
        assert server.agent(session="s2").post().status_code == 503
        server.agent(session="s3", headers={"x-ctxweb-workspace": "ungated"}).step()

    assert ["bash" in call.text for call in provider.steps] == [False, False, True]


def test_steps_that_wait_for_the_database_hold_bounded_memory(impatient, server, monkeypatch):
    monkeypatch.setattr(turns, "MOST_HELD", 3 * turns.OVERHEAD)
    agent = server.agent()
    agent.step()
    with locked():
        for _ in range(6):
            agent.step()

    until(lambda: "too slow to record every step" in server.text())
    assert until(lambda: agent.step() and server.state()["steps"] > 4)


def test_a_server_that_stops_before_the_database_is_back_says_so(impatient, provider, monkeypatch):
    monkeypatch.setattr(turns, "CLOSING_SECONDS", 0.1)
    settings.replace_parts({"providers": {"test": {"baseUrl": provider.url}}})
    with ExitStack() as lock, InThread() as server:
        agent = server.agent()
        agent.step()
        lock.enter_context(locked())
        agent.step()

    assert internals.application_of(server).unwritten and Step.objects.count() == 1


def test_a_write_that_can_never_succeed_is_not_tried_again(server, monkeypatch):
    tries, agent = [], server.agent()

    def broken(*_):
        tries.append(1)
        too_wide = ", ".join(["1"] * 3_000)  # an OperationalError on either database
        connection.cursor().execute(f"SELECT {too_wide}")

    with monkeypatch.context() as patched:
        patched.setattr(originals, "append", broken)
        agent.step()
    agent.step()

    assert len(tries) == 1 and "Mend the" in server.text("/sessions/s1/conversation")
    assert "could not record a step" in server.text()


def test_a_request_that_loses_every_race_goes_on_and_says_so(server, provider, monkeypatch):
    def outrun(*_):
        raise edits.Outdated

    monkeypatch.setattr(Planner, "store", outrun)
    server.agent().step()

    assert "Other processes kept changing" in server.text() and server.state()["steps"] == 1


def test_a_full_disk(provider, tmp_path):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("a running process's limits can be set on Linux only")
    with Process(tmp_path, {"providers": {"test": {"baseUrl": provider.url}}}) as server:
        agent = with_a_checkpoint(server, provider)
        last, limit = provider.steps[-1], resource.RLIMIT_FSIZE
        usual = resource.prlimit(server.process.pid, limit)

        resource.prlimit(server.process.pid, limit, (1, usual[1]))
        agent.step("said while it was full")
        agent.step()
        assert extends(provider.steps[-1], last)
        assert "ctxweb could not" in server.text()
        before = len(provider.steps)
        for _ in range(56):
            agent.step()
        assert 1 <= len(cache_breaks(provider.steps[before:])) <= 4

        resource.prlimit(server.process.pid, limit, usual)
        until(lambda: server.state()["steps"] == len(provider.steps))
        assert "while it was full" in server.text("/sessions/s1/conversation", q="while it was")
    assert provider.refusals == provider.overflows == []


def test_connections_that_postgresql_has_dropped_are_made_anew(server, provider):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite drops no connection")
    agent = with_a_checkpoint(server, provider)
    steps = server.state()["steps"]
    connection.cursor().execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        " AND backend_type = 'client backend'"
    )
    agent.step()
    assert server.state()["steps"] == steps + 1


def test_a_session_that_is_deleted_under_its_agent_starts_again(server, provider):
    agent = with_a_checkpoint(server, provider)
    retention.delete(Session.objects.get())
    agent.step()
    assert server.state()["steps"] == 1
