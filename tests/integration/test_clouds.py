"""Each cloud's envelope, against a stand-in that refuses a wrong path, field or framing."""

import base64
import json
from contextlib import ExitStack

import pytest

from ctxweb.core import prices
from ctxweb.core.usage import Usage
from tests.support.agent import HTTP, source_file
from tests.support.climbing import cache_breaks, climb_to_checkpoint, compacted
from tests.support.clouds import BEARER, CLOUDS, FRAMES, CloudAgent, StandIn
from tests.support.provider import Answer, event, failure

ENVELOPES = ["vertex", "bedrock"]


@pytest.fixture
def on_cloud(server, provider):
    """Gives an agent and the stand-in that it reaches, as the provider `cloud`."""
    with ExitStack() as stack:

        def start(name, model=None, window=None):
            cloud = stack.enter_context(StandIn(name, provider.url))
            agent = CloudAgent(f"{server.url}/p/cloud/s/s1", name, model)
            models = {agent.options["model"]: {"contextWindow": window}} if window else {}
            server.configure("providers", cloud={"baseUrl": cloud.url, "models": models})
            stack.callback(lambda: cloud.refusals == provider.refusals == [] or pytest.fail())
            return agent, cloud

        yield start


@pytest.mark.parametrize("name", CLOUDS)
def test_a_conversation_is_folded_with_a_summary_from_the_cache(server, provider, on_cloud, name):
    agent, cloud = on_cloud(name, window=10_000)
    folded = climb_to_checkpoint(server, agent, provider)

    assert "Mend the invoice parser." in folded.checkpoint and "Reading its" in folded.checkpoint
    [summary] = provider.summaries
    assert summary.units[:3] == provider.steps[0].units[:3] and summary.model == cloud.cloud.model
    assert cache_breaks(provider.steps) == [len(provider.steps) - 1]


@pytest.mark.parametrize("name", ENVELOPES)
def test_another_model_of_the_cloud_summarises_with_the_callers_key(
    server, provider, on_cloud, name
):
    agent, _ = on_cloud(name)
    server.configure("rich_indexing", models=[{"provider": "cloud", "model": "claude-haiku-5-5"}])

    assert compacted(server, agent)["lastRoute"] == "cloud/claude-haiku-5-5"
    assert [call.model for call in provider.summaries] == ["claude-haiku-5-5"]


def test_a_configured_bedrock_key_writes_the_summaries(server, provider, on_cloud, monkeypatch):
    _, cloud = on_cloud("bedrock")
    monkeypatch.setenv("BEDROCK_KEY", BEARER["authorization"].split()[1])
    own = {"baseUrl": cloud.url, "protocol": "bedrock", "apiKeyEnv": "BEDROCK_KEY"}
    server.configure("providers", cloud=own)
    server.configure("rich_indexing", models=[{"provider": "cloud", "model": cloud.cloud.model}])

    assert compacted(server)["lastRoute"] == f"cloud/{cloud.cloud.model}"


def test_bedrocks_frames_pass_unchanged_and_their_usage_is_read(server, provider, on_cloud):
    agent, cloud = on_cloud("bedrock")
    response = agent.send()

    [call] = (each for each in cloud.calls if each.method == "POST")
    assert (response.headers["content-type"], response.content) == (FRAMES, call.answered)
    assert json.loads(call.raw) == agent.body()
    usage = server.settled()["usage"]
    assert (usage["promptTokens"], usage["outputTokens"]) == (provider.steps[0].size, 7)


@pytest.mark.parametrize("in_a_frame", [False, True])
def test_an_overflow_on_bedrock_is_mended_unseen(server, provider, on_cloud, in_a_frame):
    agent, _ = on_cloud("bedrock", window=20_000)
    for _ in range(4):
        agent.step()
    words = "Input is too long for requested model."
    refusal = Answer([event({"type": "error", "error": {"message": words}})])
    provider.on_step = lambda call: (
        None if call.checkpoint else refusal if in_a_frame else failure(400, words)
    )

    assert words.encode() not in agent.send().content and provider.steps[-1].checkpoint


def test_a_signed_request_is_refused_with_the_way_out(server, on_cloud):
    agent, cloud = on_cloud("bedrock")
    response = agent.post(authorization="AWS4-HMAC-SHA256 Credential=made-up, Signature=0")

    assert (response.status_code, cloud.calls) == (403, [])
    assert "Bedrock API key" in response.json()["message"]


@pytest.mark.parametrize("name", ENVELOPES)
def test_the_gate_holds_for_steps_and_token_counts(server, provider, on_cloud, name):
    agent, cloud = on_cloud(name)
    agent.step()
    server.drain()
    url = f"{server.url}/api/context-trim/selection?sessionId=s1"
    hidden = {"revision": HTTP.get(url).json()["revision"], "selections": {"tool:bash": False}}
    HTTP.put(url, json=hidden | {"forced": True}).raise_for_status()
    agent.step()
    url, body = agent.url(), agent.body()
    if name == "bedrock":
        url = url.replace("invoke-with-response-stream", "count-tokens")
        inside = base64.b64encode(json.dumps(body).encode()).decode()
        body = {"input": {"invokeModel": {"body": inside}}}
    else:
        url = f"{url.rpartition('/')[0]}/count-tokens:rawPredict"
        body["model"] = cloud.cloud.model
    HTTP.post(url, json=body, headers=agent.headers).raise_for_status()

    for sent in (provider.steps[-1].body, *cloud.counted):
        assert [tool["name"] for tool in sent["tools"]] == ["read", "edit"]
    assert len(cloud.counted) == 1 and server.sessions()[0]["steps"] == 2


@pytest.mark.parametrize(("limits", "stock_folds"), [("", False), ("alone=40000", True)])
def test_saved_compares_with_the_window_that_claude_code_has_alone(
    server, provider, on_cloud, limits, stock_folds
):
    """ctxweb has raised it. On its own, this one would compact at 7,000 tokens."""
    agent, _ = on_cloud("vertex", window=1_000_000)
    agent.headers |= {"user-agent": "claude-cli/2.1.358", "x-ctxweb-agent-limits": limits}
    for _ in range(6):
        agent.step(source_file(1, 12_000))

    assert (server.settled()["usage"]["saved"] != 0) == stock_folds
    assert not any(call.checkpoint or "x-ctxweb" in str(call.headers) for call in provider.steps)


@pytest.mark.parametrize(("name", "model"), [("azure", "gpt-5.5"), ("bedrock", "claude-opus-5-6")])
def test_a_deployment_has_the_price_and_window_of_the_model_that_answers(
    server, provider, on_cloud, name, model
):
    agent, cloud = on_cloud(name, model="harbour-eu")
    cloud.deployments["harbour-eu"] = model
    compacted(server, agent)

    state, usage = server.state(), server.get("/api/usage", by="model").json()
    calls = [Usage(call.size, output=7) for call in provider.steps + provider.summaries]
    assert (state["window"], state["engine"]["lastRoute"]) == (1_000_000, "cloud/harbour-eu")
    assert state["usage"]["cost"] == pytest.approx(sum(prices.cost_of("", model, c) for c in calls))
    assert [row["key"] for row in usage["rows"]] == ["harbour-eu"]


def test_a_deployment_that_tells_nothing_has_no_window_and_no_price(server, on_cloud):
    on_cloud("azure", model="harbour-eu")[0].send()

    state = server.settled()
    assert (state["window"], state["usage"]["cost"]) == (None, None)
