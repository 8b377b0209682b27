"""TLS, a private CA and a proxy, all on loopback."""

import socket
import socketserver
import ssl
import threading
import urllib.request
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import trustme

from tests.support import forked, servers
from tests.support.commands import free_port
from tests.support.provider import Provider


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """A provider whose certificate comes from a CA of its own, which is in `ca.pem`."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Provider(tls=context) as provider:
        yield provider


@pytest.fixture
def trusted(secure, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return secure


@pytest.fixture
def proxy(trusted):
    """Tunnels to the provider alone, and keeps what it was asked."""

    def pump(read, target):
        with suppress(OSError):
            while data := read(65_536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            tunnel.asked.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            with socket.create_connection(("127.0.0.1", urlsplit(trusted.url).port)) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=pump, args=[far.recv, self.request], daemon=True).start()
                pump(self.rfile.read1, far)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as tunnel:
        tunnel.asked, tunnel.daemon_threads = [], True
        threading.Thread(target=tunnel.serve_forever, args=[0.01], daemon=True).start()
        yield tunnel
        tunnel.shutdown()


@pytest.fixture
def serve_for(request):
    """The server reads its environment when it starts, so a test starts it when that is set."""

    def serve(url):
        server = request.getfixturevalue("server")
        server.configure("providers", secure={"baseUrl": url})
        return server

    return serve


pytestmark = pytest.mark.django_db(transaction=True)


def test_a_private_ca_serves_steps_summaries_and_the_model_list(trusted, serve_for):
    server = serve_for(trusted.url)
    agent = server.agent(provider="secure")
    for _ in range(14):
        agent.step()
    assert server.settled()["engine"]["lastRoute"] == "secure/test-model"


@pytest.mark.parametrize("store", ["system", "node"])
def test_a_companys_ca_needs_no_setting_of_ctxwebs(secure, serve_for, tmp_path, monkeypatch, store):
    if store == "node":
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "ca.pem"))
    else:  # as if it were installed there

        def load(context):
            context.load_verify_locations(tmp_path / "ca.pem")

        monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", load)
    serve_for(secure.url).agent(provider="secure").send()
    assert len(secure.steps) == 1


@pytest.mark.parametrize("bypassed", [False, True])
def test_the_systems_proxy_has_exceptions(trusted, proxy, serve_for, monkeypatch, bypassed):
    """These two are what Python reads from the settings of macOS and Windows."""
    address = f"http://127.0.0.1:{proxy.server_address[1]}"
    monkeypatch.setattr(urllib.request, "getproxies_environment", dict)
    monkeypatch.setattr(urllib.request, "getproxies", lambda: {"https": address})
    monkeypatch.setattr(urllib.request, "proxy_bypass", lambda _: bypassed)
    serve_for(trusted.url).agent(provider="secure").send()
    assert bool(proxy.asked) != bypassed


def test_an_unknown_ca_is_refused_with_the_remedy(secure, serve_for):
    response = serve_for(secure.url).agent(provider="secure").post()
    assert response.status_code == 502 and "SSL_CERT_FILE" in response.text and secure.calls == []


def test_a_certificate_for_another_name_is_refused(trusted, serve_for):
    server = serve_for(trusted.url.replace("127.0.0.1", "localhost"))
    assert "mismatch" in server.agent(provider="secure").post().text and trusted.calls == []


def test_https_to_a_plain_port_is_named(trusted, provider, serve_for):
    server = serve_for(provider.url.replace("http", "https"))
    assert "TLS handshake" in server.agent(provider="secure").post().text


def test_https_proxy_is_used_but_not_for_local_servers(trusted, proxy, serve_for, monkeypatch):
    for name in ("HTTPS_PROXY", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"http://someone:made-up@127.0.0.1:{proxy.server_address[1]}")
    server = serve_for(trusted.url)
    server.agent(session="local").send()
    assert proxy.asked == []

    server.agent(provider="secure").send()
    assert proxy.asked[0].startswith(f"CONNECT {urlsplit(trusted.url).netloc}")
    assert "basic" in proxy.asked[0].lower() and "made-up-0123" not in proxy.asked[0]
    assert "proxy-authorization" not in trusted.steps[0].headers


def test_a_dead_proxy_is_named(trusted, serve_for, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    response = serve_for(trusted.url).agent(provider="secure").post()
    assert response.status_code == 502 and "proxy" in response.text


@pytest.mark.parametrize(
    ("name", "value"), [("SSL_CERT_FILE", "absent.pem"), ("HTTPS_PROXY", "ftp://a:made-up@[::1]")]
)
def test_a_bad_variable_is_one_line_at_the_start(tmp_path, name, value):
    serve = servers.command(tmp_path, "serve", "--port", 0, **{name: value})
    result = forked.run(**serve)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and name in line and "made-up" not in line
