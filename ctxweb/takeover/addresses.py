"""Finds ctxweb's addresses in an agent's configuration, and tells where an address leads."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ctxweb import access
from ctxweb.access import peers
from ctxweb.agents.setup import Key, members

ADDRESS = re.compile(r"(https?://[^\s?#@\[]+?|https?://\[[\da-f:]+\][^\s?#@]*?)/p/([^/]+)(/.*)?")
REST = re.compile(r"(?:/w/[^/]+)?(?:/s/[^/]+)?(?:/from(?:-private)?/[^/]+)?(/v1)?/?")
BASE_URL = re.compile(r"base_?url$|api[_-]base$", re.IGNORECASE)
THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "::")
PRIVATE_DOMAINS = (
    ".localhost",
    ".local",
    ".localdomain",
    ".lan",
    ".internal",
    ".home.arpa",
    ".ts.net",
)


@dataclass(frozen=True)
class Address:
    server: str
    provider: str
    version: str  # "/v1", where the agent wants it in its base URL


def parse(url: str) -> Address | None:
    if (found := ADDRESS.fullmatch(url)) and (rest := REST.fullmatch(found[3] or "")):
        return Address(found[1], found[2], rest[1] or "")
    return None


def within(document: Any, above: Key = ()) -> dict[Key, Address]:
    found: dict[Key, Address] = {}
    for item in document if isinstance(document, list) else ():  # NAME=value
        name, _, url = str(item).partition("=")
        if isinstance(item, str) and BASE_URL.search(name) and (address := parse(url)):
            found[*above, item] = address
    for name, value in members(document).items():
        if isinstance(value, str) and BASE_URL.search(str(name)) and (address := parse(value)):
            found[*above, name] = address
        found |= within(value, (*above, name))
    return found


def is_local(url: str) -> bool:
    return access.is_loopback(urlsplit(url).hostname or "")


def host_of(url: str) -> str:
    host = (urlsplit(url).hostname or "").removesuffix(".")
    with suppress(ValueError):
        return str(access.address_of(host))
    return host


def is_private(url: str) -> bool:
    """Whether it is on this machine or a private network. No name is looked up."""
    host = host_of(url)
    with suppress(ValueError):
        return not access.address_of(host).is_global
    return "." not in host or host.endswith(PRIVATE_DOMAINS)


def meaning_of(url: str) -> tuple[str, str, int, str]:
    """The same for every way to write one address."""
    parts, host = urlsplit(url), host_of(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    if host in THIS_MACHINE:  # they are one, unless a program listens on ::1 alone
        held = [each for each in ("127.0.0.1", "::1") if peers.is_held(each, port)]
        host = "::1" if held == ["::1"] and host != "127.0.0.1" else "127.0.0.1"
    return parts.scheme, host, port, parts.path
