"""Codex."""

import json

from ctxweb.agents.base import Agent, Headers, Purpose, Thread, directory_after
from ctxweb.agents.injected import EVENT, OPENING_TAG, SUMMARY, Injected, standing
from ctxweb.core.messages import Kind, Part, Role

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


class Codex(Agent):
    name = "codex"
    label = "Codex"
    directory = directory_after("<cwd>")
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

    def thread(self, headers: Headers) -> Thread:
        parent = headers.get("x-codex-parent-thread-id", "")
        thread = headers.get("thread-id") or headers.get("session-id", "")
        return Thread(thread, bool(parent) or "x-openai-subagent" in headers, parent)

    def purpose(self, headers: Headers, has_tools: bool, last_text: str) -> Purpose:
        kind = metadata(headers).get("request_kind", "turn")
        if kind == "compaction" or last_text.startswith("You are performing a CONTEXT CHECKPOINT"):
            return Purpose.COMPACTION
        return Purpose.STEP if kind == "turn" else Purpose.SIDE

    def sort(self, role: Role, text: str) -> list[Part]:
        if role is Role.USER:
            return [by_extent(part) for part in super().sort(role, text)]
        tag = found[1] if (found := OPENING_TAG.match(text)) else "developer"
        if tag in EVENT_TAGS:
            return [Part(Kind.EVENT, text)]
        # A developer block replaces the last one with its tag, but <tools> lists only changes.
        return [Part(Kind.STANDING, text, name="" if tag == "tools" else tag)]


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
