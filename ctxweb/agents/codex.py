"""Codex."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import tomlkit

from ctxweb.agents import clouds, logs
from ctxweb.agents.base import Agent, Headers, Purpose, Signs, Thread, directory_after
from ctxweb.agents.injected import EVENT, OPENING_TAG, SUMMARY, Injected, standing
from ctxweb.agents.scripts import ScriptedToolkit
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
    last_option,
    lookup,
    merged,
    take_option,
    text_at,
)
from ctxweb.core import model_names
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.usage import Usage
from ctxweb.core.window import Source, Window
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.clouds import signed
from ctxweb.protocols.wire import Json, at, number, object_in

METADATA_HEADER = "x-codex-turn-metadata"
EVENT_TAGS = (
    "skill",
    "turn_aborted",
    "user_shell_command",
    "user_action",
    "subagent_notification",
    "agent_message_board_notification",
    "codex_internal_context",
    "hook_prompt",
    "current_time_reminder",
    "context_window",
    "context_window_reminder",
    "rollout_budget",
    "image_resize_notice",
)
NEW_TASK = re.compile(r'"Message Type: NEW_TASK\\nTask name: ([\w/.-]+)')  # in an item's JSON

# Codex's built-in provider takes no headers, so one that needs the token stands in for it.
STAND_IN = "ctxweb-openai"
LOGIN_STORE = "cli_auth_credentials_store"
OWN_WINDOW = 272_000  # whatever the model's is
# Codex finds a model in its list by the start of the name.
OWN_WINDOWS = dict.fromkeys(("gpt-6.2-sol", "gpt-6.1-sol", "gpt-6.1-terra"), 500_000)
ON_BEDROCK = {"amazon-bedrock": clouds.MANTLE, "amazon-bedrock-runtime": clouds.BEDROCK}


class CodexLog(logs.LogReader):
    pattern = "*sessions/**/rollout-*.jsonl*"  # also archived_sessions, and .jsonl.zst

    def __init__(self) -> None:
        self.setting = logs.Record()  # what holds for the lines that follow
        self.total: object = None
        self.held: list[logs.Record] = []  # a text of the model's, which may be its own summary

    @staticmethod
    def folder(env: Mapping[str, str], home: Path) -> Path:
        return Path(env.get("CODEX_HOME") or home / ".codex")

    @staticmethod
    def recognises(line: Json) -> bool:
        return line.get("type") in ("session_meta", "response_item") and "payload" in line

    def read(self, line: Json) -> Iterator[logs.Record]:
        kind, payload = line.get("type"), object_in(line.get("payload"))
        self.note(kind, payload)
        record = replace(self.setting, time=logs.moment(line.get("timestamp")))
        if kind == "response_item" and payload.get("type") != "ghost_snapshot":
            message = PROTOCOLS["responses"].read(payload)
            self.held.append(replace(record, message=message))
            if not all(part.kind in (Kind.SAID, Kind.THINKING) for part in message.parts):
                yield from self.end()
        elif payload.get("type") == "token_count" and (usage := self.new_usage(payload)):
            self.held.append(replace(record, usage=usage))
        elif payload.get("type") == "thread_rolled_back":
            self.held.append(replace(record, undone_turns=number(payload.get("num_turns"))))
        elif kind == "compacted":
            self.drop_summary(logs.text(payload.get("message")))

    def note(self, kind: object, payload: Json) -> None:
        setting = self.setting
        if kind == "session_meta" and not setting.provider:  # a second one is the parent's
            provider = logs.text(payload.get("model_provider")) or "openai"
            subagent = at(payload, "source", "subagent") is not None
            directory = logs.text(payload.get("cwd"))
            self.setting = replace(
                setting, provider=provider, subagent=subagent, directory=directory
            )
        elif kind == "turn_context":
            self.setting = replace(setting, model=logs.text(payload.get("model")))
        elif window := number(at(payload.get("info") or payload, "model_context_window")):
            self.setting = replace(setting, window=window)

    def new_usage(self, event: Json) -> Usage | None:
        """The same figures are logged again and again. A new call raises the total."""
        last, total = (at(event, "info", f"{each}_token_usage") for each in ("last", "total"))
        if not last or (total or last) == self.total:
            return None
        self.total = total or last
        names = ("input", "cached_input", "cache_write_input", "output")
        prompt, read, written, output = (number(at(last, f"{name}_tokens")) for name in names)
        return Usage(prompt, read, written, output) if prompt else None

    def drop_summary(self, summary: str) -> None:
        """The answer to its own compaction request is logged like a step, and is none."""
        parts = [each.message.parts if each.message else () for each in self.held]
        last = max((at for at, said in enumerate(parts) if said), default=None)
        if last is not None and (said := parts[last][-1].text) and summary.endswith(said):
            while last and parts[last - 1] and parts[last - 1][0].kind is Kind.THINKING:
                last -= 1
            del self.held[last:]

    def end(self) -> list[logs.Record]:
        held, self.held = self.held, []
        return held


class Codex(Agent):
    name = "codex"
    label = "Codex"
    scripted_by = ("exec", "e", "review", "app-server", "mcp-server")
    resumes_by = "resume {thread}"
    log_reader = CodexLog
    directory = directory_after("<cwd>")
    toolkit = ScriptedToolkit(
        lasting_shell=False,
        moved_to=re.compile(r"\A<environment_context>[^<]*+<cwd>([^<\n]++)</cwd>"),
        skill_block=re.compile(r"<skill>\s*+<name>([^<]*+)</name>"),
    )
    injected = Injected(
        openings={
            "Another language model started to solve this problem": SUMMARY,
            "# AGENTS.md instructions": standing("instructions"),
            "<image name=": EVENT,
            "</image>": EVENT,
        },
        tags={
            "environment_context": standing("environment"),
            "user_instructions": standing("instructions"),
            "recommended_plugins": standing("recommended_plugins"),
            **dict.fromkeys(EVENT_TAGS, EVENT),
        },
    )

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        return (
            METADATA_HEADER in headers
            or "x-codex-window-id" in headers
            or headers.get("originator", headers.get("user-agent", "")).lower().startswith("codex")
        )

    def thread(self, headers: Headers, system_prompt: str) -> Thread:
        parent = headers.get("x-codex-parent-thread-id", "")
        thread = headers.get("thread-id") or headers.get("session-id", "")
        return Thread(thread, bool(parent) or "x-openai-subagent" in headers, parent)

    def purpose(self, signs: Signs) -> Purpose:
        kind = metadata(signs.headers).get("request_kind", "turn")
        if kind == "compaction" or signs.last_text.startswith(
            "You are performing a CONTEXT CHECKPOINT"
        ):
            return Purpose.COMPACTION
        return Purpose.STEP if kind == "turn" else Purpose.SIDE

    def sorted(self, message: Message) -> Message:
        """A subagent's task is encrypted. No summary can stand for it, so it is carried whole."""
        first = message.parts[0] if message.parts else None
        if first and first.kind is Kind.EVENT and (task := NEW_TASK.search(first.text[:1_000])):
            parts = Part(Kind.TYPED, f"Task {task[1]}"), Part(Kind.RECORD, first.text, name="task")
            return Message(message.role, parts)
        return super().sorted(message)

    def sort(self, role: Role, text: str) -> list[Part]:
        if role is Role.USER:
            return [by_extent(part) for part in super().sort(role, text)]
        tag = found[1] if (found := OPENING_TAG.match(text)) else ""
        if tag in EVENT_TAGS:
            return [Part(Kind.EVENT, text)]
        # A block replaces the last one with its tag. Untagged ones add up, and so does <tools>.
        return [Part(Kind.STANDING, text, name="" if tag == "tools" else tag)]

    def own_window(self, model: str, headers: Headers, window: Window) -> int:
        reads_the_same_list = "chatgpt-account-id" in headers and window.source is Source.MODEL_LIST
        name = model_names.plain(model)
        listed = (size for known, size in OWN_WINDOWS.items() if name.startswith(known))
        return window.size if reads_the_same_list else next(listed, OWN_WINDOW)

    def compacts_at(self, own_window: int, output_cap: int) -> int:
        return own_window * 9 // 10

    def configuration(self, setup: Setup) -> Path:
        return setup.folder("CODEX_HOME", ".codex") / "config.toml"

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        config = self.effective(setup)
        provider = text_at(config, "model_provider") or "openai"
        upstream = text_at(config, "model_providers", provider, "base_url")
        if provider in ON_BEDROCK:
            upstream = self.bedrock_url(setup, provider, config)
        if "--oss" in setup.arguments or (provider != "openai" and not upstream):
            raise CannotConnect(
                f"Codex's provider needs a base_url under [model_providers] in "
                f"{self.configuration(setup)}"
            )
        url = gateway.through(upstream or self.openai_url(setup, config), "responses")
        if provider == "openai" and not gateway.headers:
            return {("openai_base_url",): url}
        values: Values = {}
        if provider in ("openai", STAND_IN):
            provider = STAND_IN
            values[("model_provider",)] = provider
            values["model_providers", provider, "name"] = "OpenAI"
            values["model_providers", provider, "requires_openai_auth"] = True
        values["model_providers", provider, "base_url"] = url
        for name, value in gateway.headers.items():
            values["model_providers", provider, "http_headers", name] = value
        return values

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        values: Values = {}
        env: dict[str, str] = {}
        for key, value in self.routing(setup, gateway).items():
            if key[-2:-1] == ("http_headers",):  # other users can read a command line
                if key[1] in ON_BEDROCK:
                    raise CannotConnect(
                        "on Bedrock, Codex takes the token only from its own file; "
                        "use `ctxweb connect codex`"
                    )
                variable = f"GATEWAY_TOKEN_{len(env)}"
                env[variable] = value
                values[*key[:-2], "env_http_headers", key[-1]] = variable
            else:
                values[key] = value
        values |= recall_values(run.recall)
        ours = [
            f"{'.'.join(key)}={tomlkit.item(value).as_string()}" for key, value in values.items()
        ]
        # The user's overrides move to the front, so that ctxweb's come last and win.
        theirs, rest = take_option(setup.arguments, "-c", "--config")
        return Launch([*(f"--config={override}" for override in theirs + ours), *rest], env)

    def recall_for_good(self, setup: Setup, recall: McpServer) -> dict[Path, Values]:
        return {self.configuration(setup): recall_values(recall)}

    def effective(self, setup: Setup) -> Document:
        files = [self.configuration(setup)]
        if profile := last_option(setup.arguments, "-p", "--profile"):
            files.append(files[0].with_name(f"{profile}.config.toml"))
        overrides = take_option(setup.arguments, "-c", "--config")[0]
        return merged([*map(setup.read, files), *map(parse_override, overrides)])

    def openai_url(self, setup: Setup, config: Document) -> str:
        if given := text_at(config, "openai_base_url") or setup.env.get("OPENAI_BASE_URL"):
            return given
        if "CODEX_API_KEY" not in setup.env and self.has_chatgpt_login(setup, config):
            return "https://chatgpt.com/backend-api/codex"
        return "https://api.openai.com/v1"

    def bedrock_url(self, setup: Setup, provider: str, config: Document) -> str:
        """A profile outranks a key. A key may also come from a command or from its login."""
        own, folder = lookup(config, "model_providers", provider), self.configuration(setup).parent
        login = setup.read(folder / "auth.json").get("bedrock_api_key")
        env = setup.read(folder / ".env") | dict(setup.env)
        has_key = env.get(clouds.BEDROCK_KEY) and not lookup(own, "aws", "profile")
        if not (has_key or login or lookup(own, "auth")):
            raise CannotConnect(f"{signed(clouds.BEDROCK_KEY)}, and name no aws.profile")
        if region := text_at(login, "region") or text_at(own, "aws", "region"):
            env["AWS_REGION"] = region
        usual = f"{ON_BEDROCK[provider]}/openai/v1"
        return text_at(own, "base_url") or clouds.address(usual, env, *clouds.AWS_REGION)

    def has_chatgpt_login(self, setup: Setup, config: Document) -> bool:
        login = setup.read(self.configuration(setup).with_name("auth.json"))
        store = text_at(config, LOGIN_STORE)
        if store in ("keyring", "auto") or not (store or login):
            # Codex is asked, so that ctxweb never opens the keyring.
            option = [f"--config={LOGIN_STORE}={store}"] if store else []
            if answer := setup.ask([self.name, *option, "login", "status"]):
                return "Logged in using ChatGPT" in answer
        return bool(login.get("tokens")) and not login.get("OPENAI_API_KEY")


def recall_values(recall: McpServer) -> Values:
    server = {
        **recall,
        "default_tools_approval_mode": "approve",
        # Else Codex starts without it, and its tools break the cache when they come.
        "required": True,
        "startup_timeout_sec": 60,
    }
    return {("mcp_servers", RECALL_SERVER, name): value for name, value in server.items()}


def by_extent(part: Part) -> Part:
    """An update that leaves the directory out must not replace the environment that states it."""
    if part.name == "environment" and "<cwd>" not in part.text:
        return Part(part.kind, part.text, name="environment update")
    return part


def metadata(headers: Headers) -> dict[str, object]:
    try:
        return dict(json.loads(headers.get(METADATA_HEADER, "{}")))
    except (ValueError, TypeError):
        return {}


def parse_override(override: str) -> Document:
    key, _, value = override.partition("=")
    try:
        return tomllib.loads(override)
    except tomllib.TOMLDecodeError:  # Codex takes what is not TOML as a string
        return as_document({tuple(key.strip().split(".")): value.strip()})
