"""The HTTP client for providers."""

import os
from collections.abc import Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import urlsplit

import aiohttp
import httpx
from httpx_aiohttp import HttpxAiohttpClient

from ctxweb.core.phrases import phrase
from ctxweb.protocols.clouds import at_its_region
from ctxweb.upstream import network

HeaderList = list[tuple[bytes, bytes]]

# A queued or thinking model may be silent for ten minutes.
TIMEOUT = httpx.Timeout(660, connect=15).as_dict()
FAILURES = (httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError, OSError)


def connect() -> httpx.AsyncClient:
    """On aiohttp, because httpx's own pool slows down with each open stream."""
    limits = httpx.Limits(max_connections=None, keepalive_expiry=4)
    verify = network.trusted()
    mounts = network.mounts(verify, limits)
    keeps_none = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return HttpxAiohttpClient(verify=verify, limits=limits, mounts=mounts, cookies=keeps_none)


def problem_in_environment() -> str:
    """Why no client can be made, if so. A proxy's address may hold a password, so it is unsaid."""
    try:
        connect()
    except OSError as error:
        return f"SSL_CERT_FILE names no file of certificates: {error.strerror}"
    except (ValueError, httpx.InvalidURL):
        return "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY holds something that is no address"
    return ""


async def send(
    client: httpx.AsyncClient,
    method: str,
    url: str,
    headers: HeaderList | Mapping[str, str],
    body: bytes = b"",
) -> httpx.Response:
    """Follows no redirect, and adds no header or cookie of the client's. Close the response."""
    request = httpx.Request(method, at_its_region(url), headers=headers, content=body)
    request.extensions["timeout"] = TIMEOUT
    return await client.send(request, stream=True)


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def describe(error: Exception) -> str:
    """Names a failure to reach a provider. The messages may hold its address, query and all."""
    cause = error.__cause__ if isinstance(error, httpx.HTTPError) and error.__cause__ else error
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        reason = getattr(cause.certificate_error, "verify_message", "not trusted")
        return phrase(
            "its TLS certificate was refused: {reason}; a private CA goes in SSL_CERT_FILE",
            reason=reason,
        )
    if isinstance(cause, aiohttp.ClientSSLError):
        return phrase("the TLS handshake failed")
    if isinstance(cause, aiohttp.ClientHttpProxyError | aiohttp.ClientProxyConnectionError):
        return phrase("the proxy could not be reached, or refused")
    if isinstance(cause, aiohttp.ClientConnectorDNSError):
        return phrase("its host name was not found")
    if isinstance(cause, TimeoutError):
        return phrase("it timed out")
    if isinstance(cause, aiohttp.ClientConnectorError):
        reason = os.strerror(cause.errno) if cause.errno else "refused"
        return phrase("no connection: {reason}", reason=reason)
    if isinstance(cause, aiohttp.ClientResponseError):
        return phrase("its answer is not valid HTTP, or has a header over 8 KB")
    if isinstance(cause, aiohttp.ClientError | ConnectionError):
        return phrase("the connection was closed before the answer was complete")
    return type(cause).__name__
