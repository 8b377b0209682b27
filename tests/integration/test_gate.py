"""What is switched off stays away from the provider, and the request stays valid."""

import json

import pytest

from ctxweb.store import gates
from tests.support.agent import HTTP, MARKER
from tests.support.climbing import cache_breaks, climb, climb_to_checkpoint
from tests.support.provider import completion

PROMPT = """You help with ledgers.

# Manners
Be brief.
```sh
# not a heading
```
## With strangers
Be briefer.

# Safety
Ask before you delete.

<available_skills>
  <skill>
    <name>knots</name>
    <description>Ties knots.</description>
  </skill>
  <skill>
    <name>paper:cranes</name>
    <description>Folds cranes.</description>
  </skill>
</available_skills>
"""
TOOLS = ["read", "skill", "mcp__tides__height", "mcp__tides__moon", "draw"]
API = "/api/context-trim"


def start(server, protocol="chat", off=(), session="s1", **options):
    """An agent whose workspace's template switches `off` off."""
    template = f"{server.url}{API}/defaults?workspace=default"
    saved = {
        "revision": HTTP.get(template).json()["revision"],
        "selections": dict.fromkeys(off, False),
    }
    assert HTTP.put(template, json=saved).status_code == 200
    agent = server.agent(protocol, session, **options)
    agent.system, agent.tools = PROMPT, list(TOOLS)
    return agent


def force(server, *off, session="s1"):
    revision = server.get(f"{API}/selection", sessionId=session).json()["revision"]
    saved = {"revision": revision, "selections": dict.fromkeys(off, False), "forced": True}
    answer = HTTP.put(f"{server.url}{API}/selection?sessionId={session}", json=saved)
    assert answer.status_code == 200


def forcing(protocol):
    if protocol != "gemini":
        return {"tool_choice": FORCED[protocol]}
    return {
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["draw"]}}
    }


def tools_of(call):
    if call.protocol == "gemini":
        return [each["name"] for each in call.body["tools"][0]["functionDeclarations"]]
    return [(tool.get("function") or tool)["name"] for tool in call.body.get("tools", [])]


def test_the_catalog_lists_all_three_channels(server, protocol):
    start(server, protocol).send()
    catalog = server.get(f"{API}/catalog", sessionId="s1").json()

    assert [(row["key"], row["group"], row["critical"]) for row in catalog["tools"]] == [
        ("tool:read", "Built-in tools", True),
        ("tool:skill", "Built-in tools", True),
        ("tool:mcp__tides__height", "tides", False),
        ("tool:mcp__tides__moon", "tides", False),
        ("tool:draw", "Built-in tools", False),
    ]
    assert [(row["name"], row["group"]) for row in catalog["skills"]] == [
        ("knots", "Skills"),
        ("paper:cranes", "paper"),
    ]
    assert [(row["name"], row["locked"]) for row in catalog["sections"]] == [
        ("You help with ledgers.", False),
        ("Manners", False),
        ("Safety", False),
        ("available_skills", True),
    ]
    assert sum(row["characters"] for row in catalog["sections"] + catalog["skills"]) == len(PROMPT)


def test_what_is_off_is_absent_and_the_rest_is_as_it_was(server, provider, protocol):
    agent = start(server, protocol, ["tool:draw", "group:tides", "skill:knots", "section:Manners"])
    climb(server, agent, 3)

    expected = agent.fork(len(agent.history) - 2)
    expected.tools = ["read", "skill"]
    manners = PROMPT[PROMPT.index("# Manners") : PROMPT.index("# Safety")]
    knots = PROMPT[PROMPT.index("  <skill>") : PROMPT.rindex("  <skill>")]
    expected.system = PROMPT.replace(manners, "").replace(knots, "")
    assert provider.steps[-1].body == expected.body()
    assert (cache_breaks(provider.steps), provider.refusals) == ([], [])


