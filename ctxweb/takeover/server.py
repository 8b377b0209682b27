"""Finds the server and asks it, or starts one that outlives the agent."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx
from django.conf import settings

from ctxweb import access
from ctxweb.agents.setup import CannotConnect
from ctxweb.takeover import itself
from ctxweb.takeover.addresses import is_local
from ctxweb.takeover.files import PRIVATE

START_SECONDS = 60
SETTINGS = "/api/settings"


class Down(CannotConnect):
    """Nothing listens at the address."""


class Taken(CannotConnect):
    """What listens there is not ctxweb."""


class Locked(CannotConnect):
    """It is ctxweb, and this command lacks its token."""


def call(server_url: str, method: str, path: str, **request: Any) -> httpx.Response:
    """The token is sent only when it is asked for: before that, it is not known who listens."""
    try:
        with httpx.Client(timeout=10, trust_env=not is_local(server_url)) as client:
            answer = client.request(method, server_url + path, **request)
            if wants_token(answer) and settings.CTXWEB_TOKEN:
                headers = {access.TOKEN_HEADER: settings.CTXWEB_TOKEN.encode()}
                answer = client.request(method, server_url + path, headers=headers, **request)  # type: ignore[arg-type]
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise Down(f"no ctxweb answers at {server_url}: {error}") from None
    except httpx.TimeoutException:
        raise Taken(f"the program at {server_url} does not answer") from None
    except httpx.HTTPError:
        raise taken(server_url) from None
    except (OSError, ValueError, ImportError, httpx.InvalidURL):
        cause = "the proxy or certificates are set up amiss"
        raise CannotConnect(f"{server_url} was not tried: {cause}") from None
    if wants_token(answer):
        fault = "is wrong" if settings.CTXWEB_TOKEN else "is not set"
        raise Locked(f"the server at {server_url} needs its token, and CTXWEB_TOKEN {fault}")
    return answer


def wants_token(answer: httpx.Response) -> bool:
    return answer.status_code == 401 and access.TOKEN_HEADER in answer.text


def taken(server_url: str) -> Taken:
    return Taken(f"something other than ctxweb listens at {server_url}")


def settings_at(server_url: str) -> Any:
    """The server's `{revision, settings}`."""
    answer = call(server_url, "GET", SETTINGS)
    with suppress(ValueError, LookupError, TypeError):
        if "rich-indexing" in (saved := answer.json())["settings"]:
            return saved
    if answer.status_code in (403, 500, 502, 503, 504):
        raise CannotConnect(f"the server at {server_url} answers {answer.status_code}")
    raise taken(server_url)


def is_up(server_url: str) -> bool:
    try:
        settings_at(server_url)
    except Down:
        return False
    except Taken as error:
        raise Taken(f"{error}; stop that program, or give ctxweb another --port") from None
    return True


def can_start(server_url: str) -> bool:
    url = urlsplit(server_url)
    return url.scheme == "http" and not url.path and is_local(server_url)


def options_for(server_url: str) -> list[str]:
    url = urlsplit(server_url)
    return ["--host", str(url.hostname), "--port", str(url.port or 80)]


def ensure_up(server_url: str) -> list[str]:
    if not can_start(server_url):
        settings_at(server_url)
        return []
    if is_up(server_url):
        return []
    log_path = settings.CTXWEB_HOME / "serve.log"
    log_path.touch(PRIVATE)
    with log_path.open("ab") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "ctxweb", "serve", "--stand-in", *options_for(server_url)],
            cwd=itself.IMPORT_ROOT,
            env=os.environ | {"CTXWEB_HOME": str(settings.CTXWEB_HOME)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # the agent's Ctrl-C is not for the server
        )
    if comes_up(server_url, server):
        return [f"Started the server (process {server.pid}, log {log_path}). It stays up."]
    server.terminate()
    if is_up(server_url):  # another run was quicker
        return []
    last_words = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
    raise CannotConnect(f"the server did not start: {last_words} (see {log_path})")


def comes_up(server_url: str, process: subprocess.Popen[bytes] | None = None) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while not (process and process.poll() is not None) and time.monotonic() < deadline:
        with suppress(Down, Taken):  # it listens some time before it answers
            return bool(settings_at(server_url))
        time.sleep(0.1)
    return False
