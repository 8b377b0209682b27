"""What particular providers insist on, and modes in which they keep the history themselves."""

import json

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.agent import rewriting, source_file
from tests.support.provider import completion, failure, strings


def work_through_checkpoints(server, provider, agent, steps=30):
    for number in range(steps):
        agent.step()
        server.drain()
        if number == steps // 2:
            agent.reply("Now the totals.")
    assert provider.refusals == [] and provider.steps[-1].checkpoint
    assert server.state()["engine"]["lastRoute"]


@pytest.mark.parametrize(
    ("status", "message"),
    [(400, "Unexpected role 'user' after role 'tool'"), (500, "Conversation roles must alternate")],
)
def test_a_template_that_refuses_user_after_tool(server, provider, status, message):
    def template(call):
        roles = " ".join(each["role"] for each in call.body["messages"])
        return ("tool user" in roles or "user user" in roles) and failure(status, message)

    provider.on_step = provider.on_summary = template
    work_through_checkpoints(server, provider, server.agent())
    assert server.state()["engine"]["fallbackLog"] == []
    assert any("Context window:" in call.text for call in provider.steps)


def test_deepseeks_reasoning_and_geminis_signatures_stay_on_every_message(server, provider):
    def sign(body):
        for call in (c for message in body["messages"] for c in message.get("tool_calls", [])):
            call["extra_content"] = {"google": {"thought_signature": f"of {call['id']}"}}

    agent = rewriting(server.agent(), sign)
    work_through_checkpoints(server, provider, agent)

    written = [each for each in agent.body()["messages"] if each["role"] == "assistant"]
    for call in provider.steps + provider.summaries:
        sent = [each for each in call.body["messages"] if each["role"] == "assistant"]
        assert all(each in written for each in sent)


def test_anthropics_system_messages_in_history_stay_in_their_place(server, provider):
    def advise(body):
        for position in reversed(range(2, len(body["messages"]), 6)):
            advice = {"role": "system", "content": f"House rule {position}: be brief."}
            body["messages"].insert(position + 1, advice)

    work_through_checkpoints(server, provider, rewriting(server.agent("messages"), advise))
    assert "House rule 2:" in provider.steps[-1].text
    assert server.state()["engine"]["fallbackLog"] == []


SEARCH = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "VAT"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [{"x": "y" * 9_000}]}


def test_a_server_tool_is_never_parted_from_its_late_result(server, provider):
    def search(body):
        messages = body["messages"]
        for position, block in ((1, SEARCH), (3, FOUND)):
            if position < len(messages):
                messages[position]["content"].insert(-1, block)

    server.configure("context_window_reminder", everySteps=1)
    agent = rewriting(server.agent("messages"), search)
    for _ in range(2):
        agent.step()
    assert [block["type"] for block in provider.steps[1].body["messages"][-1]["content"]] == [
        "tool_result"
    ]
    for _ in range(20):
        agent.step()
        server.drain()

    for call in provider.steps[2:] + provider.summaries:
        assert (json.dumps(SEARCH) in call.text) == (json.dumps(FOUND) in call.text)
    assert provider.steps[-1].checkpoint and provider.refusals == []


def test_a_result_that_comes_after_its_call_was_folded_is_sent_as_text(server, provider):
    agent = server.agent("messages")
    for _ in range(14):
        agent.step()
        server.drain()
    agent.history.append({"result": "The long build has ended.", "id": agent.history[2]["id"]})
    agent.send()

    assert provider.steps[-1].checkpoint
    assert any("The long build has ended." in text for text in strings(provider.steps[-1].body))


def test_reasoning_groups_are_cut_whole(server, provider):
    def with_commentary(body):
        for position in reversed(range(len(body["input"]))):
            if body["input"][position].get("type") == "function_call":
                said = [{"type": "output_text", "text": f"Looking at number {position}."}]
                note = {"role": "assistant", "phase": "commentary", "content": said}
                body["input"].insert(position, note)

    work_through_checkpoints(
        server, provider, rewriting(server.agent("responses"), with_commentary)
    )
    assert provider.steps[-1].body["input"][1]["type"] == "reasoning"


def test_a_compaction_trigger_stays_last_and_moves_no_state(server, provider):
    server.configure("context_window_reminder", everySteps=1)
    agent = server.agent("responses")
    for _ in range(14):
        agent.step()
        server.drain()
    before, trigger = server.state(), {"type": "compaction_trigger"}
    body = agent.body()

    assert agent.post(body | {"input": [*body["input"], trigger]}).status_code == 200
    assert provider.steps[-1].checkpoint and provider.steps[-1].body["input"][-1] == trigger
    assert server.state() | {"usage": None} == before | {"usage": None}  # it is billed


@pytest.mark.parametrize(
    "hidden",
    [
        {"previous_response_id": "resp_1"},
        {"conversation": "conv_1"},
        {"input": [{"type": "item_reference", "id": "msg_1"}]},
    ],
)
@pytest.mark.parametrize("session", ["s1", ""])
def test_history_that_the_provider_keeps_passes_and_shows_as_unmanaged(
    server, provider, hidden, session
):
    provider.on_step = lambda call: completion(call, prompt=19_000)
    agent = server.agent("responses", session, opening=source_file(0))
    sent = json.dumps(agent.body() | hidden).encode()
    for _ in range(2):
        assert agent.post(sent).status_code == 200 and provider.calls[-1].raw == sent

    [shown] = server.sessions()
    assert (shown["steps"], shown["tokens"]) == (2, 19_000) and provider.summaries == []
    assert "History kept by the provider" in server.text()


def test_message_threads_get_the_answer_that_makes_claude_code_send_everything(server, provider):
    agent = server.agent("messages")
    response = agent.post(agent.body() | {"thread": {"type": "continue"}})
    assert response.status_code == 400 and provider.calls == []
    assert response.json()["error"]["details"]["error_code"] == "thread_unsupported_request"


def test_a_websocket_gets_the_answer_that_makes_codex_use_http(server, provider):
    with pytest.raises(InvalidStatus) as refused:
        connect(f"ws{server.url.removeprefix('http')}/p/test/v1/responses", proxy=None)
    assert refused.value.response.status_code == 426 and provider.calls == []
