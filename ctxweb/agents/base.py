"""How an agent's requests are read. The base class takes all user text as typed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from ctxweb.agents.connectable import Connectable
from ctxweb.agents.injected import Injected
from ctxweb.agents.logs import LogReader
from ctxweb.agents.toolkit import Toolkit
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.window import Window

Headers = Mapping[str, str]  # names in lower case
# An agent that has each window in its own configuration seldom knows of a smaller one.
USUAL_WINDOW = 128_000
UNSORTED = {Kind.TYPED, Kind.STANDING}  # as a protocol reads all user and system text


def directory_after(label: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{label})((?:/|[A-Za-z]:[\\/]|\\\\)[^\n<]*)", re.MULTILINE)


class Purpose(Enum):
    STEP = auto()
    SIDE = auto()  # a title, a suggestion: no part of the conversation
    COMPACTION = auto()  # the agent's own


@dataclass(frozen=True)
class Thread:
    id: str = ""  # empty where the agent sends none
    subagent: bool = False
    parent: str = ""  # the parent's thread id, where a subagent names it


@dataclass(frozen=True)
class Signs:
    """What tells a request's purpose."""

    headers: Headers
    system_prompt: str
    has_tools: bool
    last_text: str  # the last text block on the user's side


class Agent(Connectable):
    name = "other"
    label = "Other"
    injected = Injected()
    names_threads = True  # else its conversations within one launch are told by their histories
    states_directory = True  # else `run` names the workspace
    toolkit = Toolkit()
    log_reader: type[LogReader] | None = None
    foldable = True  # not so an agent that rebuilds its whole prompt each time
    shortened: re.Pattern[bytes] | None = None  # finds a result that it has cut since it sent it
    directory = directory_after("<cwd>|[Ww]orking directory: *")

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        return True

    def thread(self, headers: Headers, system_prompt: str) -> Thread:
        return Thread()

    def purpose(self, signs: Signs) -> Purpose:
        return Purpose.STEP

    def own_window(self, model: str, headers: Headers, window: Window) -> int:
        """The window that the agent takes the model to have."""
        return max(window.size, USUAL_WINDOW)

    def window_alone(self, model: str, headers: Headers) -> int:
        """The same, had `run` or `connect` not set it; 0 where they never do."""
        return 0

    def compacts_at(self, own_window: int, output_cap: int) -> int:
        """The occupancy at which it would compact by itself; 0 if it never does."""
        return 0

    def sorted(self, message: Message) -> Message:
        """A message as its protocol read it, with each text told by who wrote it and why."""
        parts: list[Part] = []
        for part in message.parts:
            parts += self.sort(message.role, part.text) if part.kind in UNSORTED else [part]
        return Message(message.role, tuple(parts) or (Part(Kind.OTHER, ""),))

    def sort(self, role: Role, text: str) -> list[Part]:
        """Splits one text block of a user or system message by who wrote it and why."""
        kind = Kind.TYPED if role is Role.USER else Kind.STANDING
        return self.injected.split(text, kind) if self.injected.tags else [Part(kind, text)]

    def working_directory(self, text: str) -> str:
        """The directory that a system prompt or an opening message states, if any."""
        found = self.directory.search(text)
        return found[1].strip() if found else ""

    def file_read(self, call: Part) -> str:
        """Names what a call reads, if the agent answers a repeat of it with a stub."""
        return ""

    def server_of(self, tool: str) -> str:
        """The MCP server of a tool, where the agent does not name it `mcp__server__tool`."""
        return ""
