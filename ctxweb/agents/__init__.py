"""One module an agent: its thread headers, its injected text and how it is connected."""

from ctxweb.agents.aider import Aider
from ctxweb.agents.base import Agent, Headers
from ctxweb.agents.claude_code import ClaudeCode
from ctxweb.agents.cline import Cline
from ctxweb.agents.codex import Codex
from ctxweb.agents.crush import Crush
from ctxweb.agents.dsh import Dsh
from ctxweb.agents.gemini_cli import GeminiCli
from ctxweb.agents.opencode import Opencode
from ctxweb.agents.pi import Pi
from ctxweb.agents.qwen_code import QwenCode
from ctxweb.agents.unknown import Unknown

KNOWN: list[Agent] = [
    *(Dsh(), Codex(), Opencode(), Pi(), ClaudeCode()),
    *(GeminiCli(), QwenCode(), Cline(), Crush(), Aider()),
]
UNKNOWN = Unknown()
WITH_TOOLS: dict[str, Agent] = {each.name: each(has_tools=True) for each in (Unknown, Cline)}


def recognise(headers: Headers, system_prompt: str, has_tools: bool = False) -> Agent:
    found = [agent for agent in KNOWN if agent.recognises(headers, system_prompt)]
    # Others borrow Claude Code's user agent, so it counts only where none of them is recognised.
    agent = min(found, key=lambda agent: isinstance(agent, ClaudeCode), default=UNKNOWN)
    return WITH_TOOLS.get(agent.name, agent) if has_tools else agent


def named(name: str) -> Agent:
    return next((agent for agent in KNOWN if agent.name == name), UNKNOWN)
