"""Asks a provider which models it has, and how large their windows are."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlencode

import httpx
from asgiref.sync import async_to_sync

from ctxweb.core import prices
from ctxweb.core.config import Provider
from ctxweb.core.errors import Refused
from ctxweb.core.phrases import phrase
from ctxweb.core.window import Source
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.wire import at, decode, number, storable
from ctxweb.store import windows
from ctxweb.store.models import KnownModel
from ctxweb.upstream import client, keys

SECONDS = 10

Ask = Callable[[str], Awaitable[Any]]
Sizes = dict[str, int | None]


class Unavailable(Refused):
    pass


@dataclass
class Listing:
    sizes: Sizes = field(default_factory=dict)
    counts_output: bool = False
    local: bool = False  # it serves a model at whatever size it was started with


async def get(http: httpx.AsyncClient, url: str, headers: Mapping[str, str]) -> Any:
    try:
        async with (
            asyncio.timeout(SECONDS),
            aclosing(await client.send(http, "GET", url, headers)) as response,
        ):
            if response.status_code != 200:
                raise Unavailable(phrase("it answered HTTP {status}", status=response.status_code))
            return decode(await response.aread())
    except client.FAILURES as error:
        raise Unavailable(client.describe(error)) from None
    except (ValueError, RecursionError):
        raise Unavailable(phrase("its answer is not JSON")) from None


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
    prefix = protocol.version_after(provider.base_url) if prefix is None else prefix
    path = protocol.models_path(client.host_of(provider.base_url))
    answer = await get(http, f"{provider.base_url}{prefix}{path}", headers)
    entries = entries_in(answer, "data")
    counts_output = any("max_model_len" in each for each in entries)  # vLLM
    listing = Listing(protocol.windows_listed(answer), counts_output)

    # Local servers list the size that a model was trained for, or none, not the size they serve.
    owners = [entry.get("owned_by") for entry in entries]
    tagged = bool(entries) and all(":" in name and not size for name, size in listing.sizes.items())
    if "llamacpp" in owners or "library" in owners or tagged:
        served = served_by_llama_cpp if "llamacpp" in owners else served_by_ollama
        names, ask = [*listing.sizes], partial(get, http, headers=headers)
        try:
            sizes = await served(ask, provider.base_url, names, in_use)
        except Unavailable:
            if "llamacpp" not in owners and "library" not in owners:  # so it is no Ollama
                return listing
            sizes = {}
        return Listing(dict.fromkeys(names) | sizes, local=True)
    return listing


async def served_by_llama_cpp(ask: Ask, base_url: str, listed: list[str], in_use: str) -> Sizes:
    def size_in(properties: Any) -> int:
        return number(at(properties, "default_generation_settings", "n_ctx"))

    if size := size_in(await ask(f"{base_url}/props")):  # its one model, under any name
        return dict.fromkeys(filter(None, [*listed, in_use]), size)
    # A router loads the model that it is asked about, so only the one in use is.
    if in_use and (size := size_in(await ask(f"{base_url}/props?{urlencode({'model': in_use})}"))):
        return {in_use: size}
    return {}


async def served_by_ollama(ask: Ask, base_url: str, listed: list[str], in_use: str) -> Sizes:
    """Only a model that is loaded has a size. Names match in any case, with or without :latest."""
    sizes: Sizes = {}
    for entry in entries_in(await ask(f"{base_url}/api/ps"), "models"):
        name = storable(str(entry.get("name")))
        names = [name, name.removesuffix(":latest")]
        names += [in_use] * (in_use.lower() in map(str.lower, names))
        sizes |= dict.fromkeys(names, number(entry.get("context_length")) or None)
    return sizes


def learn(name: str, provider: Provider, listing: Listing, in_use: str = "") -> None:
    sizes = listing.sizes
    if listing.local:  # a model that is not loaded just now keeps the size that it last had
        known = set(KnownModel.objects.filter(provider=name).values_list("model", flat=True))
        sizes = {model: size for model, size in sizes.items() if size or model not in known}
    if sizes:
        windows.learn(name, Source.MODEL_LIST, sizes, listing.counts_output)
    # A catalog knows what a model can do, not what a local server gives it.
    if in_use and not listing.sizes.get(in_use):
        local = provider.local or listing.local
        size = None if local else prices.window_of(provider.base_url, in_use)
        windows.learn(name, Source.CATALOG, {in_use: size})


def overhear(name: str, provider: Provider, body: bytes) -> None:
    """Learns from a list that an agent has fetched for itself."""
    listed = PROTOCOLS[provider.protocol].windows_listed(decode(body))
    learn(name, provider, Listing({model: size for model, size in listed.items() if size}))


def key_headers(provider: Provider) -> dict[str, str]:
    return PROTOCOLS[provider.protocol].key_headers(keys.configured_key(provider))


def refresh(name: str, provider: Provider) -> str:
    """For views: blocks, and returns why it failed, if it did."""

    async def ask() -> Listing:
        async with client.connect() as http:
            return await fetch(http, provider, key_headers(provider))

    try:
        learn(name, provider, async_to_sync(ask)())
    except Unavailable as error:
        return phrase("The model list could not be fetched: {cause}.", cause=error)
    return ""
