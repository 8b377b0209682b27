"""Seeded, bounded fuzzing of all that reads an agent's or a provider's bytes.

CTXWEB_FUZZ_SCALE multiplies the number of cases.
"""

import copy
import json
import os
import random
import re

import pytest

from ctxweb.core.edits import Checkpoint, Edit, EditKind, InForce
from ctxweb.prompt.conversation import Origin
from ctxweb.prompt.render import render
from ctxweb.protocols import PROTOCOLS, errors
from ctxweb.protocols.replies import EventParser, ReplyReader
from ctxweb.protocols.request import Request
from ctxweb.protocols.wire import HiddenHistory, Unreadable
from ctxweb.proxy.histories import Histories
from ctxweb.worker.calls import fault_of
from tests.support.agent import PATHS, Agent
from tests.support.overflows import SHAPES
from tests.support.provider import Answer, Call, completion

SCALE = int(os.environ.get("CTXWEB_FUZZ_SCALE", 1))
WORDS = [
    *("type", "role", "content", "text", "user", "assistant", "system", "developer", "tool"),
    *("tool_use", "tool_result", "tool_use_id", "tool_calls", "tool_reference", "thinking"),
    *("server_tool_use", "function_call", "function_call_output", "call_id", "reasoning"),
    *("compaction", "additional_tools", "tool_search_output", "image", "image_url", "source"),
    *("output_config", "cache_control", "error", "message", "usage", "iterations", "output"),
    *("parts", "model", "thought", "functionCall", "function_response", "response", "inlineData"),
]
ODDITIES = [None, True, 0, -1, 10**30, 1.5, "", " ", "\0", "\ud83d", [], {}, [None], [[]], [{}]]
BYTES = [b"\n", b"\r", b"\r\n", b"data:", b": ", b'"', b"\\", b"{", b"]", b"\xff", b"\0", b"1e999"]


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


def mutated(value, dice):
    value = copy.deepcopy(value)
    for _ in range(dice.randint(1, 3)):
        if not (places := list(places_in(value))):
            break
        (holder, key), (donor, its_key) = dice.choices(places, k=2)
        odd, word = dice.choice(ODDITIES), dice.choice(WORDS)
        new = copy.deepcopy(dice.choice([odd, odd, word, {word: odd}, donor[its_key]]))
        action = dice.random()
        if action < 0.15:
            del holder[key]
        else:
            holder[dice.choice(WORDS) if action < 0.3 and isinstance(holder, dict) else key] = new
    return value


def damaged(data, dice):
    at = dice.randrange(len(data) + 1)
    return data[:at] + dice.choice(BYTES) + data[at + dice.choice([0, 1, 40, len(data)]) :]


