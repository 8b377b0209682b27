"""`ctxweb` as processes on a system that cannot tell which user calls, and its log."""

import re
import socket
import sys
from contextlib import closing

import httpx
import pytest

from ctxweb import throwaway
from ctxweb.takeover import log
from tests.support.commands import ctxweb, free_port
from tests.support.servers import Process, until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="shell scripts")


@pytest.fixture
def blind(tmp_path):
    """The variables under which no look-up works."""
    blinding = "from ctxweb.access import peers\npeers.TABLES.clear()\n"
    (tmp_path / "sitecustomize.py").write_text(blinding)
    return {"PYTHONPATH": str(tmp_path)}


def signs_in(link):
    with httpx.Client(trust_env=False, follow_redirects=True) as browser:
        return browser.get(link).url.path == "/"


def test_serve_and_open_give_links_and_the_commands_read_the_token(tmp_path, blind):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o755)
    user = blind | {"CTXWEB_HOME": tmp_path / "data", "CTXWEB_DATABASE_URL": ""}

    with Process(tmp_path, **blind) as server:
        assert not signs_in(server.url)
        assert signs_in(re.search(r"once: (\S+)", server.log.read_text())[1])
        assert ctxweb("open", BROWSER=browser, **user).returncode == 0
        assert signs_in(opened.read_text().strip())
        assert f"The server answers at {server.url}" in ctxweb("status", **user).stdout


def test_the_demo_and_the_check_get_into_their_own_server(blind):
    gateway = httpx.Client(base_url=f"http://127.0.0.1:{free_port()}", trust_env=False)
    settings = {"providers": {"own": {"baseUrl": "http://127.0.0.1:1"}}}
    with closing(gateway), throwaway.server("test", gateway, settings, blind, True) as process:
        assert throwaway.comes_up(process, gateway, "own")
        assert not signs_in(gateway.base_url)


def test_a_full_log_makes_way_while_the_server_runs(tmp_path):
    server = Process(tmp_path)
    (tmp_path / "data").mkdir()
    server.log = tmp_path / "data/serve.log"
    with server:
        with server.log.open("a") as file:
            file.write("first\n" + "old\n" * log.LARGEST)

        def complained():
            with socket.create_connection(("127.0.0.1", server.port)) as link:
                link.sendall(b"not HTTP\r\n\r\n")
            return 0 < server.log.stat().st_size < 2000

        until(complained)

    older = (tmp_path / "data/serve.log.1").read_text()
    assert len(older) == log.LARGEST and "Invalid HTTP" in older and "first" not in older
    assert "Invalid HTTP" in server.log.read_text()
