"""The work in hand, in the prompts that a provider gets."""

import base64
import struct

import pytest

from tests.support.agent import rewriting
from tests.support.climbing import cache_breaks, climb_to_checkpoint
from tests.support.lookalikes import ClaudeCode

PNG = base64.b64encode(
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 280, 280) + bytes(9)
).decode()
IMAGES = {
    "chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
    "messages": {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": PNG},
    },
    "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"},
    "gemini": {"inlineData": {"mimeType": "image/png", "data": PNG}},
}
RUN = "run-1"
LOADED = "Skill /mooring is already loaded above; instructions unchanged."


def test_the_current_requests_image_stays_until_the_next_request(server, provider, protocol):
    def with_image(body):
        items = body.get("messages") or body.get("input") or body["contents"]
        first = next(item for item in items if item["role"] == "user")
        key = "parts" if protocol == "gemini" else "content"
        blocks = (
            [{"type": "text", "text": first[key]}] if isinstance(first[key], str) else first[key]
        )
        first[key] = [*blocks, IMAGES[protocol]]

    agent = server.agent(protocol)
    rewriting(agent, with_image)
    assert PNG in climb_to_checkpoint(server, agent, provider).text

    agent.reply("Now the totals.")
    later = climb_to_checkpoint(server, agent, provider)
    assert PNG not in later.text and "no longer shown" in later.checkpoint


def test_the_parts_show_on_the_pages(server, provider):
    agent = server.agent()
    agent.step("Moor on the left.", "skill", {"name": "mooring"})
    agent.step("Noted.", "todowrite", {"todos": [{"content": "Dredge", "status": "pending"}]})
    agent.step("Written.", "write", {"path": "tolls.py", "content": "RATE = 3\n"})
    climb_to_checkpoint(server, agent, provider)

    assert all(
        part in server.text("/sessions/s1") for part in ("Plan", "Skills in use", "Working files")
    )
    shown = server.text("/sessions/s1/checkpoints")
    assert all(text in shown for text in ("Moor on the left.", "[pending] Dredge", "RATE = 3"))


@pytest.mark.parametrize("stub_in", ["the result", "a text after it"])
def test_a_second_load_gives_a_skill_that_found_no_room(server, provider, stub_in):
    agent, body = ClaudeCode(server), "Count the ropes twice, then once more. " * 220
    agent.add_step("Launching skill: mooring", "Skill", {"skill": "mooring"})
    agent.history.append({"user": body})
    assert (
        "no longer shown: mooring" in climb_to_checkpoint(server, agent, provider, RUN).checkpoint
    )

    for _ in range(2):
        result = LOADED if stub_in == "the result" else "Launching skill: mooring"
        agent.add_step(result, "Skill", {"skill": "mooring"})
        agent.history += [] if stub_in == "the result" else [{"user": LOADED}]
        agent.send()
        assert provider.steps[-1].text.count(body.strip()) == 1
    assert cache_breaks(provider.steps[-2:]) == []


def test_without_summaries_no_model_is_called(server, provider):
    server.configure("rich_indexing", summaries=False)
    agent = server.agent("responses")
    for _ in range(2):
        checkpoint = climb_to_checkpoint(server, agent, provider).checkpoint

    assert "## Steps Since the Summary" in checkpoint and not provider.summaries
    assert server.state()["engine"]["tierPointer"] == 1
