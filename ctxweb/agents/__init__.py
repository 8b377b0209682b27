"""One module an agent: its thread headers, its injected text and how it is connected."""

from ctxweb.agents.base import Agent, Headers
from ctxweb.agents.claude_code import ClaudeCode
from ctxweb.agents.codex import Codex
from ctxweb.agents.dsh import Dsh
from ctxweb.agents.opencode import Opencode
from ctxweb.agents.pi import Pi

# pi goes before Claude Code, whose user agent it borrows under a subscription.
KNOWN: list[Agent] = [Dsh(), Codex(), Opencode(), Pi(), ClaudeCode()]
UNKNOWN = Agent()


def recognise(headers: Headers, system_prompt: str) -> Agent:
    return next((agent for agent in KNOWN if agent.recognises(headers, system_prompt)), UNKNOWN)


def named(name: str) -> Agent:
    return next((agent for agent in KNOWN if agent.name == name), UNKNOWN)
