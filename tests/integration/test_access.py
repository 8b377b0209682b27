"""Who gets in, and what stays with its owner."""

import http.client
from contextlib import closing

import httpx
import pytest

from tests.support.agent import HTTP, KEY
from tests.support.provider import MODEL, Answer, Provider, completion

TOKEN = "made-up-token-0123456789"
DOORS = ["/", "/api/sessions", "/p/test/v1/models"]


def statuses(server, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return [HTTP.get(server.url + door, headers=headers).status_code for door in DOORS]


def test_only_loopback_names_and_its_own_pages_get_in(server, provider):
    for headers in [
        {"host": "elsewhere.example"},
        {"host": "127.0.0.1.elsewhere.example"},
        {"host": "elsewhere.example@127.0.0.1"},
        {"host": "[::1"},
        {"origin": "http://elsewhere.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec_fetch_site": "cross-site"},
        {"sec_fetch_site": "same-site", "sec_fetch_dest": "iframe"},
    ]:
        assert statuses(server, **headers) == [403] * 3, headers
    assert provider.calls == []

    own_page = {"origin": server.url, "sec_fetch_site": "same-origin"}
    for headers in [{}, {"host": "localhost:8787"}, {"host": "[::1]:8787"}, own_page]:
        assert statuses(server, **headers) == [200] * 3, headers


def test_a_link_from_another_site_opens_a_page_and_nothing_else(server):
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert statuses(server, **link) == [200, 403, 403]
    assert HTTP.post(f"{server.url}/release", headers=link).status_code == 403


def test_with_a_token_only_its_holder_gets_in(server, provider, settings):
    settings.CTXWEB_TOKEN = TOKEN
    assert statuses(server) == statuses(server, x_ctxweb_token=TOKEN[:-1]) == [303, 401, 401]
    assert statuses(server, x_ctxweb_token=TOKEN, origin="http://elsewhere.example") == [403] * 3
    cookie = HTTP.post(f"{server.url}/sign-in", data={"token": TOKEN}).headers["set-cookie"]
    cookie = cookie.partition(";")[0]
    HTTP.cookies.clear()
    assert statuses(server, cookie=cookie) == [200, 200, 401]
    assert provider.calls == [] and HTTP.get(f"{server.url}/healthz").status_code == 200

    holder = {"x_ctxweb_token": TOKEN, "cookie": f"{cookie}; theirs=1", "host": "team.example"}
    assert statuses(server, **holder) == [200] * 3
    [call] = provider.calls
    assert call.headers["cookie"] == "theirs=1" and TOKEN not in str(call.headers)


def test_an_open_path_is_no_way_to_the_others(server, settings):
    settings.CTXWEB_TOKEN = TOKEN
    for path in ("/static/../api/sessions", "/static/%2e%2e/pyproject.toml", "/healthz/../"):
        assert status_of_raw(server, path) in (303, 400, 404), path


def status_of_raw(server, path):
    """Without the tidying of paths that httpx does."""
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def test_a_path_stays_below_the_providers_base_url(server, provider):
    server.configure("providers", test={"baseUrl": f"{provider.url}/tenant"})
    with Provider() as other:
        address = other.url.removeprefix("http://")
        for rest in ("/../x", "/v1/%2e%2e/%2E%2E/x", "/%252e%252e/x", "/..;/x", "/..%5cx"):
            assert status_of_raw(server, f"/p/test{rest}") == 400, rest
        assert status_of_raw(server, f"/p/test@{address}/x") == 404
        assert provider.calls == []

        for rest in (f"//{address}/x", f"/@{address}", f"/{other.url}/x", "/./x", "/%23x"):
            assert status_of_raw(server, f"/p/test{rest}") == 200
            assert provider.calls[-1].path.startswith("/tenant/")
        assert other.calls == []


def test_no_redirect_is_followed(server, provider):
    agent = server.agent()
    with Provider() as other:

        def redirect(call):
            return Answer([b"moved"], 307, {"location": other.url + call.path})

        provider.on_other = provider.on_summary = redirect
        for _ in range(5):
            agent.step()
        server.compact()
        [failed] = server.settled()["engine"]["fallbackLog"]
        provider.on_step = redirect

        assert agent.post().status_code == 307 and "307" in failed["error"]
        assert other.calls == []


def test_no_cookie_crosses_callers(server, provider):
    def with_cookie(call):
        answer = completion(call)
        answer.headers["set-cookie"] = "account=first; Path=/"
        return answer

    provider.on_step = with_cookie
    for caller in ("first", "second"):
        agent = server.agent(session=caller)
        url = f"{agent.base_url}/v1/chat/completions"
        assert httpx.post(url, json=agent.body(), trust_env=False).cookies["account"] == "first"
    assert not any("cookie" in call.headers for call in provider.calls)


@pytest.mark.parametrize("named", [True, False])
def test_each_summary_is_paid_with_its_own_callers_key(server, provider, named):
    agents = [
        server.agent(session=name * named, headers={"authorization": f"Bearer key-of-{name}"})
        for name in ("ann", "bob")
    ]
    for _ in range(5):
        for name, agent in zip(("ann", "bob"), agents, strict=True):
            agent.step(arguments={"path": f"work-of-{name}"})
    for session in server.sessions():
        server.compact(session["id"])
        server.settled(session["id"])

    paid = [
        (call.headers["authorization"], "work-of-ann" in call.text, "work-of-bob" in call.text)
        for call in provider.summaries
    ]
    assert sorted(paid) == [("Bearer key-of-ann", True, False), ("Bearer key-of-bob", False, True)]


def test_a_configured_key_is_never_lent_to_a_caller(server, provider, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "configured-key")
    server.configure("providers", test={"baseUrl": provider.url, "apiKeyEnv": "TEST_KEY"})
    agent = server.agent()
    agent.headers.clear()

    HTTP.post(f"{agent.base_url}/steered/chat/completions", json=agent.body())
    HTTP.get(f"{agent.base_url}/v1/files")
    server.state()

    keyed = [call.path for call in provider.calls if "configured-key" in str(call.headers)]
    assert keyed == ["/v1/models"]


def test_the_databases_address_is_never_sent_as_a_key(server, provider, monkeypatch):
    monkeypatch.setenv("CTXWEB_DATABASE_URL", "postgresql://someone:made-up-password@127.0.0.1/x")
    server.configure(
        "providers", test={"baseUrl": provider.url, "apiKeyEnv": "CTXWEB_DATABASE_URL"}
    )
    server.agent().send()
    assert server.state()["window"] and not any(
        "password" in str(c.headers) for c in provider.calls
    )


def test_a_callers_key_goes_to_no_other_provider(server, provider):
    with Provider() as other:
        server.configure("providers", other={"baseUrl": other.url})
        server.configure("rich_indexing", models=[{"provider": "other", "model": MODEL}])
        agent = server.agent()
        for _ in range(5):
            agent.step()
        server.compact()
        server.settled()
    [call] = other.calls
    assert call.is_summary and KEY not in str(call.headers)


def test_a_providers_page_cannot_run_at_the_dashboards_origin(server, provider):
    provider.on_other = lambda call: Answer([b"<p>Hi"], headers={"content-type": "text/html"})
    assert server.get("/p/test/x").headers["content-security-policy"] == "sandbox"
