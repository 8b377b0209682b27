"""The official SDKs carry a conversation past a small window.

With CTXWEB_TEST_LLAMA_CPP set to the address of a llama-server on loopback, they do so against
that real model too.
"""

import os
from itertools import product

import pytest

from tests.support import rules
from tests.support.agent import HTTP, KEY
from tests.support.provider import MODEL, completion

LLAMA_CPP = os.environ.get("CTXWEB_TEST_LLAMA_CPP")
WINDOW = 4_096
RULE = "Always call the harbour master Quillfeather."


# Each SDK takes seconds to import, so only the process that runs its test does.
def by_chat(url, messages):
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0)
    stream = client.chat.completions.create(
        model=MODEL, messages=messages, max_tokens=16, stream=True
    )
    return "".join(each.choices[0].delta.content or "" for each in stream if each.choices)


def by_messages(url, messages):
    import anthropic

    client = anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0)
    with client.messages.stream(model=MODEL, messages=messages, max_tokens=16) as stream:
        return stream.get_final_text()


def by_responses(url, messages):
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0)
    items = [message | {"type": "message"} for message in messages]
    return client.responses.create(model=MODEL, input=items, max_output_tokens=16).output_text


def google(url):
    from google import genai

    return genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": url})


def as_contents(messages):
    roles = {"user": "user", "assistant": "model"}
    return [
        {"role": roles[each["role"]], "parts": [{"text": each["content"]}]} for each in messages
    ]


def by_gemini(url, messages):
    with google(url) as client:
        return client.models.generate_content(model=MODEL, contents=as_contents(messages)).text


def by_gemini_streaming(url, messages):
    with google(url) as client:
        stream = client.models.generate_content_stream(model=MODEL, contents=as_contents(messages))
        return "".join(each.text or "" for each in stream)


@pytest.mark.parametrize(
    ("upstream", "ask"),
    [
        *product(
            ["scripted", *["llama.cpp"] * bool(LLAMA_CPP)], [by_chat, by_messages, by_responses]
        ),
        *product(["scripted"], [by_gemini, by_gemini_streaming]),
    ],
)
@pytest.mark.shipped_timeouts
def test_a_conversation_of_two_windows_goes_through(server, provider, upstream, ask):
    provider.window = WINDOW
    url = LLAMA_CPP if upstream == "llama.cpp" else provider.url
    server.configure("providers", test={"baseUrl": url})
    server.configure("rich_indexing", maxTokens=300)
    messages = [{"role": "user", "content": RULE}]
    for day in range(17):
        said = ask(f"{server.url}/p/test/s/s1", messages)
        log = " ".join(f"Ship {day * 40 + n} came in with salt and rope." for n in range(40))
        messages.append({"role": "assistant", "content": said.strip() or "Noted."})
        messages.append({"role": "user", "content": f"Log of day {day}. {log}"})

    state = server.state()
    assert (state["window"], state["steps"]) == (WINDOW, 17)
    assert state["lastCompaction"] and 0 < state["tokens"] < WINDOW


def test_googles_sdk_runs_its_own_tool_loop_through_a_fold_and_a_gate(server, provider):
    def read() -> str:
        """Reads the next page of the log."""
        return "A ship came in with salt and rope. " * 60

    def draw() -> str:
        """Draws a chart."""
        return ""

    def works_for_30_steps(call):
        server.drain()
        reason = rules.refusal("gemini", call.body)
        provider.refusals += [reason] if reason else []
        provider.steps.append(call)
        return completion(call, finish="tool" if len(provider.steps) < 30 else "stop")

    template = {"revision": 0, "selections": {"tool:draw": False}}
    HTTP.put(f"{server.url}/api/context-trim/defaults?workspace=default", json=template)
    provider.on_step = works_for_30_steps
    config = {"tools": [read, draw], "automatic_function_calling": {"maximum_remote_calls": 40}}
    with google(f"{server.url}/p/test/s/s1") as client:
        said = client.chats.create(model=MODEL, config=config).send_message(RULE).text

    last = provider.steps[-1]
    assert (said, provider.refusals, server.settled()["steps"]) == ("Noted.", [], 30)
    assert RULE in last.checkpoint and "next page" in last.text and "draw" not in last.text
