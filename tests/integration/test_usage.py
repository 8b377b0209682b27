"""What a scripted provider reports, against sums worked out by hand."""

import json

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from ctxweb.store import retention, sessions
from tests.support.agent import HTTP, KEY
from tests.support.climbing import climb, compacted
from tests.support.provider import MODEL, SUMMARY, Answer, as_json, completion, event, failure
from tests.support.reading import read

PRICE = {"input": 2, "output": 10, "cacheRead": 0.2, "cacheWrite": 2.5}


def set_price(server, provider, price=PRICE, **more):
    models = {MODEL: {"contextWindow": 20_000} | ({"price": price} if price else {})}
    server.configure("providers", test={"baseUrl": provider.url, "models": models, **more})


def total(server, **query):
    return server.get("/api/usage", **query).json()["total"]


def dollars(millionths):
    return pytest.approx(millionths / 1e6)


def without_usage(call):
    chunks = [{"delta": {"content": "Noted."}}, {"delta": {}, "finish_reason": "stop"}]
    return Answer([*(event({"choices": [chunk]}) for chunk in chunks), b"data: [DONE]\n\n"])


def reporting(usage, **more):
    """A whole answer of the Messages protocol."""
    content = [{"type": "text", "text": "Noted."}]
    return as_json({"content": content, "stop_reason": "end_turn", "usage": usage, **more})


@pytest.mark.parametrize("stream", [True, False])
def test_steps_a_retry_and_a_summary_add_up(server, provider, protocol, stream):
    set_price(server, provider)
    figures = iter([(3_000, 0), (3_000, 3_000), *((3_000 + 500 * n, 3_000) for n in range(1, 6))])
    provider.on_step = lambda call: completion(call, "Noted.", *next(figures))
    provider.on_summary = lambda call: completion(call, SUMMARY, 4_000, 1_000)
    agent = server.agent(protocol, headers={"x-ctxweb-workspace": "/work/app"})
    agent.options["stream"] = stream
    agent.send()
    compacted(server, agent)

    # 7 calls: 28,500 in, of which 18,000 were read, and 49 out. The summary: 4,000, 1,000, 7.
    steps, summary = 10_500 * 2 + 18_000 * 0.2 + 49 * 10, 3_000 * 2 + 1_000 * 0.2 + 7 * 10
    for by, key in (("workspace", "/work/app"), ("model", MODEL), ("agent", "other"), ("day", "")):
        [row] = server.get("/api/usage", by=by).json()["rows"]
        assert row["key"] == key or by == "day"
        assert (row["steps"], row["calls"], row["partial"]) == (6, 8, False)
        assert (row["promptTokens"], row["cacheReadTokens"]) == (32_500, 19_000)
        assert (row["cacheWriteTokens"], row["outputTokens"]) == (0, 56)
        assert (row["cost"], row["summaryCost"]) == (dollars(steps + summary), dollars(summary))
    own = server.state()["usage"]
    assert (own["cost"], own["saved"]) == pytest.approx((row["cost"], row["saved"]))


def test_what_is_saved_is_what_the_sessions_save(server, provider):
    set_price(server, provider)
    climb(server, server.agent(), 22)
    own, row = server.state()["usage"], total(server)
    assert row["saved"] == pytest.approx(own["saved"]) and row["saved"] > 0
    assert row["savedTokens"] == own["savedTokens"] > 0


