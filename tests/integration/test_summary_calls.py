"""ctxweb's own calls, as the vendors want them."""

import json

import pytest

from tests.support import rules
from tests.support.agent import MARKER, rewriting
from tests.support.climbing import compacted, route
from tests.support.provider import MODEL, as_json, failure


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
