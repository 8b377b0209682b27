"""pi."""

import re

from ctxweb.agents.base import Agent, Headers, Purpose, Thread, directory_after
from ctxweb.agents.injected import EVENT, SUMMARY, Injected
from ctxweb.core.messages import Kind, Part, Role

SHELL_RUN = re.compile(r"Ran `.*`\n(?:```\n|\(no output\))")  # the person's `!command`
PROMPT_OPENINGS = ("operating inside pi", "You are a context summarization assistant")
PROMPT_ENDING = re.compile(r"\nCurrent date: [\d-]+\nCurrent working directory: .*\s*\Z")


class Pi(Agent):
    name = "pi"
    label = "pi"
    directory = directory_after("^Current working directory: ")
    injected = Injected(
        openings={
            "The conversation history before this point was compacted": SUMMARY,
            "The following is a summary of a branch": EVENT,
            "Attached image(s) from tool result": EVENT,
        },
        tags={"skill": EVENT, "file": EVENT},
    )

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        """pi sends its SDK's user agent. Its prompt may be the user's, but for the last lines."""
        return (
            any(opening in system_prompt[:300] for opening in PROMPT_OPENINGS)
            or ("x-session-affinity" in headers and "x-client-request-id" in headers)
            or bool(PROMPT_ENDING.search(system_prompt[-1000:]))
        )

    def thread(self, headers: Headers) -> Thread:
        return Thread(headers.get("x-session-affinity") or headers.get("x-client-request-id", ""))

    def purpose(self, headers: Headers, has_tools: bool, last_text: str) -> Purpose:
        flattened = not has_tools and last_text.startswith("<conversation>")
        return Purpose.COMPACTION if flattened else Purpose.STEP

    def sort(self, role: Role, text: str) -> list[Part]:
        return [Part(Kind.EVENT, text)] if SHELL_RUN.match(text) else super().sort(role, text)
