"""The demo: scripted agents and a scripted provider, around a throwaway server."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, repeat, zip_longest
from threading import Thread

import httpx

from ctxweb import throwaway
from ctxweb.core.config import BUILT_IN_PROVIDERS, PRESETS
from ctxweb.core.errors import Refused
from ctxweb.demo.agents import PROVIDER, Agent
from ctxweb.demo.provider import FALLBACK, PRIMARY, Provider
from ctxweb.demo.stories import SCRIPT

WINDOW = 200_000
TIERS = PRESETS["Economy"]
ROUND_SECONDS = 0.08
WATCH_SECONDS = 10
SUBAGENT_WAITS = 24  # rounds
# The server is killed at the end, perhaps during a replay. Python's resource tracker then removes
# the semaphores of the replay's workers, as it should, and would call that a leak.
VARIABLES = {"CTXWEB_DEMO": "1", "PYTHONWARNINGS": "ignore:resource_tracker:UserWarning"}


class Stage:
    def __init__(self, server: subprocess.Popen[bytes], gateway: httpx.Client, provider: Provider):
        self.server, self.gateway = server, gateway
        self.agents = [Agent(story, gateway, provider) for story in SCRIPT.stories]

    def wait_until_ready(self) -> None:
        if not throwaway.comes_up(self.server, self.gateway, PROVIDER):
            raise Refused("its server did not start")

    def play(self) -> None:
        for story in SCRIPT.stories:
            self.trim("defaults", story.off, workspace=story.workspace)
        parts = [
            chain(repeat(None, SUBAGENT_WAITS if agent.story.parent else 0), agent.work())
            for agent in reversed(self.agents)
            if not agent.story.source
        ]
        self.in_rounds(zip_longest(*parts), ROUND_SECONDS)
        heirs = [agent.work() for agent in self.agents if agent.story.source]
        with suppress(httpx.HTTPStatusError):  # the user has deleted the source
            self.in_rounds(zip_longest(*heirs), ROUND_SECONDS)
        for story in SCRIPT.stories:
            self.trim("selection", story.forced_off, sessionId=story.id)
        self.gateway.post("/replay", data={"source": "stored"})  # so that its page has findings

    def trim(self, route: str, off: list[str], **which: str) -> None:
        if not off:
            return
        body = {"revision": 0, "selections": dict.fromkeys(off, False), "forced": True}
        answer = self.gateway.put(f"/api/context-trim/{route}", params=which, json=body)
        if answer.status_code not in (404, 409):  # the user's own Delete or change came first
            answer.raise_for_status()

    def linger(self) -> None:
        """Keeps two agents stepping, so that what the user changes on a page takes effect."""
        busy = [agent for agent in self.agents if not agent.story.parent][:2]
        self.in_rounds(zip_longest(*(agent.watch() for agent in reversed(busy))), WATCH_SECONDS)
        self.server.wait()

    def in_rounds(self, rounds: Iterator[object], seconds: float) -> None:
        started = time.monotonic()
        for _ in rounds:
            time.sleep(max(0, started + seconds - time.monotonic()))
            started = time.monotonic()


@contextmanager
def set_up(port: int) -> Iterator[Stage]:
    with (
        Provider() as provider,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as gateway,
    ):
        Thread(target=provider.serve_forever, daemon=True).start()
        settings = settings_for(f"http://127.0.0.1:{provider.server_port}")
        try:
            with throwaway.server("demo", gateway, settings, VARIABLES) as server:
                stage = Stage(server, gateway, provider)
                stage.wait_until_ready()
                yield stage
        finally:
            provider.shutdown()


def settings_for(provider_url: str) -> dict[str, object]:
    windows = {story.model: {"contextWindow": WINDOW} for story in SCRIPT.stories}
    routes = [{"provider": PROVIDER, "model": model} for model in (PRIMARY, FALLBACK)]
    # The built-in providers lead to the script too, so no click on a page calls a real one.
    providers = {name: {"baseUrl": provider_url} for name in BUILT_IN_PROVIDERS}
    # By price, a session is folded before it comes near the upper tiers.
    ladder = {"tiers": [tier.model_dump() for tier in TIERS], "byPrice": False}
    return {
        "rich-indexing": {"models": routes, **ladder},
        "providers": {PROVIDER: {"baseUrl": provider_url, "models": windows}, **providers},
    }
