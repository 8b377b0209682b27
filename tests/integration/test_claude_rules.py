"""What Anthropic's Messages insists on."""

import json

import pytest

from tests.integration.test_gate import start
from tests.support import rules
from tests.support.agent import rewriting, source_file
from tests.support.climbing import cache_breaks, climb_to_checkpoint, compacted
from tests.support.provider import as_json


def change(kind, name):
    return {"type": f"tool_{kind}", "tool": {"type": "tool_reference", "name": name}}


def definition(name, says):
    tool = {"name": name, "description": says, "input_schema": {"type": "object"}}
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}


def changing_tools(agent, *changes):
    """Each list of blocks is a system message before one of the model's first steps."""

    def insert(body):
        for number, blocks in enumerate(changes):
            if (position := 3 * number + 1) <= len(body["messages"]):
                blocks = json.loads(json.dumps(blocks))
                body["messages"].insert(position, {"role": "system", "content": blocks})

    return rewriting(agent, insert)


def changes_in(call):
    return [b for m in call.body["messages"] if m["role"] == "system" for b in m["content"]]


def test_a_hidden_tool_leaves_no_change_that_names_it(server, provider):
    agent = start(server, "messages", off=["tool:draw", "tool:sketch"])
    kept = change("removal", "read")
    changing_tools(agent, [change("removal", "draw")], [definition("sketch", "Draws."), kept])
    for _ in range(3):
        agent.step()

    assert provider.refusals == [] and changes_in(provider.steps[-1]) == [kept]
    server.drain()
    catalog = server.get("/api/context-trim/catalog", sessionId="s1").json()
    assert "sketch" in [row["name"] for row in catalog["tools"]]


def test_the_tools_are_the_same_after_a_fold_as_before(server, provider):
    first = [change("removal", "edit"), change("removal", "bash"), definition("sketch", "Old.")]
    second = [change("removal", "sketch"), change("addition", "edit"), definition("sketch", "New.")]
    agent = changing_tools(server.agent("messages"), first, second)

    folded = climb_to_checkpoint(server, agent, provider)

    assert changes_in(folded) == [first[1], *second[1:]] and provider.refusals == []


@pytest.mark.parametrize("others", [[], [{"type": "clear_tool_uses_20250919"}]])
def test_a_repair_that_turns_thinking_off_also_stops_clearing_it(server, provider, others):
    agent = server.agent("messages")
    agent.options["thinking"] = {"type": "enabled", "budget_tokens": 1_024}
    agent.options["context_management"] = {"edits": [{"type": "clear_thinking_20251015"}, *others]}
    agent.step()
    agent.history[1]["signature"] = "forged"
    agent.send()

    sent = provider.steps[-1].body
    assert sent["thinking"] == {"type": "disabled"} and len(provider.refusals) == 1
    assert sent.get("context_management") == ({"edits": others} if others else None)


@pytest.mark.parametrize(
    ("model", "kept"),
    [
        ("claude-opus-4-8", True),
        ("claude-opus-5", True),
        ("claude-fable-5", True),
        ("claude-fable-5-1", False),
        ("claude-opus-5-5", False),
        ("house-opus", False),
    ],
)
def test_a_fold_drops_thinking_only_where_the_model_may_bind_it(server, provider, model, kept):
    provider.on_other = lambda call: as_json({"data": [{"id": model, "context_window": 20_000}]})
    agent = server.agent("messages")
    agent.options["model"] = model
    folded = climb_to_checkpoint(server, agent, provider)
    assert ('"signature"' in folded.text) == kept and provider.refusals == []


def test_a_reminder_goes_inside_the_result_and_never_after_it(server, provider):
    server.configure("context_window_reminder", everySteps=1)
    agent = server.agent("messages")
    agent.step()
    agent.step([{"type": "text", "text": "In a list."}])
    agent.step([{"type": "tool_reference", "tool_name": "edit"}])
    agent.send()

    _, text, listed, reference = provider.steps[-1].body["messages"][::2]
    assert [len(each["content"]) for each in (text, listed, reference)] == [1, 1, 1]
    assert "\n\nContext window: " in text["content"][0]["content"]
    assert listed["content"][0]["content"][0]["text"].startswith("In a list.\n\nContext window: ")
    assert "Context window" not in json.dumps(reference)
    assert provider.refusals == [] and cache_breaks(provider.steps) == []


def test_a_carried_system_message_follows_what_is_typed_right_after_a_fold(server, provider):
    agent = changing_tools(server.agent("messages"), [change("removal", "edit")])
    agent.send()
    agent.history.append({"said": source_file(1, 90_000), "calls": [], "signature": None})
    agent.history.append({"user": "Go on."})
    agent.send()  # nothing can stay beside the checkpoint
    agent.history.append({"user": "No, stop."})
    agent.step()
    agent.send()

    roles = [message["role"] for message in provider.steps[-1].body["messages"]]
    assert roles == ["user", "user", "system", "assistant", "user"] and provider.refusals == []


def thinking_on_chat(agent, provider, field):
    """Each of the model's messages carries the signature that the provider gave it."""
    signatures = {}

    def sign(body):
        for number, message in enumerate(body["messages"][2::2]):
            if number not in signatures:
                sent = provider.steps[-1].body
                signatures[number] = rules.signature_on_chat(sent, len(sent["messages"]))
            message[field] = [{"format": "anthropic-claude-v1", "signature": signatures[number]}]

    return rewriting(agent, sign)


@pytest.mark.parametrize(
    ("field", "model", "kept", "refusals"),
    [
        ("reasoning_details", "anthropic/claude-opus-5.5", False, 0),
        ("thinking_blocks", "house-opus", False, 1),
        ("thinking_blocks", "claude-opus-4-8", True, 0),
    ],
)
def test_on_chat_a_fold_drops_bound_thinking_too(server, provider, field, model, kept, refusals):
    provider.on_other = lambda call: as_json({"data": [{"id": model, "context_window": 20_000}]})
    agent = thinking_on_chat(server.agent("chat"), provider, field)
    agent.options["model"] = model
    server.configure("rich_indexing", tiers=[{"ratio": 0.9, "retainRatio": 0.1, "law": "gentle"}])
    compacted(server, agent, steps=10)
    agent.step()
    assert (field in provider.steps[-1].text) == kept
    agent.send()
    assert provider.steps[-1].checkpoint and field in provider.steps[-1].text
    assert len(provider.refusals) == refusals
