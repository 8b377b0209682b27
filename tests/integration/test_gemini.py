"""What is particular to Gemini. The tests that take a `protocol` cover the rest."""

import json
import logging

import pytest

from ctxweb.core.config import Settings
from tests.support.agent import HTTP, KEY, rewriting
from tests.support.climbing import climb, climb_to_checkpoint, compacted, route
from tests.support.provider import MODEL, as_json, failure
from tests.support.servers import until

MODELS = f"/v1beta/models/{MODEL}"


def test_a_stream_as_a_json_array_passes_and_its_usage_is_read(server, provider):
    agent = server.agent("gemini")
    response = HTTP.post(f"{agent.base_url}{MODELS}:streamGenerateContent", json=agent.body())

    [call] = provider.steps
    assert response.content == call.answered and len(response.json()) == 3
    state = server.settled()
    assert (state["tokens"], state["usage"]["outputTokens"]) == (call.size, 7)


def test_a_step_is_priced_by_the_model_in_its_path(server):
    agent = server.agent("gemini")
    agent.options["model"] = "gemini-2.5-pro"
    agent.send()
    server.drain()

    assert server.sessions()[0]["model"] == "gemini-2.5-pro" and server.state()["usage"]["cost"] > 0


def test_the_tail_keeps_its_signatures_and_gains_no_ids(server, provider):
    agent = server.agent("gemini")
    folded = climb_to_checkpoint(server, agent, provider)

    steps = [each for each in folded.body["contents"] if each["role"] == "model"]
    sent = [each for each in agent.body()["contents"] if each["role"] == "model"][:-1]
    assert steps == sent[-len(steps) :] and "thoughtSignature" in steps[0]["parts"][0]
    assert '"id"' not in folded.text


@pytest.mark.parametrize("enveloped", [False, True])
def test_a_token_count_gets_the_checkpoint_and_is_no_step(server, provider, enveloped):
    agent = server.agent("gemini")
    folded = climb_to_checkpoint(server, agent, provider)
    steps, provider.on_other = server.state()["steps"], lambda call: as_json({"totalTokens": 9})

    whole = {"generateContentRequest": {"model": f"models/{MODEL}", **agent.body()}}
    body = whole if enveloped else {"contents": agent.body()["contents"]}
    response = HTTP.post(f"{agent.base_url}{MODELS}:countTokens", json=body)

    counted = provider.calls[-1]
    assert response.json() == {"totalTokens": 9} and counted.body.keys() == body.keys()
    assert (counted.checkpoint, server.settled()["steps"]) == (folded.checkpoint, steps)


def test_a_key_in_the_query_is_relayed_and_is_in_no_log_or_page(server, provider, caplog, capfd):
    caplog.set_level(logging.DEBUG, logger="ctxweb")
    agent = server.agent("gemini")
    agent.headers, plain = {}, agent.url
    agent.url = lambda more="": plain(f"?key={KEY}")
    provider.on_summary = lambda call: failure(400, f"The key in {call.path} is not valid.")
    climb(server, agent, 14)

    [listing] = [call for call in provider.calls if call.method == "GET"]
    assert listing.headers["x-goog-api-key"] == KEY
    assert provider.summaries and all(KEY in call.path for call in provider.summaries)
    assert server.state()["window"] == provider.window
    shown = json.dumps(server.state()) + server.text("/") + server.text("/sessions/s1")
    logged = "".join(each.getMessage() for each in caplog.records if "httpx" not in each.name)
    assert "not valid" in shown and KEY not in shown + logged + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    "path",
    ["/v1internal:loadCodeAssist", "/v1internal:generateContent"],
)
def test_a_google_login_is_refused_with_the_reason(server, provider, path):
    agent = server.agent("gemini")
    headers = {"authorization": "Bearer ya29.made-up"}
    response = HTTP.post(agent.base_url + path, json=agent.body(), headers=headers)

    assert (response.status_code, provider.calls) == (403, [])
    assert "Google's terms" in response.json()["error"]["message"]


def test_a_summary_model_beside_the_conversations_borrows_the_callers_key(server, provider):
    server.configure("rich_indexing", models=[{"provider": "test", "model": "lighter"}])
    climb_to_checkpoint(server, server.agent("gemini"), provider)

    assert [call.model for call in provider.summaries] == ["lighter"]
    assert KEY in provider.summaries[0].headers["authorization"]


def test_a_configured_key_goes_in_googles_header(server, provider, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "made-up-configured")
    server.configure("providers", gemini={"baseUrl": provider.url})
    server.agent("gemini", provider="gemini").send()

    listing = until(lambda: next((call for call in provider.calls if call.method == "GET"), None))
    assert listing.headers["x-goog-api-key"] == "made-up-configured"
    assert Settings().all_providers["gemini"].protocol == "gemini"


def test_on_vertex_no_text_is_added_beside_a_response(server, provider):
    def with_exit_codes(body):
        for each in body["contents"][2::4]:
            each["parts"][0]["functionResponse"]["response"]["exitCode"] = 0

    server.configure("context_window_reminder", everySteps=1)
    agent = server.agent("gemini", headers={"authorization": "Bearer ya29.made-up"})
    assert compacted(server, rewriting(agent, with_exit_codes))["fallbackLog"] == []

    assert provider.refusals == [] and len(provider.summaries) == 1
    assert provider.steps[-1].text.count("Context window:") == 5
    assert "functionResponse" in provider.summaries[0].body["contents"][-2]["parts"][0]


def test_a_botched_call_in_place_of_a_summary_falls_back_to_the_transcript(server, provider):
    botched = as_json({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})
    provider.on_summary = lambda call: "tools" in call.body and botched
    assert compacted(server, server.agent("gemini"))["lastRoute"] == f"test/{MODEL}"


@pytest.mark.parametrize(
    ("model", "level"), [("gemini-3.6-flash", "minimal"), ("gemini-3.8-flash", "low")]
)
def test_effort_none_is_the_least_level_that_the_model_takes(server, other, model, level):
    server.configure("providers", other={"baseUrl": other.url, "protocol": "gemini"})
    server.configure("rich_indexing", models=[route(model, "none")])
    assert compacted(server)["lastRoute"] == f"other/{model}" and other.refusals == []
    assert other.summaries[0].body["generationConfig"]["thinkingConfig"]["thinkingLevel"] == level
