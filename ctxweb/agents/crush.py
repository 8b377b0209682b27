"""Charm's Crush."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ctxweb.agents.base import Agent, Headers, Purpose, Signs, Thread, directory_after
from ctxweb.agents.effects import Effect
from ctxweb.agents.file_tools import Use
from ctxweb.agents.injected import EVENT, Injected
from ctxweb.agents.setup import (
    RECALL_SERVER,
    CannotConnect,
    Document,
    Gateway,
    Launch,
    McpServer,
    Run,
    Setup,
    Values,
    last_option,
    lookup,
    members,
    merged,
    only_provider,
    text_at,
    with_values,
)
from ctxweb.agents.toolkit import Toolkit
from ctxweb.core.config import ProtocolName
from ctxweb.core.messages import Kind, Part, Role

SUBAGENT_PROMPTS = ("You are an agent for Crush", "You are a web content analysis agent for Crush")
TITLE_PROMPT = "you will generate a short title based on the first message"
COMPACTION_PROMPT = "You are summarizing a conversation to preserve context"
SUMMARY_HEADINGS = ("## Current State", "## Exact Next Steps")  # nothing else marks a summary
NOTICES = (
    "The previous session was interrupted because it got too long",
    "Here is the media content from the tool result",
)
ATTACHED = "\n<system_info>The files below have been attached"
MCP_TOOL = re.compile(r"mcp_([^_]+)_")
NUMBERED = re.compile(r"^ *+(\d{1,9}+)\|(.*)$", re.MULTILINE)  # with no space after the bar

TYPES: dict[str, ProtocolName] = {
    "openai-compat": "chat",
    "openai": "responses",
    "anthropic": "messages",
    "google": "gemini",
}
# Each one's type and address. The variable NAME_API_ENDPOINT replaces the address.
BUILT_IN = {
    "anthropic": ("anthropic", "https://api.anthropic.com"),
    "openai": ("openai", "https://api.openai.com/v1"),
    "gemini": ("google", "https://generativelanguage.googleapis.com"),
    "deepseek": ("openai-compat", "https://api.deepseek.com/v1"),
}


@dataclass(frozen=True)
class CrushToolkit(Toolkit):
    """A command's output ends with the folder that it ran in."""

    def understand(self, use: Use) -> Iterator[Effect]:
        output = use.result.rpartition("\n\n<cwd>")[0] if use.tool == "bash" else ""
        return super().understand(replace(use, result=output or use.result))


class Crush(Agent):
    name = "crush"
    label = "Crush"
    scripted_by, resumes_by = ("run",), ""
    names_threads = False
    toolkit = CrushToolkit(NUMBERED, always_numbers=True)
    directory = directory_after("^Working directory: ")
    injected = Injected(openings=dict.fromkeys(NOTICES, EVENT), tags={"system_reminder": EVENT})

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        prompts = ("You are Crush", *SUBAGENT_PROMPTS, TITLE_PROMPT, COMPACTION_PROMPT)
        opening = system_prompt[:500]  # a provider may have a line of its own in front
        return any(prompt in opening for prompt in prompts)

    def thread(self, headers: Headers, system_prompt: str) -> Thread:
        return Thread(subagent=any(prompt in system_prompt[:500] for prompt in SUBAGENT_PROMPTS))

    def purpose(self, signs: Signs) -> Purpose:
        if signs.has_tools:
            return Purpose.STEP
        compacts = COMPACTION_PROMPT in signs.system_prompt[:500]
        return Purpose.COMPACTION if compacts else Purpose.SIDE

    def sort(self, role: Role, text: str) -> list[Part]:
        if role is Role.USER and all(heading in text for heading in SUMMARY_HEADINGS):
            return [Part(Kind.SUMMARY, text)]
        typed, marker, files = text.partition(ATTACHED)
        attached = [Part(Kind.EVENT, marker + files)] if marker else []
        return [*super().sort(role, typed), *attached]

    def server_of(self, tool: str) -> str:
        return found[1] if (found := MCP_TOOL.match(tool)) else ""

    def compacts_at(self, own_window: int, output_cap: int) -> int:
        return own_window - 20_000 if own_window > 200_000 else own_window * 4 // 5

    def configuration(self, setup: Setup) -> Path:
        usual = setup.folder("XDG_CONFIG_HOME", ".config") / "crush"
        return Path(setup.env.get("CRUSH_GLOBAL_CONFIG") or usual, "crush.json")

    def outranking(self, setup: Setup) -> dict[Path, Document]:
        """The file in which it keeps keys and choices, and the project's."""
        usual = setup.folder("XDG_DATA_HOME", ".local/share") / "crush"
        files = [Path(setup.env.get("CRUSH_GLOBAL_DATA") or usual, "crush.json")]
        files += [each / name for each in setup.project for name in ("crush.json", ".crush.json")]
        return {path: setup.read(path) for path in files}

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        outranking = self.outranking(setup)
        config = merged([setup.read(self.configuration(setup)), *outranking.values()])
        configured = members(config.get("providers"))
        names = [*configured, *(n for n in BUILT_IN if f"{n.upper()}_API_KEY" in setup.env)]
        given, slash, _ = last_option(setup.arguments, "--model", "-m").partition("/")
        chosen = (
            given if slash and given in names else text_at(config, "models", "large", "provider")
        )
        if gateway.provider_named:
            names = [only_provider(chosen, dict.fromkeys(names))]
        values: Values = {}
        for name in names:
            fixed_in = [
                p for p, own in outranking.items() if lookup(own, "providers", name, "base_url")
            ]
            if fixed_in and chosen in ("", name):
                raise CannotConnect(
                    f"the base URL in {fixed_in[0]} outranks ctxweb's; move the provider {name} "
                    f"to {self.configuration(setup)}"
                )
            values |= routed(name, configured.get(name), setup, gateway)
        if not names:
            raise CannotConnect("Crush has no provider yet; set one up in Crush, or export its key")
        if not values or (chosen and ("providers", chosen, "base_url") not in values):
            raise CannotConnect(f"Crush's provider needs a base_url in {self.configuration(setup)}")
        return values

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        # It only reads this file, so nothing is lost with the copy.
        path = self.configuration(setup)
        values = self.routing(setup, gateway) | self.recall_for_good(setup, run.recall)[path]
        copy = json.dumps(with_values(setup.read(path), values))
        env = {"CRUSH_GLOBAL_CONFIG": str(run.scratch)}
        return Launch(list(setup.arguments), env, {run.scratch / "crush.json": copy})

    def recall_for_good(self, setup: Setup, recall: McpServer) -> dict[Path, Values]:
        return {self.configuration(setup): {("mcp", RECALL_SERVER): {"type": "stdio", **recall}}}


def routed(name: str, provider: object, setup: Setup, gateway: Gateway) -> Values:
    kind, default = BUILT_IN.get(name, ("openai-compat", ""))
    default = default and setup.env.get(f"{name.upper()}_API_ENDPOINT", default)
    upstream = text_at(provider, "base_url") or default
    protocol = TYPES.get(text_at(provider, "type") or kind)
    if not (upstream and protocol) or lookup(provider, "disable") or lookup(provider, "oauth"):
        return {}
    values: Values = {("providers", name, "base_url"): gateway.through(upstream, protocol)}
    for header, value in gateway.headers.items():
        values["providers", name, "extra_headers", header] = value
    return values
