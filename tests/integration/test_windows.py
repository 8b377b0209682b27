"""Finding out a model's window, and how full it is."""

import pytest

from tests.support.agent import KEY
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
    server.configure("providers", test={"baseUrl": provider.url, "private": True})
    agent = server.agent()
    agent.options["model"] = "gpt-4o"  # a private server may give it any size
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
