"""Cline's command line."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

from ctxweb.agents import logs
from ctxweb.agents.base import Headers, Purpose, Signs
from ctxweb.agents.effects import Effect
from ctxweb.agents.file_tools import Use
from ctxweb.agents.injected import EVENT, SUMMARY, Injected
from ctxweb.agents.setup import (
    RECALL_SERVER,
    CannotConnect,
    Gateway,
    Launch,
    McpServer,
    Run,
    Setup,
    Values,
    last_option,
    lookup,
    members,
    text_at,
    with_values,
)
from ctxweb.agents.toolkit import Toolkit
from ctxweb.agents.unknown import Unknown
from ctxweb.core import calls
from ctxweb.core.config import ProtocolName
from ctxweb.core.messages import Kind, Part, Role
from ctxweb.core.usage import Usage
from ctxweb.protocols.content import is_text
from ctxweb.protocols.messages import Messages
from ctxweb.protocols.wire import Json, Unreadable, as_text, at, number, objects_in

COMPACTION_PROMPT = "Summarize the provided coding session into"
BUILT_IN: dict[str, tuple[str, ProtocolName]] = {
    "anthropic": ("https://api.anthropic.com/v1", "messages"),
    "deepseek": ("https://api.deepseek.com/v1", "chat"),
    "openai-compatible": ("https://api.openai.com/v1", "chat"),
    "openai-native": ("https://api.openai.com/v1", "responses"),
    "openrouter": ("https://openrouter.ai/api/v1", "chat"),
}
ON_A_COPY = "Cline runs on a copy of its providers and MCP servers: changes last for this run only."


@dataclass(frozen=True)
class BatchToolkit(Toolkit):
    """A call takes several files or commands, and its result is JSON with an outcome for each."""

    def understand(self, use: Use) -> Iterator[Effect]:
        arguments, outcomes = use.arguments, outcomes_in(use.result)
        if use.tool == "read_files":
            asked = [members(file) for file in calls.entries_of(arguments.get("files"))]
            single = [replace(use, tool="read", arguments=file) for file in asked]
        elif use.tool == "run_commands":
            single = [replace(use, arguments={"command": c}) for c in calls.commands_in(arguments)]
        elif use.tool == "editor":
            created = {} if arguments.get("old_text") else {"content": arguments.get("new_text")}
            given = {key: value for key, value in arguments.items() if value is not None}
            single = [replace(use, tool="create" if created else "edit", arguments=given | created)]
        else:
            single, outcomes = [use], iter([use.result])
        for each, text in zip(single, outcomes, strict=False):
            text = "Done." if text and use.tool == "editor" else text
            failed = use.failed or text is None
            yield from super().understand(replace(each, result=text or "", failed=failed))


class ClineLog(logs.LogReader):
    """One document, with Anthropic's messages. A result's content is the tool's own value."""

    pattern = "*/*.messages.json"

    @staticmethod
    def folder(env: Mapping[str, str], home: Path) -> Path:
        data = env.get("CLINE_DATA_DIR") or Path(env.get("CLINE_DIR") or home / ".cline", "data")
        return Path(env.get("CLINE_SESSION_DATA_DIR") or Path(data, "sessions"))

    @staticmethod
    def recognises(line: Json) -> bool:
        return {"sessionId", "updated_at", "messages"} <= line.keys()

    def read(self, line: Json) -> Iterator[logs.Record]:
        for said in objects_in(line.get("messages")):
            for block in objects_in(said.get("content")):
                value = block.get("content")
                if block.get("type") == "tool_result" and not any(map(is_text, objects_in(value))):
                    block["content"] = as_text(value)
            names = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")
            prompt, read, written, output = (number(at(said, "metrics", name)) for name in names)
            with suppress(Unreadable):
                yield logs.Record(
                    Messages().read(said),
                    logs.moment(said.get("ts")),
                    subagent=line.get("agent", "lead") != "lead",
                    reply=logs.text(said.get("id")),
                    usage=Usage(max(prompt, read + written), read, written, output),
                    model=logs.text(at(said, "modelInfo", "id")),
                    provider=logs.text(at(said, "modelInfo", "provider")),
                )


