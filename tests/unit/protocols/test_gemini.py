"""Gemini's shapes that the other protocols have no like of."""

import json

import pytest

from ctxweb import protocols
from ctxweb.core.gate import Gate
from ctxweb.core.messages import Kind
from ctxweb.gate import tools
from ctxweb.prompt.conversation import Origin
from ctxweb.protocols.base import Question
from ctxweb.protocols.request import Request
from ctxweb.proxy.histories import Histories

GEMINI = protocols.PROTOCOLS["gemini"]
TASK = {"role": "user", "parts": [{"text": "Count the barges."}]}


def model(*parts):
    return {"role": "model", "parts": list(parts)}


def user(*parts):
    return {"role": "user", "parts": list(parts)}


def call(name, about, **more):
    return {"functionCall": {"name": name, "args": {"about": about}, **more}}


def response(name, about, **more):
    return {"functionResponse": {"name": name, "response": {"output": about}, **more}}


def read(contents, reader=None, **fields):
    request = Request.split(GEMINI, json.dumps({"contents": contents, **fields}).encode())
    return (reader or Histories()).read(request, Origin("test"))


def pairs(conversation):
    """What each result says, by what its call was about."""
    parts = [p for at in range(len(conversation.history)) for p in conversation.message(at).parts]
    calls = {p.call_id: json.loads(p.text)["about"] for p in parts if p.kind is Kind.CALL}
    return {calls[p.call_id]: p.text for p in parts if p.kind is Kind.RESULT}


STEPS = {
    "by name and order": [
        model(call("read", "a"), call("list", "b"), call("read", "c")),
        user(response("list", "b"), response("read", "a"), response("read", "c")),
    ],
    "by id, in another order": [
        model(call("read", "a", id="1"), call("read", "b", id="2"), call("read", "c", id="3")),
        user(*(response("read", about, id=n) for about, n in ("c3", "a1", "b2"))),
    ],
    "with ids that only the responses have": [
        model(*(call("read", about) for about in "abc")),
        user(*(response("read", about, id=f"made-up-{about}") for about in "abc")),
    ],
    "stored chunk by chunk": [
        *(model(call("read", about)) for about in "abc"),
        model({"text": ""}),
        *(user(response("read", about)) for about in "abc"),
    ],
    "over several steps": [
        turn
        for about in "abc"
        for turn in (model(call("read", about)), user(response("read", about)))
    ],
    "in snake case": [
        model(*({"function_call": call("read", about)["functionCall"]} for about in "abc")),
        user(*({"function_response": response("read", x)["functionResponse"]} for x in "abc")),
    ],
}


@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_each_response_finds_its_call(steps):
    assert pairs(read([TASK, *steps])) == {"a": "a", "b": "b", "c": "c"}


def test_a_step_that_repeats_another_has_its_own_id_whatever_was_read_before():
    step, reader = [model(call("read", "a")), user(response("read", "a"))], Histories()
    read([TASK, *step, model({"text": "One."}), TASK, *step, *step], reader)
    contents = [TASK, *step, model({"text": "Two."}), TASK, *step, *step]

    history = read(contents, reader).history
    assert history.chain == read(contents).history.chain
    assert len({p.call_id for e in history.entries for p in e.parts if p.kind is Kind.CALL}) == 3


def test_ids_and_signatures_that_a_resume_adds_move_no_place():
    bare = [TASK, model(call("read", "a")), user(response("read", "a"))]
    signed = call("read", "a", id="7") | {"thoughtSignature": "c2lnbmVk"}
    resumed = [
        TASK,
        model({"text": "Hm.", "thought": True}, signed),
        user(response("read", "a", id="7")),
    ]
    assert read(bare).history.end == read(resumed).history.end


def test_googles_own_tools_have_rows_and_a_choice_keeps_the_tools_that_are_left():
    declared = [
        {"function_declarations": [{"name": "read"}, {"name": "draw"}]},
        {"googleSearch": {}},
    ]
    calling = {"mode": "ANY", "allowed_function_names": ["read", "draw"]}
    fields = {"tools": declared, "tool_config": {"function_calling_config": calling}}
    assert [row.name for row in tools.rows_of(GEMINI.tools_in(fields))] == [
        "read",
        "draw",
        "googleSearch",
    ]

    gate = Gate(frozenset(["tool:draw", "tool:googleSearch"]))
    assert GEMINI.hide_tools(fields, tools.filter_of(gate)) == {
        "tools": [{"function_declarations": [{"name": "read"}]}],
        "tool_config": {"function_calling_config": calling | {"allowed_function_names": ["read"]}},
    }


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/v1beta/models/gemini-3-pro:streamGenerateContent", "gemini-3-pro"),
        ("/v1/models/gemini-3-pro:countTokens", "gemini-3-pro"),
        ("/v1/publishers/google/models/gemini-3-pro:generateContent", "gemini-3-pro"),
        ("/v1beta/models/google/gemma4:27b:generateContent", "google/gemma4:27b"),
    ],
)
def test_the_model_is_in_the_path(path, name):
    assert protocols.for_path(path) is GEMINI and GEMINI.model({}, path) == name
    assert GEMINI.url_for_model(f"http://h{path}?key=k", name) == f"http://h{path}?key=k"


def test_other_methods_are_no_model_calls():
    assert protocols.for_path("/v1beta/models/gemini-embedding:embedContent") is None


@pytest.mark.parametrize(
    ("name", "effort", "thinking"),
    [
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0}),
        ("gemini-2.5-pro", "none", {"thinkingBudget": 128}),
        ("gemini-3-flash", "none", {"thinkingLevel": "minimal"}),
        ("gemini-3-pro", "max", {"thinkingLevel": "high"}),
    ],
)
def test_an_effort_is_put_as_the_model_takes_it(name, effort, thinking):
    config = GEMINI.ask(Question("h", name, "Sum up.", "Text.", 100, effort))["generationConfig"]
    assert config["thinkingConfig"] == thinking
