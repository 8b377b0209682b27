"""A server's settings: asked of it, or read from this machine's database."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from ctxweb.agents.setup import CannotConnect, Document
from ctxweb.core.config import BUILT_IN_PROVIDERS, Provider
from ctxweb.store import settings as stored
from ctxweb.takeover import server

SAVE_TRIES = 5


class ServerSettings:
    """Works on the plain document, because the server may be of another version."""

    def read(self) -> Document:
        raise NotImplementedError

    def change(self, section: str, edit: Callable[[Document], Document]) -> None:
        raise NotImplementedError

    def providers(self) -> Document:
        return dumped(BUILT_IN_PROVIDERS) | self.read()["providers"]

    def base_urls(self) -> dict[str, str]:
        return {name: provider["baseUrl"] for name, provider in self.providers().items()}

    def add(self, new: dict[str, Provider]) -> None:
        rows = {name: each.model_dump(exclude_unset=True) for name, each in new.items()}
        self.change("providers", lambda providers: providers | rows)

    def ladder_is_on(self) -> bool:
        return self.read()["rich-indexing"]["enabled"]

    def switch_ladder(self, on: bool) -> None:
        self.change("rich-indexing", lambda section: section | {"enabled": on})


class Stored(ServerSettings):
    def read(self) -> Document:
        return stored.load().settings.model_dump(mode="json")

    @transaction.atomic
    def change(self, section: str, edit: Callable[[Document], Document]) -> None:
        current = stored.lock().settings.model_dump(mode="json")
        stored.replace_parts({section: edit(current[section])})


@dataclass(frozen=True)
class Served(ServerSettings):
    """The API is behind the same guard as the gateway, so an answer proves the connection."""

    server_url: str

    def read(self) -> Document:
        return server.settings_at(self.server_url)["settings"]

    def change(self, section: str, edit: Callable[[Document], Document]) -> None:
        for _ in range(SAVE_TRIES):
            saved = server.settings_at(self.server_url)
            saved["settings"] = {section: edit(saved["settings"][section])}
            answer = server.call(self.server_url, "PUT", server.SETTINGS, json=saved)
            if answer.status_code != 409:
                break
        if not answer.is_success:
            raise CannotConnect(f"{self.server_url} did not save {section}: {answer.text[:300]}")


def dumped(providers: dict[str, Provider]) -> dict[str, Any]:
    return {name: provider.model_dump(mode="json") for name, provider in providers.items()}
