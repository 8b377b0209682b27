"""What one heavy or unlucky session costs the rest: python -m bench.heavy [CASE...]

Each line gives a figure and its limit, and the exit status says whether all were kept. Linux only.
"""

import asyncio
import base64
import json
import random
import sqlite3
import statistics
import struct
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any, NamedTuple

from bench import conversations
from bench.stage import MB, Server, Stage, staged

WINDOW = 200_000
LOCK_SECONDS = 20


class Figure(NamedTuple):
    name: str
    value: float
    limit: float


def body_of(*steps: list[dict[str, Any]]) -> bytes:
    request = {"model": conversations.MODEL, "stream": True, "tools": conversations.TOOLS}
    return json.dumps(request | {"messages": list(chain(*steps))}).encode()


async def cpu_a_step(stage: Stage, server: Server, turns: Iterator[bytes], count: int) -> float:
    """In milliseconds, with all that is done once the agent has its answer."""
    before = await server.at_rest()
    for body in islice(turns, count):
        await stage.milliseconds(server.gateway, body)
    return (await server.at_rest() - before) * 1_000 / count


def in_turn(*histories: Iterator[bytes]) -> Iterator[bytes]:
    return chain.from_iterable(zip(*histories, strict=True))


async def locked(stage: Stage) -> AsyncIterator[Figure]:
    with stage.ctxweb(WINDOW) as server, closing(sqlite3.connect(server.database)) as database:
        running = conversations.requests("running")
        for body in islice(running, 3):
            await stage.milliseconds(server.gateway, body)
        await server.at_rest()
        database.execute("BEGIN IMMEDIATE")
        asyncio.get_running_loop().call_later(LOCK_SECONDS, database.rollback)
        openings = (next(conversations.requests(f"new {number}")) for number in range(12))
        new = asyncio.gather(*(stage.milliseconds(server.gateway, body) for body in openings))
        waits = []
        while database.in_transaction:
            await asyncio.sleep(0.5)
            waits.append(await stage.milliseconds(server.gateway, next(running)))
        yield Figure("a running session's longest wait, s", max(waits) / 1_000, 3)
        yield Figure("the longest wait of 12 new sessions, s", max(await new) / 1_000, 3)
        await asyncio.sleep(5)
        await server.at_rest()
        [(billed,)] = database.execute("SELECT count(*) FROM store_step WHERE prompt_tokens")
        yield Figure("steps whose usage was lost", 3 + len(waits) + 12 - billed, 0)


async def large_result(stage: Stage) -> AsyncIterator[Figure]:
    opening, step, next_step = islice(conversations.messages("large"), 3)
    halves = [conversations.source(random.Random(seed), 10 * MB)[: 10 * MB] for seed in (1, 2)]
    step[1]["content"] = "\nthe needle 数据库\n".join(halves) + "\n"
    with stage.ctxweb(WINDOW) as server:
        before = await server.at_rest()
        for steps in ([opening], [opening, step], [opening, step, next_step]):
            await stage.milliseconds(f"{server.gateway}/s/large", body_of(*steps))
        yield Figure("a result of 20 MB, CPU s", await server.at_rest() - before, 3)
        yield Figure("peak memory, MB", server.peak_megabytes(), 400)

        def recall(query: str) -> str:
            command = server.command("recall", "--session", "large", query)
            return subprocess.check_output(**command, encoding="utf-8")

        handle = recall("the needle 数据库").partition("handle ")[2][:12]
        yield Figure("not found, or not whole", recall(handle) != step[1]["content"], 0)


async def screenshots(stage: Stage) -> AsyncIterator[Figure]:
    header, dice = (
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1280, 800),
        random.Random(0),
    )
    opening, *steps = islice(conversations.messages("screenshots"), 402)
    for step in steps[:400]:
        url = f"data:image/png;base64,{base64.b64encode(header + dice.randbytes(474_000)).decode()}"
        step.append({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]})
    for window in (WINDOW, 1_000_000):
        with stage.ctxweb(window) as server:
            for count in (400, 401):
                body = body_of(opening, *steps[:count])
                await stage.milliseconds(server.gateway, body)
                await server.at_rest()
            name = f"400 screenshots ({len(body) / 1e6:.0f} MB), window {window:,}: peak over body"
            yield Figure(name, server.peak_megabytes() * MB / len(body), 3)


async def branches(stage: Stage) -> AsyncIterator[Figure]:
    def branch(name: str) -> Iterator[bytes]:
        """After 500 shared steps, 500 of its own."""
        own = islice(conversations.messages(name), 501, None)
        steps = chain(islice(conversations.messages("trunk"), 501), own)
        return conversations.growing(steps, from_step=1_000)

    with stage.ctxweb() as server:
        first, second = branch("first"), branch("second")
        await cpu_a_step(stage, server, first, 2)
        one = await cpu_a_step(stage, server, first, 60)
        await cpu_a_step(stage, server, in_turn(first, second), 4)
        two = await cpu_a_step(stage, server, in_turn(first, second), 60)
        yield Figure(
            f"two live branches over one ({two:.0f} and {one:.0f} ms of CPU)", two / one, 1.5
        )


async def long_sessions(stage: Stage) -> AsyncIterator[Figure]:
    nine = [conversations.growing(conversations.messages(f"s{n}"), 3_000) for n in range(9)]
    with stage.ctxweb() as server:
        first = await cpu_a_step(stage, server, nine[0], 1)
        await cpu_a_step(stage, server, nine[0], 3)
        alone = await cpu_a_step(stage, server, nine[0], 18)
        await cpu_a_step(stage, server, in_turn(*nine), 9)
        turns = in_turn(*nine)
        together = statistics.mean([await cpu_a_step(stage, server, turns, 18) for _ in range(2)])
        times = f"{together:.0f} and {alone:.0f} ms of CPU; uncached, {first:.0f}"
        yield Figure(f"nine sessions of 3,000 steps over one ({times})", together / alone, 1.5)


CASES = {
    case.__name__: case for case in (locked, large_result, screenshots, branches, long_sessions)
}


async def main(names: list[str]) -> bool:
    missed = False
    async with staged() as stage:
        for name in names:
            async for figure in CASES[name](stage):
                missed |= (over := figure.value > figure.limit)
                verdict = f"({'OVER' if over else 'limit'} {figure.limit})"
                print(f"{name}: {figure.name}: {round(figure.value, 2):g} {verdict}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:] or list(CASES))))
