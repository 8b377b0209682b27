"""ASGI's own shapes, and which headers cross the relay."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import Any

from ctxweb import access
from ctxweb.protocols.wire import Json, encode
from ctxweb.proxy.errors import ClientLeft, Refusal
from ctxweb.upstream.client import HeaderList

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]

HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"),
    *(b"proxy-authenticate", b"proxy-authorization", b"proxy-connection", b"http2-settings"),
}
FOR_CTXWEB = re.compile(rb"host$|content-length$|expect$|x-ctxweb-(?!purpose$)")
CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")


def as_mapping(headers: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode(errors="replace") for name, value in headers}


def for_provider(headers: Iterable[tuple[bytes, bytes]]) -> HeaderList:
    passed = []
    for name, value in headers:
        if CONTROL_CHARACTER.search(value):
            raise Refusal(400, f"the header {name.decode()} holds a control character")
        if name == b"cookie":  # the dashboard's sign-in is no business of a provider's
            ours = access.COOKIE.encode()
            value = b";".join(
                c for c in value.split(b";") if not c.strip().startswith(ours)
            ).strip()
        if name not in HOP_BY_HOP and not FOR_CTXWEB.match(name) and (value or name != b"cookie"):
            passed.append((name, value))
    return passed


def for_agent(headers: Iterable[tuple[bytes, bytes]]) -> HeaderList:
    passed = [(name.lower(), value) for name, value in headers if name.lower() not in HOP_BY_HOP]
    kind = dict(passed).get(b"content-type", b"").lower()
    # A provider's page must not run scripts at the dashboard's origin.
    is_page = b"html" in kind or b"xml" in kind
    return [*passed, (b"content-security-policy", b"sandbox")] if is_page else passed


async def respond(
    send: Send,
    status: int,
    body: Json,
    headers: Iterable[tuple[bytes, bytes]] = (),
    via: str = "http",
) -> None:
    data = encode(body)
    own = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(data))]
    await send({"type": f"{via}.response.start", "status": status, "headers": [*own, *headers]})
    await send({"type": f"{via}.response.body", "body": data})


def replaying(body: bytes, receive: Receive) -> Receive:
    """For an application that is handed a request whose body has been read already."""
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Mapping[str, Any]:
        return unread.pop() if unread else await receive()

    return replay


async def disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def unless_client_leaves(answer: Coroutine[Any, Any, str], receive: Receive) -> str:
    """Sending to a client that has left raises nothing, and the user would pay for the rest."""
    work, watch = asyncio.create_task(answer), asyncio.create_task(disconnect(receive))
    try:
        await asyncio.wait([work, watch], return_when=asyncio.FIRST_COMPLETED)
    finally:
        watch.cancel()
        work.cancel()
        await asyncio.wait([work])
    if work.cancelled():
        raise ClientLeft
    return work.result()
