"""DeepSeek Harness."""

import re

from ctxweb.agents.base import Agent, Headers, Purpose, Thread, directory_after
from ctxweb.agents.injected import EVENT, SUMMARY, Injected, standing
from ctxweb.core.messages import Kind, Part, Role

SESSION_HEADER = "x-deepseek-harness-session-id"
SUBAGENT_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # a root's has a prefix
INSTRUCTION_FILE = re.compile(
    r"^(?:(?:Additional|Updated) instructions from|Instructions removed): (.*)", re.MULTILINE
)
NOTICES = (
    "Background subagent ",
    *(f"background job {kind}-" for kind in ("bash", "pwsh", "subagent")),
    "Its closing message:",
    "It left no closing message.",
    "The approval policy changed from",
    "The user switched this session",
    "Time sampled while preparing",
    "tmux location (turn",
    "You are repeating the exact same tool call",
    "Repeated tool call detected:",
    "[SCHEDULE REMINDER",
)


class Dsh(Agent):
    name = "dsh"
    label = "DeepSeek Harness"
    directory = directory_after("[Ww]orking directory(?: is|:) ")
    injected = Injected(
        openings={
            "This is an automatically generated checkpoint": SUMMARY,
            "<compacted-summary>": SUMMARY,
            "</compacted-summary>": EVENT,
            "Current runtime context": standing("runtime"),
            **dict.fromkeys(NOTICES, EVENT),
        },
        tags={
            "system-reminder": standing(),
            "compacted-summary": SUMMARY,
            **dict.fromkeys(["skill_content", "goal_round", "goal_complete"], EVENT),
        },
    )

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        return (
            SESSION_HEADER in headers
            or headers.get("user-agent", "").startswith("deepseek-harness/")
            or system_prompt.startswith("You are an AI agent powered by DeepSeek Harness")
        )

    def thread(self, headers: Headers) -> Thread:
        session = headers.get(SESSION_HEADER, "")
        return Thread(session, subagent=bool(SUBAGENT_ID.fullmatch(session)))

    def purpose(self, headers: Headers, has_tools: bool, last_text: str) -> Purpose:
        if "x-deepseek-harness-compact" in headers or last_text.startswith(
            "You are now acting as a compaction engine"
        ):
            return Purpose.COMPACTION
        if not has_tools and last_text.startswith("Generate the session title"):
            return Purpose.SIDE
        return Purpose.STEP

    def sort(self, role: Role, text: str) -> list[Part]:
        return [
            Part(part.kind, part.text, name=part.name or topic_of(part.text))
            if part.kind is Kind.STANDING
            else part
            for part in super().sort(role, text)
        ]

    def working_directory(self, text: str) -> str:
        return super().working_directory(text).removesuffix(".")


def topic_of(reminder: str) -> str:
    """Each reminder replaces the last one on the same files, or the whole catalog."""
    if files := INSTRUCTION_FILE.findall(reminder):
        return " ".join(files)
    if "workspace instruction" in reminder[:200].lower():
        return "instructions"
    return "skills" if "<available_skills>" in reminder else ""
