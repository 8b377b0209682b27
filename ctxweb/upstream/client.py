"""The HTTP client for providers."""

import os
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote_plus, unquote, urlsplit

import aiohttp
import httpx
from httpx_aiohttp import HttpxAiohttpClient

from ctxweb.core.config import Provider
from ctxweb.core.history import digest_of
from ctxweb.core.phrases import phrase

HeaderList = list[tuple[bytes, bytes]]

# A queued or thinking model may be silent for ten minutes.
TIMEOUT = httpx.Timeout(660, connect=15).as_dict()
FAILURES = (httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError, OSError)
ACCOUNT_DIGITS = 6
KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
KEY_NAME = re.compile(r"(auth|authorization|cookie|(?<!idempotency-)key|secret|(?<!ctxweb-)token)$")
LOGIN_TOKENS = ("sk-ant-oat",)
LOGIN_HOSTS = (".chatgpt.com", ".githubcopilot.com")
PUBLIC_NAME = re.compile(r"accept|content-|host$|user-agent|anthropic-|x-stainless-")
SEPARATORS = re.compile(r"""[\s;,"'\\]+""")
SCHEMES = ("bearer", "basic", "digest", "token")
SHORTEST_UNNAMED_SECRET = 8


def connect() -> httpx.AsyncClient:
    """On aiohttp, because httpx's own pool slows down with each open stream."""
    limits = httpx.Limits(max_connections=None, keepalive_expiry=4)
    # A proxy from the environment cannot reach this machine's own servers.
    direct = dict.fromkeys(("http://127.0.0.1", "http://localhost", "http://[::1]"))
    return HttpxAiohttpClient(limits=limits, mounts=direct)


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
    request = httpx.Request(method, url, headers=headers, content=body)
    request.extensions["timeout"] = TIMEOUT
    # `client.send` would also parse cookies for nothing, and wrap each chunk once more.
    return await client._transport_for_url(request.url).handle_async_request(request)


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def configured_key(provider: Provider) -> str:
    """A subscription's token is no key, even in the variable that names one."""
    value = configured_value(provider)
    return "" if is_login({"x-api-key": value}, provider.base_url) else value


def missing_key(provider: Provider) -> str:
    """Why the variable that the provider names is of no use, if so."""
    if not provider.api_key_env or configured_key(provider):
        return ""
    if configured_value(provider):
        return phrase(
            "{variable} holds a subscription's sign-in, and not an API key",
            variable=provider.api_key_env,
        )
    return phrase("{variable} is not set", variable=provider.api_key_env)


def configured_value(provider: Provider) -> str:
    name = provider.api_key_env or ""
    # Whoever may change the settings could otherwise have the database's password sent to them.
    return "" if name.upper() == "CTXWEB_DATABASE_URL" else os.environ.get(name, "").strip()


def keys_in(headers: Mapping[str, str], query: str = "") -> list[str]:
    """Proxies and local servers have names of their own for a key."""
    named = [*headers.items(), *parse_qsl(query)]
    return [value.split()[-1] for name, value in named if KEY_NAME.search(name) and value.strip()]


def is_login(headers: Mapping[str, str], url: str = "") -> bool:
    """A subscription's sign-in, not an API key. ctxweb relays it, and makes no call with it."""
    return (
        "chatgpt-account-id" in headers
        or "oauth-20" in headers.get("anthropic-beta", "")
        or any(key.startswith(LOGIN_TOKENS) for key in keys_in(headers))
        or f".{host_of(url)}".endswith(LOGIN_HOSTS)
    )


def secrets_in(headers: Mapping[str, str], query: str = "") -> set[str]:
    """All that must be blanked where a provider's error quotes the request."""
    found = set()
    for name, value in [*headers.items(), *parse_qsl(query)]:
        if KEY_NAME.search(name.lower()):
            shortest = 1
        elif PUBLIC_NAME.match(name):
            continue
        else:  # a proxy's secret may go by any name
            shortest = SHORTEST_UNNAMED_SECRET
        # A cookie or a signature holds several, as `name=value` with separators between.
        words = [word for word in SEPARATORS.split(value) if word.lower() not in SCHEMES]
        words += [word.partition("=")[2] for word in words]
        spellings = (spell(word) for word in words for spell in (str, unquote, quote_plus))
        found |= {each for each in spellings if len(each) >= shortest}
    return found


def account_of(headers: Mapping[str, str]) -> str:
    """Tells callers apart, in too few bits to say anything of a key."""
    keys = [headers[name] for name in KEY_HEADERS if headers.get(name)]
    return digest_of(keys[0].split()[-1])[:ACCOUNT_DIGITS] if keys else ""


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
