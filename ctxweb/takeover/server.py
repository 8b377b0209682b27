"""Finds the server, or starts one that outlives the agent."""

import os
import subprocess
import sys
import time
from urllib.parse import urlsplit

import httpx
from django.conf import settings

from ctxweb import access
from ctxweb.agents.setup import CannotConnect
from ctxweb.takeover import itself

START_SECONDS = 60


def is_up(server_url: str) -> bool:
    local = access.is_loopback(urlsplit(server_url).hostname or "")
    try:
        return httpx.get(f"{server_url}/healthz", timeout=3, trust_env=not local).is_success
    except httpx.HTTPError:
        return False


def ensure_up(server_url: str) -> list[str]:
    if is_up(server_url):
        return []
    url = urlsplit(server_url)
    if url.scheme != "http" or url.path or not access.is_loopback(url.hostname or ""):
        raise CannotConnect(f"no ctxweb answers at {server_url}")
    log_path = settings.CTXWEB_HOME / "serve.log"
    address = ["--host", str(url.hostname), "--port", str(url.port or 80)]
    with log_path.open("ab") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "ctxweb", "serve", *address],
            cwd=itself.IMPORT_ROOT,
            env=os.environ | {"CTXWEB_HOME": str(settings.CTXWEB_HOME)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # the agent's Ctrl-C is not for the server
        )
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if is_up(server_url):
            return [f"Started the server (process {server.pid}, log {log_path}). It stays up."]
        time.sleep(0.1)
    server.terminate()
    if is_up(server_url):  # another run was quicker
        return []
    last_words = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
    raise CannotConnect(f"the server did not start: {last_words} (see {log_path})")