def test_an_hours_cache_write_costs_twice_the_input(server, provider):
    set_price(server, provider)
    usage = {"input_tokens": 100, "cache_creation_input_tokens": 1_000, "output_tokens": 10}
    split = {"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 600}
    provider.on_step = lambda call: reporting(usage | {"cache_creation": split})
    agent = server.agent("messages")
    agent.step()
    first = 100 * 2 + 400 * 2.5 + 600 * 4 + 10 * 10
    assert total(server)["cost"] == dollars(first)

    provider.on_step = lambda call: reporting(usage)  # only the request tells
    body = json.dumps(agent.body()).replace('"ephemeral"', '"ephemeral", "ttl": "1h"')
    agent.post(body.encode())
    assert total(server)["cost"] == dollars(first + 100 * 2 + 1_000 * 4 + 10 * 10)


def test_openais_twelve_hours_cost_two_and_a_half_times_the_input(server, provider):
    usage = {"input_tokens": 1_000, "input_tokens_details": {"cache_write_tokens": 1_000}}
    provider.on_step = lambda call: as_json({"status": "completed", "usage": usage})
    agent = server.agent("responses")
    agent.options |= {"model": "gpt-6.1-sol", "prompt_cache_options": {"ttl": "12h"}}
    agent.send()
    assert total(server)["cost"] == dollars(1_000 * 2 * 2.5)


def test_a_caches_clock_starts_with_the_request(server, provider):
    arrivals = []
    provider.on_step = lambda call: arrivals.append(timezone.now())
    server.agent("messages").send()
    session = sessions.find("s1")
    assert session.trace["sent_at"] == session.active_at.timestamp() < arrivals[0].timestamp()


def test_a_request_for_a_compaction_is_billed_and_is_no_step(server, provider):
    set_price(server, provider)
    agent = server.agent("messages")
    agent.step()
    before = total(server)["cost"]
    rounds = [{"type": "compaction", "input_tokens": 5_000, "output_tokens": 300}]
    provider.on_step = lambda call: reporting({"input_tokens": 0, "iterations": rounds})
    agent.post(agent.body() | {"compaction": {"type": "summarize"}})

    row = total(server)
    assert (row["steps"], row["calls"], server.state()["steps"]) == (1, 2, 1)
    assert row["cost"] - before == dollars(5_000 * 2 + 300 * 10)


def test_every_round_of_a_server_tool_is_billed_and_the_last_fills_the_window(server, provider):
    set_price(server, provider)
    rounds = [
        {"type": "compaction", "input_tokens": 5_000, "output_tokens": 300},
        {"type": "message", "input_tokens": 1_000, "output_tokens": 20},
        {"type": "message", "input_tokens": 200, "cache_read_input_tokens": 1_000},
    ]
    usage = {"input_tokens": 1_200, "cache_read_input_tokens": 1_000, "output_tokens": 50}
    provider.on_step = lambda call: reporting(usage | {"iterations": rounds})
    server.agent("messages").send()

    row = total(server)
    assert (row["promptTokens"], row["outputTokens"]) == (7_200, 350)
    assert row["cost"] == dollars(6_200 * 2 + 1_000 * 0.2 + 350 * 10)
    assert server.state()["tokens"] == 1_200


@pytest.mark.parametrize(
    ("protocol", "model", "old", "new", "millionths"),
    [
        ("messages", "claude-opus-5-6", '"input_tokens"', '"speed": "fast"', 8_000 + 7 * 40),
        ("chat", "gpt-5.4", '"usage"', '"service_tier": "priority"', 5_000 + 7 * 30),
        ("responses", "gpt-5.4", '"usage"', '"service_tier": "flex"', 1_250 + 7 * 7.5),
        ("responses", "gpt-5.4", '"usage"', '"service_tier": "default"', 2_500 + 7 * 15),
    ],
)
def test_a_tier_has_its_own_rates(server, provider, protocol, model, old, new, millionths):
    def answer(call):
        whole = b"".join(completion(call, prompt=1_000).chunks).decode()
        return Answer([whole.replace(old, f"{new}, {old}").encode()])

    provider.on_step = answer
    agent = server.agent(protocol)
    agent.options["model"] = model
    agent.send()
    assert (total(server)["cost"], total(server)["partial"]) == (dollars(millionths), False)


def test_a_tier_whose_rates_are_unknown_is_partial(server, provider):
    set_price(server, provider)
    provider.on_step = lambda call: reporting({"input_tokens": 1_000, "speed": "fast"})
    server.agent("messages").send()
    assert (total(server)["approximateCalls"], server.state()["usage"]["partial"]) == (1, True)
    assert "priced at the standard rates" in server.text("/usage")


def test_a_local_model_is_free_whatever_it_is_called(server, provider):
    set_price(server, provider, price=None, local=True)
    agent = server.agent()
    agent.options["model"] = "deepseek-v3.2"
    agent.send()
    assert (total(server)["cost"], total(server)["partial"]) == (0, False)


def test_a_subscriptions_money_is_said_to_be_no_bill(server, provider):
    set_price(server, provider)
    server.agent("messages", headers={"authorization": "Bearer sk-ant-oat01-made-up"}).send()
    assert total(server)["subscriptionCalls"] == 1
    for page in ("/usage", "/", "/sessions/s1"):
        assert "not a bill" in server.text(page)


@pytest.mark.parametrize("kind", ["auxiliary", "compaction"])
@pytest.mark.parametrize("comes_first", [True, False])
def test_side_calls_and_own_compactions_are_billed(server, provider, kind, comes_first):
    set_price(server, provider)
    provider.on_step = lambda call: completion(call, prompt=1_000)
    agent = server.agent("messages", headers={"x-claude-code-session-id": "thread"})
    calls = [agent.send, lambda: agent.post(x_claude_code_request_class=kind)]
    for call in reversed(calls) if comes_first else calls:
        call()
    agent.post(path="/count_tokens")  # which is free

    row = total(server)
    assert (row["steps"], row["calls"], row["cost"]) == (1, 2, dollars(2 * 2_070))
    assert server.state()["usage"]["cost"] == dollars(2_070 if comes_first else 2 * 2_070)


def test_a_history_that_the_provider_keeps_is_billed(server, provider):
    set_price(server, provider)
    provider.on_step = lambda call: completion(call, prompt=1_000)
    agent = server.agent("responses")
    agent.post(agent.body() | {"conversation": "conv_1"})
    assert (total(server)["steps"], total(server)["cost"]) == (1, dollars(2_070))


def test_a_request_that_was_not_read_makes_the_sum_partial(server, provider):
    provider.on_step = without_usage
    server.agent().post(b"[]")
    assert (total(server)["unreportedCalls"], total(server)["partial"]) == (1, True)


def test_streams_without_usage_are_not_taken_for_a_missing_price_or_for_free(server, provider):
    set_price(server, provider)
    provider.on_step, agent = without_usage, server.agent()
    for _ in range(6):
        agent.step()
    assert (total(server)["cost"], total(server)["steps"]) == (None, 6)
    for page in ("/usage", "/", "/sessions/s1"):
        assert "No price" not in server.text(page)

    provider.on_step = lambda call: completion(call, prompt=5_000)
    agent.step()
    assert (total(server)["unreportedCalls"], total(server)["partial"]) == (6, True)
    for page in ("/usage", "/", "/sessions/s1"):
        assert "at least $0.01" in server.text(page)
    assert "did not report the full usage of 6 calls" in server.text("/sessions/s1")


def test_a_stream_that_ends_early_is_billed_for_its_prompt_and_partial(server, provider):
    set_price(server, provider)
    provider.on_step = lambda call: Answer(completion(call, prompt=1_000).chunks[:-2])
    server.agent("messages").send()
    assert (total(server)["promptTokens"], total(server)["partial"]) == (1_000, True)


def test_a_missing_price_is_offered_and_then_covers_the_past(server, provider):
    provider.on_step = lambda call: completion(call, prompt=1_000, cached=500)
    priced, unpriced = server.agent(), server.agent()
    priced.options["model"] = "gpt-5.4"
    priced.send()
    for _ in range(2):
        unpriced.add_step("Short.")
        unpriced.send()
    assert "No price was known for 2 calls" in server.text("/sessions/s1")
    assert "at least" in server.text("/")
    assert (total(server)["unpricedCalls"], total(server)["partial"]) == (2, True)

    [button] = read(server.get("/usage")).named("set-price")
    refused = HTTP.post(server.url + button["hx-get"], data={"input": "2", "output": "cheap"})
    assert [field["id"] for field in read(refused, 422).named("error")] == ["price-output-error"]
    assert HTTP.post(server.url + button["hx-get"], data=PRICE | {"input": "$2"}).status_code == 204

    saved = server.get("/api/settings").json()["settings"]["providers"]["test"]
    assert (saved["baseUrl"], saved["models"]) == (provider.url, {MODEL: {"price": PRICE}})
    expected = dollars(1_250 + 125 + 105 + 2 * (1_000 + 100 + 70))
    [day] = server.get("/api/usage").json()["rows"]
    assert (day["cost"], day["partial"], total(server)["cost"]) == (expected, False, expected)


def test_a_late_price_outlasts_a_change_and_a_rename(server, provider):
    provider.on_step = lambda call: completion(call, prompt=1_000)
    server.agent().send()
    set_price(server, provider)
    assert total(server)["cost"] == dollars(2_070)

    set_price(server, provider, PRICE | {"input": 20})
    assert total(server)["cost"] == dollars(2_070)

    set_price(server, provider, price=None)
    server.agent(session="s2").send()
    assert (total(server)["cost"], total(server)["unpricedCalls"]) == (dollars(2_070), 1)

    set_price(server, provider, PRICE | {"input": 4})
    saved = server.get("/api/settings").json()
    saved["settings"]["providers"] = {"renamed": saved["settings"]["providers"]["test"]}
    assert HTTP.put(f"{server.url}/api/settings", json=saved).status_code == 200
    assert (total(server)["cost"], total(server)["partial"]) == (dollars(2_070 + 4_070), False)


def test_the_price_dialog_saves_only_over_what_it_has_shown(server, provider):
    server.agent().send()
    url = server.url + read(server.get("/usage")).named("set-price")[0]["hx-get"]

    def save(page):
        fields = {each["name"]: each["value"] for each in page.tags("input")}
        return HTTP.post(url, data=fields | {"input": "7", "output": "70"})

    def price():
        providers = server.get("/api/settings").json()["settings"]["providers"]
        return providers["test"]["models"][MODEL]["price"]

    opened = read(HTTP.get(url))
    set_price(server, provider)
    refused = read(save(opened), 409)
    assert "Input $2 · Output $10" in refused.texts("price-conflict")[0] and price() == PRICE

    server.configure("context_window_reminder", everySteps=3)  # which is no conflict
    assert save(refused).status_code == 204 and price() == {"input": 7, "output": 70}


def test_a_session_whose_requests_fail_says_why_until_one_passes(server, provider):
    provider.on_step = lambda call: failure(401, f"Incorrect API key provided: {KEY}")
    agent = server.agent()
    for _ in range(3):
        assert agent.post().status_code == 401

    words = "HTTP 401: Incorrect API key provided: [key]"
    assert server.state()["error"] == words
    assert f"3 requests in a row failed. {words}" in server.text("/sessions/s1")
    assert f"Request failed {words}" in server.text("/")
    row = total(server)
    assert (row["steps"], row["failedCalls"], row["partial"]) == (0, 3, False)

    provider.on_step = lambda call: None
    agent.send()
    assert (server.state()["error"], total(server)["steps"]) == (None, 1)


def test_a_provider_that_is_down_is_a_sessions_error(server, provider):
    provider.on_step = lambda call: Answer([None])
    assert server.agent().post().status_code == 502
    assert server.state()["error"]


def test_a_ready_checkpoint_shows_the_sizes_that_it_applies_with(server, provider, caplog):
    agent = server.agent()
    agent.system = "Follow the conventions of the repository that you work in. " * 250
    agent.tools += [f"tool_{number}" for number in range(40)]
    server.configure("rich_indexing", tiers=[{"ratio": 0.9, "retainRatio": 0.1, "law": "gentle"}])
    climb(server, agent, 14)
    agent.send()
    before = provider.steps[-1].size
    server.compact()
    ready = server.settled()["engine"]["pending"]
    agent.add_step("Short.")
    agent.send()

    assert provider.steps[-1].checkpoint
    assert ready["tokensBefore"] == pytest.approx(before, rel=0.02)
    assert ready["tokensAfter"] == pytest.approx(provider.steps[-1].size, rel=0.1)
    assert f"{ready['tokensBefore']} -> {ready['tokensAfter']} tokens" in caplog.text


def test_what_was_spent_outlasts_its_session(server, provider):
    server.agent().send()
    before = total(server)
    retention.delete(sessions.find("s1"))
    assert total(server) == before and before["steps"] == 1


def test_prometheus_gets_the_totals_and_this_process_s_counts(server, provider):
    set_price(server, provider)
    provider.on_step = lambda call: completion(call, prompt=2_000)
    agent = server.agent()
    for _ in range(5):
        agent.step()

    families = text_string_to_metric_families(server.get("/metrics").text)
    samples = {each.name: each for family in families for each in family.samples}
    cost = samples["ctxweb_cost_dollars_total"]
    assert cost.labels == {"provider": "test", "model": MODEL, "agent": "other"}
    assert cost.value == dollars(5 * 4_070)
    expected = {"steps_total": 5, "prompt_tokens_total": 10_000, "sessions": 1}
    expected |= {"history_cache_hits_total": 2, "history_cache_misses_total": 0}
    expected |= {"preparation_seconds_count": 5}
    assert {name: samples[f"ctxweb_{name}"].value for name in expected} == expected
    assert samples["ctxweb_requests_total"].labels == {"provider": "test", "outcome": "200"}


def test_metrics_are_guarded_as_the_api_is(server, settings):
    url = f"{server.url}/metrics"
    assert HTTP.get(url, headers={"origin": "https://example.com"}).status_code == 403
    settings.CTXWEB_TOKEN = "made-up"
    assert HTTP.get(url).status_code == 401
    assert HTTP.get(url, headers={"x-ctxweb-token": "made-up"}).status_code == 200
