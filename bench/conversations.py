"""Invented conversations in Chat Completions, shaped like a coding agent's."""

import json
import random
from collections.abc import Iterator
from typing import Any

MODEL = "bench-model"
WORDS = [
    "account",
    "amount",
    "batch",
    "buffer",
    "cache",
    "client",
    "column",
    "cursor",
    "entry",
    "field",
    "folder",
    "header",
    "index",
    "invoice",
    "ledger",
    "limit",
    "option",
    "order",
    "parser",
    "payment",
    "queue",
    "record",
    "report",
    "result",
    "router",
    "schema",
    "token",
    "total",
]
SYSTEM = "You are a coding agent. Read before you edit, and test what you change.\n" * 120
TOOLS = [
    {"type": "function", "function": {"name": name, "description": f"The {name} tool. " * 60}}
    for name in ("read", "edit", "bash", *WORDS[:12])
]


def source(rng: random.Random, characters: int) -> str:
    def name() -> str:
        return "_".join(rng.sample(WORDS, 2))

    lines = (
        f'    {name()} = {name()}({rng.randrange(999)}, "{name()}")\n'
        for _ in range(characters // 50)
    )
    return f"def {name()}():\n{''.join(lines)}"


def messages(seed: str) -> Iterator[list[dict[str, Any]]]:
    """A step at a time: a call and its result, and every 25 steps something typed."""
    rng = random.Random(seed)
    yield [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"Task {seed}."}]
    for step in range(1, 10**6):
        path = json.dumps({"path": f"src/{rng.choice(WORDS)}/{rng.choice(WORDS)}.py"})
        call = {
            "id": f"call_{step}",
            "type": "function",
            "function": {"name": "read", "arguments": path},
        }
        result = source(rng, min(round(rng.lognormvariate(7.2, 1.1)), 30_000))
        typed = [{"role": "user", "content": f"Now the {rng.choice(WORDS)}, please."}]
        yield [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
            *typed * (step % 25 == 0),
        ]


def growing(
    steps: Iterator[list[dict[str, Any]]], from_step: int = 0, from_bytes: int = 0
) -> Iterator[bytes]:
    """Each step's whole request, from the first that is this long and this large."""
    opening = json.dumps({"model": MODEL, "stream": True, "tools": TOOLS}).encode()[:-1]
    history = bytearray()
    for number, added in enumerate(steps):
        history += b"".join(b"," + json.dumps(message).encode() for message in added)
        if number >= from_step and len(opening) + len(history) >= from_bytes:
            yield b'%s, "messages": [%s]}' % (opening, history[1:])


def requests(seed: str, from_bytes: int = 0) -> Iterator[bytes]:
    return growing(messages(seed), from_bytes=from_bytes)
