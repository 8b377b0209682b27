"""Only the user who runs the server gets in, and keys go to no other user's program."""

import http.client
import os
import re
import socket
import struct
import subprocess
import sys
import time
from contextlib import closing
from urllib.parse import urlsplit

import httpx
import pytest
from django.urls import get_resolver

from ctxweb import server as application
from ctxweb.access import peers, tokens
from ctxweb.access.peers import Peer
from ctxweb.management import statusline
from ctxweb.takeover import server as client
from tests.support import servers
from tests.support.agent import HTTP
from tests.support.commands import ctxweb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who calls")

NOBODY = 65534
DOORS = ["/", "/api/sessions", "/metrics", "/p/test/v1/models"]
AS_NOBODY = f"""
import os, socket, sys
os.setuid({NOBODY})
made = socket.socket(int(sys.argv[1]))
socket.send_fds(socket.socket(fileno=1), [b"."], [made.fileno()])
"""


def strangers_socket(family=socket.AF_INET):
    """A process of another user makes it, and hands it over."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = [sys.executable, "-IS", "-c", AS_NOBODY, str(int(family))]
        if os.geteuid() == NOBODY or subprocess.run(command, stdout=theirs).returncode:
            pytest.skip("this user cannot act as another")
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


def connection(link, url, host="127.0.0.1"):
    link.connect((host, urlsplit(url).port))
    made = http.client.HTTPConnection(urlsplit(url).netloc)
    made.sock, made.auto_open = link, False
    return closing(made)


def ask(link, path, method="GET", **headers):
    link.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    answer = link.getresponse()
    return answer.status, answer.read().decode()


def routes(patterns=None, above="/"):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        path = above + re.sub(r"<.*?>", "s1", str(each.pattern))
        yield from routes(each.url_patterns, path) if hasattr(each, "url_patterns") else [path]


def serving_on(listener, monkeypatch):
    listener.listen()
    monkeypatch.setattr(application, "listen", lambda *_: listener)
    return servers.InThread()


@pytest.fixture(params=[peers.by_netlink, peers.by_proc])
def table(request, monkeypatch):
    monkeypatch.setattr(peers, "TABLES", [request.param])
    if request.param is peers.by_netlink and not peers.table.__wrapped__():
        pytest.skip("this kernel has no sock_diag")
    monkeypatch.setattr(peers, "table", lambda: request.param)


@pytest.fixture
def own_token(server, settings, monkeypatch):
    """The data folder's token, on a system that cannot tell who calls."""
    monkeypatch.setattr(peers, "table", lambda: None)
    return tokens.read(settings.CTXWEB_HOME)


def test_another_user_is_refused_on_every_route_but_the_health_check(server, provider, settings):
    server.agent().step()
    server.drain()
    calls, token = len(provider.calls), tokens.read(settings.CTXWEB_HOME)
    paths = {*routes(), *DOORS, "/static/ctxweb.css", "/p/test/v1/chat/completions"} - {"/healthz"}
    assert len(paths) > 40

    with connection(strangers_socket(), server.url) as link:
        assert ask(link, "/healthz")[0] == 200
        for path in paths:
            for method in ("GET", "POST", "PUT", "DELETE"):
                status, text = ask(link, path, method)
                assert status == 403 and "another user" in text, (method, path)
        assert ask(link, "/api/sessions", x_forwarded_for="127.0.0.1:1")[0] == 403
        assert ask(link, "/api/sessions", x_ctxweb_token=token)[0] == 403

    assert len(provider.calls) == calls and len(server.sessions()) == 1


def test_djangos_own_server_is_no_way_round():
    done = ctxweb("runserver", "--noreload", "127.0.0.1:0")
    assert done.returncode == 1 and "use `ctxweb serve`" in done.stderr


def test_ctxweb_token_lets_in_another_user_and_is_asked_of_the_owner_too(server, settings):
    settings.CTXWEB_TOKEN = "made-up"
    with connection(strangers_socket(), server.url) as link:
        assert [ask(link, door)[0] for door in DOORS] == [303, 401, 401, 401]
        assert [ask(link, door, x_ctxweb_token="made-up")[0] for door in DOORS] == [200] * 4
    own = {"x-ctxweb-token": tokens.read(settings.CTXWEB_HOME)}
    assert HTTP.get(f"{server.url}/api/sessions", headers=own).status_code == 401


