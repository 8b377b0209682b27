"""Whom this machine trusts, and which hosts it reaches without its proxy."""

import asyncio
import os
import ssl
import sys
import urllib.request
from contextlib import suppress

import certifi
import httpx
import truststore
from httpx_aiohttp import AiohttpTransport


def trusted() -> ssl.SSLContext:
    """What agents trust: the system's authorities, the usual public ones, and Node's extra ones."""
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    context: ssl.SSLContext
    if file or folder:
        context = ssl.create_default_context(cafile=file or None, capath=folder or None)
    else:
        # On Linux truststore takes OpenSSL's own store too, but parses it for each connection.
        has_own_store = sys.platform in ("darwin", "win32")
        tls = ssl.PROTOCOL_TLS_CLIENT
        context = truststore.SSLContext(tls) if has_own_store else ssl.create_default_context()
        context.load_verify_locations(certifi.where())
    with suppress(OSError):  # as Node goes on without them
        context.load_verify_locations(os.environ.get("NODE_EXTRA_CA_CERTS", ""))
    return context


class SystemProxy(httpx.AsyncBaseTransport):
    """httpx finds the proxy in the settings of macOS and Windows, but not their exceptions."""

    def __init__(self, address: str, verify: ssl.SSLContext, limits: httpx.Limits) -> None:
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
        self._proxied = AiohttpTransport(verify, limits=limits, proxy=proxy)
        self._direct = AiohttpTransport(verify, limits=limits)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        # On macOS that may look the name up.
        bypasses = await asyncio.to_thread(urllib.request.proxy_bypass, request.url.host)
        return await (self._direct if bypasses else self._proxied).handle_async_request(request)

    async def aclose(self) -> None:
        await self._proxied.aclose()
        await self._direct.aclose()


def mounts(
    verify: ssl.SSLContext, limits: httpx.Limits
) -> dict[str, httpx.AsyncBaseTransport | None]:
    """Beside the proxy variables, which httpx reads and which outrank the system's settings."""
    system = {} if urllib.request.getproxies_environment() else urllib.request.getproxies()
    schemes = system.keys() & {"http", "https"}
    proxies = {f"{scheme}://": SystemProxy(system[scheme], verify, limits) for scheme in schemes}
    # A proxy cannot reach this machine's own servers.
    return {**proxies, **dict.fromkeys(("http://127.0.0.1", "http://localhost", "http://[::1]"))}
