"""Which route writes a summary, and what happens when none can."""

import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from unittest.mock import patch

import pytest

from ctxweb.store import settings
from ctxweb.store.models import Compaction, KnownModel
from ctxweb.upstream import keys
from ctxweb.worker import calls, loop
from tests.support.agent import KEY, PATHS, source_file
from tests.support.climbing import compacted, route
from tests.support.provider import MODEL, SUMMARY, Answer, completion, failure
from tests.support.servers import InThread, until


def test_the_own_route_gets_the_head_as_it_was_sent(server, provider, protocol):
    agent = server.agent(protocol)
    agent.options["reasoning_effort"] = "high"
    engine = compacted(server, agent)

    [call], last = provider.summaries, provider.steps[-1]
    head = call.units[:-1]
    assert len(head) > 6 and head == last.units[: len(head)]
    assert call.body["reasoning_effort"] == "high" and KEY in call.headers["authorization"]
    assert engine["lastRoute"] == f"test/{MODEL}" and provider.refusals == []


def test_routes_are_tried_in_order_each_with_its_effort(server, provider, other, protocol):
    server.configure("providers", other={"baseUrl": other.url, "protocol": protocol})
    routes = [route("first", "high"), route("second"), route("third", "low"), route("unused")]
    server.configure("rich_indexing", models=routes)
    other.on_summary = lambda call: call.model != "third" and failure(500, "Down")

    engine = compacted(server)

    field = {"chat": "reasoning_effort", "messages": "output_config", "responses": "reasoning"}
    efforts = [call.body.get(field.get(protocol)) for call in other.summaries]
    high, low = ("high", "low") if protocol == "chat" else ({"effort": "high"}, {"effort": "low"})
    path = PATHS[protocol]
    if protocol == "gemini":
        efforts = [call.body["generationConfig"].get("thinkingConfig") for call in other.summaries]
        high, low = {"thinkingLevel": "high"}, {"thinkingLevel": "low"}
        path = "/v1beta/models/first:generateContent"
    assert efforts == [high, None, low] and other.summaries[0].path == path
    assert [each["model"] for each in engine["fallbackLog"]] == ["first", "second"]
    assert engine["lastRoute"] == "other/third" and provider.summaries == []


def test_the_own_route_comes_last(server, other):
    server.configure("rich_indexing", models=[route("first")])
    other.on_summary = lambda call: failure(500, "Down")
    assert compacted(server)["lastRoute"] == f"test/{MODEL}" and len(other.summaries) == 1


def test_a_private_providers_conversation_goes_nowhere_else(server, provider, other):
    server.configure("providers", test={"baseUrl": provider.url, "private": True})
    server.configure("rich_indexing", models=[route("first")])
    provider.on_summary = lambda call: failure(500, "Down")
    assert len(compacted(server)["fallbackLog"]) == 1 and other.calls == []


def test_a_route_uses_its_configured_key_and_says_when_that_is_missing(server, other, monkeypatch):
    monkeypatch.setenv("SET_KEY", "configured-key")
    server.configure(
        "providers",
        other={"baseUrl": other.url, "apiKeyEnv": "SET_KEY", "protocol": "messages"},
        keyless={"baseUrl": other.url, "apiKeyEnv": "UNSET_KEY"},
    )
    server.configure("rich_indexing", models=[route("first", provider="keyless"), route("second")])

    [missing] = compacted(server)["fallbackLog"]

    [call] = other.calls
    assert call.headers["x-api-key"] == "configured-key" and "UNSET_KEY" in missing["error"]


