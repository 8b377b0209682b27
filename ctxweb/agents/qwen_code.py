"""Qwen Code."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

from ctxweb.agents.base import Agent, Headers, Purpose, Signs, Thread, directory_after
from ctxweb.agents.gemini_cli import PlainToolkit, files_as_events
from ctxweb.agents.gemini_logs import QwenCodeLog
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
    inline_json,
    last_option,
    lookup,
    members,
    merged,
    take_option,
    text_at,
    with_values,
)
from ctxweb.core.config import ProtocolName
from ctxweb.core.messages import UNCHANGED, Kind, Message, Part, Role

# They go over the main conversation's history with tools of their own.
MEMORY_PROMPTS = ("You are now acting as the managed memory", "You are performing a managed memory")
SUBAGENT_RULE = "- You operate in non-interactive mode: do not ask the user questions"
COMPACTION_REQUEST = "Then, produce the <state_snapshot> XML."
AFTER_A_SUMMARY = "Resume the prior task using the summary above."
OPENINGS = {
    "This is the Qwen Code.": standing("session"),
    "The current date is:": standing("date"),
    "The following skills are available for use": standing("skills"),
    "The following tools are reachable through": standing("tools"),
    "The following skills/commands": standing(),
    "The following MCP tools": standing(),
    "The following Agent tool subagent types": standing(),
    "The available MCP tools changed": standing(),
    "The text below was supplied by the MCP server": standing(),
    "The following files were recently accessed": EVENT,
    "Recently accessed file (full current content": EVENT,
    "Recent visual snapshots preserved": EVENT,
    "Here is the user's editor context": EVENT,
    "I ran the following shell command:": EVENT,
    "Base directory for this skill:": EVENT,
}
STUB = re.compile(r'\[File [^\n]+ unchanged since last read|Skill "[^"\n]+" is already loaded in')

DASHSCOPE = "https://dashscope.aliyuncs.com/compatible-mode/v1"
# By its name for a way of calling: the protocol, and the prefix of its variables.
WAYS: dict[str, tuple[ProtocolName, str]] = {
    "openai": ("chat", "OPENAI"),
    "openai-responses": ("responses", "OPENAI"),
    "anthropic": ("messages", "ANTHROPIC"),
    "gemini": ("gemini", "GEMINI"),
}
DEFAULT_URLS = {
    "openai": DASHSCOPE,
    "openai-responses": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
ADDED = "Added by ctxweb"
AUTH = ("security", "auth")
SYSTEM_FOLDERS = {
    "darwin": "/Library/Application Support/QwenCode",
    "win32": "C:/ProgramData/qwen-code",
}


class QwenCode(Agent):
    name = "qwen"
    label = "Qwen Code"
    names_threads = False
    toolkit = PlainToolkit()
    log_reader = QwenCodeLog
    directory = directory_after(
        r"currently working in the (?:directory: |following directories:\n +- )"
    )
    injected = Injected(
        openings=OPENINGS,
        tags=dict.fromkeys(
            ["system-reminder", "task-notification", "background-tasks", "plan-mode-active"], EVENT
        ),
    )

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        """On Anthropic's protocol it poses as Claude Code, but keeps its own version."""
        user_agent = headers.get("user-agent", "")
        poses = user_agent.startswith("claude-cli/0.") and "x-claude-code-session-id" not in headers
        return (
            user_agent.startswith("QwenCode/")
            or system_prompt.startswith(("You are Qwen Code", *MEMORY_PROMPTS))
            or (poses and "Claude Code" not in system_prompt[:300])
        )

    def thread(self, headers: Headers, system_prompt: str) -> Thread:
        return Thread(subagent=SUBAGENT_RULE in system_prompt)

    def purpose(self, signs: Signs) -> Purpose:
        if signs.system_prompt.startswith(MEMORY_PROMPTS):
            return Purpose.SIDE
        if signs.last_text.rstrip().endswith(COMPACTION_REQUEST):
            return Purpose.COMPACTION
        is_side = not signs.has_tools or signs.last_text.startswith("[SUGGESTION MODE")
        return Purpose.SIDE if is_side else Purpose.STEP

    def sorted(self, message: Message) -> Message:
        parts = (
            Part(part.kind, part.text, part.call_id, UNCHANGED)
            if part.kind is Kind.RESULT and STUB.match(part.text)
            else part
            for part in files_as_events(message.parts)
        )
        return super().sorted(Message(message.role, (*parts,)))

    def sort(self, role: Role, text: str) -> list[Part]:
        if role is Role.USER and AFTER_A_SUMMARY in text[-400:]:
            return [Part(Kind.SUMMARY, text)]
        return super().sort(role, text)

    def file_read(self, call: Part) -> str:
        """Only a read of a whole file gets a stub."""
        try:
            arguments = json.loads(call.text) if call.name == "read_file" else {}
            return json.dumps([arguments["file_path"], *map(arguments.get, ["offset", "limit"])])
        except (ValueError, KeyError, TypeError):
            return ""

    def compacts_at(self, own_window: int, output_cap: int) -> int:
        return min(own_window * 85 // 100, own_window - 33_000)

    def configuration(self, setup: Setup) -> Path:
        return setup.folder("QWEN_HOME", ".qwen").expanduser() / "settings.json"

    def system_settings(self, setup: Setup) -> Path:
        usual = Path(SYSTEM_FOLDERS.get(sys.platform, "/etc/qwen-code"), "settings.json")
        return Path(setup.env.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or usual)

    def effective(self, setup: Setup) -> Document:
        files = [self.configuration(setup)]
        files += [folder / ".qwen" / "settings.json" for folder in setup.project[-1:]]
        files += [self.system_settings(setup)] if setup.project else []
        return merged(map(setup.read, files))

    def variables(self, setup: Setup) -> Document:
        files = [setup.home / ".env", self.configuration(setup).with_name(".env")]
        files += [folder / name for folder in setup.project for name in (".env", ".qwen/.env")]
        own = members(self.effective(setup).get("env"))
        return merged([own, *map(setup.read, files), dict(setup.env)])

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        settings = self.effective(setup)
        way, model = chosen(setup, settings, self.variables(setup))
        lists = {
            name: [entry for entry in listed if text_at(entry, "description") != ADDED]
            for name, listed in members(settings.get("modelProviders")).items()
            if isinstance(listed, list)
        }
        values: Values = {}
        for name, listed in lists.items():
            its_way = text_at(settings, "providerProtocol", name) or name
            for its_model, entry in members(listed).items() if its_way in WAYS else ():
                if its_model == model or not (gateway.provider_named or is_not_for_chat(entry)):
                    routes = route(entry, its_way, gateway).items()
                    values |= {("modelProviders", name, its_model, *key): to for key, to in routes}
        if not any(key[2] == model for key in values):
            theirs = lookup(with_values(settings, values), "modelProviders", way) or []
            entry = self.entry_for(setup, way, model)
            values = {key: value for key, value in values.items() if key[1] != way}
            values["modelProviders", way] = [
                *(each for each in theirs if text_at(each, "description") != ADDED),
                with_values(entry, route(entry, way, gateway)),
            ]
        elif url := text_at(settings, "model", "baseUrl"):  # it tells apart entries of one name
            values["model", "baseUrl"] = gateway.through(url, WAYS[way][0])
        return values

    def entry_for(self, setup: Setup, way: str, model: str) -> Document:
        """A model without an entry gets one, since only an entry outranks the environment."""
        settings, (_, prefix) = self.effective(setup), WAYS[way]
        upstream = (
            last_option(setup.arguments, "--openai-base-url")
            or text_at(settings, "modelProviders", way, model, "baseUrl")
            or text_at(self.variables(setup), f"{prefix}_BASE_URL")
            or text_at(settings, *AUTH, "baseUrl")
        )
        entry = {
            "id": model,
            "description": ADDED,
            "envKey": f"{prefix}_API_KEY",
            "baseUrl": upstream,
        }
        options = lookup(settings, "model", "generationConfig")  # an entry inherits none of them
        return entry | ({"generationConfig": options} if options else {})

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        # System settings outrank the user's and the project's.
        upstreams: dict[str, str] = {}

        def through(upstream: str, protocol: ProtocolName) -> str:
            upstreams[url := gateway.through(upstream, protocol)] = upstream
            return url

        system = self.system_settings(setup)
        values = self.routing(setup, replace(gateway, through=through))
        routed = with_values(self.effective(setup), values)
        ours = {"modelProviders": routed["modelProviders"]}
        if ("model", "baseUrl") in values:
            ours["model"] = {"baseUrl": values["model", "baseUrl"]}
        settings, servers = run.scratch / "settings.json", run.scratch / "mcp.json"
        defaults = system.with_name("system-defaults.json")
        env = {"QWEN_CODE_SYSTEM_SETTINGS_PATH": str(settings)}
        if "QWEN_CODE_SYSTEM_DEFAULTS_PATH" not in setup.env:
            env["QWEN_CODE_SYSTEM_DEFAULTS_PATH"] = str(defaults)
        for url, upstream in upstreams.items():
            if ".aliyuncs.com/" in upstream:  # or it would leave out Alibaba's cache markers
                env.setdefault("DASHSCOPE_PROXY_BASE_URL", url)
        recall = {RECALL_SERVER: {**run.recall, "trust": True}}
        return Launch(
            arguments=[f"--mcp-config={servers}", *take_option(setup.arguments, "--mcp-config")[1]],
            env=env,
            files={
                settings: json.dumps(merged([setup.read(system), ours])),
                servers: json.dumps({"mcpServers": given_servers(setup) | recall}),
            },
        )

    def recall_for_good(self, setup: Setup, recall: McpServer) -> dict[Path, Values]:
        server = {**recall, "trust": True}  # the tools only read
        return {self.configuration(setup): {("mcpServers", RECALL_SERVER): server}}


def chosen(setup: Setup, settings: Document, variables: Document) -> tuple[str, str]:
    """Its way of calling, and its model."""
    by_key = (way for way, (_, prefix) in WAYS.items() if variables.get(f"{prefix}_API_KEY"))
    way = (
        last_option(setup.arguments, "--auth-type")
        or text_at(settings, *AUTH, "selectedType")
        or next(by_key, "")
    )
    way = text_at(settings, "providerProtocol", way) or way
    if way not in WAYS:
        raise CannotConnect("Qwen Code needs a provider with an API key; choose one with /auth")
    model = (
        last_option(setup.arguments, "--model", "-m")
        or text_at(settings, "model", "name")
        or text_at(variables, f"{WAYS[way][1]}_MODEL")
        or text_at(variables, "QWEN_MODEL")
    )
    if not model:
        raise CannotConnect("Qwen Code has no model set; choose one with /model in it")
    return way, model


def is_not_for_chat(entry: Document) -> bool:
    return bool(entry.get("imageOnly") or entry.get("realtimeOnly"))


def route(entry: Document, way: str, gateway: Gateway) -> Values:
    protocol = "responses" if entry.get("wireApi") == "responses" else WAYS[way][0]
    url = gateway.through(text_at(entry, "baseUrl") or DEFAULT_URLS[way], protocol)
    headers = gateway.headers.items()
    return {("baseUrl",): url} | {("generationConfig", "customHeaders", h): v for h, v in headers}


def given_servers(setup: Setup) -> Document:
    """It takes one --mcp-config, a file or JSON, so the user's go into ctxweb's."""
    given = last_option(setup.arguments, "--mcp-config")
    if given.lstrip().startswith("{"):
        servers = inline_json(given, "--mcp-config")
    else:
        servers = setup.read(Path(given)) if given else {}
    return members(servers.get("mcpServers", servers))