@pytest.mark.parametrize(
    ("listens_on", "calls"),
    [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")],
)
def test_a_socket_is_found_by_both_its_addresses(table, listens_on, calls):
    family = socket.AF_INET6 if ":" in calls else socket.AF_INET
    try:
        listener, mine = application.listen(listens_on, 0), socket.socket(family)
    except OSError:
        pytest.skip("no IPv6")
    ours = listener.getsockname()[:2]
    with listener, mine, strangers_socket(family) as theirs:
        mine.connect((calls, ours[1]))
        if "." in calls:  # the owner's very port, at another address
            theirs.bind((calls.replace(".0.1", ".0.2"), mine.getsockname()[1]))
        theirs.connect((calls, ours[1]))
        ends = [each.getsockname()[:2] for each in (mine, theirs)]

        assert [peers.holder_of(end, ours) for end in ends] == [Peer.OWNER, Peer.STRANGER]
        assert peers.listener_at(*ours) is Peer.OWNER
        assert peers.holder_of(ours, (ours[0], 1)) is Peer.UNSEEN


@pytest.mark.parametrize("resets", [False, True])
def test_who_has_hung_up_is_not_taken_for_root(table, resets):
    with application.listen("127.0.0.1", 0) as listener:
        with strangers_socket() as theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
            theirs.connect(listener.getsockname())
            end = theirs.getsockname()
        assert peers.holder_of(end, listener.getsockname()) is Peer.UNSEEN


def test_a_caller_that_the_table_lacks_needs_the_token_for_the_relay_too(
    server, own_token, monkeypatch
):
    monkeypatch.setattr(peers, "table", lambda: lambda *ends: None)
    with connection(socket.socket(), server.url) as link:
        assert [ask(link, door)[0] for door in DOORS] == [303, 401, 401, 401]
        assert [ask(link, door, x_ctxweb_token=own_token)[0] for door in DOORS] == [200] * 4


def test_the_kernel_is_asked_once_for_each_connection(server, monkeypatch):
    asked = []
    monkeypatch.setattr(peers, "table", lambda: lambda *ends: asked.append(ends) or os.geteuid())
    with connection(socket.socket(), server.url) as link:
        assert [ask(link, door)[0] for door in DOORS] == [200] * 4
    assert len(asked) == 1


def test_the_owners_proxy_does_not_make_its_callers_the_owner(server):
    with connection(socket.socket(), server.url) as link:
        statuses = [ask(link, door, x_forwarded_for="127.0.0.1")[0] for door in DOORS]
    assert statuses == [303, 401, 401, 200]


def test_where_the_system_cannot_tell_all_but_the_relay_need_the_token(server, own_token, settings):
    assert (settings.CTXWEB_HOME / "token").stat().st_mode & 0o777 == 0o600
    with connection(socket.socket(), server.url) as link:
        assert [ask(link, door)[0] for door in DOORS] == [303, 401, 401, 200]
        assert [ask(link, door, x_ctxweb_token=own_token)[0] for door in DOORS] == [200] * 4
        assert "the file `token`" in ask(link, "/api/sessions")[1]
        assert ask(link, "/", x_ctxweb_token=own_token, host="elsewhere.example")[0] == 403


def test_a_link_signs_in_one_browser_within_a_day(server, own_token, monkeypatch):
    def follows(link):
        with httpx.Client(trust_env=False, follow_redirects=True) as browser:
            browser.get(link)
            again = browser.get(link).url.path == "/"
            assert (browser.get(f"{server.url}/api/sessions").status_code == 200) == again
            return again

    link = ctxweb("open", "--url", server.url, "--no-browser").stdout.strip()
    with monkeypatch.context() as yesterday:
        then = time.time() - tokens.LINK_SECONDS
        yesterday.setattr(time, "time", lambda: then)
        old = tokens.link(server.url, own_token)

    assert own_token not in link and [follows(link), follows(link)] == [True, False]
    assert not follows(old) and not follows(tokens.link(server.url, "another"))


def test_commands_show_the_token_only_to_a_server_that_has_it(server, own_token, provider):
    server.agent().step()
    asked = b'{"session_id": "s1"}'
    assert client.is_up(server.url) and "/ 20k" in statusline.line_for(server.url, asked)

    with pytest.raises(client.Taken, match="may be another user's"):
        client.is_up(provider.url)
    assert statusline.own_token(provider.url) == ""
    assert not any(own_token in f"{call.path} {call.headers}" for call in provider.calls)


def test_a_proof_that_is_passed_on_from_another_port_does_not_count(server, own_token):
    challenge, port = tokens.signed(own_token, tokens.FOR_CHALLENGE), urlsplit(server.url).port
    answer = server.get("/healthz", challenge=challenge).text
    assert tokens.proof(own_token, challenge, port) in answer
    assert tokens.proof(own_token, challenge, port + 1) not in answer
    assert server.get("/healthz", challenge="made.up").json() == {"ok": True}


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "0.0.0.0"])
def test_another_users_port_is_trusted_only_with_ctxweb_token(
    transactional_db, settings, monkeypatch, name
):
    listener = strangers_socket()
    listener.bind(("127.0.0.1", 0))
    with serving_on(listener, monkeypatch) as theirs:
        url = theirs.url.replace("127.0.0.1", name)
        with pytest.raises(client.Taken, match="another user's program listens"):
            client.is_up(url)
        settings.CTXWEB_TOKEN = "made-up"
        assert client.is_up(url)


@pytest.mark.parametrize(("command", "token"), [("connect", ""), ("run", "made-up")])
def test_run_and_connect_give_another_users_program_nothing(
    transactional_db, monkeypatch, tmp_path, command, token
):
    listener, started = strangers_socket(), tmp_path / "started"
    listener.bind(("127.0.0.1", 0))
    (tmp_path / "claude").write_text(f"#!/bin/sh\n: > {started}\n")
    (tmp_path / "claude").chmod(0o755)

    with serving_on(listener, monkeypatch) as theirs:
        options = {"HOME": tmp_path, "PATH": tmp_path, "CTXWEB_TOKEN": token}
        done = ctxweb(command, "--url", theirs.url, "claude", **options)

    assert done.returncode == 1 and "another user's program listens" in done.stderr
    assert not started.exists() and not (tmp_path / ".claude").exists()