class Cline(Unknown):
    """Its editor extension opens alike, and has older habits, such as results as user messages."""

    name = "cline"
    label = "Cline"
    scripted_by, resumes_by = ("--json",), ""
    toolkit = BatchToolkit(always_numbers=True, flags_failures=True)
    log_reader = ClineLog
    injected = Injected(
        openings={"[SYSTEM] ": EVENT, "Context summary:\n": SUMMARY},
        tags={**Unknown.injected.tags, "mode_notice": EVENT, "file_content": EVENT},
    )

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        return system_prompt.startswith(("You are Cline", COMPACTION_PROMPT))

    def purpose(self, signs: Signs) -> Purpose:
        if signs.system_prompt.startswith(COMPACTION_PROMPT):
            return Purpose.COMPACTION
        return super().purpose(signs)

    def sort(self, role: Role, text: str) -> list[Part]:
        """A notice of a change of mode stands inside what the person typed."""
        parts = super().sort(role, text)
        if any(part.kind is Kind.TYPED and part.text.startswith("<mode_notice>") for part in parts):
            return [each for part in parts for each in self.injected.split(part.text, part.kind)]
        return parts

    def server_of(self, tool: str) -> str:
        return tool.partition("__")[0] if "__" in tool else ""

    def settings_folder(self, setup: Setup) -> Path:
        own = last_option(setup.arguments, "--config") or setup.folder("CLINE_DIR", ".cline")
        data = setup.env.get("CLINE_DATA_DIR")
        return Path(data or Path(own, "data"), "settings")

    def compacts_at(self, own_window: int, output_cap: int) -> int:
        return own_window * 81 // 100

    def configuration(self, setup: Setup) -> Path:
        moved = setup.env.get("CLINE_PROVIDER_SETTINGS_PATH")
        return Path(moved) if moved else self.settings_folder(setup) / "providers.json"

    def servers_file(self, setup: Setup) -> Path:
        moved = setup.env.get("CLINE_MCP_SETTINGS_PATH")
        return Path(moved) if moved else self.settings_folder(setup) / "cline_mcp_settings.json"

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        document = setup.read(self.configuration(setup))
        chosen = last_option(setup.arguments, "--provider", "-P")
        chosen = chosen or text_at(document, "lastUsedProvider")
        values: Values = {}
        for name, provider in members(document.get("providers")).items():
            default, protocol = BUILT_IN.get(name, ("", "chat"))
            upstream = text_at(provider, "settings", "baseUrl") or default
            if is_login(provider) or not upstream or (gateway.provider_named and name != chosen):
                continue
            values["providers", name, "settings", "baseUrl"] = gateway.through(upstream, protocol)
            for header, value in gateway.headers.items():
                values["providers", name, "settings", "headers", header] = value
        if not any(key[1] == chosen for key in values):
            raise CannotConnect(
                "Cline needs a provider with an API key and a base URL, not a login. Set one up: "
                "cline auth -p openai-compatible -b URL -m MODEL -k KEY"
            )
        return values

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        if last_option(setup.arguments, "--data-dir"):
            raise CannotConnect(
                "with --data-dir, Cline takes no other providers; set CLINE_DATA_DIR"
            )
        routed = with_values(setup.read(self.configuration(setup)), self.routing(setup, gateway))
        # A login that was refreshed in the copy would be lost with it.
        keyed = {name: each for name, each in routed["providers"].items() if not is_login(each)}
        recall = self.recall_for_good(setup, run.recall)[self.servers_file(setup)]
        providers, servers = run.scratch / "providers.json", run.scratch / "mcp.json"
        return Launch(
            arguments=list(setup.arguments),
            env={
                # Its daemon would read the usual files, or outlast these. This way it has none.
                "CLINE_HUB_DISCOVERY_PATH": str(providers / "hub.json"),
                "CLINE_PROVIDER_SETTINGS_PATH": str(providers),
                "CLINE_MCP_SETTINGS_PATH": str(servers),
                "CLINE_SESSION_BACKEND_MODE": "local",
            },
            files={
                providers: json.dumps(routed | {"providers": keyed}),
                servers: json.dumps(with_values(setup.read(self.servers_file(setup)), recall)),
            },
            note=ON_A_COPY,
        )

    def recall_for_good(self, setup: Setup, recall: McpServer) -> dict[Path, Values]:
        return {self.servers_file(setup): {("mcpServers", RECALL_SERVER): {**recall}}}


def outcomes_in(result: str) -> Iterator[str | None]:
    """The text of each, without end. None for one that failed, was cut off or is out of date."""
    with suppress(ValueError, RecursionError):
        for outcome in calls.entries_of(json.loads(result)):
            text = text_at(outcome, "result")
            yield text if lookup(outcome, "success") and not text.startswith("[outdated") else None
    yield from repeat(None)


def is_login(provider: object) -> bool:
    return bool(lookup(provider, "settings", "auth", "accessToken"))
