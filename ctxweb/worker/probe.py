"""Tries a summary route with a tiny call, for the settings page."""

import asyncio
import time
from dataclasses import dataclass

from asgiref.sync import async_to_sync

from ctxweb.core.config import Route, Settings
from ctxweb.core.phrases import phrase
from ctxweb.upstream import client, keys
from ctxweb.worker import calls

ANSWER_TOKENS = 512
SECONDS = 20  # somebody is watching


@dataclass(frozen=True)
class Probe:
    error: str
    seconds: float


def probe(route: Route, settings: Settings) -> Probe:
    provider = settings.all_providers[route.provider]
    key = keys.configured_key(provider)
    if reason := keys.missing_key(provider):
        return Probe(reason, 0)
    endpoint = calls.Endpoint.with_key(provider, provider.protocol, key, route.model)
    question = ("This tests a connection.", "Say OK.", ANSWER_TOKENS, route.reasoning_effort)

    async def ask() -> str:
        try:
            async with asyncio.timeout(SECONDS), client.connect() as http:
                return (await calls.ask_alone(http, endpoint, route.model, *question)).error
        except TimeoutError:
            return phrase("it gave no answer within {seconds} s", seconds=SECONDS)

    started = time.monotonic()
    return Probe(async_to_sync(ask)(), time.monotonic() - started)