def test_a_session_beside_it_and_unknown_names_change_no_byte(server, provider, protocol):
    gated = start(server, protocol, ["tool:draw"])
    gated.step()
    beside = start(server, protocol, ["tool:nothing", "colour:red"], session="s2")
    for _ in range(3):
        gated.step()
        assert beside.step().request.content == provider.steps[-1].raw


def test_a_group_covers_members_that_come_later(server, provider):
    agent = start(server, off=["group:tides", "group:paper"])
    agent.step()
    agent.tools.append("mcp__tides__wind")
    agent.system = PROMPT.replace("knots</name>", "paper:boats</name>")
    agent.step()

    assert tools_of(provider.steps[-1]) == ["read", "skill", "draw"]
    assert "<skill>" not in provider.steps[-1].text


FORCED = {
    "chat": {"type": "function", "function": {"name": "draw"}},
    "messages": {"type": "tool", "name": "draw"},
    "responses": {"type": "function", "name": "draw"},
}


def test_a_forced_tool_that_is_off_leaves_the_choice_to_the_model(server, provider, protocol):
    agent = start(server, protocol, ["tool:draw"])
    agent.options |= forcing(protocol)
    agent.send()

    assert "draw" not in provider.steps[-1].text
    assert provider.steps[-1].body.get("tool_choice") in (None, {"type": "auto"})


def test_with_everything_off_no_field_is_left_empty(server, provider, protocol):
    agent = start(server, protocol, ["group:Built-in tools", "group:tides", "group:System prompt"])
    agent.system = "# Only\nThis."
    agent.options |= forcing(protocol) | (
        {} if protocol == "gemini" else {"parallel_tool_calls": True}
    )
    climb(server, agent, 2)

    gone = {"tools", "tool_choice", "parallel_tool_calls", "system", "instructions"}
    gone |= {"toolConfig", "systemInstruction"}
    assert gone.isdisjoint(provider.steps[-1].body)
    assert '"system"' not in provider.steps[-1].text


def test_a_cache_marker_moves_off_what_is_hidden(server, provider):
    agent = start(server, "messages", ["tool:draw", "section:Extra"])
    body = agent.body()
    body["tools"][-1] |= MARKER
    body["system"] = [{"type": "text", "text": "Hello."}, body["system"][0] | {"text": "# Extra"}]
    agent.post(body)

    sent = provider.steps[-1].body
    assert sent["tools"][-1] == body["tools"][-2] | MARKER
    assert sent["system"] == [{"type": "text", "text": "Hello.", **MARKER}]


def test_a_reference_to_a_hidden_tool_goes_with_it(server, provider):
    agent = start(server, "messages", ["tool:mcp__tides__moon", "group:Built-in tools"])
    moon, height = (
        {"type": "tool_reference", "tool_name": f"mcp__tides__{name}"}
        for name in ("moon", "height")
    )
    agent.add_step([moon, height], "search")
    agent.add_step([moon], "search")
    body = agent.body()
    for tool in body["tools"][2:4]:
        tool["defer_loading"] = True
    agent.post(body)

    sent = provider.steps[-1]
    assert "moon" not in sent.text
    assert sent.body["messages"][2]["content"][0]["content"] == [height]
    assert "switched off" in json.dumps(sent.body["messages"][4])
    assert tools_of(sent) == ["mcp__tides__height"]
    assert "defer_loading" not in sent.text


def test_namespaces_are_gated_wherever_they_are_declared(server, provider):
    def namespace(name, *members):
        tools = [{"type": "function", "name": member} for member in members]
        return {"type": "namespace", "name": name, "tools": tools}

    agent = start(server, "responses", ["tool:mcp__tides__moon", "group:clock", "tool:wait"])
    agent.tools = []
    body = agent.body()
    declared = [namespace("functions", "exec", "wait"), namespace("clock", "sleep")]
    body["input"] = [
        {"type": "additional_tools", "role": "developer", "tools": declared},
        *body["input"],
        {"type": "tool_search_call", "call_id": "c", "arguments": {"query": "sea"}},
        {
            "type": "tool_search_output",
            "call_id": "c",
            "tools": [namespace("mcp__tides", "moon", "height")],
        },
    ]
    agent.post(body)

    sent = provider.steps[-1].body["input"]
    assert sent[0]["tools"] == [namespace("functions", "exec")]
    assert sent[-1]["tools"] == [namespace("mcp__tides", "height")]


