import json

import pytest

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
