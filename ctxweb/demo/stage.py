"""A real `ctxweb serve` that knows nothing of the user: no data, no keys, no agents' files."""

import json
import os
import site
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, repeat, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import httpx

from ctxweb.core.config import BUILT_IN_PROVIDERS
from ctxweb.demo.agents import PROVIDER, Agent
from ctxweb.demo.provider import FALLBACK, PRIMARY, Provider
from ctxweb.demo.stories import SCRIPT

INHERITED = ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "LANG", "TZ")
WINDOW = 200_000
START_SECONDS = 60
ROUND_SECONDS = 0.25
WATCH_SECONDS = 10
SUBAGENT_WAITS = 12  # rounds


class DemoFailed(Exception):
    pass


class Stage:
    def __init__(self, server: subprocess.Popen[bytes], gateway: httpx.Client, provider: Provider):
        self.server, self.gateway = server, gateway
        self.agents = [Agent(story, gateway, provider) for story in SCRIPT.stories]

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError, ValueError):
                # Only our own server knows this provider: nothing is written to another.
                if PROVIDER in self.gateway.get("/api/settings").json()["settings"]["providers"]:
                    return
            time.sleep(0.1)
        raise DemoFailed("its server did not start")

    def play(self) -> None:
        for story in SCRIPT.stories:
            self.trim("defaults", story.off, workspace=story.workspace)
        parts = [
            chain(repeat(None, SUBAGENT_WAITS if agent.story.parent else 0), agent.work())
            for agent in reversed(self.agents)
        ]
        self.in_rounds(zip_longest(*parts), ROUND_SECONDS)
        for story in SCRIPT.stories:
            self.trim("selection", story.forced_off, sessionId=story.id)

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
        TemporaryDirectory(prefix="ctxweb-demo-") as folder,
        Provider() as provider,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as gateway,
    ):
        Thread(target=provider.serve_forever, daemon=True).start()
        server = serve(Path(folder), port, f"http://127.0.0.1:{provider.server_port}")
        try:
            stage = Stage(server, gateway, provider)
            stage.wait_until_ready()
            yield stage
        finally:
            server.kill()  # its data is about to go, so there is nothing to finish
            server.wait()
            provider.shutdown()


def serve(folder: Path, port: int, provider_url: str) -> subprocess.Popen[bytes]:
    windows = {story.model: {"contextWindow": WINDOW} for story in SCRIPT.stories}
    routes = [{"provider": PROVIDER, "model": model} for model in (PRIMARY, FALLBACK)]
    # The built-in providers lead to the script too, so no click on a page calls a real one.
    providers = {name: {"baseUrl": provider_url} for name in BUILT_IN_PROVIDERS}
    settings = {
        "rich-indexing": {"models": routes},
        "providers": {PROVIDER: {"baseUrl": provider_url, "models": windows}, **providers},
    }
    config = folder / "settings.yaml"
    config.write_text(json.dumps(settings))
    environment = {name: os.environ[name] for name in INHERITED if name in os.environ} | {
        **dict.fromkeys(["HOME", "USERPROFILE"], str(folder)),
        "PYTHONUSERBASE": site.getuserbase(),  # where `pip install --user` put ctxweb
        "CTXWEB_HOME": str(folder / "data"),
        "CTXWEB_DEMO": "1",
    }
    command = [
        sys.executable,
        "-P",
        "-m",
        "ctxweb",
        "serve",
        f"--port={port}",
        f"--config={config}",
    ]
    return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)