def test_loading_a_hidden_skill_gives_a_refusal_that_no_checkpoint_undoes(
    server, provider, protocol
):
    agent = start(server, protocol, ["skill:knots"])
    agent.step("Use a bowline_hitch from rope/guide.md.", "skill", {"name": "knots"})
    agent.step("Crease it.", "skill", {"name": "paper:cranes"})
    agent.send()
    assert "is switched off for this session" in provider.steps[-1].text
    assert "Crease it." in provider.steps[-1].text

    server.configure("rich_indexing", models=[{"provider": "test", "model": "test-model"}])
    for _ in range(14):
        agent.add_step("Nothing to note. " * 100)
    climb_to_checkpoint(server, agent, provider)
    assert not any("bowline_hitch" in call.text for call in provider.calls if call.protocol)


def test_a_forced_change_breaks_the_cache_once_and_what_was_said_stays(server, provider, protocol):
    agent = start(server, protocol)
    agent.step("Use a bowline.", "skill", {"name": "knots"})
    agent.step()
    force(server, "skill:knots", "tool:draw")
    agent.step("Use a clove hitch.", "skill", {"name": "knots"})
    agent.step()
    assert "draw" not in tools_of(provider.steps[-1])
    force(server)
    climb(server, agent, 2)

    last = provider.steps[-1]
    assert tools_of(last) == TOOLS
    assert ("Use a bowline." in last.text, "clove hitch" in last.text) == (True, False)
    assert (cache_breaks(provider.steps), provider.refusals) == ([2, 4], [])


def test_a_forced_change_that_hides_nothing_keeps_the_cache(server, provider):
    agent = start(server, "messages")
    climb(server, agent, 3)
    force(server, "tool:nothing")
    climb(server, agent, 2)

    assert cache_breaks(provider.steps) == []


def test_a_subagent_has_its_parents_gate_and_a_fork_has_its_own(server, provider):
    main = {"x-claude-code-session-id": "main"}
    parent = start(server, "messages", session=None, headers=main)
    parent.step()
    force(server, "tool:draw", session="main")
    climb(server, parent, 2, "main")

    child = main | {"x-claude-code-agent-id": "helper"}
    start(server, "messages", session=None, headers=child, opening="Look around.").send()
    assert "draw" not in tools_of(provider.steps[-1])
    fork = parent.fork()
    fork.headers["x-claude-code-session-id"] = "fork"
    fork.send()
    assert (tools_of(provider.steps[-1]), provider.refusals) == (TOOLS, [])


def test_a_catalog_inside_the_history_is_gated_before_and_after_a_checkpoint(server, provider):
    listing = (
        "<system-reminder>\nThe following skills are available for use with the Skill tool:\n\n"
        "- knots: Ties knots,\nand splices.\n- cranes: Folds cranes.\n</system-reminder>"
    )
    agent = start(server, "messages", ["skill:knots"], headers={"x-claude-code-session-id": "a"})
    agent.system = "You help."
    agent.history.insert(0, {"user": listing})
    climb_to_checkpoint(server, agent, provider)

    left = listing.replace("- knots: Ties knots,\nand splices.\n", "")
    assert {call.body["messages"][0]["content"][0]["text"] for call in provider.steps} == {left}


@pytest.mark.parametrize("typed", [PROMPT, "- `knots`: Ties knots."])
def test_what_the_person_typed_is_never_gated(server, provider, typed):
    agent = start(server, off=["skill:knots", "section:Manners"], opening=typed)
    agent.send()

    assert provider.steps[-1].body["messages"][1]["content"] == typed


