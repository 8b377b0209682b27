"""Claude Code."""

import json
import re

from ctxweb.agents.base import Agent, Headers, Purpose, Thread, directory_after
from ctxweb.agents.injected import EVENT, SUMMARY, Injected, standing
from ctxweb.core.messages import Kind, Part, Role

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
    "# Environment": standing(),
    "# MCP Server Instructions": standing(),
    "The following skills": standing(),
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
    "The task tools haven't": EVENT,
    "The TodoWrite tool hasn't": EVENT,
    INTERJECTION: EVENT,
}
NEXT_REMINDER = re.compile(rf"(?<=\n\n)(?={'|'.join(map(re.escape, REMINDERS))})")
REMINDER = Injected(openings=REMINDERS)
COMMAND = re.compile(r"\s*+<command-message>[^<]*+</command-message>\s*+<command-name>([^<]*+)<")
NOTICES = (
    "Base directory for this skill:",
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
UNCHANGED = re.compile(r"(?:<system-reminder>\s*+)?(?:Wasted call . f|F)ile unchanged since")


class ClaudeCode(Agent):
    name = "claude"
    label = "Claude Code"
    directory = directory_after("Primary working directory: |^(?: - )?Working directory: ")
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

    def thread(self, headers: Headers) -> Thread:
        session, agent = headers.get(SESSION_HEADER, ""), headers.get("x-claude-code-agent-id")
        if not agent:
            return Thread(session)
        parent = headers.get("x-claude-code-parent-agent-id")
        return Thread(f"{session}.{agent}", True, f"{session}.{parent}" if parent else session)

    def purpose(self, headers: Headers, has_tools: bool, last_text: str) -> Purpose:
        if hinted := REQUEST_CLASSES.get(headers.get("x-claude-code-request-class", "")):
            return hinted
        opening = last_text[:200].removeprefix("<system-reminder>").lstrip()
        if opening.startswith(COMPACTION_REQUESTS):
            return Purpose.COMPACTION
        return Purpose.SIDE if opening.startswith(SIDE_REQUESTS) or not has_tools else Purpose.STEP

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

    def is_unchanged_stub(self, result: str) -> bool:
        return bool(UNCHANGED.match(result))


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
