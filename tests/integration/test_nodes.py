"""Two nodes on one database."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from ctxweb.core.history import Place
from ctxweb.proxy import identify
from ctxweb.proxy.record import Recorder
from ctxweb.store import edits, identity, leases, retention
from ctxweb.store.models import Compaction, Content, Original, Session
from tests.support import internals, seed, servers
from tests.support.originals import session_with
from tests.support.servers import until


@pytest.fixture
def other(server):
    with servers.InThread() as second:
        yield second


def test_a_retry_on_another_node_gets_the_same_bytes(server, other, provider, monkeypatch):
    agent, summarised = server.agent(), threading.Event()
    provider.on_summary = lambda call: summarised.wait(30) and None
    while not Compaction.objects.exists():
        agent.step()
        server.sessions()
    with monkeypatch.context() as killed:
        killed.setattr(Recorder, "request", lambda *_: None)
        killed.setattr(Recorder, "reply", lambda *_: False)
        agent.send()
        server.sessions()
    summarised.set()
    server.drain()

    agent.base_url = other.agent().base_url
    agent.step(), agent.step()

    first, retry, next_step = provider.steps[-3:]
    assert retry.raw == first.raw and next_step.checkpoint


def test_a_conversation_without_an_id_that_reaches_both_is_one_session(server, other, monkeypatch):
    both_looked, start = threading.Barrier(2), identity.start

    def together(*arguments):
        with suppress(threading.BrokenBarrierError):
            both_looked.wait(30)
        return start(*arguments)

    monkeypatch.setattr(identity, "start", together)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda node: node.agent(session=None).send(), [server, other]))
    assert Session.objects.count() == 1


@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("first_back", [0, 1])
def test_an_outage_splits_no_conversation_without_an_id(
    server, other, monkeypatch, steps_before, first_back
):
    """One node stores all of its steps before the other stores those in between."""
    nodes, agent, down = [server, other], server.agent(session=None), set()
    services = [internals.application_of(node).services for node in nodes]

    def failing(work):
        def guarded(own, *arguments, **options):
            if own.memory in down:
                raise OperationalError("the server closed the connection")
            return work(own, *arguments, **options)

        return guarded

    monkeypatch.setattr(Recorder, "caught_up", failing(Recorder.caught_up))
    monkeypatch.setattr(identify.Identifier, "load", failing(identify.Identifier.load))
    for step in range(steps_before + 4):
        if step == steps_before:
            down.update(each.memory for each in services)
        agent.base_url = nodes[step % 2].agent(session=None).base_url
        agent.step()
    for back in (services[first_back], services[1 - first_back]):
        down.remove(back.memory)
        until(lambda back=back: not back.turns.unwritten)
    agent.step()

    assert [each["steps"] for each in server.sessions()] == [steps_before + 5]
    assert not Original.objects.filter(line="rewound").exists()


@pytest.mark.parametrize("hours", [-1, 1])
def test_a_lease_does_not_depend_on_a_nodes_clock(db, monkeypatch, hours):
    session, now = seed.session(), timezone.now
    with monkeypatch.context() as skewed:
        skewed.setattr(timezone, "now", lambda: now() + timedelta(hours=hours))
        seed.checkpoint(session, state="queued")
        job = leases.claim({session.pk}, ())
        assert job and leases.renew(job)
    assert leases.claim({session.pk}, ()) is None

    monkeypatch.setattr(timezone, "now", lambda: now() - timedelta(hours=hours))
    assert leases.claim({session.pk}, ()) is None
    monkeypatch.setattr(leases, "LEASE", timedelta(seconds=-1))
    leases.renew(job)
    assert leases.claim({session.pk}, (), takes_over=False) is None
    assert leases.claim({session.pk}, ()).claims == 2


def test_a_deletion_holds_up_no_other_sessions_step(server):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has one writer at a time")
    session = session_with("old", "an old text")
    with transaction.atomic():
        retention.delete(session)
        server.agent().send()
        until(lambda: Content.objects.filter(text="Mend the invoice parser.").exists())


def test_a_retry_that_starts_a_branchs_own_row_is_still_a_retry(db):
    sent, new = Place(5, "a" * 32), Place(5, "b" * 32)
    named = seed.session()
    edits.mark_sent(named.pk, 0, sent)
    branch = seed.session(parent=named, branch=1, step_count=0)
    assert identify.was_served(branch, sent) and not identify.was_served(branch, new)
