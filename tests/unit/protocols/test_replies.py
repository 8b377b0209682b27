import json

from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.replies import ReplyReader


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
