"""Whether a checkpoint's cost is linear in a large call or result: python -m bench.large_inputs

Each input is folded at its size and at ten times that, and then once more by a running server
while another session's answer is streaming.
"""

import asyncio
import json
import random
import re
import sys
import time
from collections.abc import Callable
from itertools import islice
from typing import Any

from bench import conversations
from bench.stage import SLOW, Stage, staged
from ctxweb.checkpoint.compose import compose
from ctxweb.checkpoint.sources import Sources
from ctxweb.core.cut import Fold
from ctxweb.core.history import History
from ctxweb.protocols import PROTOCOLS

Items = list[dict[str, Any]]
WINDOW = 30_000
MOST_GROWTH, MOST_LATE = 12, 1.0


def step(tool: str, arguments: dict[str, object], result: str) -> Items:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "tool_calls": [{"id": tool, "function": function}]},
        {"role": "tool", "tool_call_id": tool, "content": result},
    ]


def here_document(rng: random.Random, times: int) -> Items:
    script = f"python - <<'EOF'\nopen('a', 'w').write('{rng.randbytes(20_000 * times).hex()}')\nEOF"
    return step("bash", {"command": script}, "")


def folders(rng: random.Random, times: int) -> Items:
    names = ("".join(rng.choices("abcdefghij", k=6)) for _ in range(30_000 * times))
    return step("bash", {"command": "find * -type d"}, "\n".join(f"src/{each}" for each in names))


def replace_all(rng: random.Random, times: int) -> Items:
    text = "".join(f"rate = {rng.randrange(10**6)}\n" for _ in range(20_000 * times))
    edit = {"path": "a.py", "old_string": "rate", "new_string": "toll", "replace_all": True}
    return [
        *step("write", {"path": "a.py", "content": text}, "Done."),
        *step("edit", edit, "Done."),
    ]


def cpu_seconds(items: Items) -> float:
    messages = [PROTOCOLS["chat"].read(item) for item in items]
    sources = Sources("large", messages, History.of(messages), WINDOW)
    started = time.process_time()
    compose(sources, Fold(len(messages), len(messages)), "gentle", "", 0, WINDOW)
    return time.process_time() - started


async def lateness(stage: Stage, items: Items) -> float:
    """Of the latest chunk of other streams, from the large request until it has been folded."""
    opening, *later = islice(conversations.messages("large"), 60)
    body = next(conversations.growing(iter([opening, items, *later]), from_step=len(later) + 1))
    slow = {"model": conversations.MODEL, "messages": [{"role": "user", "content": SLOW.decode()}]}
    latest = 0.0
    with stage.ctxweb(WINDOW) as server:
        await stage.milliseconds(server.gateway, next(conversations.requests("warm")))
        large = None
        while not (large and large.done()):
            response = await stage.post(
                server.gateway, json.dumps(slow | {"stream": True}).encode()
            )
            large = large or asyncio.create_task(stage.milliseconds(server.gateway, body))
            async for line in response.content:
                if sent := re.search(rb"@([\d.]+)@", line):
                    latest = max(latest, time.monotonic() - float(sent[1]))
        await large
    return latest


async def main(inputs: list[Callable[[random.Random, int], Items]]) -> bool:
    missed, rng = False, random.Random(1)
    async with staged() as stage:
        for make in inputs:
            small, large = (min(cpu_seconds(make(rng, n)) for _ in range(5)) for n in (1, 10))
            late = await lateness(stage, make(rng, 10))
            missed |= large > MOST_GROWTH * small or late > MOST_LATE
            print(
                f"{make.__name__}: {small:.3f} s of CPU, and {large:.3f} s at ten times the size "
                f"({large / small:.1f} times; limit {MOST_GROWTH}). "
                f"Another stream was {late:.2f} s late (limit {MOST_LATE:g})."
            )
    return missed


if __name__ == "__main__":
    sys.exit(asyncio.run(main([here_document, folders, replace_all])))
