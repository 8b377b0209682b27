"""Histories that do not simply grow, through the gateway and its database."""

import threading
from itertools import count

import pytest
from django.db import OperationalError
from django.db.backends.utils import CursorWrapper

from ctxweb.store.models import Compaction, Original, Session
from tests.support.agent import KEY
from tests.support.climbing import climb, climb_to_checkpoint
from tests.support.provider import failure
from tests.support.servers import until


def drain_all(server):
    for session in server.sessions():
        server.drain(session["id"])


def outcomes():
    return sorted(Compaction.objects.exclude(route="").values_list("state", flat=True))


@pytest.mark.parametrize(
    ("protocol", "session", "how"),
    [
        ("chat", "s1", "a status"),
        ("messages", None, "a status"),
        ("gemini", "s1", "a status"),
        ("responses", "s1", "rules on the newest message"),
        ("chat", None, "rules on the newest message"),
        ("messages", "s1", "rules on the newest message"),
    ],
)
def test_passing_text_makes_one_session_whose_summaries_apply(
    server, provider, protocol, session, how
):
    agent, numbers = server.agent(protocol, session=session), count()
    for _ in range(14):
        sender = agent.fork()
        if how == "a status":
            sender.history.append({"user": f"Status {next(numbers)}: two files are open."})
        else:
            sender.history[-1]["user"] += "\n\nAnswer with whole files."
        sender.step()
        agent.history += sender.history[-2:]
        if how != "a status":
            agent.history.append({"user": f"Go on, part {next(numbers)}."})
        drain_all(server)

    assert Session.objects.count() == 1
    assert (len(provider.summaries), outcomes()) == (1, ["applied"])
    assert all(call.checkpoint for call in provider.steps[-2:])
    assert Original.objects.filter(kind="result").count() == 13


def test_a_retyped_message_keeps_the_checkpoint_that_it_took(server, provider, protocol):
    agent = server.agent(protocol)
    while not provider.summaries:
        climb(server, agent, 1)
    for text in ("Now teh totals", "Now the totals"):
        retyped = agent.fork()
        retyped.history.append({"user": text})
        retyped.send()
        assert provider.steps[-1].checkpoint
    assert len(provider.summaries) == 1


@pytest.mark.parametrize("opening", ["Paint the locks.", "Mend the invoice parser."])
def test_conversations_that_share_an_id_each_get_their_checkpoint(server, provider, opening):
    agents = [server.agent(), server.agent(opening=opening)]
    for _ in range(15):
        for agent in agents:
            agent.step()
            drain_all(server)

    first, second = provider.steps[-2:]
    assert first.checkpoint and opening in second.checkpoint != first.checkpoint
    assert (len(provider.summaries), outcomes()) == (2, ["applied"] * 2)
    assert [each["tierPointer"] for each in server.sessions()] == [0, 0]


def test_a_fork_takes_a_summary_that_its_origin_has_not_used_yet(server, provider):
    agent = server.agent()
    while not provider.summaries:
        climb(server, agent, 1)
    agent.fork(base_url=server.agent(session="s2").base_url).send()

    assert "--session s2" in provider.steps[-1].checkpoint
    assert len(provider.summaries) == 1


def test_the_names_in_a_cleared_result_stay_in_the_index(server, provider):
    agent = server.agent()
    agent.step("LedgerDriftError in the totals", "bash", {"command": "make"})
    climb(server, agent, 2)
    agent.history[2]["result"] = "[output removed]"

    assert "LedgerDriftError" in climb_to_checkpoint(server, agent, provider).checkpoint


def test_one_callers_overflow_shrinks_no_window_that_has_served_more(server, provider):
    provider.window = 100_000
    poor, same_key = server.agent(session="poor"), server.agent(session="served")
    rich = server.agent(session="rich", headers={"authorization": f"Bearer {KEY}-other"})
    for agent in (poor, same_key):
        for _ in range(20):
            agent.add_step()
    same_key.send()
    server.drain("served")
    too_long = "This model's maximum context length is 8000 tokens. However, you requested 12000."
    provider.on_step = lambda call: failure(400, too_long) if call.size > 8_000 else None
    poor.send()
    provider.on_step = lambda call: None
    rich.send()
    drain_all(server)

    windows = {each["id"]: each["window"] for each in server.sessions()}
    assert windows == {"poor": 8_000, "served": 100_000, "rich": 100_000}


def test_the_message_after_a_refused_paste_gets_through(server, provider):
    agent = server.agent("messages")
    agent.step()
    agent.reply("a line of the log\n" * 17_000)
    assert agent.post().status_code == 400
    agent.history.append({"user": "Ignore it and run the tests"})
    climb(server, agent, 2)

    assert "Ignore it and run the tests" in provider.steps[-1].text
    assert provider.steps[-1].size < 15_000


def test_compact_now_on_a_tiny_history_calls_no_model(server, provider):
    agent = server.agent()
    for _ in range(3):
        agent.step("Fine. " * 40)
    server.compact()
    server.drain()

    assert not provider.summaries
    assert "too little to fold" in server.text("/sessions/s1")


def test_without_its_database_a_step_keeps_a_checkpoint_and_asks_nothing(
    server, provider, monkeypatch
):
    agent = server.agent()
    checkpoint = climb_to_checkpoint(server, agent, provider).checkpoint
    failed = threading.Event()

    def broken(*_):
        failed.set()
        raise OperationalError("disk I/O error")

    with monkeypatch.context() as patched:
        patched.setattr(CursorWrapper, "execute", broken)
        agent.send()
        until(failed.is_set)

    assert provider.steps[-1].checkpoint == checkpoint