def test_uses_are_counted_once_a_step(server):
    agent = start(server)
    agent.step("High.", "mcp__tides__height")
    agent.step("Crease it.", "read", {"path": "skills/cranes/SKILL.md"})
    agent.step("A bowline.", "skill", {"name": "knots"})
    agent.step("Low.", "mcp__tides__height")
    agent.send()
    agent.send()
    server.state()

    assert gates.uses_in("default") == {
        "tool:mcp__tides__height": 2,
        **dict.fromkeys(["tool:read", "tool:skill", "skill:knots", "skill:paper:cranes"], 1),
    }


SKILL_FILES = {
    "by a tool": ("skill:knots", "read", {"path": "/srv/.agents/skills/knots/SKILL.md"}),
    "by the shell": ("group:Skills", "bash", {"cmd": "sed -n 1,99p .agents/skills/knots/SKILL.md"}),
    "from a script": ("skill:knots", "exec", {"code": 'tools.sh({cmd: "cat r1/knots/SKILL.md"})'}),
    "among several": ("skill:knots", "read_files", {"files": [{"path": "C:\\knots\\SKILL.md"}]}),
    "of a plugin": ("group:paper", "read", {"path": "/plugins/paper/skills/cranes/SKILL.md"}),
}


@pytest.mark.parametrize(("off", "tool", "arguments"), SKILL_FILES.values(), ids=SKILL_FILES)
def test_a_hidden_skill_that_is_read_as_a_file_is_refused(server, provider, off, tool, arguments):
    agent = start(server, off=[off])
    agent.step("Use a bowline_hitch.", tool, arguments)
    agent.step("Furl them.", "read", {"path": "docs/sails/SKILL.md"})
    agent.step("Saved.", "write", {"path": "/srv/.agents/skills/knots/SKILL.md", "content": "x"})
    agent.send()
    shown = provider.steps[-1].text
    climb_to_checkpoint(server, agent, provider)

    assert shown.count("is switched off") == 1 and "Furl them." in shown and "Saved." in shown
    assert not any("bowline_hitch" in call.text for call in [*provider.steps, *provider.summaries])


@pytest.mark.parametrize("made_on_the_dashboard", [False, True])
def test_a_token_count_before_the_first_step_is_trimmed(server, provider, made_on_the_dashboard):
    off, session = ["tool:draw", "section:Manners"], "s1"
    if made_on_the_dashboard:
        HTTP.post(f"{server.url}/new-session", data={"workspace": "default", "agent": "other"})
        force(server, *off, session=(session := server.sessions()[0]["id"]))
    agent = start(server, "messages", [] if made_on_the_dashboard else off, session)
    agent.post(path="/count_tokens")
    assert "draw" not in provider.calls[-1].text and "mcp__tides" in provider.calls[-1].text
    agent.tools = []
    agent.post(path="/count_tokens")

    assert "Be brief" not in provider.calls[-1].text and "Safety" in provider.calls[-1].text
    assert [each["steps"] for each in server.sessions()] == [0] * made_on_the_dashboard


@pytest.mark.parametrize("session", ["s1", ""])
@pytest.mark.parametrize(
    "hidden",
    [{"previous_response_id": "resp_1"}, {"input": [{"type": "item_reference", "id": "msg_1"}]}],
)
def test_where_the_provider_keeps_the_history_tools_and_instructions_are_trimmed(
    server, provider, session, hidden
):
    agent = start(server, "responses", ["tool:draw", "section:Manners"], session)
    agent.options |= hidden
    provider.on_step = completion
    agent.send()
    first, session = provider.calls[-1], server.sessions()[0]["id"]
    force(server, "tool:skill", session=session)
    agent.send()

    assert "draw" not in first.text and "Be brief" not in first.text and "Safety" in first.text
    assert first.body["input"] == agent.body()["input"] and hidden.keys() <= first.body.keys()
    assert set(TOOLS) - set(tools_of(provider.calls[-1])) == {"skill"}
    assert "What earlier messages hold is not" in server.text(f"/sessions/{session}/inject")
