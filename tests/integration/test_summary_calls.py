"""ctxweb's own calls, as the vendors want them."""

import json
import time
from itertools import repeat

import pytest

from ctxweb.store.models import Session
from tests.support import rules
from tests.support.agent import MARKER, rewriting, source_file
from tests.support.climbing import compacted, route
from tests.support.provider import MODEL, SUMMARY, Answer, as_json, completion, event, failure
from tests.support.servers import InThread, until


def test_neither_instruction_nor_transcript_reads_as_a_request_for_reasoning(server, other):
    server.configure("rich_indexing", models=[route("first")])
    assert compacted(server, server.agent("messages"))["lastRoute"] == "other/first"
    assert "Hm." not in other.summaries[0].text


@pytest.mark.parametrize(
    ("model", "calls", "option"),
    [
        ("claude-opus-4-8", 1, {"thinking": {"type": "disabled"}, "max_tokens": 1_000}),
        ("claude-opus-5-5", 1, {"output_config": {"effort": "low"}, "max_tokens": 5_096}),
        ("claude-fable-5", 1, {"output_config": {"effort": "low"}, "max_tokens": 5_096}),
        ("house-opus", 2, {"output_config": {"effort": "low"}, "max_tokens": 5_096}),
    ],
)
def test_effort_none_is_the_least_that_the_model_takes(server, other, model, calls, option):
    server.configure("providers", other={"baseUrl": other.url, "protocol": "messages"})
    server.configure("rich_indexing", models=[route(model, "none")], maxTokens=1_000)
    assert compacted(server)["lastRoute"] == f"other/{model}"
    assert len(other.summaries) == calls and other.summaries[-1].body.items() >= option.items()


@pytest.mark.parametrize("models", [[], [route("anthropic/claude-sonnet-5.5", provider="test")]])
@pytest.mark.parametrize("protocol", ["chat", "messages"])
def test_room_is_kept_for_thinking_that_no_request_asks_for(server, provider, protocol, models):
    server.configure("rich_indexing", maxTokens=1_000, models=models)
    agent = rewriting(server.agent(protocol), lambda body: body.pop("thinking", None))
    agent.options["model"] = "claude-opus-5-5"
    provider.on_other = lambda call: as_json({"data": []})
    compacted(server, agent)
    assert provider.summaries[0].body["max_tokens"] == 1_000 + 8_192


@pytest.mark.parametrize("models", [[], [route("cheap", provider="test")]])
def test_codexs_lite_header_goes_only_with_codexs_own_fields(server, provider, models):
    server.configure("rich_indexing", models=models)
    agent = server.agent("responses", headers={rules.LITE: "true"})
    agent.options |= {"parallel_tool_calls": False, "reasoning": {"context": "all_turns"}}
    assert compacted(server, agent)["fallbackLog"] == [] and provider.refusals == []
    assert (rules.LITE in provider.summaries[0].headers) == (not models)


def mark_blocks(body):
    for message in (body["messages"][0], body["messages"][-1]):
        message["content"] = [{"type": "text", "text": message["content"], **MARKER}]


def mark_messages(body):
    for message in (body["messages"][0], *body["messages"][-2:]):
        message |= MARKER


@pytest.mark.parametrize("mark", [mark_blocks, mark_messages])
def test_on_chat_the_head_ends_in_a_cache_marker_if_the_agent_uses_them(server, provider, mark):
    assert compacted(server, rewriting(server.agent(), mark))["lastRoute"] == f"test/{MODEL}"
    system, *between, last, instruction = provider.summaries[0].body["messages"]
    assert system == provider.steps[-1].body["messages"][0]
    assert last["role"] == "tool" and last["content"][-1].items() >= MARKER.items()
    assert "cache_control" not in json.dumps([between, instruction])


