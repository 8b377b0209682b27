"""Agents that act their stories out, resending the whole history at each step as real ones do."""

from collections.abc import Iterable, Iterator
from itertools import count, islice

import httpx

from ctxweb.demo import wires
from ctxweb.demo.preamble import SYSTEM, TOOLS
from ctxweb.demo.provider import STEP_HEADER, Provider
from ctxweb.demo.stories import Step, Story, steps_of, watch_ci
from ctxweb.demo.wires import Json

PROVIDER = "scripted"
# How each agent speaks, and the header that it names its thread in.
AGENTS: dict[str, tuple[wires.Wire, str]] = {
    "claude": (wires.MESSAGES, "x-claude-code-session-id"),
    "codex": (wires.RESPONSES, "x-codex-window-id"),
    "dsh": (wires.CHAT, "x-deepseek-harness-session-id"),
    "opencode": (wires.CHAT, "x-opencode-session-id"),
}
LAST_WATCH = 399


class Agent:
    def __init__(self, story: Story, gateway: httpx.Client, provider: Provider) -> None:
        self.story, self.gateway, self.provider = story, gateway, provider
        self.wire, thread_header = AGENTS[story.agent]
        self.history: list[Json] = []
        self.headers = {
            "x-ctxweb-session": story.parent or story.id,
            "x-ctxweb-workspace": story.workspace,
            thread_header: story.parent or story.id,
            **({"x-claude-code-agent-id": "audit"} if story.parent else {}),
        }

    def work(self) -> Iterator[None]:
        return self.take(steps_of(self.story))

    def watch(self) -> Iterator[None]:
        return self.take(watch_ci(self.story, number) for number in islice(count(), LAST_WATCH))

    def take(self, steps: Iterable[Step]) -> Iterator[None]:
        """Sends one request each time it is advanced."""
        for step in steps:
            if step.ask:
                self.history.append({"role": "user", "content": step.ask})
            call_id = f"call_{self.story.id}_{len(self.history)}"
            self.provider.cues[call_id] = step
            self.gateway.post(
                f"/p/{PROVIDER}{self.wire.path}",
                headers=self.headers | {STEP_HEADER: call_id},
                json={"model": self.story.model} | self.wire.request(SYSTEM, TOOLS, self.history),
            ).raise_for_status()
            self.history += self.wire.answer(step, call_id)
            if step.tool:
                self.history.append(self.wire.result(step.result, call_id))
            yield
