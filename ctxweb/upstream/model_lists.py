"""Asks a provider which models it has, and how large their windows are."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
from asgiref.sync import async_to_sync

from ctxweb.core import prices
from ctxweb.core.config import Provider
from ctxweb.core.window import Source
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.wire import at, decode, number, storable
from ctxweb.store import windows
from ctxweb.upstream import client

SECONDS = 10


class Unavailable(Exception):
    pass


@dataclass
class Listing:
    sizes: dict[str, int | None] = field(default_factory=dict)
    counts_output: bool = False


async def get(http: httpx.AsyncClient, url: str, headers: Mapping[str, str]) -> Any:
    try:
        async with (
            asyncio.timeout(SECONDS),
            aclosing(await client.send(http, "GET", url, headers)) as response,
        ):
            if response.status_code != 200:
                raise Unavailable(f"it answered HTTP {response.status_code}")
            return decode(await response.aread())
    except client.FAILURES as error:
        raise Unavailable(client.describe(error)) from None
    except (ValueError, RecursionError):
        raise Unavailable("its answer is not JSON") from None


def entries_in(answer: Any, key: str) -> list[dict[str, Any]]:
    entries = answer if isinstance(answer, list) else at(answer, key)
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []


async def fetch(
    http: httpx.AsyncClient,
    provider: Provider,
    headers: Mapping[str, str],
    in_use: str = "",
    prefix: str | None = None,
) -> Listing:
    """`in_use` is the model that an agent asked for, and `prefix` what its path began with."""
    protocol = PROTOCOLS[provider.protocol]
    prefix = protocol.version if prefix is None else prefix
    path = protocol.models_path(client.host_of(provider.base_url))
    answer = await get(http, f"{provider.base_url}{prefix}{path}", headers)
    entries = entries_in(answer, "data")
    counts_output = any("max_model_len" in each for each in entries)  # vLLM
    listing = Listing(protocol.windows_listed(answer), counts_output)

    # Local servers list the size that a model was trained for, or none, not the size they serve.
    owners = [entry.get("owned_by") for entry in entries]
    with suppress(Unavailable):
        if "llamacpp" in owners:  # it serves its one model under any name
            properties = await get(http, f"{provider.base_url}/props", headers)
            size = number(at(properties, "default_generation_settings", "n_ctx")) or None
            listing.sizes = dict.fromkeys(filter(None, [*listing.sizes, in_use]), size)
        elif "library" in owners:  # Ollama
            running = await get(http, f"{provider.base_url}/api/ps", headers)
            for entry in entries_in(running, "models"):
                name, size = storable(str(entry.get("name"))), number(entry.get("context_length"))
                listing.sizes |= dict.fromkeys([name, name.removesuffix(":latest")], size or None)
    return listing


def learn(name: str, provider: Provider, listing: Listing, in_use: str = "") -> None:
    if listing.sizes:
        windows.learn(name, Source.MODEL_LIST, listing.sizes, listing.counts_output)
    # A catalog knows what a model can do, not what a private server gives it.
    if in_use and not listing.sizes.get(in_use):
        size = None if provider.private else prices.window_of(provider.base_url, in_use)
        windows.learn(name, Source.CATALOG, {in_use: size})


def key_headers(provider: Provider) -> dict[str, str]:
    return PROTOCOLS[provider.protocol].key_headers(client.configured_key(provider))


def refresh(name: str, provider: Provider) -> str:
    """For views: blocks, and returns why it failed, if it did."""

    async def ask() -> Listing:
        async with client.connect() as http:
            return await fetch(http, provider, key_headers(provider))

    try:
        learn(name, provider, async_to_sync(ask)())
    except Unavailable as error:
        return f"The model list could not be fetched: {error}."
    return ""
