"""The check itself: each thing that ctxweb does to a request, one after the other."""

import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import httpx

from ctxweb import throwaway
from ctxweb.check.agent import SPARE_TOOL, Agent, ProviderRefused
from ctxweb.core.config import Provider
from ctxweb.core.errors import Refused
from ctxweb.core.messages import Kind
from ctxweb.core.usage import Usage
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.dialects import DIALECTS
from ctxweb.upstream import client

Verdict = Literal["ok", "note", "failed"]

SESSION = "check"
WINDOW = 20_000  # at most, so that a few pages are worth a fold
PAGES_A_WINDOW = 10
LIKELY_USAGE = Usage(prompt=45_000, output=4_000)  # in all, with nothing read from a cache
SECONDS = 600  # for one answer; a local model on a CPU is slow
PROMPT_FIGURES = ("promptTokens", "cacheReadTokens")
NETWORK = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    topic: str
    text: str


def run(provider: Provider, model: str, key: str) -> Iterator[Finding]:
    name = f"checked-{secrets.token_hex(4)}"
    settings = {
        "providers": {name: provider.model_dump(mode="json")},
        # The check asks for its own fold, so no tier may come first.
        "rich-indexing": {"tiers": [{"ratio": 0.95, "retainRatio": 0.12, "law": "standard"}]},
        "context-window-reminder": {"everySteps": 1},
    }
    variables = {each: value for each, value in os.environ.items() if each.upper() in NETWORK}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=SECONDS, trust_env=False) as api,
        throwaway.server("check", api, settings, variables, quiet=True) as process,
    ):
        if not throwaway.comes_up(process, api, name):
            raise Refused("its server did not start")
        protocol = PROTOCOLS[provider.protocol]
        path = protocol.call_url(provider.base_url, model).removeprefix(provider.base_url)
        dialect = DIALECTS[provider.protocol](client.host_of(provider.base_url), model)
        agent = Agent(api, f"/p/{name}/s/{SESSION}{dialect.path(path)}", protocol, dialect, key)
        yield from Trial(api, agent, name, model).findings()


def read_from_cache(topic: str, usage: Usage) -> Finding:
    if not usage.cache_read:
        return Finding("note", topic, "The provider reported no cache read.")
    return Finding("ok", topic, f"{usage.cache_read:,} of {usage.prompt:,} tokens were read.")


@dataclass
class Trial:
    api: httpx.Client
    agent: Agent
    provider: str
    model: str
    page_tokens: int = 0
    told: set[str] = field(default_factory=set)  # the notices that are in the report

    def findings(self) -> Iterator[Finding]:
        stages: dict[str, Callable[[], Iterator[Finding]]] = {
            "request": self.first_request,
            "reminder": self.reminder,
            "gate": self.gate,
            "fold": self.fold,
        }
        for topic, stage in stages.items():
            try:
                yield from stage()
            except ProviderRefused as refused:
                yield Finding("failed", topic, str(refused))
                return
        spent = self.state()["usage"]
        if spent["cost"]:
            yield Finding("ok", "cost", f"${spent['cost']:.3f} at list prices.")

    def state(self) -> Any:
        answer = self.api.get("/api/rich-indexing/state", params={"sessionId": SESSION})
        return answer.raise_for_status().json()["state"]["session"]

    def step(self) -> Usage:
        """The gateway mends some refusals unseen, and says so in a notice."""
        usage = self.agent.go_on(self.page_tokens)
        if news := [text for text in self.state()["notices"] if text not in self.told]:
            self.told.update(news)
            raise ProviderRefused(" ".join(news))
        return usage

    def first_request(self) -> Iterator[Finding]:
        usage = self.agent.begin()
        yield Finding("ok", "request", "A request with tools was accepted.")
        if not usage.prompt:
            yield Finding("note", "usage", "None was reported, so there will be no reminder.")
        if window := self.state()["window"]:
            yield Finding("ok", "window", f"{window:,} tokens.")
        else:
            yield Finding("note", "window", "Unknown. Set contextWindow, or no tier will fire.")
        window = min(window or WINDOW, WINDOW)
        self.page_tokens = window // PAGES_A_WINDOW
        saved = self.api.get("/api/settings").json()
        models = saved["settings"]["providers"][self.provider]["models"]
        models[self.model] = models.get(self.model, {}) | {"contextWindow": window}
        self.api.put("/api/settings", json=saved).raise_for_status()

    def reminder(self) -> Iterator[Finding]:
        self.step()
        usage = self.step()
        for topic, kind in (("tool calls", Kind.RESULT), ("thinking", Kind.THINKING)):
            if kind in self.agent.sent:
                yield Finding("ok", topic, "Sent back and accepted.")
            else:
                yield Finding("note", topic, "Not tried: the model gave none.")
        if self.state()["reminder"]:
            yield Finding("ok", "reminder", "The line on the window was accepted.")
        else:
            yield Finding("note", "reminder", "Not tried: none was due.")
        yield read_from_cache("cache", usage)

    def gate(self) -> Iterator[Finding]:
        path, which = "/api/context-trim/selection", {"sessionId": SESSION}
        change = {"selections": {f"tool:{SPARE_TOOL}": False}, "forced": True}
        change["revision"] = self.api.get(path, params=which).json()["revision"]
        self.api.put(path, params=which, json=change).raise_for_status()
        self.step()
        self.step()
        yield Finding("ok", "gate", "Accepted with a tool switched off midway.")

    def fold(self) -> Iterator[Finding]:
        yield from self.summary()
        before, after = self.agent.usages[-1], self.step()
        if not self.state()["lastCompaction"]:
            yield Finding("note", "fold", "Not tried: no checkpoint was made.")
            return
        sizes = f" {before.prompt:,} tokens became {after.prompt:,}, with one more page."
        yield Finding("ok", "fold", "The checkpoint was accepted." + sizes * bool(after.prompt))
        yield read_from_cache("cache after", self.step())

    def summary(self) -> Iterator[Finding]:
        before = self.state()["usage"]
        self.compact()
        state = self.state()
        if state["engine"]["lastRoute"]:
            yield Finding("ok", "summary", "The model wrote one, under the asked headings.")
            added = [state["usage"][name] - before[name] for name in PROMPT_FIGURES]
            yield read_from_cache("summary's cache", Usage(*added))
            return
        reasons = [failure["error"] for failure in state["engine"]["fallbackLog"]]
        yield Finding("failed", "summary", "; ".join(reasons) or "None was asked for.")
        # A checkpoint without a model has the same shape, so the fold can still be tried.
        saved = self.api.get("/api/settings").json()
        saved["settings"]["rich-indexing"]["summaries"] = False
        self.api.put("/api/settings", json=saved).raise_for_status()
        self.compact()
        self.told.update(self.state()["notices"])

    def compact(self) -> None:
        answer = self.api.post("/api/rich-indexing/compact", json={"sessionId": SESSION})
        deadline = time.monotonic() + SECONDS
        while answer.is_success and time.monotonic() < deadline:
            pending = self.state()["engine"]["pending"]
            if not pending or pending["state"] == "ready":
                return
            time.sleep(0.1)
