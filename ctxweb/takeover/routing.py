"""Gives an agent's base URL its address at ctxweb, and keeps that URL as a provider."""

import re
from dataclasses import dataclass, field
from itertools import count
from urllib.parse import quote, urlsplit

from django.conf import settings
from django.db import transaction
from pydantic import ValidationError

from ctxweb import access
from ctxweb.agents.setup import CannotConnect, Gateway
from ctxweb.core.config import ProtocolName, Provider
from ctxweb.store import settings as stored

DEFAULT_URL = "http://127.0.0.1:8787"
GATEWAY_PATH = re.compile(r"/p/([^/]+)(?:/w/[^/]+)?(?:/s/[^/]+)?")


@dataclass
class Router:
    server_url: str = DEFAULT_URL
    provider: str = ""  # given by the user; else each base URL goes where it went before
    workspace: str = ""
    session: str = ""
    added: dict[str, Provider] = field(default_factory=dict)

    def gateway(self) -> Gateway:
        providers = stored.load().settings.all_providers
        if self.provider and self.provider not in providers:
            raise CannotConnect(f"no provider {self.provider}; there are {', '.join(providers)}")
        token = settings.CTXWEB_TOKEN
        return Gateway(
            through=lambda url, protocol: self.address(url, protocol, providers | self.added),
            provider_named=bool(self.provider),
            headers={access.TOKEN_HEADER: token} if token else {},
        )

    def address(self, upstream: str, protocol: ProtocolName, known: dict[str, Provider]) -> str:
        upstream = upstream.strip().rstrip("/")
        provider = self.provider or self.provider_at(upstream, protocol, known)
        return self.url_of(provider) + "/v1" * upstream.endswith("/v1")

    def url_of(self, provider: str) -> str:
        parts = {"p": provider, "w": self.workspace, "s": self.session}
        path = (f"/{letter}/{quote(value, safe='')}" for letter, value in parts.items() if value)
        return self.server_url + "".join(path)

    def provider_at(self, upstream: str, protocol: ProtocolName, known: dict[str, Provider]) -> str:
        try:
            provider = Provider(base_url=upstream, protocol=protocol)
        except ValidationError as error:  # the URL may hold a key, so it is not repeated
            raise CannotConnect(f"the agent's base URL {error.errors()[0]['msg']}") from None
        url = urlsplit(provider.base_url)
        ours = provider.base_url.startswith(f"{self.server_url}/")
        path = GATEWAY_PATH.fullmatch(url.path)
        if path and path[1] in known and (ours or access.is_loopback(url.hostname or "")):
            return path[1]  # connected already
        if ours:
            raise CannotConnect("the agent's base URL is ctxweb's own; say --provider NAME")
        for name, other in known.items():
            if other.base_url == provider.base_url:
                return name
        host = re.sub(r"[^a-z0-9.]+", "-", url.netloc.lower()).strip("-.")[:56] or "upstream"
        names = (f"{host}-{number}" if number > 1 else host for number in count(1))
        name = next(name for name in names if name not in known)
        self.added[name] = provider
        return name

    def save(self) -> list[str]:
        """Saves the providers that were new, and says so."""
        if self.added:
            with transaction.atomic():
                # Replacing nothing holds the row, so that no other save comes between.
                providers = stored.replace_parts({}).settings.providers | self.added
                document = {name: provider.model_dump() for name, provider in providers.items()}
                stored.replace_parts({"providers": document})
        return [f"Saved {new.base_url} as the provider {name}." for name, new in self.added.items()]
