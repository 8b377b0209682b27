"""Gives an agent's base URL its address at ctxweb, and keeps that URL as a provider."""

import os
import re
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import quote, urlsplit

from django.conf import settings
from pydantic import ValidationError

from ctxweb import access
from ctxweb.agents.setup import CannotConnect, Gateway
from ctxweb.core.config import BUILT_IN_PROVIDERS, ProtocolName, Provider
from ctxweb.takeover import addresses
from ctxweb.takeover.addresses import is_local, meaning_of
from ctxweb.takeover.settings import Served, ServerSettings, Stored

DEFAULT_URL = "http://127.0.0.1:8787"
# How agents' files refer to a variable, a file or a command's output.
REFERENCE = re.compile(r"\{env:(\w+)\}|\$\{(\w+)\}|\$(\w+)|\{file:|\$[({]")
VENDORS = {
    meaning_of(provider.base_url): name
    for name, provider in BUILT_IN_PROVIDERS.items()
    if not is_local(provider.base_url)
}


@dataclass
class Router:
    server_url: str = DEFAULT_URL
    provider: str = ""  # given by the user; else each base URL goes where it went before
    workspace: str = ""
    session: str = ""
    offline: bool = False  # the server is not asked: its settings are in this machine's database
    source: str = ""  # the session that is handed over
    allows_private: bool = False
    used: set[str] = field(default_factory=set)  # the providers that it has given an address
    added: dict[str, Provider] = field(default_factory=dict)

    @property
    def server_settings(self) -> ServerSettings:
        return Stored() if self.offline else Served(self.server_url)

    def gateway(self) -> Gateway:
        known = self.server_settings.base_urls()
        if self.provider and self.provider not in known:
            raise CannotConnect(f"no provider {self.provider}; there are {', '.join(known)}")
        token = settings.CTXWEB_TOKEN
        return Gateway(
            through=lambda url, protocol: self.address(url, protocol, known),
            provider_named=bool(self.provider),
            headers={access.TOKEN_HEADER: token} if token else {},
        )

    def address(self, upstream: str, protocol: ProtocolName, known: dict[str, str]) -> str:
        upstream = REFERENCE.sub(filled_in, upstream).strip().rstrip("/")
        known = known | {name: new.base_url for name, new in self.added.items()}
        provider = self.provider or self.provider_at(upstream, protocol, known)
        self.used.add(provider)
        return self.url_of(provider) + "/v1" * upstream.endswith("/v1")

    def url_of(self, provider: str) -> str:
        parts = {"p": provider, "w": self.workspace, "s": self.session}
        parts["from-private" if self.allows_private else "from"] = self.source
        path = (f"/{letter}/{quote(value, safe='')}" for letter, value in parts.items() if value)
        return self.server_url + "".join(path)

    def provider_at(self, upstream: str, protocol: ProtocolName, known: dict[str, str]) -> str:
        try:
            provider = Provider(base_url=upstream, protocol=protocol)
        except ValidationError as error:  # the URL may hold a key, so it is not repeated
            raise CannotConnect(f"the agent's base URL {error.errors()[0]['msg']}") from None
        url, address = provider.base_url, addresses.parse(provider.base_url)
        ours = url.startswith(f"{self.server_url}/")
        if address and address.provider in known and (ours or is_local(url)):  # connected already
            url = known[address.provider]
            if meaning_of(url) not in VENDORS or address.provider != name_for(url):
                return address.provider
        elif ours:
            raise CannotConnect("the agent's base URL is ctxweb's own; say --provider NAME")
        meant = meaning_of(url)
        if meant in VENDORS:  # also where the settings send that vendor's requests through a proxy
            return VENDORS[meant]
        if same := [name for name, other in known.items() if meaning_of(other) == meant]:
            return next((name for name in same if known[name] == url), same[0])
        if is_local(url) and not is_local(self.server_url):
            raise CannotConnect(
                f"the agent's base URL is on this machine, where {self.server_url} cannot reach "
                f"it; say --provider NAME, one of {', '.join(known)}"
            )
        names = (
            f"{name_for(url)}-{number}" if number > 1 else name_for(url) for number in count(1)
        )
        name = next(name for name in names if name not in known)
        private = {"private": True} if addresses.is_private(url) else {}
        self.added[name] = provider.model_copy(update=private)
        return name

    def save(self) -> list[str]:
        """Saves the providers that were new, and says so."""
        if self.added:
            self.server_settings.add(self.added)
        return [
            f"Saved {new.base_url} as the provider {name}."
            + " It is private, so no other provider summarises its conversations." * new.private
            for name, new in self.added.items()
        ]


def filled_in(reference: re.Match[str]) -> str:
    name = "".join(filter(None, reference.groups()))
    if not name:
        raise CannotConnect("the agent's base URL comes from a file or a command; write it out")
    if not (value := os.environ.get(name)):
        raise CannotConnect(f"the agent's base URL needs the variable {name}, which is not set")
    return value


def name_for(url: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", urlsplit(url).netloc.lower()).strip("-.")[:56] or "upstream"
