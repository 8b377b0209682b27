"""Each reply is stored once, and before the agent sees its end."""

import json
import random
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest

from ctxweb.store import originals
from ctxweb.store.models import Content, Original, Session, Step, Use
from tests.support.provider import MODEL, Answer, completion, event
from tests.support.servers import opened, until

CONCLUSION = "The totals were off by one barge."
LAST_EVENTS = re.compile("DONE|message_stop|response.completed|finishReason")


def concluding(provider, text=CONCLUSION, finish="stop"):
    provider.on_step = lambda call: completion(call, text, finish=finish)


def held(text):
    return list(Original.objects.filter(content__text=text).values_list("line", flat=True))


@pytest.mark.parametrize("stream", [True, False])
def test_the_last_reply_is_stored_once_and_its_calls_are_uses(server, provider, protocol, stream):
    agent = server.agent(protocol)
    agent.options["stream"] = stream
    concluding(provider, finish="tool")
    agent.send(), agent.send()

    parts = [part for each in originals.last_reply(Session.objects.get().pk) for part in each.parts]
    said = [(part.kind, part.name or part.text) for part in parts if part.kind != "thinking"]
    assert said == [("said", CONCLUSION), ("call", "read")]
    assert held(CONCLUSION) == ["reply"]
    assert list(Use.objects.values_list("key", "count")) == [("tool:read", 1)]

    agent.add_step()
    agent.history[1]["said"] = CONCLUSION
    concluding(provider, "Done.")
    agent.send()
    assert held(CONCLUSION) == ["current"] and held("Done.") == ["reply"]
    assert Use.objects.get().count == 1 and not Content.objects.filter(original=None).exists()


def test_a_conclusion_is_on_the_page_in_the_export_and_found_by_a_search(server, provider):
    concluding(provider)
    server.agent().send()

    assert CONCLUSION in server.text("/sessions/s1/conversation")
    assert CONCLUSION in server.text("/sessions/s1/conversation", q="one barge")
    assert CONCLUSION in server.get("/sessions/s1/export").text


def test_a_reply_that_never_comes_back_is_kept(server, provider):
    agent = server.agent()
    agent.step()
    for text in ("First try.", "Second try."):
        concluding(provider, text)
        agent.send()
    agent.history[-2:] = [{"said": "Hm.", "calls": [], "signature": None}, {"user": "Otherwise."}]
    concluding(provider)
    agent.send()

    assert held("First try.") == held("Second try.") == ["rewound"]


def test_of_two_answers_to_one_request_either_may_come_back(server, provider):
    agent = server.agent()
    for text in ("First try.", "Second try."):
        concluding(provider, text)
        agent.send()
    agent.history += [{"said": "First try.", "calls": []}, {"user": "Go on."}]
    concluding(provider)
    agent.send()

    assert (held("First try."), held("Second try.")) == (["current"], ["rewound"])


def test_the_last_event_of_a_reply_waits_until_it_is_stored(
    server, provider, monkeypatch, protocol
):
    """Agents do not wait for the connection to end."""
    keep, closing = originals.keep_reply, threading.Event()
    monkeypatch.setattr(originals, "keep_reply", lambda *given: time.sleep(0.1) or keep(*given))

    def lingering(call):
        yield from completion(call, CONCLUSION).chunks
        closing.wait(30)

    provider.on_step = lambda call: Answer(lingering(call))
    with opened(server.agent(protocol)) as response:
        next(line for line in response.iter_lines() if LAST_EVENTS.search(line))
        assert held(CONCLUSION) == ["reply"] and Step.objects.get().prompt_tokens
    closing.set()


def test_the_last_byte_of_a_declared_length_waits_too(server, monkeypatch):
    keep = originals.keep_reply
    monkeypatch.setattr(originals, "keep_reply", lambda *given: time.sleep(0.1) or keep(*given))
    answer = json.dumps({"choices": [{"message": {"content": CONCLUSION}}]}).encode()

    class Sized(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\ncontent-length: %d\r\n\r\n" % len(answer) + answer
            )

    with HTTPServer(("127.0.0.1", 0), Sized) as sized:
        threading.Thread(target=sized.handle_request).start()
        about = {"baseUrl": f"http://127.0.0.1:{sized.server_port}"}
        server.configure("providers", test=about | {"models": {MODEL: {"contextWindow": 20_000}}})
        assert server.agent().send().content == answer
    assert held(CONCLUSION) == ["reply"]


def test_the_request_is_stored_while_the_provider_thinks(server, provider):
    stored = threading.Event()
    provider.on_step = lambda call: stored.wait(30) and None
    asking = threading.Thread(target=server.agent().send)
    asking.start()
    until(lambda: Step.objects.exists())
    assert held("Mend the invoice parser.") == ["current"]
    stored.set()
    asking.join()


def test_a_client_without_an_id_that_hangs_up_and_asks_again_keeps_one_session(server, provider):
    agent, dice = server.agent(session=None), random.Random(1)

    def unfinished(call):
        *start, _ = completion(call).chunks
        yield from start
        while not call.caller_left.wait(0.01):
            yield b": still here\n\n"

    provider.on_step = lambda call: "x-hangs-up" in call.headers and Answer(unfinished(call))
    for _ in range(4):
        for waits_for in (b"Noted.", dice.choice([b"", b"HTTP/1.1"])):
            url, body = urlsplit(agent.url()), json.dumps(agent.body())
            headers = agent.headers | {"host": url.netloc, "x-hangs-up": 1}
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            asked = f"POST {url.path} HTTP/1.1\r\n{lines}content-length: {len(body)}\r\n\r\n{body}"
            with socket.create_connection((url.hostname, url.port)) as connection:
                connection.sendall(asked.encode())
                while waits_for and waits_for not in connection.recv(65_536):
                    pass
        agent.step()

    assert [each["steps"] for each in server.sessions()] == [4]


@pytest.mark.parametrize("after_content", [False, True])
def test_a_first_request_that_fails_inside_its_stream_locks_no_gate(
    server, provider, protocol, after_content
):
    failed = event({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}})
    provider.on_step = lambda call: Answer([*completion(call).chunks[: 1 + after_content], failed])
    agent = server.agent(protocol)
    agent.send()
    assert not server.get("/api/context-trim/status", sessionId="s1").json()["locked"]

    provider.on_step = lambda call: None
    agent.send()
    assert server.get("/api/context-trim/status", sessionId="s1").json()["locked"]
