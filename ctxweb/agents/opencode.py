"""opencode."""

from ctxweb.agents.base import Agent, Headers, Purpose, Thread, directory_after
from ctxweb.agents.injected import EVENT, Injected, standing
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


class Opencode(Agent):
    name = "opencode"
    label = "opencode"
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

    def thread(self, headers: Headers) -> Thread:
        session = headers.get("x-opencode-session-id") or headers.get("x-session-id", "")
        parent = headers.get("x-parent-session-id", "")
        return Thread(session, bool(parent), parent)

    def purpose(self, headers: Headers, has_tools: bool, last_text: str) -> Purpose:
        if has_tools:
            return Purpose.STEP
        return Purpose.COMPACTION if "<conversation>" in last_text else Purpose.SIDE

    def sort(self, role: Role, text: str) -> list[Part]:
        return [Part(Kind.SUMMARY, text)] if text == SUMMARY_QUESTION else super().sort(role, text)
