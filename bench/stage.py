"""A provider that answers at once, a client, and `ctxweb serve` between them, all on loopback."""

import asyncio
import json
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from io import BytesIO
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

from bench import conversations
from tests.support.provider import SUMMARY
from tests.support.servers import Process

CHUNKS, CHUNK_SECONDS = 100, 0.04
SLOW = b"Answer slowly."
MB = 2**20
NO_COMPACTION = 100_000_000  # a window


async def provider(request: web.Request) -> web.StreamResponse:
    body = await request.read()
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)

    async def event(**fields: object) -> None:
        await response.write(b"data: %s\n\n" % json.dumps(fields).encode())

    for _ in range(CHUNKS if len(body) < 1_000 and SLOW in body else 0):
        await event(choices=[{"delta": {"content": f"@{time.monotonic()}@"}}])
        await asyncio.sleep(CHUNK_SECONDS)
    text = SUMMARY if "x-ctxweb-purpose" in request.headers else "Done."
    await event(choices=[{"delta": {"content": text}, "finish_reason": "stop"}])
    if b"base64," not in body:
        await event(choices=[], usage={"prompt_tokens": len(body) // 4, "completion_tokens": 2})
    await response.write(b"data: [DONE]\n\n")
    return response


class Server(Process):
    @property
    def gateway(self) -> str:
        return f"{self.url}/p/bench"

    @property
    def database(self) -> Path:
        return self.home / "data" / "ctxweb.sqlite3"

    def cpu_seconds(self) -> float:
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def megabytes(self) -> int:
        return psutil.Process(self.process.pid).memory_info().rss // MB

    def peak_megabytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) // 1024

    async def at_rest(self) -> float:
        """Waits until it has stopped working, and returns the CPU time that it has used."""
        before = -1.0
        while (now := self.cpu_seconds()) - before > 0.02:
            before = now
            await asyncio.sleep(0.7)
        return now


class Stage:
    def __init__(self, http: aiohttp.ClientSession, provider_url: str) -> None:
        self.http, self.provider = http, provider_url

    @contextmanager
    def ctxweb(self, window: int = NO_COMPACTION) -> Iterator[Server]:
        models = {conversations.MODEL: {"contextWindow": window}}
        settings = {"providers": {"bench": {"baseUrl": self.provider, "models": models}}}
        if window == NO_COMPACTION:
            settings["rich-indexing"] = {"byPrice": False}
        with tempfile.TemporaryDirectory() as home, Server(home, settings) as server:
            yield server

    async def post(self, url: str, body: bytes) -> aiohttp.ClientResponse:
        headers = {"content-type": "application/json", "authorization": "Bearer made-up"}
        data = BytesIO(body) if len(body) > 10 * MB else body
        return await self.http.post(f"{url}/v1/chat/completions", data=data, headers=headers)

    async def milliseconds(self, url: str, body: bytes) -> float:
        start = time.perf_counter()
        await (await self.post(url, body)).read()
        return (time.perf_counter() - start) * 1_000


@asynccontextmanager
async def staged(provider_port: int = 0) -> AsyncIterator[Stage]:
    application = web.Application(client_max_size=300 * MB)
    application.router.add_post("/{path:.*}", provider)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", provider_port, backlog=2_048).start()
    connector = aiohttp.TCPConnector(limit=0)
    try:
        async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as http:
            yield Stage(http, f"http://127.0.0.1:{runner.addresses[0][1]}")
    finally:
        await runner.cleanup()
