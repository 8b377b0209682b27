"""What the gateway does not edit crosses it unchanged, in both directions."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.agent import HTTP, KEY, PATHS
from tests.support.commands import free_port
from tests.support.provider import Answer, as_json, completion, failure
from tests.support.servers import opened, reason_in, until


@pytest.mark.parametrize("stream", [True, False])
def test_request_and_reply_keep_their_bytes(server, provider, protocol, stream):
    agent = server.agent(protocol)
    agent.options["stream"] = stream
    odd = {"not_invented_yet": [1.0, "é"]}
    sent = json.dumps(agent.body() | odd, indent=3).encode()

    response = agent.post(sent, "?beta=true&odd=%2F+x", anthropic_beta="a,b", x_ctxweb_session="s1")

    [call] = provider.steps
    assert (call.raw, response.content) == (sent, call.answered)
    assert agent.base_url + call.path == agent.url("?beta=true&odd=%2F+x")
    assert call.headers["authorization"] == f"Bearer {KEY}"
    assert call.headers["anthropic-beta"] == "a,b" and "x-ctxweb-session" not in call.headers
    assert server.state()["tokens"] == call.size


def test_each_piece_reaches_the_agent_before_the_next_is_written(server, provider, protocol):
    arrived = threading.Semaphore(0)

    def in_lockstep(call):
        unknown = [b": a comment\r\n\r\n", b"event: novel\ndata: {not json", b"\xe2\x80", b"\n\n"]
        for piece in [*completion(call).chunks, *unknown]:
            yield piece
            assert arrived.acquire(timeout=30)

    provider.on_step = lambda call: Answer(in_lockstep(call))
    with opened(server.agent(protocol)) as response:
        pieces = [arrived.release() or piece for piece in response.iter_raw()]

    [call] = (call for call in provider.calls if call.protocol)
    assert b"".join(pieces) == call.answered and len(pieces) >= 7


@pytest.mark.parametrize("status", [400, 401, 429, 529])
def test_an_error_passes_with_its_headers_and_is_not_retried(server, provider, protocol, status):
    provider.on_step = lambda call: failure(status, "Not now", retry_after="7", request_id="r1")
    response = server.agent(protocol).post()

    [call] = (call for call in provider.calls if call.protocol)
    assert (response.status_code, response.content) == (status, call.answered)
    assert (response.headers["retry-after"], response.headers["request-id"]) == ("7", "r1")


def test_a_reply_that_is_compressed_unasked_passes_as_it_is(server, provider):
    packed = gzip.compress(b'{"choices": []}')
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    provider.on_step = lambda call: Answer([packed], headers=headers)
    assert server.agent().send().json() == {"choices": []}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("kind", [None, "application/json", "text/event-stream"])
def test_usage_is_read_whatever_the_content_type_says(server, provider, kind, stream):
    headers = {"content-type": kind} if kind else {}
    provider.on_step = lambda call: Answer(
        [b"\n", *completion(call, prompt=321).chunks], headers=headers
    )
    agent = server.agent()
    agent.options["stream"] = stream
    agent.send()
    assert server.state()["tokens"] == 321


@pytest.mark.parametrize("content_came", [True, False])
def test_an_agent_that_leaves_closes_the_providers_call(server, provider, protocol, content_came):
    def endless(call):
        yield from completion(call).chunks[: 2 if content_came else 1]
        while not call.caller_left.wait(0.02):
            yield b": thinking\n\n"

    provider.on_step = lambda call: Answer(endless(call))
    with opened(server.agent(protocol)) as response:
        next(response.iter_raw())

    [call] = (call for call in provider.calls if call.protocol)
    assert call.caller_left.wait(30)


def test_a_provider_that_dies_mid_stream_cuts_the_agent_off_too(server, provider, protocol, caplog):
    agent = server.agent(protocol)
    provider.on_step = lambda call: Answer([*completion(call).chunks[:2], None])
    with pytest.raises(httpx.RemoteProtocolError):
        agent.send()

    provider.on_step = lambda call: None
    agent.send()
    assert server.state()["steps"] == 1
    assert [record.message for record in caplog.records if record.levelname != "INFO"] == []


def test_a_provider_that_dies_before_any_content_is_a_502(server, provider, protocol):
    agent = server.agent(protocol)
    agent.add_step("word " * 14_000)  # near the limit, where the opening events are held longest
    server.configure("rich_indexing", enabled=False)
    server.configure("providers", test={"baseUrl": provider.url, "models": window(20_000)})
    provider.on_step = lambda call: Answer([completion(call).chunks[0], None])

    response = agent.post()
    assert response.status_code == 502 and "closed before" in reason_in(response, protocol)


def window(size):
    return {"test-model": {"contextWindow": size}}


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE", "HEAD"])
def test_other_paths_pass_through(server, provider, method):
    provider.on_other = lambda call: Answer([b"\x00\xff"], 207, {"x-odd": "yes"})
    body = b"\xfe binary" if method in ("POST", "PUT") else b""

    response = HTTP.request(method, f"{server.url}/p/test/w/x/s/y/v1/a%20b%2Fc?q=1", content=body)

    [call] = provider.calls
    assert (call.method, call.path, call.raw) == (method, "/v1/a%20b%2Fc?q=1", body)
    assert (response.status_code, response.headers["x-odd"]) == (207, "yes")
    assert response.content == call.answered and server.sessions() == []


def test_a_client_that_offers_http2_keeps_its_body(server, provider, caplog):
    agent = server.agent()
    agent.post(connection="Upgrade, HTTP2-Settings", upgrade="h2c", http2_settings="AAEAAEAA")
    [call] = provider.steps
    assert call.body == agent.body() and "http2-settings" not in call.headers
    assert [record.message for record in caplog.records if record.levelname != "INFO"] == []


def test_a_path_without_v1_is_a_model_call_too(server, provider, protocol):
    agent, path = server.agent(protocol), PATHS[protocol][PATHS[protocol].index("/", 1) :]
    HTTP.post(agent.base_url + path, json=agent.body())
    assert provider.steps[0].path == path and server.state()["steps"] == 1


@pytest.mark.parametrize(
    ("protocol", "suffix"), [("messages", "/count_tokens"), ("responses", "/input_tokens")]
)
def test_a_token_count_gets_the_edits_and_changes_nothing(server, provider, protocol, suffix):
    agent = server.agent(protocol)
    for _ in range(5):
        agent.step()
    server.compact()
    server.drain()
    agent.step()
    before = server.state()

    assert agent.post(path=suffix).status_code == 200
    assert provider.calls[-1].path.endswith(suffix) and provider.calls[-1].checkpoint
    assert server.state() == before


@pytest.mark.parametrize(
    ("body", "encoding", "why"),
    [
        (b'{"messages": [', "identity", "it is not valid JSON"),
        (b"", "identity", "it is not valid JSON"),
        (b'{"messages": ["\xff"], "input": ["\xff"]}', "identity", "it is not valid JSON"),
        (b"[1]", "identity", "it is not a JSON object"),
        (b'{"messages": 3, "input": 3}', "identity", "is not a list"),
        (b'{"messages": [3], "input": [3]}', "identity", "a message is not a JSON object"),
        (b'{"messages": [{"role": 3}], "input": [{"role": 3}]}', "identity", "role"),
        (b"plain", "gzip", "it is not valid gzip"),
        (b"plain", "zstd", "it is not valid zstd"),
        (b"plain", "br", "neither gzip nor zstd"),
    ],
)
def test_an_unreadable_body_goes_on_as_it_is_and_the_dashboard_says_why(
    server, provider, body, encoding, why
):
    provider.on_step = lambda call: failure(400, "The provider's own words")
    for protocol in PATHS:
        response = server.agent(protocol).post(body, content_encoding=encoding)
        call = provider.calls[-1]
        assert (call.raw, call.headers["content-encoding"]) == (body, encoding)
        assert response.content == call.answered

    notices = server.text().split("request to test went on unread: ")[1:]
    assert len(notices) == 3 and all(why in notice for notice in notices)


def test_an_unknown_provider_is_named_with_the_known_ones(server, protocol):
    response = server.agent(protocol, provider="tset").post()
    reason = reason_in(response, protocol)
    assert response.status_code == 404 and "'tset'" in reason and "test" in reason


def test_a_dead_provider_is_named_with_the_cause(server, protocol):
    server.configure("providers", dead={"baseUrl": f"http://127.0.0.1:{free_port()}"})
    response = server.agent(protocol, provider="dead").post(path=f"?key={KEY}")
    reason = reason_in(response, protocol)
    assert response.status_code == 502 and "dead" in reason and "refused" in reason
    assert KEY not in reason


def test_a_failure_of_ctxwebs_own_forwards_the_request(server, provider, monkeypatch):
    monkeypatch.setattr("ctxweb.proxy.histories.Histories.read", lambda *_, **__: 1 / 0)
    agent = server.agent()
    agent.send()
    assert provider.steps[0].body == agent.body() and "ZeroDivisionError" in server.text()


def test_open_streams_do_not_hold_up_one_another(server, provider):
    everyone = threading.Barrier(60, timeout=50)  # more than any pool of threads or connections

    def together(call):
        everyone.wait()
        return as_json({})

    provider.on_step = together
    with ThreadPoolExecutor(everyone.parties) as pool:
        list(pool.map(lambda n: server.agent(session=f"s{n}").send(), range(everyone.parties)))
    until(lambda: sum(each["steps"] for each in server.sessions()) == everyone.parties)
