"""Past a stated limit, a request gets a quick refusal in its own protocol."""

import gzip
import http.client
import json
from contextlib import closing

import pytest
import zstandard

from ctxweb.proxy import bodies
from ctxweb.proxy.bodies import MEGABYTE
from tests.support.agent import HTTP, PATHS
from tests.support.servers import reason_in, until


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(bodies, "LARGEST_BODY", 2 * MEGABYTE)
    monkeypatch.setattr(bodies, "IN_FLIGHT", 4 * MEGABYTE)


def announce(server, path, length, start=b""):
    """A request of which only the start is sent."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=30)
    connection.putrequest("POST", path)
    connection.putheader("content-length", length)
    connection.endheaders(start)
    return closing(connection)


def test_a_body_over_256_mb_is_refused_before_it_is_sent(server, provider, protocol):
    with announce(server, f"/p/test{PATHS[protocol]}", 256 * MEGABYTE + 1) as connection:
        response = connection.getresponse()
        assert response.status == 413 and "256 MB" in json.load(response)["error"]["message"]
    assert provider.calls == []


def test_a_body_of_no_stated_length_is_counted_as_it_comes(server, small_limits, protocol):
    pieces = (b" " * MEGABYTE for _ in range(3))
    response = HTTP.post(f"{server.url}/p/test{PATHS[protocol]}", content=pieces)
    assert response.status_code == 413 and "2 MB" in reason_in(response, protocol)


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_the_limit_holds_after_decompression(server, provider, small_limits, encoding):
    megabyte = {"gzip": gzip, "zstd": zstandard}[encoding].compress(b" " * MEGABYTE)
    response = server.agent().post(megabyte * 1_000, content_encoding=encoding)
    assert response.status_code == 413 and provider.calls == []


def test_bytes_in_flight_are_bounded_and_given_back(server, small_limits):
    agent, path = server.agent(), f"/p/test{PATHS['chat']}"
    large = json.dumps(agent.body()).encode() + b" " * MEGABYTE
    almost = b" " * (2 * MEGABYTE - 100_000)
    with announce(server, path, 2 * MEGABYTE, almost), announce(server, path, 2 * MEGABYTE, almost):
        with_room = [agent.send()]
        until(lambda: with_room.append(agent.post(large)) or with_room[-1].status_code == 503)
        assert with_room[-1].headers["retry-after"]
    until(lambda: agent.post(large).status_code == 200)


@pytest.mark.parametrize("depth", [250, 100_000])
def test_deep_nesting_is_refused(server, provider, protocol, depth):
    agent = server.agent(protocol)
    body = json.dumps(agent.body()).replace('"role": "user"', '"role": "user", "x": NEST')
    assert agent.post(body.replace("NEST", "[" * 190 + "]" * 190).encode()).status_code == 200

    response = agent.post(body.replace("NEST", "[" * depth + "]" * depth).encode())
    assert response.status_code == 400 and "200 levels" in reason_in(response, protocol)
    assert len(provider.steps) == 1


@pytest.mark.parametrize(
    ("filling", "count", "limit"),
    [("{},", 200_001, "200,000 messages"), ('[[[],"\\\\"],{}],', 1_500_000, "5,000,000 values")],
)
def test_a_body_that_would_unfold_to_gigabytes_is_refused(server, provider, filling, count, limit):
    response = server.agent().post(f'{{"messages": [{filling * count}0]}}'.encode())
    assert response.status_code == 413 and limit in reason_in(response, "chat")
    assert provider.calls == []


@pytest.mark.parametrize(
    ("field", "limit"), [("tools", "10,000 tools"), ("content", "50,000 parts in a message")]
)
def test_too_many_tools_or_parts_are_refused(server, provider, field, limit):
    agent = server.agent("messages")
    body = agent.body()
    if field == "tools":
        body["tools"] *= 3_334
    else:
        result = {"type": "tool_result", "tool_use_id": "x", "content": [{"type": "text"}] * 50_000}
        body["messages"][0]["content"] = [result]
    response = agent.post(body)

    assert response.status_code == 413 and limit in reason_in(response, "messages")
    assert provider.calls == []


def test_commas_in_text_are_not_values(server, provider):
    agent = server.agent()
    agent.options["metadata"] = {"table": '",[' * 6_000_000}
    agent.send()
    assert server.state()["steps"] == 1


def test_pages_and_api_take_no_large_body_even_before_sign_in(server, settings):
    settings.CTXWEB_TOKEN = "made-up-token"
    with announce(server, "/sign-in", 9 * MEGABYTE) as connection:
        assert connection.getresponse().status == 413
    pieces = (b" " * MEGABYTE for _ in range(9))
    assert HTTP.post(f"{server.url}/sign-in", content=pieces).status_code == 413


@pytest.mark.parametrize("place", [f"/s/{'x' * 201}", "/s/a%00b", "/w/a%0Ab", f"/w/{'x' * 501}"])
def test_an_id_that_cannot_be_stored_or_shown_is_refused(server, provider, place):
    response = HTTP.post(f"{server.url}/p/test{place}/v1/messages", json={})
    assert response.status_code == 400 and "printable" in reason_in(response, "messages")


@pytest.mark.parametrize("character", ["\x01", "\x7f"])
def test_a_control_character_in_a_header_is_named(server, provider, protocol, character):
    response = server.agent(protocol).post(x_title=f"one{character}two")

    assert response.status_code == 400 and "x-title" in reason_in(response, protocol)
    assert provider.steps == []
