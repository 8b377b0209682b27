"""Finding out a model's window, and how full it is."""

import json

import pytest

from tests.support.agent import KEY, source_file
from tests.support.climbing import climb
from tests.support.documents import pdf
from tests.support.lookalikes import ClaudeCode, Codex, Dsh, Opencode, Pi
from tests.support.provider import MODEL, Answer, as_json, completion, failure
from tests.support.servers import until

SERVERS = {
    "anthropic": {"/v1/models": {"data": [{"id": MODEL, "max_input_tokens": 30_000}]}},
    "deepseek": {"/v1/models": {"data": [{"id": MODEL, "context_window": 30_000}]}},
    "openrouter": {"/v1/models": {"data": [{"id": MODEL, "context_length": 30_000}]}},
    "vllm": {"/v1/models": {"data": [{"id": MODEL, "max_model_len": 30_000}]}},
    "llama.cpp": {
        "/v1/models": {"data": [{"id": "a.gguf", "owned_by": "llamacpp"}]},
        "/props": {"default_generation_settings": {"n_ctx": 30_000}},
    },
    "llama.cpp's router": {
        "/v1/models": {"data": [{"id": name, "owned_by": "llamacpp"} for name in (MODEL, "idle")]},
        "/props": {"role": "router", "default_generation_settings": {"n_ctx": 0}},
        f"/props?model={MODEL}": {"default_generation_settings": {"n_ctx": 30_000}},
    },
    "ollama, with models from elsewhere only": {
        "/v1/models": {"data": [{"id": "hf.co/someone/coder:Q4_K_M", "owned_by": "someone"}]},
        "/api/ps": {"models": [{"name": f"{MODEL.upper()}:latest", "context_length": 30_000}]},
    },
    "ollama": {
        "/v1/models": {"data": [{"id": f"{MODEL}:latest", "owned_by": "library"}]},
        "/api/ps": {"models": [{"name": f"{MODEL}:latest", "context_length": 30_000}]},
    },
}


@pytest.mark.parametrize("kind", SERVERS)
def test_the_window_comes_from_the_model_list(server, provider, kind):
    provider.on_other = lambda call: as_json(SERVERS[kind][call.path])
    agent = server.agent("messages")
    for _ in range(3):
        agent.step()

    assert until(lambda: server.state()["window"]) == 30_000
    assert server.state()["room"] == (29_000 if kind == "vllm" else 30_000)
    asked = [call for call in provider.calls if call.method == "GET"]
    assert [call.path for call in asked] == list(SERVERS[kind])
    assert KEY in asked[0].headers["authorization"]


def test_settings_outrank_an_overflow_which_outranks_the_list(server, provider):
    provider.on_other = lambda call: as_json({"data": [{"id": MODEL, "context_window": 900_000}]})
    agent = server.agent()
    agent.step()
    assert until(lambda: server.state()["window"]) == 900_000
    for _ in range(45):
        agent.add_step()
    agent.send()
    assert server.state()["window"] == 20_000

    models = {MODEL: {"contextWindow": 15_000}}
    server.configure("providers", test={"baseUrl": provider.url, "models": models})
    assert server.state()["window"] == 15_000


def test_a_window_in_the_settings_needs_no_call(server, provider):
    models = {MODEL: {"contextWindow": 15_000}}
    server.configure("providers", test={"baseUrl": provider.url, "models": models})
    server.agent().send()
    assert server.state()["window"] == 15_000 and len(provider.calls) == 1


@pytest.mark.parametrize(
    "listing",
    [
        failure(401, "No"),
        Answer([b"<html>"]),
        Answer([b'{"data": [', None]),
        as_json({"data": [3, {"id": 4}, {"id": "gpt-4o", "context_window": "large"}]}),
    ],
)
def test_the_catalog_stands_in_for_a_list_that_is_of_no_use(server, provider, listing):
    provider.on_other = lambda call: listing
    agent = server.agent()
    agent.options["model"] = "gpt-4o"
    agent.send()
    assert until(lambda: server.state()["window"]) == 128_000


def test_while_the_window_is_unknown_there_are_no_tiers_and_the_dashboard_asks(server, provider):
    provider.lists_window = False
    server.configure("providers", test={"baseUrl": provider.url, "local": True})
    agent = server.agent()
    agent.options["model"] = "gpt-4o"  # a local server may give it any size
    for _ in range(25):
        agent.step()

    assert server.state()["window"] is None and provider.summaries == []
    assert "Context window:" not in provider.steps[-1].text
    assert "Window Unknown" in server.text("/sessions/s1")


@pytest.mark.parametrize("reported", [None, 0, 1, -5, 10**30, 10**9, "many"])
def test_usage_that_is_missing_or_absurd_is_not_believed(server, provider, reported):
    usage = {} if reported is None else {"usage": {"prompt_tokens": reported}}
    provider.on_step = lambda call: as_json({"choices": [{"finish_reason": "stop"}], **usage})
    agent = server.agent()
    for _ in range(14):
        agent.step()

    state = server.settled()
    assert state["tierPointer"] == 0 and state["usage"]["promptTokens"] < 10_000
    assert len(provider.summaries) == 1


def test_a_tokenizer_that_counts_double_sets_the_scale(server, provider, protocol):
    provider.on_step = lambda call: completion(call, prompt=2 * call.size)
    agent = server.agent(protocol)
    for _ in range(8):  # a fifth of the window by the own count
        agent.step()
    state = server.settled()
    assert state["tokens"] > 6_000 and state["tierPointer"] == 0


