"""A request that does not fit is made to, unseen by the agent."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxweb.protocols import errors
from ctxweb.proxy import mending
from tests.support.agent import HTTP, source_file
from tests.support.overflows import LIMIT, SHAPES, said
from tests.support.provider import MODEL, Answer, as_json, completion, event, failure
from tests.support.servers import until


def grown(server, protocol="chat", steps=45):
    """An agent that comes with a history: 45 steps are a third more than the window."""
    agent = server.agent(protocol)
    for _ in range(steps):
        agent.add_step()
    return agent


@pytest.mark.parametrize("vendor", SHAPES)
def test_each_vendors_overflow_is_mended_and_teaches_the_window(server, provider, vendor):
    error, lesson = SHAPES[vendor]
    assert errors.overflow_in(400, error(25_000)) == lesson(25_000)
    provider.lists_window = False
    provider.overflow = lambda call: as_json(
        error(call.size), 500 if vendor == "llama.cpp" else 400
    )
    agent = grown(server)
    agent.options["max_tokens"] = 900

    response = agent.send()

    [accepted], state = provider.steps, server.state()
    assert accepted.checkpoint and response.content == accepted.answered
    assert state["window"] == LIMIT or vendor == "responses"
    assert state["window"] - state["room"] == 900 * lesson(25_000).counts_output
    assert state["lastCompaction"]["law"] == "maximum" and state["tierPointer"] == -1


@pytest.mark.parametrize("final", ["error", "response.failed"])
def test_an_overflow_inside_a_200_stream_is_mended_too(server, provider, protocol, final):
    def inside(call):
        error = SHAPES["openai"][0](call.size)
        failed = {"response": error} if final == "response.failed" else error
        return Answer([completion(call).chunks[0], event({"type": final, **error, **failed})])

    provider.lists_window, provider.overflow = False, inside
    response = grown(server, protocol, 60).send()
    assert response.content == provider.steps[0].answered and server.state()["window"] == LIMIT


def test_an_error_whose_body_comes_late_is_still_read(server, provider):
    def late(call):
        time.sleep(0.8)
        yield from as_json(SHAPES["anthropic"][0](call.size)).chunks

    provider.lists_window = False
    provider.overflow = lambda call: Answer(late(call), 400, {"content-type": "application/json"})
    grown(server, steps=40).send()
    assert provider.steps[0].checkpoint


def test_a_limit_that_is_never_stated_is_closed_in_on(server, provider):
    provider.lists_window = False
    provider.overflow = lambda call: as_json(SHAPES["responses"][0](call.size), 400)
    agent = grown(server, "responses", 110)
    for _ in range(60):
        agent.step()
    assert len(provider.overflows) <= 12 and server.state()["window"] < 1.5 * LIMIT


QUOTED = "x" * 2_000 + " maximum context length is 4096 tokens"


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (429, said("Request too large on tokens per min (TPM): Limit 30000, Requested 31000")),
        (429, said("prompt is too long: 9000 tokens > 8000 maximum for your rate limit")),
        (400, said("ThrottlingException: Too many tokens, please wait before trying again.")),
        (400, said(f"1 validation error, input: {QUOTED}")),
        (422, {"detail": [{"msg": "Field required", "input": QUOTED[2_000:]}]}),
    ],
)
def test_a_throttle_or_a_quotation_is_no_overflow(server, provider, status, error):
    provider.lists_window = False
    provider.on_step = lambda call: as_json(error, status)
    response = grown(server, steps=20).post()
    assert (response.status_code, response.json()) == (status, error)
    assert provider.summaries == [] and server.state()["window"] is None


def test_an_output_cap_that_counts_leaves_the_tiers_less_room(server, provider):
    def counting(call):
        cap = call.body["max_tokens"]
        message = f"maximum context length is {LIMIT} ({call.size} in the messages, {cap} in the"
        if call.size + cap > LIMIT:
            provider.overflows.append(call)
            return failure(400, f"{message} completion)")
        return None

    provider.on_step = counting
    agent = grown(server, steps=20)
    agent.options["max_tokens"] = 12_000
    for _ in range(40):
        agent.step()
    assert len(provider.overflows) == 1 and server.state()["room"] == 8_000


def test_an_output_cap_that_fills_the_window_alone_costs_no_history(server, provider):
    message = f"maximum context length is {LIMIT} tokens. You requested 32000 output tokens"
    provider.on_step = lambda call: failure(400, message)
    agent = grown(server, steps=8)
    agent.options["max_tokens"] = 32_000
    assert agent.post().json()["error"]["message"] == message
    state = server.settled()
    assert not state["lastCompaction"] and state["tokens"] < 6_000


@pytest.mark.parametrize(
    ("protocol", "window_is_known"),
    [("chat", True), ("messages", False), ("responses", True), ("gemini", False)],
)
def test_a_first_request_of_three_windows(server, provider, protocol, window_is_known):
    provider.lists_window = False
    if window_is_known:
        models = {MODEL: {"contextWindow": LIMIT}}
        server.configure("providers", test={"baseUrl": provider.url, "models": models})
    grown(server, protocol, 110).send()

    assert "Reading its modules." in provider.steps[0].checkpoint and provider.refusals == []
    assert len(provider.overflows) == (not window_is_known)


def test_one_result_larger_than_the_window_is_pruned_and_kept(server, provider, protocol):
    agent = server.agent(protocol)
    agent.step(f"{source_file(1, 100_000)}needle_in_the_middle\n{source_file(2, 100_000)}")
    agent.step()
    agent.send()

    assert "ctxweb pruned" in provider.steps[1].text and provider.overflows == []
    assert provider.steps[2].units[: len(provider.steps[1].units)] == provider.steps[1].units
    assert "parse_field_2_0" in server.text("/sessions/s1/conversation", q="needle_in_the_middle")


def test_a_history_of_40_mb_folds_to_a_small_prompt(server, provider, monkeypatch):
    monkeypatch.setattr(HTTP, "timeout", 600)
    monkeypatch.setattr(mending, "SUMMARY_WAIT_SECONDS", 600)
    agent, log = server.agent("messages"), source_file(0, 100_000)
    agent.step()
    for number in range(400):
        agent.add_step(f"run {number % 4}\n{log}")
    agent.add_step("All 400 runs have ended.")
    agent.step()
    agent.send()
    assert len(provider.steps) == 3 and provider.steps[-1].checkpoint
    assert len(provider.summaries) <= 10 and provider.refusals == []


def test_without_a_summary_in_time_the_checkpoint_is_made_without_a_model(
    server, provider, monkeypatch
):
    monkeypatch.setattr(mending, "SUMMARY_WAIT_SECONDS", 0.2)
    released = threading.Event()
    provider.on_summary = lambda call: released.wait(50) and None
    agent = grown(server, "messages")

    agent.step()

    checkpoint = provider.steps[0].checkpoint
    assert "Mend the invoice parser." in checkpoint and "## Steps Since the Summary" in checkpoint
    made = server.state()["lastCompaction"]
    assert made["route"] == "" and made["seconds"] >= 0
    released.set()
    server.drain()
    agent.step()
    agent.send()
    assert provider.refusals == []


def test_no_agent_waits_twice_for_one_stalled_summary(server, provider, monkeypatch):
    monkeypatch.setattr(mending, "SUMMARY_WAIT_SECONDS", 0.1)
    released = threading.Event()
    provider.on_summary = lambda call: released.wait(100) and None
    agent = grown(server)
    agent.step()

    monkeypatch.setattr(mending, "SUMMARY_WAIT_SECONDS", 600)  # and the agent gives up after 60
    for _ in range(45):
        agent.add_step()
    agent.step()
    released.set()
    assert provider.steps[-1].checkpoint != provider.steps[0].checkpoint


@pytest.mark.parametrize("session", ["s1", ""])
def test_what_fits_does_not_wait_with_a_request_that_does_not(
    server, provider, session, monkeypatch
):
    monkeypatch.setattr(mending, "SUMMARY_WAIT_SECONDS", 50)
    released = threading.Event()
    provider.on_summary = lambda call: released.wait(50) and None
    large, small = server.agent("messages", session), server.agent("messages", session)
    small.add_step()
    large.step()
    for _ in range(45):
        large.add_step()

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(large.send)
        until(lambda: provider.summaries)
        small.post(path="/count_tokens" if session else "")
        assert not waiting.done()
        released.set()

    assert waiting.result() and "## Steps Since the Summary" not in provider.steps[-1].checkpoint


def test_the_next_summary_covers_what_no_model_has_read(server, provider):
    provider.on_summary = lambda call: failure(503, "Down")
    agent = grown(server)
    for _ in range(4):
        agent.step()
    assert "## Steps Since" in provider.steps[-1].checkpoint

    provider.on_summary, before = lambda call: None, len(provider.summaries)
    server.drain()
    server.compact()
    server.drain()
    agent.send()

    assert "parse_field_1_20(" in provider.summaries[before].text
    assert "## Steps Since" not in provider.steps[-1].checkpoint


def test_what_cannot_be_made_to_fit_gets_the_providers_error(server, provider, protocol):
    agent = server.agent(protocol)
    agent.step()
    agent.reply("Read this: " + source_file(0, 120_000))
    response = agent.post()

    [refused] = provider.overflows
    assert (response.status_code, response.content) == (400, refused.answered)
    agent.history[-1] = {"user": "Never mind."}
    agent.send()
    assert not provider.steps[-1].checkpoint


def test_a_provider_that_always_says_too_long_is_called_a_few_times_only(server, provider):
    provider.on_step = lambda call: failure(400, "Your input exceeds the context window")
    assert grown(server, steps=20).post().status_code == 400
    assert len(provider.calls) <= 16 and server.state()["window"] == LIMIT


def test_a_document_that_overflows_does_not_shrink_everyones_window(server, provider):
    agent = server.agent("responses")
    for _ in range(5):
        agent.step()
    agent.add_step([{"type": "input_file", "file_id": "a-whole-book"}])
    too_long = failure(400, "Your input exceeds the context window")
    provider.on_step = lambda call: "a-whole-book" in call.text and too_long

    agent.send()
    assert provider.steps[-1].checkpoint and server.state()["window"] == LIMIT
