"""For any history and any budget, on each protocol, the rewritten request is a sound one."""

import json
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from ctxweb.core.config import Reminder, RichIndexing, Settings
from ctxweb.core.gate import Gate
from ctxweb.core.meter import Meter
from ctxweb.core.window import Source, Window
from ctxweb.policy import decide
from ctxweb.policy.actions import Start
from ctxweb.policy.events import Asked, Claimed, Ordered, Served
from ctxweb.policy.state import Conditions, State
from ctxweb.prompt.conversation import Origin
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.request import Request
from ctxweb.protocols.wire import decode
from ctxweb.proxy.histories import Histories
from ctxweb.proxy.view import RequestView
from tests.support import rules
from tests.support.agent import WRITERS, Agent
from tests.support.provider import strings

ORIGIN = Origin("test", "", "s")

words = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=30).map(
    lambda text: f"<{text}>"
)
results = st.lists(st.sampled_from([1, 300, 2_500, 9_000]), max_size=3)
model_steps = st.tuples(st.none() | words, results, st.lists(words, max_size=2))
edits = st.one_of(
    st.none(),
    st.tuples(st.just("by hand"), st.integers(2_000, 40_000)),
    st.tuples(st.just("overflow"), st.integers(1_000, 6_000)),
    st.tuples(st.just("gate"), st.sets(st.sampled_from(["tool:read", "group:Built-in tools"]))),
    st.just(("reminder", None)),
)


def add_step(agent, said, sizes, typed, signature):
    """The model says something or calls tools, or both; then the person may type."""
    ids = [f"call_{len(agent.history)}_{number}" for number in range(len(sizes))]
    calls = [{"id": each, "name": "read", "arguments": {"path": f"{each}.py"}} for each in ids]
    said = said or ("" if calls else "Done.")
    agent.history.append({"said": said, "calls": calls, "signature": signature})
    for each, size in zip(ids, sizes, strict=True):
        agent.history.append({"result": ("word " * size)[:size], "id": each})
    agent.history += [{"user": text} for text in typed or ([] if calls else ["Go on."])]


def conditions(window=10**6, reminds=False):
    reminder = Reminder(enabled=reminds, every_steps=1)
    given = Settings(rich_indexing=RichIndexing(summaries=False), reminder=reminder)
    return Conditions(given, Window(window, Source.SETTINGS))


def planned(state, view, kind=None, value=None):
    """The state in which the request is sent, after what the script says has happened."""
    if kind == "by hand":
        state, actions = decide(state, view, conditions(value), Ordered(), 0)
        for job in (action.job for action in actions if isinstance(action, Start)):
            state, _ = decide(state, view, conditions(value), Claimed(job), 0)
    given = conditions(value) if kind == "overflow" else conditions(reminds=kind == "reminder")
    asked = Asked(gate=Gate(frozenset(value)) if kind == "gate" else None)
    state, _ = decide(state, view, given, asked, 0)
    return replace(decide(state, view, given, Served(), 0)[0], jobs=())


def current_request(agent):
    turns = agent.history[: max(n for n, turn in enumerate(agent.history) if "user" in turn) + 1]
    start = max((n for n, turn in enumerate(turns) if "said" in turn), default=0)
    return [turn["user"] for turn in turns[start:] if "user" in turn]


@given(st.sampled_from(sorted(WRITERS)), st.lists(st.tuples(edits, model_steps), max_size=14))
@settings(derandomize=True, deadline=None, max_examples=150)
def test_each_request_is_valid_holds_the_current_request_and_extends_the_last(protocol, script):
    agent, reader, state, before = Agent("", protocol), Histories(), State(meter=Meter(9, 9)), []
    for edit, step in [*script, (None, (None, [], []))]:
        request = Request.split(PROTOCOLS[protocol], json.dumps(agent.body()).encode())
        conversation = reader.read(request, ORIGIN)
        view = RequestView(conversation)
        state = planned(state, view, *edit or ())

        sent = json.loads(view.prompt(state.in_force).body)
        assert rules.refusal(protocol, sent) is None
        for typed in current_request(agent):
            assert any(typed in text for text in strings(sent))
        units = rules.units(protocol, sent)
        if edit is None or edit[0] == "reminder":
            assert units[: len(before)] == before

        before = units
        add_step(agent, *step, rules.signature_after(units))
    assert conversation.history == Histories().read(request, ORIGIN).history


@given(
    st.lists(st.tuples(st.integers(0, 12), st.lists(words, max_size=12)), min_size=2, max_size=6),
    st.sampled_from([None, 0, 2]),
)
@settings(derandomize=True, deadline=None, max_examples=100)
def test_a_request_reads_the_same_whatever_was_seen_before_it(changes, indent):
    """Each change drops some of the last messages and adds others."""
    histories, protocol = Histories(), PROTOCOLS["chat"]
    texts = ["long " * 30_000, *map(str, range(12))]
    for dropped, added in changes:
        texts = texts[: max(len(texts) - dropped, 1)] + added
        messages = [{"role": "user", "content": text} for text in texts]
        body = json.dumps({"model": "m", "messages": messages, "n": len(texts)}, indent=indent)
        request = histories.split(protocol, body.encode())
        histories.read(request, ORIGIN)

        assert request.items == Request.split(protocol, body.encode()).items
        assert list(map(decode, request.items)) == messages
        whole = request.rewritten(request.items.stretch(0, len(messages)), {})
        assert json.loads(whole) == json.loads(body)


def test_only_the_end_of_a_growing_history_is_parsed():
    agent, histories = Agent(""), Histories()
    for _ in range(200):
        agent.add_step()
    histories.read(histories.split(PROTOCOLS["chat"], json.dumps(agent.body()).encode()), ORIGIN)
    agent.add_step()
    request = histories.split(PROTOCOLS["chat"], json.dumps(agent.body()).encode())

    assert (len(request.items), len(request.fields["messages"])) == (404, 10)
