"""Refusals that are not about tokens: of bytes, of counts, and for reasons unknown."""

import pytest

from ctxweb.proxy import bodies
from tests.integration.test_gate import start
from tests.support.agent import KEY
from tests.support.climbing import cache_breaks, climb, climb_to_checkpoint, compacted
from tests.support.documents import block, screenshot
from tests.support.overflows import BULK, SHAPES
from tests.support.provider import Answer, as_json, completion, event, failure

REMINDER, CHECKPOINT = "Context window:", "<compacted-summary>"


def refusing(provider, text, status=400):
    """Returns the list of the calls that it refuses."""
    refused = []

    def answer(call):
        if text in call.text:
            refused.append(call)
            return failure(status, f"New rule 7 says no, {KEY}")
        return None

    provider.on_step = answer
    return refused


def test_a_refused_reminder_is_withdrawn_and_after_two_there_are_no_more(
    server, provider, protocol
):
    server.configure("context_window_reminder", everySteps=1)
    refused, agent = refusing(provider, REMINDER), server.agent(protocol)
    for _ in range(5):
        agent.step()
        agent.send()

    assert len(refused) == 2 and provider.refusals == [] and cache_breaks(provider.steps) == []
    page = server.text("/sessions/s1")
    assert "New rule 7 says no" in page and "gets no more" in page and KEY not in page


def test_a_refused_fold_gives_way_to_the_one_before(server, provider):
    agent = server.agent("messages")
    first = climb_to_checkpoint(server, agent, provider)
    refused, applied = [], server.state()["lastCompaction"]
    provider.on_step = lambda call: (
        call.checkpoint != first.checkpoint and (refused.append(call) or failure(400, "Rule 7"))
    )
    before = len(provider.steps) - 1
    for _ in range(30):
        climb(server, agent, 1)
        if refused:
            break
    climb(server, agent, 2)

    assert len(refused) == 1 and provider.refusals == []
    assert cache_breaks(provider.steps[before:]) == [] and "Rule 7" in server.text("/sessions/s1")
    assert (server.state()["tierPointer"], server.state()["lastCompaction"]) == (0, applied)


@pytest.mark.parametrize("summaries", [True, False])
def test_after_two_refused_folds_none_is_made_until_one_is_accepted(server, provider, summaries):
    server.configure("rich_indexing", summaries=summaries)
    refused, agent = refusing(provider, CHECKPOINT), server.agent()
    climb(server, agent, 27)
    assert len(refused) == 2 and len(provider.summaries) == 2 * summaries
    assert "no more by itself" in server.text("/sessions/s1")

    provider.on_step = lambda call: None
    server.compact()
    server.drain()
    climb_to_checkpoint(server, agent, provider)
    climb_to_checkpoint(server, agent, provider)


def test_an_old_reminder_goes_with_the_thinking_that_was_signed_after_it(server, provider):
    agent = server.agent("messages")
    agent.step()
    agent.reply("Now the totals.")
    climb(server, agent, 2)
    refused = refusing(provider, REMINDER)
    climb(server, agent, 3)
    assert len(refused) == 2 and provider.refusals == []
    assert '"signature"' in provider.steps[-1].text


def test_one_passing_refusal_withdraws_no_checkpoint_that_has_served(server, provider):
    agent = server.agent("gemini")
    folded = climb_to_checkpoint(server, agent, provider)
    refusals = [failure(400, "Corrupted thought signature.")]
    provider.on_step = lambda call: refusals and refusals.pop()
    agent.send()

    refused, again = provider.calls[-2:]
    assert again.raw == refused.raw and again.checkpoint == folded.checkpoint
    assert server.state()["notices"] == []


def test_a_refused_signature_that_no_repair_mends_reaches_the_retreat(server, provider):
    words = "Invalid `signature` in `thinking` block"
    provider.on_step = lambda call: call.checkpoint and failure(400, words)
    agent = server.agent("responses")
    compacted(server, agent)
    agent.send()
    assert not provider.steps[-1].checkpoint and words in server.state()["notices"][0]


def test_if_the_retry_fails_too_the_agent_gets_the_first_answer_and_the_edit_stays(
    server, provider
):
    agent = server.agent()
    folded = climb_to_checkpoint(server, agent, provider)
    provider.on_step = lambda call: failure(400, "Folded" if call.checkpoint else "Whole")
    calls = len(provider.calls)

    response = agent.post()

    assert response.json()["error"]["message"] == "Folded" and len(provider.calls) == calls + 3
    provider.on_step = lambda call: None
    agent.send()
    assert provider.steps[-1].checkpoint == folded.checkpoint and server.state()["notices"] == []


def test_there_is_no_retry_that_would_not_fit(server, provider):
    refused, agent = refusing(provider, CHECKPOINT), server.agent()
    agent.send()
    for _ in range(45):
        agent.add_step()
    assert agent.post().status_code == 400 and len(refused) == 1 and provider.overflows == []


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 529])
def test_a_failure_that_is_not_about_the_request_gets_no_retry(server, provider, status):
    server.configure("context_window_reminder", everySteps=1)
    refused, agent = refusing(provider, REMINDER, status), server.agent()
    agent.step()
    assert agent.post().status_code == status and provider.calls[-1:] == refused


def test_what_a_gate_hides_is_never_sent(server, provider):
    server.configure("context_window_reminder", everySteps=1)
    agent = start(server, off=["tool:draw"])
    agent.step()
    provider.on_step = lambda call: '"draw"' not in call.text and failure(400, "I miss a tool")
    assert agent.post().status_code == 400
    assert not any('"draw"' in call.text for call in provider.calls if call.protocol)


def test_an_unchanged_request_is_sent_once_and_byte_for_byte(server, provider, protocol):
    provider.on_step = lambda call: failure(400, "Rule 7")
    response = server.agent(protocol).post()
    [call] = [each for each in provider.calls if each.protocol]
    assert response.status_code == 400 and call.raw == response.request.content


@pytest.mark.parametrize(("status", "error"), [*BULK[:2], BULK[3]])
def test_too_many_screenshots_are_folded_and_the_window_stays(server, provider, status, error):
    def limited(call):
        too_much = len(call.raw) > 320_000 if status == 413 else call.text.count('"image"') > 7
        return as_json(error, status) if too_much else completion(call, prompt=3_000)

    provider.on_step, provider.window = limited, 1_000_000
    agent = server.agent("messages")
    for _ in range(24):
        agent.step([{"type": "text", "text": "A shot."}, block("image", screenshot(40_000))])

    state = server.settled()
    assert (state["window"], state["tierPointer"]) == (1_000_000, -1)
    assert provider.calls[-1].checkpoint and len(provider.calls) < 24 + 12


def test_an_overflow_after_a_streams_metadata_is_mended(server, provider):
    def inside(call):
        failed = {"type": "response.failed", "response": SHAPES["openai"][0](call.size)}
        return Answer([event({"type": "response.metadata", "headers": {}}), event(failed)])

    provider.lists_window, provider.overflow = False, inside
    agent = server.agent("responses")
    for _ in range(60):
        agent.add_step()
    assert agent.send().content == provider.steps[0].answered


def test_the_page_warns_long_before_the_agents_body_is_too_large(server, provider, monkeypatch):
    monkeypatch.setattr(bodies, "LARGEST_BODY", 60_000)
    agent = server.agent()
    climb(server, agent, 10)
    assert server.state()["notices"] == []
    climb(server, agent, 5)
    assert "/compact" in server.text("/sessions/s1")
    for _ in range(15):
        agent.add_step()
    assert "hand-off file" in agent.post().json()["error"]["message"]
