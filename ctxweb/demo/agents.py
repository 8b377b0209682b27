"""Agents that act their stories out, resending the whole history at each step as real ones do."""

from collections.abc import Iterable, Iterator
from itertools import count, islice

import httpx

from ctxweb.demo.preamble import SYSTEM, TOOLS
from ctxweb.demo.provider import STEP_HEADER, Provider
from ctxweb.demo.stories import Step, Story, steps_of, watch_ci
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.dialects import DIALECTS
from ctxweb.protocols.wire import Json

PROVIDER = "scripted"
# How each agent speaks, and the header that it names its thread in.
AGENTS = {
    "claude": ("messages", "x-claude-code-session-id"),
    "codex": ("responses", "x-codex-window-id"),
    "dsh": ("chat", "x-deepseek-harness-session-id"),
    "opencode": ("chat", "x-opencode-session-id"),
}
LAST_WATCH = 399


class Agent:
    def __init__(self, story: Story, gateway: httpx.Client, provider: Provider) -> None:
        self.story, self.gateway, self.provider = story, gateway, provider
        protocol, thread_header = AGENTS[story.agent]
        self.url = PROTOCOLS[protocol].call_url(f"/p/{PROVIDER}", story.model)
        self.dialect = DIALECTS[protocol]("", story.model)
        self.history: list[Json] = []
        self.headers = {
            "x-ctxweb-session": story.parent or story.id,
            "x-ctxweb-workspace": story.workspace,
            thread_header: story.parent or story.id,
            **({"x-claude-code-agent-id": "audit"} if story.parent else {}),
            **({"x-ctxweb-from": story.source} if story.source else {}),
        }

    def work(self) -> Iterator[None]:
        return self.take(steps_of(self.story))

    def watch(self) -> Iterator[None]:
        return self.take(watch_ci(self.story, number) for number in islice(count(), LAST_WATCH))

    def take(self, steps: Iterable[Step]) -> Iterator[None]:
        """Sends one request each time it is advanced."""
        for step in steps:
            if step.ask:
                self.history.append(self.dialect.user(step.ask))
            call_id = f"call_{self.story.id}_{len(self.history)}"
            self.provider.cues[call_id] = step
            response = self.gateway.post(
                self.url,
                headers=self.headers | {STEP_HEADER: call_id},
                json=self.dialect.request(SYSTEM, TOOLS, self.history),
            )
            said = self.dialect.step(response.raise_for_status().json())
            self.history += [*said, *self.dialect.results(said, step.result)]
            yield
