"""A subscription's sign-in is relayed, and nothing more."""

import gzip
import json

import pytest
import zstandard

from ctxweb.store.models import Compaction
from tests.support.agent import HTTP
from tests.support.climbing import climb, climb_to_checkpoint, compacted, route
from tests.support.provider import MODEL, Answer
from tests.support.servers import until

CLAUDE = {"authorization": "Bearer sk-ant-oat01-made-up"}
CHATGPT = {"authorization": "Bearer made.up.token", "chatgpt-account-id": "account"}
LOGINS = {"messages": CLAUDE, "responses": CHATGPT}


@pytest.fixture
def server(server, provider):
    models = {MODEL: {"contextWindow": provider.window}}
    server.configure("providers", test={"baseUrl": provider.url, "models": models})
    return server


@pytest.mark.parametrize("protocol", LOGINS)
def test_the_tiers_fold_without_a_model_and_the_page_says_why(server, provider, protocol):
    server.configure("rich_indexing", models=[route("cheap", provider="test")])
    agent = server.agent(protocol, headers=LOGINS[protocol])
    for _ in range(2):
        folded = climb_to_checkpoint(server, agent, provider)

    assert provider.calls == provider.steps and "Mend the invoice parser." in folded.checkpoint
    assert server.state()["tierPointer"] == 1 and server.state()["engine"]["fallbackLog"] == []
    assert "signs in with a subscription" in server.text("/sessions/s1")


def test_an_overflow_needs_no_call_either(server, provider):
    agent = server.agent("messages", headers=CLAUDE)
    for _ in range(45):
        agent.add_step()
    agent.send()
    assert provider.calls == provider.steps and provider.steps[0].checkpoint


def test_a_route_with_a_key_of_its_own_writes_the_summary(server, provider, other):
    server.configure("rich_indexing", models=[route("first")])
    assert compacted(server, server.agent("messages", headers=CLAUDE))["lastRoute"] == "other/first"
    assert provider.summaries == [] and "sk-ant-oat" not in str(other.calls[0].headers)


@pytest.mark.parametrize("listed", [False, True])
def test_the_providers_api_key_is_spent_only_on_a_listed_route(
    server, provider, monkeypatch, listed
):
    monkeypatch.setenv("MY_KEY", "configured-key")
    server.configure("providers", test={"baseUrl": provider.url, "apiKeyEnv": "MY_KEY"})
    server.configure("rich_indexing", models=[route("cheap", provider="test")] * listed)
    compacted(server, server.agent("messages", headers=CLAUDE))
    sent = [call.headers["authorization"] for call in provider.summaries]
    assert sent == ["Bearer configured-key"] * listed


def test_a_sign_in_is_no_key_for_a_route_either(server, other, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-ant-oat01-made-up")
    server.configure("providers", other={"baseUrl": other.url, "apiKeyEnv": "MY_KEY"})
    server.configure("rich_indexing", models=[route("first")])
    assert "subscription" in compacted(server)["fallbackLog"][0]["error"] and other.calls == []


def test_a_job_that_waited_for_a_key_ends_once_the_agent_signs_in(server, provider, other):
    agent = server.agent("messages")
    climb(server, agent, 6)
    server.configure("providers", test={"baseUrl": other.url})
    server.compact()
    until(lambda: Compaction.objects.filter(needs_key=True).exists())

    agent.headers = CLAUDE
    climb(server, agent, 2)
    assert other.steps[-1].checkpoint and other.calls == other.steps


@pytest.mark.parametrize("encoding", ["identity", "gzip", "zstd"])
def test_the_window_comes_from_the_list_that_the_agent_fetches(server, provider, encoding):
    server.configure("providers", test={"baseUrl": provider.url})
    listed = json.dumps({"models": [{"slug": MODEL, "context_window": 128_000}]}).encode()
    packed = {"identity": bytes, "gzip": gzip.compress, "zstd": zstandard.compress}[encoding](
        listed
    )
    provider.on_other = lambda call: Answer([packed], headers={"content-encoding": encoding})
    headers = CHATGPT | {"originator": "codex_exec"}

    with HTTP.stream("GET", f"{server.url}/p/test/models?client_version=1", headers=headers) as got:
        assert b"".join(got.iter_raw()) == packed
    server.agent("responses", headers=headers).send()

    assert (server.state()["window"], server.state()["room"]) == (128_000, 108_000)
    assert [call.method for call in provider.calls] == ["GET", "POST"]


def test_without_a_list_the_catalog_stands_in(server, provider):
    agent = server.agent("messages", headers=CLAUDE)
    agent.options["model"] = "claude-haiku-4-5"
    agent.send()
    assert until(lambda: server.state()["window"]) == 200_000 and provider.calls == provider.steps


def test_for_a_model_that_no_catalog_knows_the_agents_own_window_does(server, provider):
    agent = server.agent("responses", headers=CHATGPT | {"originator": "codex_exec"})
    agent.options["model"] = "brand-new"
    agent.send()
    assert server.settled()["window"] == 272_000 and provider.calls == provider.steps
