"""Finds ctxweb's addresses in an agent's configuration."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ctxweb import access
from ctxweb.agents.setup import Key, members

ADDRESS = re.compile(r"(https?://[^\s?#@\[]+?|https?://\[[\da-f:]+\][^\s?#@]*?)/p/([^/]+)(/.*)?")
REST = re.compile(r"(?:/w/[^/]+)?(?:/s/[^/]+)?(/v1)?/?")
BASE_URL = re.compile(r"base_?url$|api[_-]base$", re.IGNORECASE)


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