def test_a_cheaper_model_of_the_same_provider_borrows_the_callers_key(server, provider):
    server.configure("rich_indexing", models=[route("cheap", provider="test")])
    assert compacted(server)["lastRoute"] == "test/cheap"
    assert provider.summaries[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_route_with_a_small_window_gets_the_transcript_in_chunks(server, provider, other):
    provider.window, other.window = 100_000, 4_000
    server.configure("rich_indexing", models=[route("small")])
    agent = server.agent()
    for _ in range(20):
        agent.add_step()

    assert compacted(server, agent, steps=1)["lastRoute"] == "other/small"

    first, *later = (call for call in other.summaries if call not in other.overflows)
    assert len(other.overflows) == 1 and later and "module_1.py" in first.text
    assert all("Mend the invoice parser" in call.text for call in later)  # the summary so far


def test_a_window_that_a_summary_learns_is_its_accounts(server, provider, other, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "made-up-key")
    provider.window, other.window = 100_000, 4_000
    server.configure("providers", other={"baseUrl": other.url, "apiKeyEnv": "OTHER_KEY"})
    server.configure("rich_indexing", models=[route("small")])
    agent = server.agent()
    for _ in range(20):
        agent.add_step()
    compacted(server, agent, steps=1)

    learned = KnownModel.objects.get(source="overflow error")
    assert learned.account == keys.account_of({"x-api-key": "made-up-key"})


def test_a_worker_that_stops_hands_back_what_it_cannot_finish(transactional_db, provider):
    released = threading.Event()
    provider.on_summary = lambda call: released.wait(50) and None
    settings.replace_parts({"providers": {"test": {"baseUrl": provider.url}}})
    with patch.object(loop, "SECONDS_TO_FINISH", 0.05), InThread() as server:
        agent = server.agent()
        for _ in range(6):
            agent.step()
        server.compact()
        until(lambda: provider.summaries)
    released.set()

    assert Compaction.objects.get().state == "queued"


def test_one_keys_stalled_summaries_hold_up_no_other_keys(server, provider, monkeypatch):
    monkeypatch.setattr(loop, "AT_ONCE_FOR_A_KEY", 1)
    released = threading.Event()
    provider.on_summary = lambda call: KEY in str(call.headers) and released.wait(50) and None
    for session in ("stalled", "queued"):
        agent = server.agent(session=session)
        for _ in range(6):
            agent.add_step()
        agent.step()
        server.compact(session)
    engine = compacted(server, server.agent(headers={"authorization": "Bearer another"}))

    assert engine["lastRoute"] and Compaction.objects.filter(state="queued").count() == 1
    released.set()


FAULTS = {
    "HTTP 503: Down for repairs": lambda call: failure(503, "Down for repairs"),
    "HTTP 502: <h1>Bad gateway": lambda call: Answer([b"<h1>Bad gateway"], 502, {}),
    "closed before the answer": lambda call: Answer([*completion(call, SUMMARY).chunks[:1], None]),
    "was cut off": lambda call: completion(call, SUMMARY, finish="length"),
    "was empty": lambda call: completion(call, " "),
    "held no summary": lambda call: completion(call, "<analysis>Hm.</analysis><summary></summary>"),
    "a tool call": lambda call: completion(call, finish="tool"),
    "no shorter": lambda call: completion(call, "## Next Step\nOn.\n## Pending Jobs\n" * 3_000),
    "it refused to answer": lambda call: completion(call, "", finish="refusal"),
    "a web page": lambda call: Answer([b"\n<!doctype html><h1>Sign in"], 200, {}),
    "not a summary": lambda call: completion(call, "Sorry, I cannot help with that."),
}


def test_each_kind_of_bad_answer_is_named_and_makes_no_checkpoint(server, provider, protocol):
    agent = server.agent(protocol)
    compacted_before = 6
    for cause, fault in FAULTS.items():
        provider.on_summary = fault
        engine = compacted(server, agent, compacted_before)
        compacted_before = 0
        assert cause in engine["fallbackLog"][-1]["error"] and not engine["lastRoute"]
        assert cause in server.text("/sessions/s1")
    assert len(provider.summaries) == len(FAULTS) + 1  # a tool call gets a try without tools


def test_a_stream_that_just_stops_is_no_summary(server, provider, protocol):
    provider.on_summary = lambda call: Answer(completion(call, SUMMARY).chunks[:2])
    assert "cut off" in compacted(server, server.agent(protocol))["fallbackLog"][0]["error"]


def test_an_answer_without_end_is_given_up(server, provider, monkeypatch):
    monkeypatch.setattr(calls, "LARGEST_ANSWER", 100_000)

    def babble(call):
        while not call.caller_left.is_set():
            yield completion(call, "more " * 10_000).chunks[1]

    provider.on_summary = lambda call: Answer(babble(call))
    assert "did not end" in compacted(server)["fallbackLog"][0]["error"]


def test_a_slow_route_times_out_and_the_agent_never_waits_for_it(server, provider, monkeypatch):
    agent, released = server.agent(), threading.Event()
    provider.on_summary = lambda call: released.wait(50) and None
    for _ in range(25):
        agent.step()
    assert server.state()["engine"]["pending"]["state"] in ("queued", "running")
    assert len(provider.summaries) <= 1

    monkeypatch.setattr(calls, "SECONDS", 0.1)
    slow = server.agent(session="s2")
    for _ in range(6):
        slow.step()
    server.compact("s2")
    assert "timed out" in server.settled("s2")["engine"]["fallbackLog"][0]["error"]
    released.set()


def test_with_every_route_down_the_agent_goes_on_and_calls_stay_few(server, provider, other):
    server.configure("rich_indexing", models=[route("first"), route("second")])
    provider.on_summary = other.on_summary = lambda call: failure(503, "Down for repairs")
    agent = server.agent("responses")
    for _ in range(40):
        agent.step(source_file(1, 4_000))

    assert provider.refusals == provider.overflows == []
    assert "Mend the invoice parser." in provider.steps[-1].checkpoint
    assert 1 <= len(provider.summaries) <= 10 and len(other.summaries) <= 22
    assert "Down for repairs" in server.text("/sessions/s1")


IN_AN_HOUR = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)


