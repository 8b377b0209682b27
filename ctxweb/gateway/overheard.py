"""A model list that an agent fetches with its sign-in, which ctxweb may not use to ask itself."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db import Error

from ctxweb.gateway import asgi
from ctxweb.gateway.bodies import MEGABYTE, Share
from ctxweb.gateway.refusal import Refusal
from ctxweb.gateway.services import Services
from ctxweb.gateway.stream import Stream
from ctxweb.protocols.wire import Unreadable
from ctxweb.upstream import model_lists

LARGEST_LIST = 16 * MEGABYTE


async def relay(
    stream: Stream, send: asgi.Send, services: Services, provider: str, share: Share
) -> None:
    """Relays it unchanged, and learns the windows from a copy."""
    copy, headers = bytearray(), {}

    async def copying(message: Mapping[str, Any]) -> None:
        headers.update(asgi.as_mapping(message.get("headers", [])))
        if len(copy) < LARGEST_LIST:
            copy.extend(message.get("body", b""))
        await send(dict(message))

    def learn(body: bytes) -> None:
        if found := services.memory.known().settings.all_providers.get(provider):
            model_lists.overhear(provider, found, body)

    await stream.relay(copying)
    with suppress(Unreadable, Refusal, RecursionError, Error):  # then the catalog stands in
        body = await share.decompress(bytes(copy), headers.get("content-encoding", ""))
        await services.threads.run(learn, body)
