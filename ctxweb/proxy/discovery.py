"""Finds out a model's window when an agent first uses it, beside the agent's own call."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
from cachetools import LRUCache
from django.db import Error

from ctxweb.core.config import Provider
from ctxweb.core.window import Source
from ctxweb.protocols.wire import Unreadable
from ctxweb.proxy.bodies import Share
from ctxweb.proxy.errors import Refusal
from ctxweb.proxy.exchange import Exchange
from ctxweb.proxy.stream import Stream
from ctxweb.store import notices
from ctxweb.store.threads import Threads
from ctxweb.store.windows import Windows
from ctxweb.upstream import keys, model_lists
from ctxweb.worker.credentials import Credentials

# Seconds until it asks again, while the window is unknown and once it is known. A local server
# tells only of a model that it has loaded, and may be restarted with another size.
PAUSES, LOCAL_PAUSES = (30, 3600), (2, 30)
NEEDED_HEADERS = (*keys.KEY_HEADERS, "anthropic-version", "anthropic-beta", "user-agent")


class Discovery:
    def __init__(self, http: httpx.AsyncClient, threads: Threads) -> None:
        self._http, self._threads = http, threads
        self._asked: LRUCache[tuple[str, str, str], float] = LRUCache(1_000)
        self._running: set[asyncio.Task[None]] = set()

    def start(self, exchange: Exchange, credentials: Credentials) -> asyncio.Task[None] | None:
        conversation, window = exchange.conversation, exchange.conditions.window
        provider = exchange.conditions.settings.all_providers[conversation.provider]
        key, now = (conversation.provider, provider.base_url, conversation.model), time.monotonic()
        pause = (LOCAL_PAUSES if provider.local else PAUSES)[window is not None]
        if (window and window.source is Source.SETTINGS) or now < self._asked.get(
            key, -pause
        ) + pause:
            return None
        self._asked[key] = now

        protocol, headers = conversation.protocol, credentials.headers
        if keys.configured_key(provider):
            headers = model_lists.key_headers(provider)
        elif in_query := keys.keys_in({}, urlsplit(credentials.url).query):
            headers = headers | protocol.key_headers(in_query[0])
        headers = {name: headers[name] for name in NEEDED_HEADERS if name in headers}
        prefix = protocol.prefix_of(conversation.origin.path.rstrip("/"))
        # A caller's path may not steer a configured key, so it gets the usual one.
        prefixes = [None] if keys.configured_key(provider) else [prefix or None, prefix]
        if not keys.configured_key(provider):
            provider = provider.model_copy(update={"protocol": protocol.name})
            if conversation.origin.login:  # no call may use it, so the catalog must do
                prefixes, headers = [], {}
        task = asyncio.create_task(self._find(key[0], provider, key[2], headers, prefixes))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def _find(
        self,
        name: str,
        provider: Provider,
        model: str,
        headers: dict[str, str],
        prefixes: Sequence[str | None],
    ) -> None:
        listing = model_lists.Listing()
        try:
            for prefix in dict.fromkeys(prefixes):
                with suppress(model_lists.Unavailable):
                    listing = await model_lists.fetch(self._http, provider, headers, model, prefix)
                    break
            await self._threads.run(model_lists.learn, name, provider, listing, model)
        except Exception as error:
            notices.failure("find out a model's window", error)

    async def learn_from(
        self, listing: Stream, share: Share, name: str, known: Callable[[], Windows]
    ) -> None:
        """From a list that the agent has fetched for itself."""

        def learn(body: bytes) -> None:
            if provider := known().settings.all_providers.get(name):
                model_lists.overhear(name, provider, body)

        with suppress(Unreadable, Refusal, RecursionError, Error):  # then the catalog stands in
            encoding = listing.headers.get("content-encoding", "")
            await self._threads.run(learn, await share.decompress(bytes(listing.copy), encoding))

    async def stop(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