@pytest.mark.parametrize(
    ("headers", "calls_made"),
    [
        ({"retry_after": "600"}, 1),
        ({"retry_after": IN_AN_HOUR}, 1),
        ({"retry_after_ms": "600000"}, 1),
        ({"retry_after": "1e999"}, 1),
        ({"retry_after": "0"}, 2),
        ({"retry_after": "soon"}, 2),
    ],
)
def test_a_route_is_left_alone_for_as_long_as_it_asks(server, provider, headers, calls_made):
    provider.on_summary = lambda call: failure(429, "Slow down", **headers)
    compacted(server)
    latest = compacted(server, steps=0)["fallbackLog"][-1]["error"]
    assert len(provider.summaries) == calls_made and ("Retry-After" in latest) == (calls_made == 1)


@pytest.mark.parametrize("models", [[], [route("cheap", provider="test")]])
def test_one_callers_rate_limit_is_not_anothers(server, provider, models):
    server.configure("rich_indexing", models=models)
    provider.on_summary = lambda call: (
        KEY in call.headers["authorization"] and failure(429, "Slow down", retry_after="600")
    )
    compacted(server)
    neighbour = server.agent(session="s2", headers={"authorization": "Bearer another-key"})
    for _ in range(6):
        neighbour.step()
    server.compact("s2")
    assert server.settled("s2")["engine"]["fallbackLog"] == []


@pytest.mark.parametrize("share", [0.35, 0.75, 0.91])
def test_a_system_prompt_above_a_tier_makes_no_loop(server, provider, share):
    agent = server.agent()
    agent.system = "Obey the rules. " * round(provider.window * share / 4)
    for _ in range(25):
        agent.step("Nothing found.")
        server.drain()
    assert len(provider.summaries) <= 4


def test_a_key_for_a_providers_old_address_is_not_used_and_the_job_waits(server, provider, other):
    agent = server.agent()
    for _ in range(6):
        agent.step()
    server.configure("providers", test={"baseUrl": other.url})
    server.compact()
    until(lambda: Compaction.objects.filter(needs_key=True).exists())
    time.sleep(4 * loop.POLL_SECONDS)
    assert Compaction.objects.get().claims == 1

    agent.step()
    server.drain()
    assert len(other.summaries) == 1 and provider.summaries == []