def test_silent_truncation_is_noticed_and_shown(server, provider):
    provider.lists_window = False
    provider.on_step = lambda call: completion(call, prompt=min(call.size, 4_096))
    agent = server.agent()
    for _ in range(6):
        agent.step()
    assert "Ollama" not in server.text("/sessions/s1")
    for _ in range(14):
        agent.step()
    until(lambda: "dropping old messages" in server.text("/sessions/s1"))
    assert server.state()["tokens"] > 7_000


def test_a_local_server_that_drops_a_little_is_noticed_too(server, provider):
    server.configure("providers", test={"baseUrl": provider.url, "local": True})
    provider.on_step = lambda call: completion(call, prompt=min(call.size, 4_096))
    agent = server.agent()
    climb(server, agent, 7)
    assert server.state()["notices"] == []
    climb(server, agent, 3)  # it has dropped a fifth
    [notice] = server.state()["notices"]
    assert "dropping old messages" in notice and server.state()["tokens"] > 5_000


def test_a_local_model_is_asked_about_again_once_it_is_loaded(server, provider, monkeypatch):
    monkeypatch.setattr("ctxweb.proxy.discovery.LOCAL_PAUSES", (0, 0))
    server.configure("providers", test={"baseUrl": provider.url, "local": True})
    answers, agent = dict(SERVERS["ollama"]), server.agent()
    provider.on_other = lambda call: as_json(answers[call.path])
    for size, known in ((None, None), (30_000, 30_000), (None, 30_000), (8_000, 8_000)):
        loaded = [{"name": f"{MODEL}:latest", "context_length": size}] if size else []
        answers["/api/ps"], asked = {"models": loaded}, len(provider.calls)
        agent.send()
        until(lambda: len(provider.calls) == asked + 3 and server.state()["window"] == known)  # noqa: B023


@pytest.mark.parametrize(
    ("agent", "model", "headers", "window", "room"),
    [
        (Codex, "gpt-6.3-astra", {}, 272_000, 229_500),
        (Codex, "gpt-6.3-astra", {"x-ctxweb-agent-window": "900000"}, 900_000, 794_000),
        (Codex, "gpt-6.3-astra", {"x-ctxweb-agent-window": "0"}, 1_050_000, 1_050_000),
        (ClaudeCode, "claude-opus-5-6", {}, 1_000_000, 951_000),
        (ClaudeCode, "claude-sonnet-4-6", {}, 200_000, 156_563),
        (ClaudeCode, "claude-sonnet-4-6", {"anthropic-beta": "context-1m"}, 1_000_000, 951_000),
        (Opencode, MODEL, {}, 1_050_000, 1_002_000),
        (Pi, MODEL, {}, 1_050_000, 1_017_616),
        (Dsh, MODEL, {}, 1_050_000, 1_050_000),
    ],
)
def test_the_ladder_ends_where_the_agent_would_compact_by_itself(
    server, provider, agent, model, headers, window, room
):
    listing = {"data": [{"id": model, "context_window": 1_050_000}]}
    provider.on_other = lambda call: as_json(listing)
    agent = agent(server, "s1")
    agent.options["model"] = model
    agent.headers |= headers
    agent.send()

    assert (server.settled()["window"], server.state()["room"]) == (window, room)
    assert ("would compact by itself" in server.text("/sessions/s1")) == (room < window)
    assert "x-ctxweb-agent-window" not in provider.steps[0].headers


def test_what_the_provider_clears_itself_is_no_truncation(server, provider):
    def clearing(call):
        whole = json.loads(b"".join(completion(call, prompt=900).chunks))
        cleared = {"type": "clear_tool_uses_20250919", "cleared_input_tokens": call.size - 900}
        return as_json(whole | {"context_management": {"applied_edits": [cleared]}})

    agent = server.agent("messages")
    agent.options["stream"] = False
    climb(server, agent, 3)
    before, provider.on_step = server.state()["usage"]["promptTokens"], clearing
    climb(server, agent, 5)
    state = server.state()
    assert state["notices"] == [] and state["usage"]["promptTokens"] == before + 5 * 900


@pytest.mark.parametrize("kind", ["compaction", "compact_20260112"])
def test_nor_is_the_providers_own_compaction(server, provider, kind):
    provider.on_step = lambda call: completion(call, prompt=min(call.size, 900))
    agent = server.agent("responses" if kind == "compaction" else "messages")
    edits = [{"type": kind}]
    agent.options["context_management"] = edits if kind == "compaction" else {"edits": edits}
    climb(server, agent, 8)
    assert (server.state()["notices"], server.state()["tokens"]) == ([], 900)


@pytest.mark.parametrize("source", [{"type": "file", "file_id": "a"}, {"data": pdf(1)}])
def test_a_document_that_was_miscounted_does_not_scale_later_text(server, provider, source):
    provider.window = 100_000
    provider.on_step = lambda call: completion(call, prompt=call.size + 25_000)
    agent = server.agent("messages")
    agent.add_step([{"type": "document", "source": source}])
    long_result = source_file(1, 120_000)  # 30,000 tokens, and too many if they were tripled
    agent.step(long_result)
    agent.send()
    assert provider.calls[-1].body["messages"][-1]["content"][0]["content"] == long_result


def test_a_colon_in_each_name_does_not_make_a_proxy_a_local_server(server, provider):
    listing = as_json({"data": [{"id": "team:gpt-4o"}]})
    provider.on_other = lambda call: listing if call.path == "/v1/models" else failure(404, "No")
    agent = server.agent()
    agent.options["model"] = "gpt-4o"
    agent.send()
    assert until(lambda: server.state()["window"]) == 128_000
