"""ctxweb as the tests run it: in a thread on the test database, or as a process of its own."""

import html
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import yaml
from django.utils.html import strip_tags

from ctxweb import server as application
from tests.support.agent import HTTP, PATHS, Agent


def until(condition, seconds=30):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not come to pass"
        time.sleep(0.02)
    return value


def opened(agent):
    """The agent's next request, with its reply yet to be read."""
    url = agent.base_url + PATHS[agent.protocol]
    return HTTP.stream("POST", url, json=agent.body(), headers=agent.headers)


def reason_in(response, protocol):
    """The message of an error in the protocol's own shape."""
    body = response.json()
    assert (body.get("type") == "error") == (protocol == "messages") and body["error"]["type"]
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

    def settled(self, session="s1"):
        """The session's state, once no compaction of its is queued or running."""

        def at_rest():
            pending = self.state(session)["engine"]["pending"]
            return not pending or pending["state"] == "ready"

        until(at_rest)
        return self.state(session)  # afresh: the commit may have come amid the last one's queries

    def configure(self, section, **values):
        """Changes keys of one top-level section; its name may have _ for -."""
        saved = self.get("/api/settings").json()
        saved["settings"][section.replace("_", "-")] |= values
        response = HTTP.put(f"{self.url}/api/settings", json=saved)
        assert response.status_code == 200, response.text


@contextmanager
def in_thread():
    uvicorn = application.build()
    uvicorn.config.timeout_graceful_shutdown = 2
    listener = application.listen("127.0.0.1", 0)
    thread = threading.Thread(target=uvicorn.run, args=[[listener]], daemon=True)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    thread.start()
    until(lambda: uvicorn.started or not thread.is_alive())
    try:
        yield Ctxweb(url)
    finally:
        uvicorn.should_exit = True
        thread.join(60)


def command(home, *arguments, **environment):
    """The arguments for subprocess that run `ctxweb` with nothing of this machine's set-up."""
    needed = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    return {
        "args": [sys.executable, "-m", "ctxweb", *map(str, arguments)],
        "env": needed | {"HOME": str(home), "CTXWEB_HOME": str(Path(home, "data")), **environment},
    }


class Process(Ctxweb):
    """`ctxweb serve` on its own data folder. Its output goes to `log`."""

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

    def start(self):
        serve = command(self.home, "serve", "--port", self.port, *self.options, **self.environment)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(**serve, stdout=log, stderr=log)
        until(self._is_ready, 60)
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
