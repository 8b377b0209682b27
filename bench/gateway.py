"""What ctxweb costs a request, a stream and a machine: python -m bench.gateway [--peer URL]

It starts its own provider and its own `ctxweb serve`, on loopback and in a throwaway folder.
A peer is any other gateway whose upstream is http://127.0.0.1:9911.
"""

import argparse
import asyncio
import json
import secrets
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

import aiohttp
import psutil
from aiohttp import web

from bench import conversations
from tests.support.servers import Process, command

PROVIDER = "http://127.0.0.1:9911"
SIZES = {"400 kB": (400_000, 60), "4 MB": (4_000_000, 60), "40 MB": (40_000_000, 12)}  # and steps
STREAMS, CHUNKS, CHUNK_SECONDS = 200, 100, 0.04
REPLAYS, CONVERSATIONS, STEPS = 10, 4, 250
AT_REST = 6  # seconds
SLOW = b"Answer slowly."
MB = 2**20


async def provider(request: web.Request) -> web.StreamResponse:
    body = await request.read()
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)

    async def event(**fields: object) -> None:
        await response.write(b"data: %s\n\n" % json.dumps(fields).encode())

    for _ in range(CHUNKS if len(body) < 1_000 and SLOW in body else 0):
        await event(choices=[{"delta": {"content": f"@{time.monotonic()}@"}}])
        await asyncio.sleep(CHUNK_SECONDS)
    await event(choices=[{"delta": {"content": "Done."}, "finish_reason": "stop"}])
    await event(choices=[], usage={"prompt_tokens": len(body) // 4, "completion_tokens": 2})
    await response.write(b"data: [DONE]\n\n")
    return response


class Client:
    def __init__(self, http: aiohttp.ClientSession) -> None:
        self.http = http

    async def post(self, url: str, body: bytes) -> aiohttp.ClientResponse:
        headers = {"content-type": "application/json", "authorization": "Bearer made-up"}
        return await self.http.post(f"{url}/v1/chat/completions", data=body, headers=headers)

    async def milliseconds(self, url: str, body: bytes) -> float:
        start = time.perf_counter()
        await (await self.post(url, body)).read()
        return (time.perf_counter() - start) * 1_000

    async def added(self, urls: list[str], size: int, steps: int) -> list[list[float]]:
        """For each gateway, what it adds to each step of one growing conversation."""
        added: list[list[float]] = [[] for _ in urls]
        for body in islice(conversations.requests(secrets.token_hex(4), size), steps + 1):
            for url, times in zip(urls, added, strict=True):
                direct = await self.milliseconds(PROVIDER, body)
                times.append(await self.milliseconds(url, body) - direct)
                await asyncio.sleep(0.05 if times[1:] else size / 4e6)  # the model's own time
        return added

    async def chunk_delays(self, url: str, after: float = 0) -> list[float]:
        await asyncio.sleep(after)
        asked = [{"role": "user", "content": f"{SLOW.decode()} {secrets.token_hex(4)}"}]
        body = {"model": conversations.MODEL, "stream": True, "messages": asked}
        return [
            (time.monotonic() - float(line.split(b"@")[1])) * 1_000
            async for line in (await self.post(url, json.dumps(body).encode())).content
            if b"@" in line
        ]

    async def many_streams(self, url: str) -> str:
        start = time.perf_counter()
        streams = await asyncio.gather(
            *(self.chunk_delays(url, n / STREAMS) for n in range(STREAMS))
        )
        complete = sum(len(delays) == CHUNKS for delays in streams)
        return f"{complete} complete in {time.perf_counter() - start:.2f} s"

    async def worst_delay_beside_40_mb(self, url: str) -> float:
        bodies = list(islice(conversations.requests(secrets.token_hex(4), 40_000_000), 2))
        streams = asyncio.gather(*(self.chunk_delays(url, after) for after in (0, 3)))
        for body in bodies:
            await self.milliseconds(url, body)
        return max(map(max, await streams))

    async def replay(self, url: str) -> None:
        async def converse() -> None:
            for body in islice(conversations.requests(secrets.token_hex(4)), STEPS):
                await self.milliseconds(url, body)

        await asyncio.gather(*(converse() for _ in range(CONVERSATIONS)))


@contextmanager
def ctxweb(window: int) -> Iterator[Process]:
    models = {conversations.MODEL: {"contextWindow": window}}
    with tempfile.TemporaryDirectory() as home:
        server = Process(home, {"providers": {"bench": {"baseUrl": PROVIDER, "models": models}}})
        started = time.perf_counter()
        with server:
            print(f"serve, from an empty folder: ready in {time.perf_counter() - started:.2f} s")
            yield server


def megabytes(server: Process) -> int:
    return psutil.Process(server.process.pid).memory_info().rss // MB


async def speed(client: Client, peer: str | None) -> None:
    with ctxweb(window=100_000_000) as server:
        print(f"idle memory: {megabytes(server)} MB")
        gateways = {"ctxweb": f"{server.url}/p/bench"} | ({"peer": peer} if peer else {})
        for label, (size, steps) in SIZES.items():
            added = await client.added(list(gateways.values()), size, steps)
            for name, (first, *rest) in zip(gateways, added, strict=True):
                median, worst = statistics.median(rest), max(rest)
                print(f"{label}, {name}: +{median:.1f} ms (worst {worst:.0f}, first {first:.0f})")
        for name, url in (gateways | {"direct": PROVIDER}).items():
            print(f"{STREAMS} streams, {name}: {await client.many_streams(url)}")
            delay = await client.worst_delay_beside_40_mb(url)
            print(
                f"a stream beside 40 MB requests, {name}: its latest chunk is {delay:.0f} ms late"
            )


async def footprint(client: Client) -> None:
    with ctxweb(window=100_000) as server:
        after = []
        for _ in range(REPLAYS):
            await client.replay(f"{server.url}/p/bench")
            await asyncio.sleep(AT_REST)
            after.append(megabytes(server))
        print(f"memory at rest after each replay of {CONVERSATIONS * STEPS} steps: {after} MB")
        with closing(sqlite3.connect(server.home / "data" / "ctxweb.sqlite3")) as database:
            [(text, checkpoints, size)] = database.execute(
                "SELECT sum(length(CAST(text AS BLOB))), (SELECT count(*) FROM store_compaction),"
                " (SELECT page_count * page_size FROM pragma_page_count, pragma_page_size)"
                " FROM store_content"
            )
        print(f"database: {size / text:.2f} x {text // MB} MB of text, {checkpoints} checkpoints")
        started = time.perf_counter()
        await asyncio.to_thread(
            subprocess.run, **command(server.home, "--help"), capture_output=True
        )
        print(f"ctxweb --help: {time.perf_counter() - started:.2f} s")


async def main(options: argparse.Namespace) -> None:
    application = web.Application(client_max_size=256 * MB)
    application.router.add_post("/{path:.*}", provider)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 9911, backlog=2 * STREAMS).start()
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as http:
        if options.only != "footprint":
            await speed(Client(http), options.peer)
        if options.only != "speed":
            await footprint(Client(http))
    await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="URL", help="another gateway's base URL, without /v1")
    parser.add_argument("--only", choices=["speed", "footprint"])
    asyncio.run(main(parser.parse_args()))
