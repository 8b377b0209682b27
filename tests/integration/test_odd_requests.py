"""Requests that are valid, and that have broken other gateways."""

import base64
import gzip
import json
import random
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from tests.support.provider import SUMMARY, completion, strings

ODD_TEXTS = {
    "half a surrogate pair": "cut in an emoji \ud83d",
    "a line separator": "one\u2028two\u2029three\x85four",
    "a special token": "<|endoftext|> and <|im_start|>",
    "a NUL": "before\0after",
}


def fold(server, agent):
    agent.send()
    server.compact()
    assert server.settled()["engine"]["fallbackLog"] == []
    agent.add_step()


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_compressed_body_is_read_and_is_sent_plain_once_edited(server, provider, encoding):
    agent, compress = (
        server.agent("responses"),
        {"gzip": gzip, "zstd": zstandard}[encoding].compress,
    )
    for _ in range(5):
        agent.add_step()
    packed = compress(json.dumps(agent.body()).encode())

    def unpack(call):
        if call.headers.get("content-encoding") == encoding and call.raw == packed:
            call.body = agent.body()

    provider.on_step = provider.on_summary = unpack
    assert agent.post(packed, content_encoding=encoding).status_code == 200
    server.compact()
    server.drain()
    agent.add_step()
    later = compress(json.dumps(agent.body()).encode())
    assert agent.post(later, content_encoding=encoding).status_code == 200

    first, edited = provider.steps
    assert first.raw == packed and edited.checkpoint and "content-encoding" not in edited.headers


def test_odd_text_is_stored_folded_and_sent_on_unchanged(server, provider, protocol):
    odd = " ".join(ODD_TEXTS.values())
    agent = server.agent(protocol, opening=f"Mend {odd}")
    agent.system += odd
    for _ in range(5):
        agent.step(f"{odd} {'filler ' * 200}", arguments={"path": odd})
    agent.add_step(odd)
    provider.on_summary = lambda call: completion(call, SUMMARY.replace("parser", "a\u2028b"))
    fold(server, agent)
    agent.add_step(f"last {odd}")
    agent.send()

    last = provider.steps[-1]
    assert "a\u2028b" in last.checkpoint and "<|endoftext|>" in last.checkpoint
    assert f"last {odd}" in strings(last.body)
    assert "could not" not in server.text() and "emoji" in server.text("/sessions/s1/conversation")


def test_a_megabyte_of_spaces_is_counted_and_pruned(server, provider):
    agent = server.agent()
    agent.step(f"start{' ' * 2**20}end")
    agent.send()
    assert "ctxweb pruned" in provider.steps[-1].text and "could not" not in server.text()


@pytest.mark.parametrize("text", ["plain", "half \ud83d"])
def test_numbers_keep_their_digits_in_an_edited_request(server, provider, text):
    agent = server.agent("messages")
    numbers = {"id": 123456789012345678901234567890, "below": -(2**70), "share": 0.1}
    agent.options["metadata"] = numbers
    for _ in range(5):
        agent.step()
    agent.step(text, arguments=numbers)  # its thinking is dropped, so it is written anew
    fold(server, agent)
    agent.send()

    body = provider.steps[-1].body
    assert provider.steps[-1].checkpoint and body["metadata"] == numbers
    assert body["messages"][-4]["content"] == [agent.body()["messages"][-4]["content"][1]]


def test_a_screenshot_counts_by_its_pixels_and_the_same_base64_as_text_does_not(
    server, provider, protocol
):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1_120, 560)
    data = base64.b64encode(header + random.Random(0).randbytes(60_000)).decode()
    url = f"data:image/png;base64,{data}"
    image = {
        "chat": {"type": "image_url", "image_url": {"url": url}},
        "messages": {"type": "image", "source": {"type": "base64", "data": data}},
        "responses": {"type": "input_image", "image_url": url},
        "gemini": {"inlineData": {"mimeType": "image/png", "data": data}},
    }[protocol]
    provider.lists_window = False
    provider.on_step = lambda call: completion(call, prompt=0)
    for session, content in (("image", [image]), ("text", data)):
        agent = server.agent(protocol, session)
        field = "input" if protocol == "responses" else "messages"
        history = {field: [{"role": "user", "content": content}]}
        if protocol == "gemini":
            history = {"contents": [{"parts": [image if session == "image" else {"text": data}]}]}
        agent.post(agent.body() | history)

    assert 40 * 20 <= server.state("image")["tokens"] < 1_000
    assert server.state("text")["tokens"] > 50_000


def test_two_conversations_without_an_id_that_open_alike_stay_apart(server, provider):
    first, second = (server.agent(session="") for _ in range(2))
    for _ in range(25):
        first.step(arguments={"path": "of_the_first.py"})
        second.step(arguments={"path": "of_the_second.py"})
    for session in server.sessions():
        server.drain(session["id"])
    first.send(), second.send()

    assert len(server.sessions()) == 2 and provider.refusals == []
    assert all(call.checkpoint for call in provider.steps[-2:])
    texts = [call.text for call in provider.steps + provider.summaries]
    assert not any("of_the_first" in text and "of_the_second" in text for text in texts)


def test_the_same_words_with_another_picture_take_over_no_session(server):
    def about(picture):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}}
        return server.agent(session="", opening=[{"type": "text", "text": "Fix this."}, image])

    first, second = about("AAAA"), about("BBBB")
    for _ in range(3):
        first.step("of the first")
    [session] = server.sessions()
    second.step()
    second.step()

    assert len(server.sessions()) == 2 and server.state(session["id"])["steps"] == 3
    assert "rewound" not in server.text(f"/sessions/{session['id']}/conversation")


@pytest.mark.parametrize("fits", [True, False])
def test_retries_that_race_their_original_get_its_bytes(server, provider, fits):
    agent = server.agent("messages")
    for _ in range(5):
        agent.step()
    if fits:
        server.compact()
        server.drain()
    for _ in range(0 if fits else 40):
        agent.add_step()
    together = threading.Barrier(4, timeout=40)
    provider.on_step = lambda call: together.wait() * 0 or None

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: agent.send(), range(4)))

    assert len({call.raw for call in provider.steps[5:]}) == 1 and provider.steps[-1].checkpoint
    assert server.state()["steps"] == 6
