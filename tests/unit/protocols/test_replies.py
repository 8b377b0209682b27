import json

import pytest

from ctxweb.core import prices
from ctxweb.core.usage import Usage
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.replies import ReplyReader
from tests.support.agent import PATHS, Agent
from tests.support.provider import Call, completion, event


def test_a_streamed_array_starts_with_its_first_content_and_is_read_at_its_end():
    said = {"choices": [{"delta": {"content": "data: one"}}]}
    body = json.dumps([said, {"usage": {"prompt_tokens": 7}}], indent=1).encode()
    cut, reader = body.index(b'"usage"'), ReplyReader(PROTOCOLS["chat"], 200)

    reader.feed(body[:20])
    assert not reader.reply.started
    reader.feed(body[20:cut])
    assert reader.reply.started
    reader.feed(body[cut:])

    assert reader.finish().usage.prompt == 7 and reader.reply.text == ["data: one"]


@pytest.mark.parametrize("protocol", PATHS)
def test_a_skimmed_stream_is_complete_when_each_event_comes_by_itself(protocol):
    body = json.dumps(Agent("", protocol).body()).encode()
    reader = ReplyReader(PROTOCOLS[protocol], 200, skim=True)
    for chunk in completion(Call("POST", PATHS[protocol], {}, body), prompt=900).chunks:
        reader.feed(chunk)

    assert (reader.finish().complete, reader.reply.usage.prompt) == (True, 900)


def usage_in(protocol, *events):
    reader = ReplyReader(PROTOCOLS[protocol], 200, skim=True)
    for each in events:
        reader.feed(event(each))
    return reader.finish().usage


def test_usage_may_stand_in_the_choice():
    usage = {"prompt_tokens": 900, "completion_tokens": 7, "cached_tokens": 512}
    said, end = {"delta": {"content": "Noted."}}, {"finish_reason": "stop", "usage": usage}
    assert usage_in("chat", {"choices": [said]}, {"choices": [end]}) == Usage(900, 512, 0, 7)


@pytest.mark.parametrize(
    ("later", "read"),
    [
        ({"input_tokens": 0, "cache_read_input_tokens": 900}, 900),
        ({"input_tokens": 0, "cache_read_input_tokens": 0}, 0),  # a proxy's filler
        ({"input_tokens": None}, 0),
    ],
)
def test_a_later_event_may_move_the_whole_prompt_to_the_cache(later, read):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 900}}}
    end = {"type": "message_delta", "usage": later | {"output_tokens": 7}}
    assert usage_in("messages", start, end) == Usage(900, read, 0, 7)


@pytest.mark.parametrize(
    ("category", "declined_output", "millionths"),
    [("cyber", 0, 0), (None, 0, 0), ("bio", 0, 5_000), ("cyber", 10, 5_000 + 500)],
)
def test_each_attempt_of_a_fallback_costs_what_its_model_charges(
    category, declined_output, millionths
):
    declined = {"model": "claude-fable-5", "input_tokens": 500, "output_tokens": declined_output}
    answered = {"input_tokens": 400, "output_tokens": 200}
    attempts = [
        declined | {"type": "message"},
        answered | {"type": "fallback_message", "model": "claude-opus-4-8"},
    ]
    block = {"type": "fallback", "trigger": {"type": "refusal", "category": category}}
    usage = usage_in(
        "messages",
        {"type": "content_block_start", "content_block": block},
        {"type": "message_delta", "usage": answered | {"iterations": attempts}},
    )
    cost = prices.cost_of("https://api.anthropic.com", "claude-fable-5", usage)
    assert usage.prompt == 400 and cost == pytest.approx((2_000 + 5_000 + millionths) / 1e6)
