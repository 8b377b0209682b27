"""Gateway, worker and pages behind one port.

The gateway is plain ASGI beside Django, because a Django view holds a thread and a database
connection for as long as its stream is open.
"""

import asyncio
import gc
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import uvicorn
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from uvicorn.protocols.http.h11_impl import H11Protocol

from ctxweb import access, protocols
from ctxweb.access import peers, rules
from ctxweb.access.tokens import generate as own_token
from ctxweb.core import prices, tokens
from ctxweb.proxy import asgi, bodies
from ctxweb.proxy.asgi import Receive, Scope, Send
from ctxweb.proxy.call import Call
from ctxweb.proxy.errors import ClientLeft, Refusal
from ctxweb.proxy.services import Services
from ctxweb.store import notices
from ctxweb.upstream import client
from ctxweb.web.usage import metrics
from ctxweb.worker.loop import Worker

PAGE_WAIT_SECONDS = 1.0
SECONDS_TO_FINISH = 600  # for open streams, after SIGTERM
ACCEPTED_A_ROUND = 1 if sys.platform == "win32" else 32  # Windows has no libuv loop
OPEN_FILES = 10_240  # the most that macOS grants; a stream takes two
PEER = "ctxweb.peer"  # its key in a connection's state
SWITCH_SECONDS = 0.001  # how long a busy thread may keep the event loop from relaying


def warm_up() -> None:
    """What is slow to load is loaded before the first request, and not in its way."""
    tokens.encoding()
    prices.window_of("", "")


@asynccontextmanager
async def running() -> AsyncIterator[Services]:
    async with client.connect() as http:
        worker = Worker(http)
        working = asyncio.create_task(worker.run())
        try:
            async with aclosing(Services(http, worker)) as services:
                await services.planners.run(warm_up)
                yield services
        finally:
            working.cancel()
            with suppress(asyncio.CancelledError):
                await working


class Application:
    services: Services
    unwritten = 0  # writes that were given up when it stopped

    def __init__(self) -> None:
        self.pages: Callable[..., Awaitable[None]] = ASGIHandler()
        self._forms = bodies.InFlight()
        self._own_token = own_token(settings.CTXWEB_HOME)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.lifespan(receive, send)
            return
        headers, peer = asgi.as_mapping(scope["headers"]), scope["state"][PEER]
        visit = rules.Visit(scope.get("method", ""), scope["path"], headers, peer, self._own_token)
        if denial := visit.denial():
            await deny(scope, send, visit, denial)
        elif scope["type"] == "websocket":  # 426 is what makes Codex fall back to HTTP at once
            refusal = Refusal(426, "WebSocket is not relayed; send whole requests over HTTP")
            await asgi.respond(send, refusal.status, refusal.body(None), via="websocket.http")
        elif scope["path"].startswith("/p/"):
            await Call(self.services, scope, receive, send).run()
        else:
            await self.show_page(scope | {rules.VISIT: visit}, receive, send)

    async def show_page(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Django would spool a body of any size to disk, even one sent to the sign-in page."""
        declared = asgi.as_mapping(scope["headers"]).get("content-length", "")
        try:
            with self._forms.share(bodies.LARGEST_FORM) as share:
                body = await share.receive(receive, declared)
        except Refusal as refusal:
            await asgi.respond(send, refusal.status, {"detail": str(refusal)}, refusal.headers)
        except ClientLeft:
            pass
        else:
            await self.catch_up()
            scope = {**scope, metrics.PROCESS: self.services.metrics}
            await self.pages(scope, asgi.replaying(body, receive), send)

    async def catch_up(self) -> None:
        """So that a page or a script sees the steps that were cut off, or had to wait."""
        await self.services.turns.all_written(PAGE_WAIT_SECONDS)
        if notices.unsaved():
            saving = asyncio.ensure_future(self.services.planners.run(notices.save))
            await asyncio.wait([saving], timeout=0.2)

    async def lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        async with running() as self.services:
            gc.freeze()  # or each full collection walks all of Django, and every stream waits
            sys.setswitchinterval(SWITCH_SECONDS)
            await send({"type": "lifespan.startup.complete"})
            await receive()
        self.unwritten = self.services.turns.unwritten
        await send({"type": "lifespan.shutdown.complete"})


async def deny(scope: Scope, send: Send, visit: rules.Visit, denial: rules.Denial) -> None:
    body = Refusal(denial.status, denial.reason).body(protocols.for_path(visit.path))
    asked = b"?".join(filter(None, [scope["raw_path"], scope["query_string"]]))
    sign_in = visit.sign_in_address(asked.decode(errors="replace")).encode()
    if scope["type"] == "websocket":
        await asgi.respond(send, denial.status, body, via="websocket.http")
    elif denial.status != 401 or not access.is_page(visit.path):
        await asgi.respond(send, denial.status, body)
    elif "hx-request" in visit.headers:
        await asgi.respond(send, 401, body, [(b"hx-redirect", sign_in)])
    else:
        await asgi.respond(send, 303, body, [(b"location", sign_in)])


class Connection(H11Protocol):
    """Finds out once who is at the other end.

    It asks the socket, because a scope's `client` is whatever X-Forwarded-For says. And it is
    h11, because httptools drops the body of a request that offers h2c, as Java's client does.
    """

    def __init__(self, *, app_state: dict[str, Any], **others: Any) -> None:
        self._state = app_state.copy()
        super().__init__(app_state=self._state, **others)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        theirs, ours = map(transport.get_extra_info, ("peername", "sockname"))
        self._state[PEER] = (
            peers.holder_of(theirs[:2], ours[:2])
            if theirs and ours and not settings.CTXWEB_TOKEN
            else peers.Peer.UNSEEN
        )
        super().connection_made(transport)


def allow_open_files() -> None:
    """macOS starts a process with 256, and Linux with 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def listen(host: str, port: int) -> socket.socket:
    """Bound here rather than by uvicorn, so that a port in use is an error that can be worded."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=2048)


class Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """libuv accepts one connection a socket each round, and many streams make a round long."""
        allow_open_files()
        copies = [each.dup() for each in sockets or [] for _ in range(ACCEPTED_A_ROUND - 1)]
        await super().startup([*(sockets or []), *copies])


def build(application: Application | None = None) -> uvicorn.Server:
    """Run it with `.run([socket])`."""
    config = uvicorn.Config(
        application or Application(),
        http=Connection,
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,  # the provider's own pass through
        date_header=False,
        timeout_keep_alive=120,
        timeout_graceful_shutdown=SECONDS_TO_FINISH,
    )
    return Server(config)
