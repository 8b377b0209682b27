"""The example in docs/team.md, in a real nginx, with one of its two nodes down."""

import re
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import trustme

from tests.support.agent import PATHS
from tests.support.commands import free_port
from tests.support.provider import Answer, completion
from tests.support.servers import until

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
GUIDE = Path(__file__).parents[2] / "docs" / "team.md"
TOKEN = {"x-ctxweb-token": "made-up-token"}

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


def listens(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture
def front(server, settings, tmp_path):
    """A client of nginx."""
    settings.CTXWEB_TOKEN, port, authority = TOKEN["x-ctxweb-token"], free_port(), trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls")
    example = re.search(r"```nginx\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    for theirs, ours in {
        "10.0.0.11:8787": f"127.0.0.1:{free_port()}",
        "10.0.0.12:8787": server.url.removeprefix("http://"),
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/ctxweb.crt": "tls",
        "/etc/ssl/ctxweb.key": "tls",
    }.items():
        assert theirs in example
        example = example.replace(theirs, ours)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}}"
        f"http {{ access_log off; {folders} {example} }}"
    )
    trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    options = {"verify": trust, "trust_env": False, "timeout": 30}
    with subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            until(lambda: nginx.poll() or listens(port))
            with httpx.Client(base_url=f"https://127.0.0.1:{port}", **options) as client:
                yield client
        finally:
            nginx.terminate()


def test_a_large_request_and_its_stream_pass_as_they_are(front, server, provider):
    first_seen, agent = threading.Event(), server.agent()
    agent.options["metadata"] = {"filler": "x" * 3_000_000}

    def slowly(call):
        first, second, *rest = completion(call).chunks
        yield first + second
        assert first_seen.wait(30)
        yield from rest

    provider.on_step = lambda call: Answer(slowly(call), headers={"x-limits": "1" * 6_000})
    path, headers = f"/p/test/w/%2Fsrv%2Fapp{PATHS['chat']}", TOKEN | {"session_id": "one"}
    with front.stream("POST", path, json=agent.body(), headers=headers) as reply:
        received = b"".join(first_seen.set() or chunk for chunk in reply.iter_raw())

    call = next(call for call in provider.calls if call.protocol)
    assert (reply.status_code, received) == (200, call.answered) and call.body == agent.body()
    assert call.headers["session_id"] == "one" and "x-ctxweb-token" not in call.headers
    [session] = front.get("/api/sessions", headers=TOKEN).json()["sessions"]
    assert session["workspace"] == "/srv/app"


def test_a_browser_signs_in_and_a_websocket_is_turned_away(front):
    assert front.get("/").status_code == 303
    origin = {"origin": str(front.base_url).rstrip("/")}
    signed_in = front.post("/sign-in", data={"token": TOKEN["x-ctxweb-token"]}, headers=origin)

    assert "secure" in signed_in.headers["set-cookie"].lower()
    assert front.get("/").status_code == 200
    upgrade = TOKEN | {"connection": "upgrade", "upgrade": "websocket"}
    assert front.get("/p/test/v1/responses", headers=upgrade).status_code == 426
