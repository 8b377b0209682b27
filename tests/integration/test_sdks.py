"""The official SDKs carry a conversation past a small window.

With CTXWEB_TEST_LLAMA_CPP set to the address of a llama-server on loopback, they do so against
that real model too.
"""

import os

import pytest

from tests.support.agent import KEY
from tests.support.provider import MODEL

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


@pytest.mark.parametrize("upstream", ["scripted", *["llama.cpp"] * bool(LLAMA_CPP)])
@pytest.mark.parametrize("ask", [by_chat, by_messages, by_responses])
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
