"""The gate hides all of a thing, and only that."""

import json

import pytest

from ctxweb.store import gates
from tests.integration.test_gate import API, PROMPT, force, start, tools_of
from tests.support.provider import completion

CLAUDE = {"x-claude-code-session-id": "a"}
TIDES = "## sea.tides\nAsk first.\n\n## Heights\nIn feet.\n\n## Neap Tides\nTwice a month.\n\n"
MAPS = "## maps\nZoom.\n\n## Scales\nMetric.\n"
INSTRUCTIONS = f"# MCP Server Instructions\n\n{TIDES}{MAPS}\nPlan mode still active."


def groups(server, channel, session="s1"):
    listed = server.get(f"{API}/catalog", sessionId=session).json()[channel]
    return {row["name"]: row["group"] for row in listed}


@pytest.mark.parametrize(
    ("off", "gone"),
    [
        ("group:sea_tides", TIDES),
        ("section:Instructions of maps", MAPS),
        ("group:Heights", "## Heights\nIn feet.\n\n"),  # as a stored gate may have it
    ],
)
def test_a_servers_instructions_go_with_their_own_headings(server, provider, off, gone):
    agent = start(server, "messages", [off], headers=CLAUDE)
    agent.system, agent.tools = "You help.", ["read", "mcp__sea_tides__height"]
    notices = ["The following deferred tools can be loaded:\nmcp__maps__zoom", INSTRUCTIONS]
    notices = [f"<system-reminder>\n{each}\n</system-reminder>" for each in notices]
    agent.history[:0] = [{"user": each} for each in notices]
    agent.send()

    assert json.dumps(notices[1].replace(gone, "")) in json.dumps(provider.steps[-1].body)
    assert groups(server, "sections") == {
        "You help.": "System prompt",
        "Instructions of sea.tides": "sea_tides",
        "Instructions of maps": "maps",
    }


@pytest.mark.parametrize(
    ("off", "has_tool", "has_skill"),
    [("paper (MCP)", False, True), ("paper (plugin)", True, False), ("paper", False, False)],
)
def test_a_server_and_a_plugin_of_one_name_are_two_groups(
    server, provider, off, has_tool, has_skill
):
    agent = start(server, off=[f"group:{off}"])
    agent.tools = ["read", "mcp__paper__cut"]
    agent.send()

    sent = provider.steps[-1]
    assert ("mcp__paper__cut" in tools_of(sent), "cranes" in str(sent.body)) == (
        has_tool,
        has_skill,
    )
    assert groups(server, "tools")["mcp__paper__cut"] == "paper (MCP)"
    assert groups(server, "skills")["paper:cranes"] == "paper (plugin)"
    assert (
        server.get(f"{API}/status", sessionId="s1").json()["gatedCount"] == 2 - has_tool - has_skill
    )


@pytest.mark.parametrize(("off", "left"), [("my_db", ["read", "my_notes_add"]), ("my", ["read"])])
def test_servers_with_an_underscore_in_their_names_are_told_apart(server, provider, off, left):
    agent = start(server, off=[f"group:{off}"], headers={"user-agent": "opencode/1.0"})
    said = [f'<server name="my_{name}">\nUse {name}.\n</server>\n' for name in ("db", "notes")]
    agent.system = f"{PROMPT}<mcp_instructions>\n{''.join(said)}</mcp_instructions>"
    agent.tools = ["read", "my_db_run_query", "my_notes_add"]
    agent.send()

    assert tools_of(provider.steps[-1]) == left
    assert ("Use db" in str(provider.steps[-1].body)) == (off == "my")
    assert list(groups(server, "tools").values()) == ["Built-in tools", "my_db", "my_notes"]


def test_the_tools_of_a_server_without_instructions_are_a_group_of_their_own(server, provider):
    agent = start(server, off=["group:my (MCP)"], headers={"user-agent": "opencode/1.0"})
    agent.system = '<server name="my_db">\nUse db.\n</server>'
    agent.tools = ["my_db_query", "my_notes_add"]
    agent.send()

    assert tools_of(provider.steps[-1]) == ["my_db_query"]
    assert list(groups(server, "tools").values()) == ["my_db", "my (MCP)"]


def test_a_search_that_answers_in_text_shows_no_hidden_tool(server, provider):
    def answer(*names, further=""):
        lines = "".join(f'<function>{{"name":"{name}"}}</function>\n' for name in names)
        return f"<functions>\n{lines}</functions>\n\nTruncated by max_results: {further}ask"

    agent = start(server, off=["group:tides", "tool:draw"])
    agent.step(answer("mcp__tides__moon", "cron", further="draw, "), "tool_search", {"query": "a"})
    agent.step(answer("draw"), "tool_search", {"query": "b"})
    agent.send()

    first, second = (
        m["content"] for m in provider.steps[-1].body["messages"] if m["role"] == "tool"
    )
    assert first == answer("cron") and "function" not in second


def test_a_subagents_subagent_has_its_parents_gate_from_its_first_step(server, provider):
    def subagent(name, parent=""):
        headers = CLAUDE | {"x-claude-code-agent-id": name}
        headers |= {"x-claude-code-parent-agent-id": parent} if parent else {}
        agent = start(server, "messages", session=None, headers=headers, opening=f"Be {name}.")
        for _ in range(2):
            agent.step()
            server.drain()
        return [set(agent.tools) - set(tools_of(step)) for step in provider.steps[-2:]]

    start(server, "messages", ["tool:skill"], session=None, headers=CLAUDE).step()
    server.drain()
    assert subagent("b") == [{"skill"}] * 2
    assert subagent("c", "b") == [{"skill"}] * 2
    force(server, "tool:draw", session="a.b")
    assert subagent("d", "c") == [{"draw"}] * 2


def test_calls_count_as_uses_where_the_provider_keeps_the_history(server, provider):
    agent = start(server, "responses")
    agent.options["previous_response_id"] = "resp_1"
    provider.on_step = lambda call: completion(call, finish="tool")
    agent.send(), agent.send()
    agent.tools, provider.on_step = [], completion
    agent.send()
    server.drain()

    assert gates.uses_in("default") == {"tool:read": 2}
    assert "draw" in groups(server, "tools")