@pytest.mark.parametrize(
    ("base", "served", "calls"),
    [
        ("/api/paas/v4", "/api/paas/v4", 1),
        ("/v1beta/openai", "/v1beta/openai", 1),
        ("/compat", "/compat", 2),
        ("/tenant/v2", "/tenant/v2/v1", 2),
    ],
)
def test_a_route_needs_no_v1_in_its_path(server, other, base, served, calls):
    server.configure("providers", other={"baseUrl": other.url + base})
    server.configure("rich_indexing", models=[route("first")])
    other.on_summary = lambda call: (
        call.path != f"{served}/chat/completions" and failure(404, "No such path")
    )
    assert compacted(server)["lastRoute"] == "other/first" and len(other.summaries) == calls


def test_a_cookie_that_an_error_echoes_is_kept_nowhere(server, provider):
    provider.on_summary = lambda call: failure(401, f"Refused: {call.headers['cookie']}")
    engine = compacted(server, server.agent(headers={"cookie": "a=SECRET; b=2"}))
    assert "Refused" in engine["fallbackLog"][0]["error"]
    assert "SECRET" not in json.dumps(engine) + server.text("/sessions/s1")


def slowly(chunks, seconds):
    for chunk in chunks:
        time.sleep(seconds)
        yield chunk


def test_a_summary_may_take_long_while_its_text_flows(server, provider, monkeypatch):
    monkeypatch.setattr("ctxweb.worker.calls.SECONDS", 1)
    provider.on_summary = lambda call: Answer(slowly(completion(call, SUMMARY).chunks, 0.2))
    assert compacted(server, server.agent("messages"))["lastRoute"] == f"test/{MODEL}"


def stalling(call):
    yield from completion(call, SUMMARY, prompt=5_000).chunks[:-3]
    yield from slowly(repeat(b": busy\n\n" + event({"type": "ping"})), 0.05)


@pytest.mark.parametrize(("protocol", "dollars"), [("messages", 0.01), ("chat", 0)])
def test_a_call_that_only_pings_is_given_up_and_still_counted(
    server, provider, monkeypatch, protocol, dollars
):
    monkeypatch.setattr("ctxweb.worker.calls.SECONDS", 0.5)
    models = {MODEL: {"contextWindow": 20_000, "price": {"input": 2, "output": 0}}}
    server.configure("providers", test={"baseUrl": provider.url, "models": models})
    provider.on_summary = lambda call: Answer(stalling(call))
    assert "timed out" in compacted(server, server.agent(protocol))["fallbackLog"][0]["error"]
    total = server.get("/api/usage").json()["total"]
    assert (total["summaryCost"], total["unreportedCalls"]) == (dollars, 1)


def test_a_call_that_a_shutdown_ends_is_counted(server, provider):
    provider.on_summary = lambda call: Answer(stalling(call))
    with InThread() as second:
        agent = second.agent("messages")
        for _ in range(6):
            agent.step()
        second.compact()
        until(lambda: provider.summaries)
    assert Session.objects.get().unreported == 1


def test_geminis_wait_is_kept(server, provider):
    wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "590.5s"}
    error = {"message": "Resource exhausted", "details": [{"violations": []}, wait]}
    provider.on_summary = lambda call: as_json([{"error": error}], 429)
    compacted(server, server.agent("gemini"))
    latest = compacted(server, steps=0)["fallbackLog"][-1]["error"]
    assert len(provider.summaries) == 1 and "asked not to be called" in latest


def test_chunks_stay_below_a_models_higher_rates(server, provider, other):
    provider.window = other.window = 1_000_000
    server.configure("rich_indexing", models=[route("claude-haiku-5-5")])  # dearer above 100,000
    agent = server.agent()
    for number in range(130):
        agent.history.append({"said": source_file(number, 4_000), "calls": [], "signature": None})
        agent.history.append({"user": "Go on."})
    server.configure("rich_indexing", tiers=[{"ratio": 0.9, "retainRatio": 0.001, "law": "gentle"}])
    assert compacted(server, agent, steps=1)["lastRoute"] == "other/claude-haiku-5-5"
    sizes = [call.size for call in other.summaries]
    assert max(sizes) < 100_000 < sum(sizes)
