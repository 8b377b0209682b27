"""The lists and prompts that agents write, in invented words."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxweb.core.gate import Gate
from ctxweb.core.messages import Kind, Part
from ctxweb.gate import catalog, rows, texts, tools
from ctxweb.protocols import declarations

# What is switched off stands between « and ».
LISTS = {
    "skill:knots": [
        "<available_skills>\n«- `knots`: Ties knots.\n»- `knots-2`: B.\n</available_skills>\nEnd.",
        "<available_skills>\r\n- `a`: A.\r\n«- `knots`: Ties knots.\r\n»</available_skills>",
        "The following skills are ready for the Skill tool:\n\n- a: A.\n«- knots: Ties\n"
        "- and splices rope\n»\nToday's date is unknown.",
        "The following skills are ready for the Skill tool:\n\n«- knots\n»- a: A.",
        "The following skills are ready for the Skill tool:\n\n«- knots: Ties.\n- Trigger: rope\n"
        "- **Skip**: chain\n\nAlso splices.\n»- a: A.",
        "The following skills are ready for the Skill tool:\n\n- a: A.\n«- knots: Ties.\n\n"
        "Also splices.\n»\nWhile auto mode is on, go ahead.",
        "<system-reminder>\nThe following skills are ready for the Skill tool:\n\n- a: A.\n"
        "«- knots: Ties.\n\nAlso splices.\n»</system-reminder>",
        "The following skills are ready for the Skill tool:\n\n- Map: A\n«- knots: B\n»- Net: C",
        "<available_skills>\n«- `knots`: Ties.\n- skip: chain\n»- `a`: A.\n</available_skills>",
        "<skills_instructions>\n### Skill roots\n- `r0` = `/s`\n### Available skills\n"
        "«- knots: (file: r0/knots/SKILL.md)\n»</skills_instructions>",
        "<available_skills>\n«  <skill>\n    <name>knots</name>\n    <description>Ties\n\nknots."
        "</description>\n  </skill>\n»</available_skills>",
        "The following skills are for the Skill tool.\n\n<available_skills>\n«<skill>\n<name>\n"
        "knots\n</name>\n<description>\nTies:\n- rope\n</description>\n</skill>\n»"
        "</available_skills>",
    ],
    "tool:draw": [
        "```ts\ninterface ToolArgsMap {\n«  /** Draws. */\n  draw: {\n    /** Its size. */\n"
        "    size: number;\n  } & Extra;\n»  /** Lists. */\n  ls: {};\n}\n```",
        "interface ToolOutputMap {\n  ask: string;\n«  draw: {\n    ok: boolean;\n  };\n»}",
        'Also reachable through `tool_search`.\n\n- "ask": "Asks."\n«- "draw": "Draws."\n»End.',
    ],
    "group:tides": [
        "The following deferred tools can be loaded:\nDraw\n«mcp__tides__a\nmcp__tides__b\n»\nEnd.",
        "<tools>\nDeferred tool namespaces:\n«- mcp__tides: Ask first.\n»- goals\n</tools>",
        "# MCP Server Instructions\n\nThey say:\n\n«## tides\nAsk first.\n\n»## maps\nZoom.",
        '<mcp_instructions>\n«  <server name="tides">\n Ask.\n  </server>\n»</mcp_instructions>',
        'Also reachable through `tool_search`.\n«#### tides\n- "mcp__tides__a": "A."\n»#### maps',
        "The text below was supplied by the MCP server.\n\n«### tides\nAsk.\n\n»### maps\nZoom.",
        "Rules.\n\n«The following are instructions provided by the tool server 'tides':\n"
        "---[start of server instructions]---\nAsk.\n---[end of server instructions]---»\nEnd.",
    ],
    "section:Safety": [
        "Hello.\n\n«# Safety\nAsk.\n<example>\na\n</example>\n## More\nAgain.\n\n»# Tone\nCalm.",
        "# Title\nHello.\n\n«## Safety\nAsk.\n»## Tone\nCalm.",
        "Hello.\r\n\r\n«# Safety\r\nAsk.\r\n»# Tone\r\nCalm.",
        "Hello.\n«# Safety\nAsk.\n<kinds>\nAll.\n</kinds>\n## More\nAgain.\n»# Tone\nCalm.",
        "# Tone\nCalm.\n«<Safety>\n# Inner\nAsk.\n</Safety>\n»Goodbye.",
        "Hello.\n\n«Safety:\n- Ask.\n\n»Goodbye.",
        "Hello.\n«# Safety\nAsk.\n»Current date: 2031-01-02",
        "Hello.\n\n# Safety\nAsk.\n\n# Safety\nA second of that name, so both are locked.",
    ],
    "section:Use the read tool to look at files": [
        "Hello.\n\n«Use the read tool to look at files before you change them.\n\n»Goodbye."
    ],
    "group:System prompt": [
        "x-anthropic-billing-header: a\n\n«Hello.\n\n»On 2031-01-02 it rained."
    ],
}


@pytest.mark.parametrize(("off", "marked"), [(k, each) for k, v in LISTS.items() for each in v])
def test_exactly_the_entry_goes(off, marked):
    before, _, rest = marked.partition("«")
    gone, _, after = rest.partition("»")
    assert texts.hide(before + gone + after, True, Gate(frozenset([off])))[0] == before + after


def test_a_bullet_in_a_description_is_no_skill_but_a_gate_that_names_it_still_hides_it():
    text = "The following skills are for the Skill tool:\n\n- a: A.\n- Trigger: B.\n- c: C."
    assert [piece.row.name for piece in texts.pieces_in(text, False)] == ["a", "c"]
    left, _ = texts.hide(text, False, Gate(frozenset(["skill:Trigger"])))
    assert left == text.replace("- Trigger: B.\n", "")


def test_a_catalog_of_an_unknown_shape_is_locked_and_passes():
    text = '<available_skills>\n[{"name": "knots"}]\n</available_skills>'
    assert texts.hide(text, False, Gate(frozenset(["group:Skills", "skill:knots"]))) == (text, 0)
    assert [(p.row.channel, p.row.locked) for p in texts.pieces_in(text, False)] == [
        ("skill", True)
    ]


def test_in_code_mode_a_tool_is_a_section_of_anothers_description():
    sections = [f"### `{name}`\ndeclare const tools: {{ {name}() }}\n\n" for name in ("ls", "draw")]
    declared = [{"type": "custom", "name": "exec", "description": "Runs.\n" + "".join(sections)}]

    [left] = tools.kept(declared, Gate(frozenset(["tool:draw"])))
    assert left["description"] == "Runs.\n" + sections[0]
    assert "can still call it" in list(tools.rows_of(declared))[-1].note


def test_a_section_that_holds_a_list_stays():
    text = LISTS["tool:draw"][0].replace("«", "").replace("»", "")
    assert text in texts.hide(f"Hi.\n# Tools\n{text}", True, Gate(frozenset(["section:Tools"])))[0]


@pytest.mark.parametrize(
    ("off", "listed", "choices"),
    [
        ("skill:nets", "'knots', 'sails'", {"enum": ["knots", "sails"]}),
        ("group:Skills", "none", {}),
    ],
)
def test_a_skill_leaves_the_definition_of_the_tool_that_loads_it(off, listed, choices):
    def declared(listed, choices):
        parameters = {"properties": {"name": {"type": "string", **choices}}}
        description = f"Loads one (Available: {listed}). Ask first."
        return [{"name": "activate_skill", "description": description, "parameters": parameters}]

    given = declared("'knots', 'nets', 'sails'", {"enum": ["knots", "nets", "sails"]})
    assert [row.name for row in tools.rows_of(given)] == [
        "activate_skill",
        "knots",
        "nets",
        "sails",
    ]
    assert tools.kept(given, Gate(frozenset([off]))) == declared(listed, choices)


def test_a_list_of_allowed_tools_loses_those_that_are_off():
    def choice(*names):
        allowed = [{"type": "function", "function": {"name": name}} for name in names]
        return {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": allowed}}

    gate = tools.filter_of(Gate(frozenset(["tool:draw"])))
    assert declarations.choice_left(choice("read", "draw"), gate) == choice("read")
    assert declarations.choice_left(choice("draw"), gate) is None


LINES = sorted({line for each in LISTS.values() for text in each for line in text.split("\n")})


@given(st.lists(st.sampled_from([*LINES, "```", ""]), max_size=40).map("\n".join))
@settings(derandomize=True, deadline=None, max_examples=300)
def test_in_any_text_a_row_takes_only_its_own_characters(text):
    assert texts.hide(text, True, Gate())[0] == text
    pieces = texts.pieces_in(text, True)
    for key in {piece.row.key for piece in pieces if not piece.row.locked}:
        size = sum(p.row.characters for p in pieces if p.row.key == key and not p.row.locked)
        assert 0 < len(text) - len(texts.hide(text, True, Gate(frozenset([key])))[0]) <= size


def test_a_deferred_definition_weighs_nothing_and_a_providers_tool_is_marked():
    declared = [
        {"name": "later", "description": "Long. " * 500, "defer_loading": True},
        {"type": "web_search_20250305", "name": "web_search"},
        {"type": "function", "name": "read"},
    ]
    later, search, read = tools.rows_of(declared)
    assert (later.deferred, later.tokens, later.characters) == (True, 0, 0)
    assert [row.provider_side for row in (later, search, read)] == [False, True, False]


@pytest.mark.parametrize(
    ("typed", "used"),
    [("/deploy now", True), ("Use $deploy.", True), ("/ops:deploy", True), ("See /deploy", False)],
)
def test_a_skill_that_the_person_calls_up_counts_as_used(typed, used):
    offered = [rows.skill("ops:deploy", "")]
    assert catalog.invoked_by(Part(Kind.TYPED, typed), offered) == ["skill:ops:deploy"] * used
