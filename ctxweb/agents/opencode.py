"""opencode."""

import json
import re
from pathlib import Path

from ctxweb.agents.base import Agent, Headers, Purpose, Signs, Thread, directory_after
from ctxweb.agents.injected import EVENT, Injected, standing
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
    as_document,
    inline_json,
    last_option,
    members,
    merged,
    only_provider,
    text_at,
)
from ctxweb.agents.toolkit import Toolkit
from ctxweb.core.config import ProtocolName
from ctxweb.core.messages import Kind, Part, Role

# After compacting, opencode asks this in the user's name and gives its summary as the answer.
SUMMARY_QUESTION = "What did we do so far?"
NOTICES = (
    "Called the Read tool with the following input",
    "Continue if you have next steps, or stop and ask",
    "The previous request exceeded the provider's size limit",
    "The following tool was executed by the user",
    "Summarize the task tool output above",
    "Attached media from tool result",
    "<path>",
)

# An MCP tool is `server_tool`. These have such a name and are opencode's own.
OWN_TOOLS = re.compile(r"apply_patch|plan_(?:enter|exit)|(?:list|read)_mcp_\w+")

SCHEMA = "https://opencode.ai/config.json"
FILE_NAMES = ("opencode.json", "opencode.jsonc")
PACKAGES: dict[str, ProtocolName] = {
    "@ai-sdk/anthropic": "messages",
    "@ai-sdk/openai": "responses",
}
BUILT_IN: dict[str, tuple[str, ProtocolName]] = {
    "anthropic": ("https://api.anthropic.com/v1", "messages"),
    "openai": ("https://api.openai.com/v1", "responses"),
    "deepseek": ("https://api.deepseek.com", "chat"),
    "openrouter": ("https://openrouter.ai/api/v1", "chat"),
    "opencode": ("https://opencode.ai/zen/v1", "chat"),
}
LARGEST_RESERVE = 32_000  # tokens, for the answer


class Opencode(Agent):
    name = "opencode"
    label = "opencode"
    scripted_by, resumes_by = ("run",), "--session {thread}"
    toolkit = Toolkit(always_numbers=True, lasting_shell=False, flags_refusals=True)
    directory = directory_after("^ *+Working directory: ")
    injected = Injected(
        openings={
            "# Plan Mode - System Reminder": standing("mode"),
            "Your operational mode has changed": standing("mode"),
            **dict.fromkeys(NOTICES, EVENT),
        },
        tags={"system-reminder": EVENT, "task": EVENT},
    )

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        user_agent = headers.get("user-agent", "")
        return "x-opencode-session-id" in headers or user_agent.startswith("opencode/")

    def thread(self, headers: Headers, system_prompt: str) -> Thread:
        session = headers.get("x-opencode-session-id") or headers.get("x-session-id", "")
        parent = headers.get("x-parent-session-id", "")
        return Thread(session, bool(parent), parent)

    def purpose(self, signs: Signs) -> Purpose:
        if signs.has_tools:
            return Purpose.STEP
        return Purpose.COMPACTION if "<conversation>" in signs.last_text else Purpose.SIDE

    def sort(self, role: Role, text: str) -> list[Part]:
        return [Part(Kind.SUMMARY, text)] if text == SUMMARY_QUESTION else super().sort(role, text)

    def server_of(self, tool: str) -> str:
        server, underscore, _ = tool.partition("_")
        return server if underscore and not OWN_TOOLS.fullmatch(tool) else ""

    def compacts_at(self, own_window: int, output_cap: int) -> int:
        return own_window - min(output_cap or LARGEST_RESERVE, LARGEST_RESERVE)

    def configuration(self, setup: Setup) -> Path:
        folder = setup.folder("XDG_CONFIG_HOME", ".config") / "opencode"
        plain, commented = (folder / name for name in FILE_NAMES)
        return commented if setup.exists(commented) else plain

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        config = self.effective(setup)
        model = last_option(setup.arguments, "-m", "--model") or text_at(config, "model")
        chosen, configured = model.partition("/")[0], members(config.get("provider"))
        if gateway.provider_named:
            names = [only_provider(chosen, configured)]
        else:
            # Naming a provider switches it on, so only those in use are named.
            names = [*filter(None, [chosen]), *configured, *with_keys(setup)] or ["opencode"]
        # opencode writes its schema into a file that has none.
        values: Values = {("$schema",): config.get("$schema", SCHEMA)}
        for name in names:
            default, protocol = BUILT_IN.get(name, ("", "chat"))
            upstream = base_url(setup, name, configured.get(name)) or default
            if not upstream and name == chosen:
                raise CannotConnect(f"opencode's provider {name} needs its options.baseURL set")
            unset = set(re.findall(r"\{env:(\w+)\}", upstream)) - setup.env.keys()
            if not upstream or (unset and chosen not in ("", name)):  # it is not in use here
                continue
            protocol = PACKAGES.get(text_at(configured, name, "npm"), protocol)
            values["provider", name, "options", "baseURL"] = gateway.through(upstream, protocol)
            for header, value in gateway.headers.items():
                values["provider", name, "options", "headers", header] = value
        if len(values) == 1:
            raise CannotConnect("none of opencode's providers has its options.baseURL set")
        return values

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        ours = as_document(self.routing(setup, gateway) | recall_values(run.recall))
        content = json.dumps(merged([inline_config(setup), ours]))
        return Launch(list(setup.arguments), {"OPENCODE_CONFIG_CONTENT": content})

    def recall_for_good(self, setup: Setup, recall: McpServer) -> dict[Path, Values]:
        return {self.configuration(setup): recall_values(recall)}

    def effective(self, setup: Setup) -> Document:
        folder = self.configuration(setup).parent
        files = [folder / name for name in ("config.json", *FILE_NAMES)]
        if extra := setup.env.get("OPENCODE_CONFIG"):
            files.append(Path(extra))
        folders = [*setup.project, *(folder / ".opencode" for folder in setup.project)]
        if extra := setup.env.get("OPENCODE_CONFIG_DIR"):
            folders.append(Path(extra))
        files += [folder / name for folder in folders for name in FILE_NAMES]
        return merged([*map(setup.read, files), inline_config(setup)])


def recall_values(recall: McpServer) -> Values:
    command = [recall["command"], *recall["args"]]
    return {("mcp", RECALL_SERVER): {"type": "local", "command": command}}


def inline_config(setup: Setup) -> Document:
    return inline_json(setup.env.get("OPENCODE_CONFIG_CONTENT") or "{}", "OPENCODE_CONFIG_CONTENT")


def with_keys(setup: Setup) -> list[str]:
    logins = setup.read(setup.folder("XDG_DATA_HOME", ".local/share") / "opencode" / "auth.json")
    return [name for name in BUILT_IN if name in logins or f"{name.upper()}_API_KEY" in setup.env]


def base_url(setup: Setup, name: str, provider: object) -> str:
    url = text_at(provider, "options", "baseURL") or text_at(provider, "api")
    if not url and name in ("anthropic", "openai"):  # their SDKs read a variable
        return setup.env.get(f"{name.upper()}_BASE_URL", "")
    return url