def in_pieces(data, dice):
    cuts = sorted(dice.choices(range(len(data) + 1), k=dice.randint(0, 8)))
    return [data[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def sound_body(protocol):
    agent = Agent("", protocol)
    for _ in range(3):
        agent.add_step("Three lines changed.")
        agent.history[-2] |= {"said": "Next.", "signature": "signed"}
    agent.history.append({"user": "And the totals?"})
    return agent.body()


def odd_request(body, dice):
    data = json.dumps(mutated(body, dice)).encode()
    return damaged(data, dice) if dice.random() < 0.15 else data


def odd_reply(protocol, dice):
    """A status, and the pieces of a body."""
    if dice.random() < 0.25:
        error = dice.choice(list(SHAPES.values()))[0](dice.choice([5, 25_000, 10**30]))
        return dice.choice([200, 400, 500]), [json.dumps(mutated(error, dice)).encode()]
    body = sound_body(protocol) | {"stream": dice.random() < 0.7}
    call = Call("POST", PATHS[protocol], {}, json.dumps(body).encode())
    chunks = completion(call, finish=dice.choice(["stop", "tool"])).chunks
    at = dice.randrange(len(chunks))
    if found := re.search(rb"\{.*\}", chunks[at]):
        odd = json.dumps(mutated(json.loads(found[0]), dice)).encode()
        chunks[at] = chunks[at].replace(found[0], odd)
    data = b"".join(chunks)
    return 200, in_pieces(damaged(data, dice) if dice.random() < 0.3 else data, dice)


def test_a_request_is_either_declared_unreadable_or_can_be_folded_anywhere(protocol):
    dice, body, reader, read = random.Random(protocol), sound_body(protocol), Histories(), 0
    for _ in range(1_500 * SCALE):
        data = odd_request(body, dice)
        try:
            request = Request.split(PROTOCOLS[protocol], data)
            conversation = reader.read(request, Origin("test", "", "s1"))
        except (Unreadable, HiddenHistory):
            continue
        history, read = conversation.history, read + 1
        assert render(conversation, InForce()).body == data
        checkpoint = Checkpoint(
            text="So far.",
            cut=history.place_before(dice.randint(0, len(history))),
            prune_depth=history.end.depth,
            prune_limit=8,
        )
        edits = InForce().plus(Edit(EditKind.CHECKPOINT, history.end, {"session": "s"}), checkpoint)
        edits = edits.plus(Edit(EditKind.REMINDER, history.end, {"text": "Half.", "offset": 0}))
        assert isinstance(json.loads(render(conversation, edits).body), dict)
    assert 500 * SCALE < read < 1_400 * SCALE


def test_any_reply_can_be_read(protocol):
    dice = random.Random(protocol)
    for _ in range(1_500 * SCALE):
        status, pieces = odd_reply(protocol, dice)
        reader = ReplyReader(PROTOCOLS[protocol], status)
        for piece in pieces:
            reader.feed(piece)
        reply = reader.finish()

        overflow = errors.overflow_in(status, reply.error)
        counts = (n for n in vars(reply.usage.billed).values() if not isinstance(n, str | tuple))
        assert all(n is None or (type(n) is int and 0 <= n < 2**48) for n in counts)
        assert overflow is None or 0 <= overflow.limit < 2**40
        assert "\0" not in errors.message_of(reply.error, []).encode().decode()
        assert not errors.refuses_signature(reply.error) and not errors.refuses_roles(reply.error)
        assert fault_of(reply, "".join(map(str, reply.text))) or reply.complete


def test_events_are_the_same_however_the_stream_is_split():
    dice = random.Random(0)
    for _ in range(5_000 * SCALE):
        data = b"".join(dice.choices([*BYTES, b"\n\n", b"data: x", "\u2028".encode()], k=30))
        expected, lines = [], []
        for line in re.findall(rb"([^\r\n]*)(?:\r\n|\r|\n)", data):
            if line.startswith(b"data:"):
                lines.append(re.sub(rb"^data: ?", b"", line))
            elif not line and lines:
                expected, lines = [*expected, b"\n".join(lines)], []

        parser = EventParser()
        assert [
            event for piece in in_pieces(data, dice) for event in parser.feed(piece)
        ] == expected


@pytest.mark.parametrize("odd_side", ["agent", "provider"])
def test_the_gateway_relays_whatever_either_side_sends(
    server, provider, protocol, odd_side, caplog
):
    dice, body = random.Random(protocol + odd_side), sound_body(protocol)
    provider.on_summary = lambda call: Answer([b"No."], 503)
    for number in range(20 * SCALE):
        status, pieces = odd_reply(protocol, dice) if odd_side == "provider" else (200, [b"{}"])
        provider.on_step = lambda call, answer=(pieces, status): Answer(
            filter(None, answer[0]), answer[1]
        )
        sent = odd_request(body, dice) if odd_side == "agent" else body

        response = server.agent(protocol, f"s{number}").post(sent)

        assert (response.status_code, response.content) == (status, b"".join(pieces)), sent
    server.text()
    assert [each.message for each in caplog.records if "could not" in each.message] == []
