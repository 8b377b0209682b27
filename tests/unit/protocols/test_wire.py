"""What no JSON library does for ctxweb is held against the answer of Python's own."""

import json
import random

import pytest

from ctxweb.protocols import PROTOCOLS, wire
from ctxweb.protocols.items import Prefix
from ctxweb.protocols.request import Request
from ctxweb.proxy import histories

PIECES = ["a", '"', "\\", "\\ud", ",", "[", "{", "\n", "한", "\u055c", "😀", "\ud83d", " \ude00"]


def any_value(dice, depth=3):
    def members():
        return (any_value(dice, depth - 1) for _ in range(dice.randint(1, 4)))

    match dice.randrange(4 if depth else 2):
        case 0:
            return "".join(dice.choices(PIECES, k=dice.randrange(4)))
        case 1:
            return dice.choice([None, True, 1, -(2**70), 1e-7, 0.5])
        case 2:
            return list(members())
    return {f"k{at}": member for at, member in enumerate(members())}


def written(value, dice):
    text = json.dumps(value, ensure_ascii=dice.random() < 0.5, indent=dice.choice([None, 1]))
    return text.replace("\\ud83d", dice.choice(["\\ud83d", "\\uD83D"])).encode(
        errors="backslashreplace"
    )


def values_inside(value):
    return sum(1 + values_inside(child) for child in wire.children_of(value))


def test_splitting_and_encoding_keep_every_value():
    dice = random.Random(0)
    for _ in range(1_000):
        items = [any_value(dice) for _ in range(3)]
        value = {"model": any_value(dice), "messages": items, "user": any_value(dice)}

        members = wire.split_object(written(value, dice))

        assert {key: json.loads(bytes(raw)) for key, raw in members.items()} == value
        assert [json.loads(bytes(raw)) for raw in wire.split_list(members["messages"])] == items
        assert json.loads(wire.encode(members)) == json.loads(wire.encode(value)) == value


def test_half_a_surrogate_pair_leaves_the_history_where_it_is():
    messages = [{"role": "user", "content": f"{at} cut \ud83d"} for at in range(20)]
    first, second = (json.dumps({"messages": messages[:n]}).encode() for n in (19, 20))
    seen = Prefix.of(first, Request.split(PROTOCOLS["chat"], first).items)

    request = Request.split(PROTOCOLS["chat"], second, seen)

    assert seen.opens(second) and request.items.buffer is second
    assert list(map(wire.decode, request.items)) == messages


@pytest.mark.parametrize("room", [0, -1])
def test_values_are_counted_without_decoding(monkeypatch, room):
    dice = random.Random(0)
    for _ in range(1_000):
        value = [any_value(dice)]
        monkeypatch.setattr(histories, "MOST_VALUES", values_inside(value) + room)
        assert histories.has_too_many_values(written(value, dice)) == (room < 0)
