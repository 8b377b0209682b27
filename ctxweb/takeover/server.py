"""Finds the server and asks it, or starts one that outlives the agent."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx
from django.conf import settings

from ctxweb import access
from ctxweb.access import peers, tokens
from ctxweb.access.peers import Peer
from ctxweb.agents.setup import CannotConnect
from ctxweb.takeover import itself, log
from ctxweb.takeover.addresses import is_local
from ctxweb.takeover.files import PRIVATE
from ctxweb.takeover.programs import OWN_CONSOLE

START_SECONDS = 60
SETTINGS = "/api/settings"


class Down(CannotConnect):
    """Nothing listens at the address."""


class Taken(CannotConnect):
    """What listens there is not ctxweb, or not this user's."""


class Locked(CannotConnect):
    """It is ctxweb, and this command lacks its token."""


def call(server_url: str, method: str, path: str, **request: Any) -> httpx.Response:
    """The token is sent only when it is asked for, and by a program that may have it."""
    token = token_for(server_url)
    try:
        with httpx.Client(timeout=10, trust_env=not is_local(server_url)) as client:
            make_sure_of(server_url, client, token)
            answer = client.request(method, server_url + path, **request)
            if wants_token(answer) and token:
                headers = {access.TOKEN_HEADER: token.encode()}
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


def token_for(server_url: str) -> str:
    """The data folder's own never leaves this machine."""
    own = tokens.read(settings.CTXWEB_HOME) if is_local(server_url) else ""
    return settings.CTXWEB_TOKEN or own


def dashboard_of(server_url: str) -> str:
    """An address that signs a browser in, once. Whoever has CTXWEB_TOKEN types it."""
    token = "" if settings.CTXWEB_TOKEN else token_for(server_url)
    return tokens.link(server_url, token) if token else server_url


def address_to_show(server_url: str) -> str:
    return server_url if peers.table() else dashboard_of(server_url)


def make_sure_of(server_url: str, client: httpx.Client, token: str) -> None:
    """Any user can listen on a port of this machine, and pose as ctxweb to be sent keys.

    So the kernel must say that the port is this user's, or the program must have the token.
    """
    url = urlsplit(server_url)
    if url.scheme == "https":  # its certificate says who it is
        return
    port, hosts = url.port or 80, loopback_addresses(str(url.hostname))
    if not hosts:
        return
    # The question comes first, so that whoever answers it is in the kernel's table by then.
    challenge = tokens.signed(token, tokens.FOR_CHALLENGE)
    answer = client.get(server_url + access.HEALTH_PATH, params={"challenge": challenge})
    has_token = token and tokens.proof(token, challenge, port) in answer.text
    holders = {peers.listener_at(host, port) for host in hosts}
    if Peer.STRANGER in holders and not (has_token and settings.CTXWEB_TOKEN):
        unproven = ", and lacks your CTXWEB_TOKEN" if settings.CTXWEB_TOKEN else ""
        raise Taken(f"another user's program listens at {server_url}{unproven}")
    if not (has_token or Peer.OWNER in holders):
        whose = "your CTXWEB_TOKEN" if settings.CTXWEB_TOKEN else "this data folder's token"
        raise Taken(f"the program at {server_url} lacks {whose}, so it may be another user's")


def loopback_addresses(name: str) -> set[str]:
    try:
        found = {str(each[4][0]) for each in socket.getaddrinfo(name, None)}
    except socket.gaierror:  # a proxy may know it
        return set()
    found |= {"127.0.0.1", "::1"} if name == "localhost" else set()  # agents try both
    found = {{"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host) for host in found}
    return set(filter(access.is_loopback, found))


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
    log_path = log.path()
    log_path.touch(PRIVATE)
    with log_path.open("ab") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "ctxweb", "serve", "--stand-in", *options_for(server_url)],
            cwd=itself.IMPORT_ROOT,
            env=os.environ | {"CTXWEB_HOME": str(settings.CTXWEB_HOME)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # the agent's Ctrl-C is not for the server
            creationflags=OWN_CONSOLE,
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
