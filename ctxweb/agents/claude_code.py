"""Claude Code."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ctxweb.agents import claude_limits, clouds, logs
from ctxweb.agents.base import Agent, Headers, Purpose, Signs, Thread, directory_after
from ctxweb.agents.injected import EVENT, SUMMARY, Injected, standing
from ctxweb.agents.setup import (
    RECALL_SERVER,
    CannotConnect,
    Document,
    Gateway,
    Item,
    Launch,
    McpServer,
    Run,
    Setup,
    Values,
    as_document,
    inline_json,
    last_option,
    lookup,
    members,
    merged,
    take_option,
    text_at,
)
from ctxweb.agents.toolkit import Toolkit
from ctxweb.core.messages import UNCHANGED, Kind, Message, Part, Role
from ctxweb.core.window import Window
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.base import Reply
from ctxweb.protocols.messages import read_usage
from ctxweb.protocols.wire import Json, at, object_in, objects_in

SESSION_HEADER = "x-claude-code-session-id"
REQUEST_CLASSES = {
    "main": Purpose.STEP,
    "subagent": Purpose.STEP,
    "auxiliary": Purpose.SIDE,
    "compaction": Purpose.COMPACTION,
}
COMPACTION_REQUESTS = (
    "CRITICAL: Respond with TEXT ONLY",
    "Your task is to create a detailed summary of",
    "Output token limit hit again, so this summary",
)
SIDE_REQUESTS = (
    "[SUGGESTION MODE",
    "This is a side question from the user",
    "The user stepped away and is coming back",
    "Perform a web search for the query:",
)

INTERJECTION = "The user sent a new message while you were working:\n"
INTERJECTION_ENDS = re.compile(
    r"\n\n(?:This is how Claude Code|IMPORTANT: After completing)|\n</system-reminder>|\Z"
)
# A reminder is a tagged block for some models, and a paragraph of a system message for others.
REMINDERS = {
    "Codebase and user instructions": standing(),
    "Instruction files were re-read": standing(),
    "Contents of ": standing(),
    "As you answer the user's questions": standing(),
    "# Environment update\n - Primary working directory": standing("directory"),
    "# Environment": standing(),
    "# MCP Server Instructions": standing(),
    "The following skills": standing(),
    "New skills discovered": standing(),
    "The following deferred tools": standing(),
    "The following MCP servers have disconnected": standing(),
    "The following agent types": standing(),
    "Available agent types": standing(),
    "New agent types": standing(),
    "You are powered by the model": standing("model"),
    "Attribution for git commits": standing("attribution"),
    "Today's date is": standing("date"),
    "The date has changed": standing("date"),
    "Plan mode is active": standing("plan mode"),
    "## Exited Plan Mode": standing("plan mode"),
    "<total_tokens>": EVENT,
    "[SYSTEM NOTIFICATION": EVENT,
    "Called the ": EVENT,
    "Note: ": EVENT,
    "The user hasn't heard from you": EVENT,
    "The task tools haven't": EVENT,
    "The TodoWrite tool hasn't": EVENT,
    INTERJECTION: EVENT,
}
NEXT_REMINDER = re.compile(rf"(?<=\n\n)(?={'|'.join(map(re.escape, REMINDERS))})")
REMINDER = Injected(openings=REMINDERS)
COMMAND = re.compile(r"\s*+<command-message>[^<]*+</command-message>\s*+<command-name>([^<]*+)<")
SKILL_BODY = "Base directory for this skill:"  # a built-in skill's has no such opening
NOTICES = (
    SKILL_BODY,
    "[Request interrupted by user",
    "[Image: ",
    "Continue from where you left off.",
    "Output token limit hit",
    "Stop hook feedback:",
    "Tool loaded.",
    "<command-name>",
    "<command-message>",
    "<local-command-",
    "<bash-stdout>",
    "<bash-input>",
)
MOVED_TO = re.compile(
    r"(?m)^(?: - Primary working directory:|Shell cwd was reset to) (.+?)(?: \(was .*)?$"
)
SKILL_STUB = "Launching skill"  # the result; the body follows as a text of its own
LOADED_STUB = re.compile(r"Skill /\S+ is already loaded above")
UNCHANGED_STUB = re.compile(r"(?:<system-reminder>\s*+)?(?:Wasted call . f|F)ile unchanged since")

BEHIND_A_GATEWAY = {
    "ENABLE_TOOL_SEARCH": "true",  # off by default behind any other base URL
    "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
    "CLAUDE_CODE_TOTAL_TOKENS_REMINDER": "off",  # it would contradict ctxweb's own line
}
RECALL_RULE = f"mcp__{RECALL_SERVER}"  # the tools only read, so they need no approval
HEADERS = "ANTHROPIC_CUSTOM_HEADERS"


class ClaudeLog(logs.LogReader):
    def __init__(self) -> None:
        self.threads: dict[str, str] = {}  # of subagents' lines, by their ids

    @staticmethod
    def folder(env: Mapping[str, str], home: Path) -> Path:
        return Path(env.get("CLAUDE_CONFIG_DIR") or home / ".claude") / "projects"

    @staticmethod
    def recognises(line: Json) -> bool:
        is_message = line.get("type") in ("user", "assistant")
        return is_message and at(line, "message", "content") is not None

    def read(self, line: Json) -> Iterator[logs.Record]:
        uuid, parent = logs.text(line.get("uuid")), logs.text(line.get("parentUuid"))
        record = logs.Record(time=logs.moment(line.get("timestamp")), id=uuid, parent=parent)
        record = replace(record, directory=logs.text(line.get("cwd")))
        if line.get("isSidechain"):  # older versions put all subagents in the main file, unnamed
            thread = logs.text(line.get("agentId")) or self.threads.get(parent) or uuid
            self.threads[uuid] = thread
            record = replace(record, thread=thread, subagent=True)
        said = object_in(line.get("message"))
        if line.get("type") == "assistant" and said.get("model") != "<synthetic>":
            yield self.reply(record, said)
        else:
            yield replace(record, message=self.from_the_user_side(line, said))

    def reply(self, record: logs.Record, said: Json) -> logs.Record:
        read_usage(reply := Reply(), said.get("usage"))
        for_an_hour = at(said, "usage", "cache_creation", "ephemeral_1h_input_tokens")
        return replace(
            record,
            message=PROTOCOLS["messages"].read(said | {"role": "assistant"}),
            reply=logs.text(said.get("id")),
            usage=reply.usage,
            model=logs.text(said.get("model")),
            provider="anthropic",
            cache_seconds=3_600 if for_an_hour else 0,
        )

    def from_the_user_side(self, line: Json, said: Json) -> Message | None:
        read = PROTOCOLS["messages"].read
        if line.get("type") == "attachment":
            role = "system" if line.get("renderedRole") == "system" else "user"
            shown = (each.get("content") for each in objects_in(line.get("rendered")))
            texts = [part for each in shown for part in read({"role": role, "content": each}).parts]
            return Message(Role(role), tuple(texts or note_on_a_change(line.get("attachment"))))
        if line.get("type") != "user":
            return None
        parts = read(said | {"role": "user"}).parts
        if line.get("isCompactSummary") or line.get("isMeta"):
            kind = Kind.SUMMARY if line.get("isCompactSummary") else Kind.EVENT
            parts = tuple(Part(kind, p.text) if p.kind is Kind.TYPED else p for p in parts)
        return Message(Role.USER, parts)


class ClaudeCode(Agent):
    name = "claude"
    label = "Claude Code"
    resumes_by = "--resume {thread}"
    log_reader = ClaudeLog
    directory = directory_after("Primary working directory: |^(?: - )?Working directory: ")
    toolkit = Toolkit(
        re.compile(r"^ *+(\d{1,9}+)[→\t](.*)$", re.MULTILINE),
        always_numbers=True,
        lasting_shell=True,
        moved_to=MOVED_TO,
        flags_failures=True,
        flags_refusals=True,
        interjection=re.compile(rf"(?sm)^{INTERJECTION}(.*?)(?:{INTERJECTION_ENDS.pattern})"),
        skill_follows=re.compile(SKILL_STUB),
        skill_command=COMMAND,
    )
    injected = Injected(
        openings={
            "This session is being continued from a previous conversation": SUMMARY,
            **dict.fromkeys(NOTICES, EVENT),
        },
        tags=dict.fromkeys(
            ["system-reminder", "task-notification", "ide_opened_file", "ide_selection"], EVENT
        ),
    )

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        return SESSION_HEADER in headers or headers.get("user-agent", "").startswith("claude-cli/")

    def thread(self, headers: Headers, system_prompt: str) -> Thread:
        session, agent = headers.get(SESSION_HEADER, ""), headers.get("x-claude-code-agent-id")
        if not agent:
            return Thread(session)
        parent = headers.get("x-claude-code-parent-agent-id")
        return Thread(f"{session}.{agent}", True, f"{session}.{parent}" if parent else session)

    def purpose(self, signs: Signs) -> Purpose:
        if hinted := REQUEST_CLASSES.get(signs.headers.get("x-claude-code-request-class", "")):
            return hinted
        opening = signs.last_text[:200].removeprefix("<system-reminder>").lstrip()
        if opening.startswith(COMPACTION_REQUESTS):
            return Purpose.COMPACTION
        return (
            Purpose.SIDE
            if opening.startswith(SIDE_REQUESTS) or not signs.has_tools
            else Purpose.STEP
        )

    def sorted(self, message: Message) -> Message:
        parts: list[Part] = []
        bodies_due = 0  # a skill's body follows its stub or its command, and looks as if typed
        for part in super().sorted(message).parts:
            if part.kind is Kind.RESULT:
                bodies_due += part.text.startswith(SKILL_STUB)
                parts += self.sort_result(part)
            elif part.kind is Kind.TYPED and parts and COMMAND.match(parts[-1].text):
                bodies_due += 1
                parts.append(part)
            elif bodies_due and (part.kind is Kind.TYPED or part.text.startswith(SKILL_BODY)):
                bodies_due -= 1
                is_stub = LOADED_STUB.match(part.text)
                parts.append(Part(Kind.EVENT, part.text, name=UNCHANGED if is_stub else ""))
            else:
                parts.append(part)
        return Message(message.role, tuple(parts))

    def sort_result(self, result: Part) -> list[Part]:
        """For some models, the reminders that follow a result are put at its end."""
        if UNCHANGED_STUB.match(result.text) or LOADED_STUB.match(result.text):
            result = Part(result.kind, result.text, result.call_id, UNCHANGED)
        if not result.text.rstrip().endswith("</system-reminder>"):
            return [result]
        appended = self.sort(Role.USER, "-\n" + result.text)[1:]
        lasting = (part for part in appended if part.kind is Kind.STANDING)
        return [
            result,
            *(Part(p.kind, p.text, name=p.name, within=result.call_id) for p in lasting),
        ]

    def sort(self, role: Role, text: str) -> list[Part]:
        if role is Role.USER and (command := COMMAND.match(text)):
            arguments = text.partition("<command-args>")[2].rpartition("</command-args>")[0]
            return [Part(Kind.EVENT, text), Part(Kind.TYPED, f"{command[1]} {arguments}".strip())]
        parts = []
        for part in self.injected.split(text, Kind.TYPED if role is Role.USER else Kind.EVENT):
            if part.text.startswith("<system-reminder>") and part.kind is Kind.EVENT:
                parts += sort_reminder(part.text)
            elif role is Role.SYSTEM:
                for paragraphs in NEXT_REMINDER.split(part.text):
                    parts += sort_reminder(paragraphs)
            else:
                parts.append(part)
        return parts

    def file_read(self, call: Part) -> str:
        if call.name != "Read":
            return ""
        try:
            arguments = json.loads(call.text)
            return json.dumps([arguments["file_path"], *map(arguments.get, ["offset", "limit"])])
        except (ValueError, KeyError, TypeError):
            return ""

    def own_window(self, model: str, headers: Headers, window: Window) -> int:
        return claude_limits.window_of(model, headers)

    def window_alone(self, model: str, headers: Headers) -> int:
        return claude_limits.window_of(model, headers, alone=True)

    def compacts_at(self, own_window: int, output_cap: int) -> int:
        return own_window - claude_limits.RESERVE

    def configuration(self, setup: Setup) -> Path:
        return setup.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"

    def effective(self, setup: Setup) -> Document:
        files = [self.configuration(setup)]
        for folder in setup.project[-1:]:
            files += [
                folder / ".claude" / name for name in ("settings.json", "settings.local.json")
            ]
        return merged([*map(setup.read, files), given_settings(setup)])

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        settings = self.effective(setup)
        env, ours = {**setup.env, **members(settings.get("env"))}, dict(BEHIND_A_GATEWAY)
        for cloud in clouds.claude_clouds(env) or [clouds.ANTHROPIC]:
            ours = cloud.routed(env, gateway) | ours
        values, limits = claude_limits.settle(settings, env, setup.arguments)
        added = gateway.headers | {claude_limits.HEADER: limits}
        saved, passing = (headers_in(each, added) for each in (settings.get("env"), setup.env))
        # Headers from the shell may hold a passing token, which a lasting file should not freeze.
        may_add = setup.project or saved or not passing
        if gateway.headers or (may_add and (limits or stated_limits(env))):
            lines = [f"{name}: {value}" for name, value in added.items() if value]
            ours[HEADERS] = "\n".join((saved or passing) + lines)
        return {("env", name): value for name, value in ours.items()} | values

    def caveats(self, setup: Setup) -> list[str]:
        settings, written = self.effective(setup), setup.read(self.configuration(setup))
        env = {**setup.env, **members(settings.get("env"))}
        again = "Run `ctxweb connect claude` again, or start it with `ctxweb run claude`."
        for cloud in clouds.claude_clouds(env) or [clouds.ANTHROPIC]:
            if env.get(cloud.variable, "") != lookup(written, "env", cloud.variable):
                return [f"Here its {cloud.variable} is not ctxweb's address. {again}"]
        if stated_limits(env) and setup.env.get(HEADERS, "") not in text_at(env, HEADERS):
            return [f"Its settings hide this shell's {HEADERS}. {again}"]
        if claude_limits.settle(settings, env, ())[1] != stated_limits(env):
            first = f"Move {HEADERS} into its settings. " if HEADERS in setup.env else ""
            return [f"ctxweb has not been told when it compacts by itself here. {first}{again}"]
        return []

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        # A settings file's `env` beats the environment, and only --settings beats the files.
        line = self.status_line(setup, run.status_line) if run.status_line else {}
        ours, given = as_document(self.routing(setup, gateway) | line), given_settings(setup)
        allowed = [*(lookup(given, "permissions", "allow") or []), RECALL_RULE]
        settings, servers = run.scratch / "settings.json", run.scratch / "mcp.json"
        rest = take_option(setup.arguments, "--settings")[1]
        return Launch(
            arguments=[f"--mcp-config={servers}", "--settings", str(settings), *rest],
            env=ours["env"],
            files={
                settings: json.dumps(merged([given, ours, {"permissions": {"allow": allowed}}])),
                servers: json.dumps({"mcpServers": {RECALL_SERVER: run.recall}}),
            },
        )

    def recall_for_good(self, setup: Setup, recall: McpServer) -> dict[Path, Values]:
        servers = setup.folder("CLAUDE_CONFIG_DIR", ".") / ".claude.json"
        return {
            self.configuration(setup): {("permissions", "allow", Item(RECALL_RULE)): RECALL_RULE},
            servers: {("mcpServers", RECALL_SERVER): {"type": "stdio", **recall}},
        }

    def status_line(self, setup: Setup, command: str) -> Values:
        if self.effective(setup).get("statusLine"):
            return {}
        # By itself it runs the command after a message only, and so never while the server is down.
        return {("statusLine",): {"type": "command", "command": command, "refreshInterval": 5}}


def headers_in(env: object, without: Mapping[str, str]) -> list[str]:
    lines = text_at(env, HEADERS).splitlines()
    return [line for line in lines if line.partition(":")[0] not in without]


def stated_limits(env: Document) -> str:
    return text_at(env, HEADERS).partition(f"{claude_limits.HEADER}: ")[2].partition("\n")[0]


def note_on_a_change(attachment: object) -> list[Part]:
    """Older logs have the facts of such a note, and not its words."""
    path, lines = (logs.text(at(attachment, key)) for key in ("filename", "snippet"))
    is_change = at(attachment, "type") == "edited_text_file"
    return [Part(Kind.EVENT, f"Note: {path} changed on disk.\n{lines}")] if is_change else []


def sort_reminder(text: str) -> list[Part]:
    content = text.removeprefix("<system-reminder>").lstrip()
    if content.startswith(INTERJECTION):
        before, opening, rest = text.partition(INTERJECTION)
        typed = INTERJECTION_ENDS.split(rest, maxsplit=1)[0]
        return [
            Part(Kind.EVENT, before + opening + rest[len(typed) :]),
            Part(Kind.TYPED, typed.strip()),
        ]
    label = REMINDER.label_of(content) or EVENT
    return [Part(label.kind, text, name=label.topic)]


def given_settings(setup: Setup) -> Document:
    """Claude Code takes one --settings, a file or JSON, so the user's go into ctxweb's."""
    given = last_option(setup.arguments, "--settings")
    if given.lstrip().startswith("{"):
        return inline_json(given, "--settings")
    if given and not setup.exists(Path(given)):
        raise CannotConnect(f"{given}: no such file")
    return setup.read(Path(given)) if given else {}
