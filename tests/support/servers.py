"""ctxweb as the tests run it: in a thread on the test database, or as a process of its own."""

import asyncio
import html
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import yaml
from django.utils.html import strip_tags

from ctxweb import server as application
from tests.support import internals
from tests.support.agent import HTTP, Agent


def until(condition, seconds=30):
    """The first true value of `condition`."""
    deadline, pause = time.monotonic() + seconds, 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not come to pass"
        time.sleep(pause)
        pause = min(1.3 * pause, 0.1)  # a long wait leaves the processor to what it waits for
    return value


def opened(agent):
    """The agent's next request, with its reply yet to be read."""
    return HTTP.stream("POST", agent.url(), json=agent.body(), headers=agent.headers)


def reason_in(response, protocol):
    """The message of an error in the protocol's own shape."""
    body = response.json()
    assert (body.get("type") == "error") == (protocol == "messages")
    assert body["error"]["status" if protocol == "gemini" else "type"]
    return body["error"]["message"]


class Ctxweb:
    """A running server, seen from outside."""

    def __init__(self, url):
        self.url = url

    def agent(self, protocol="chat", session="s1", provider="test", **options):
        path = f"/s/{session}" if session else ""
        return Agent(f"{self.url}/p/{provider}{path}", protocol, **options)

    def get(self, path, **query):
        response = HTTP.get(self.url + path, params=query or None)
        assert response.status_code == 200, response.text
        return response

    def sessions(self):
        return self.get("/api/sessions").json()["sessions"]

    def state(self, session="s1"):
        return self.get("/api/rich-indexing/state", sessionId=session).json()["state"]["session"]

    def compact(self, session="s1"):
        response = HTTP.post(f"{self.url}/api/rich-indexing/compact", json={"sessionId": session})
        assert response.status_code == 202, response.text

    def text(self, path="/", **query):
        """What a page says."""
        return " ".join(html.unescape(strip_tags(self.get(path, **query).text)).split())

    def drain(self, session="s1"):
        """Returns once the session's steps are stored and no compaction is queued or running."""

        def at_rest():
            pending = self.state(session)["engine"]["pending"]
            return not pending or pending["state"] == "ready"

        until(at_rest)

    def settled(self, session="s1"):
        """The session's state, once it is drained."""
        self.drain(session)
        return self.state(session)

    def configure(self, section, **values):
        """Changes keys of one top-level section; its name may have _ for -."""
        saved = self.get("/api/settings").json()
        saved["settings"][section.replace("_", "-")] |= values
        response = HTTP.put(f"{self.url}/api/settings", json=saved)
        assert response.status_code == 200, response.text


class InThread(Ctxweb):
    """A server on the test database. Each test has its own, so that none inherits a cache."""

    def __init__(self):
        self._uvicorn = application.build()
        self._uvicorn.config.timeout_graceful_shutdown = 2
        self._uvicorn.main_loop = self._serve  # uvicorn's own looks for its end ten times a second
        self._listener = application.listen("127.0.0.1", 0)
        self._thread = threading.Thread(
            target=self._uvicorn.run, args=[[self._listener]], daemon=True
        )
        self._loop, self._stop = None, asyncio.Event()
        super().__init__(f"http://127.0.0.1:{self._listener.getsockname()[1]}")

    async def _serve(self):
        self._loop = asyncio.get_running_loop()
        await self._stop.wait()

    def drain(self, session="s1"):
        self._on_loop(internals.store_steps)
        if internals.is_compacting(session):
            self._on_loop(internals.wake_worker)
            until(lambda: not internals.is_compacting(session))

    def _on_loop(self, work):
        asyncio.run_coroutine_threadsafe(work(self._uvicorn.config.app), self._loop).result(60)

    def __enter__(self):
        self._thread.start()
        until(lambda: self._loop or not self._thread.is_alive())
        assert self._loop, "the server did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(60)


def command(home, *arguments, **environment):
    """The arguments for subprocess that run `ctxweb` with nothing of this machine's set-up."""
    needed = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    return {
        "args": [sys.executable, "-m", "ctxweb", *map(str, arguments)],
        "env": needed | {"HOME": str(home), "CTXWEB_HOME": str(Path(home, "data")), **environment},
    }


class Process(Ctxweb):
    """`ctxweb serve` on its own data folder. Its output goes to `log`."""

    python = sys.executable
    popen = subprocess.Popen  # the tests fork instead; a benchmark starts from nothing

    def __init__(self, home, settings=None, **environment):
        self.home, self.environment = Path(home), environment
        self.home.mkdir(exist_ok=True)
        self.log = self.home / "serve.log"
        self.options = []
        if settings:
            (self.home / "settings.yaml").write_text(yaml.safe_dump(settings))
            self.options = ["--config", self.home / "settings.yaml"]
        with application.listen("127.0.0.1", 0) as free:
            self.port = free.getsockname()[1]
        super().__init__(f"http://127.0.0.1:{self.port}")

    def command(self, *arguments):
        usual = command(self.home, *arguments, **self.environment)
        return usual | {"args": [self.python, *usual["args"][1:]], "cwd": self.home}

    def start(self, seconds=60):
        serve = self.command("serve", "--port", self.port, *self.options)
        with self.log.open("ab") as log:
            self.process = self.popen(**serve, stdout=log, stderr=log)
        until(self._is_ready, seconds)
        return self

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return HTTP.get(f"{self.url}/healthz").status_code == 200

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
