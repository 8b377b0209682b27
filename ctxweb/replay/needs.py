"""What each step takes from the steps before it, and how the agent would fetch that again."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from ctxweb.agents.toolkit import Toolkit
from ctxweb.core import calls
from ctxweb.core.messages import Kind, Message, Part
from ctxweb.protocols.wire import as_text

# Not the index's own rules for a name: it must not be judged by them.
WORD = re.compile(r"\w[\w./-]{4,200}\w", re.ASCII)
NO_PLAIN_WORD = re.compile(r"[_/]|\.[a-z]|[a-z][A-Z0-9]|[0-9][a-z]")
FAR_BACK = 68_000  # bytes, or some 20k tokens: a name seen since then is no test of memory
SHORTEST_LINE = 24  # characters: a shorter one may stand anywhere
LINE_OF_A_MESSAGE = 80  # characters
READABLE = {Kind.TYPED, Kind.STANDING, Kind.EVENT, Kind.SUMMARY, Kind.SAID, Kind.CALL, Kind.RESULT}


@dataclass(frozen=True)
class Need:
    text: str
    seen_at: int  # the position of the last message that holds it


@dataclass(frozen=True)
class EditTarget(Need):
    call: Part  # that shows the line again...
    result: str  # ...and what it returns


@dataclass(frozen=True)
class Needs:
    details: list[Need]  # paths and identifiers that the step's calls take from far back
    targets: list[EditTarget]  # existing lines that its edits quote


def text_of(part: Part) -> str:
    return calls.understand(part).text if part.kind is Kind.CALL else part.text


def readable(message: Message) -> str:
    return "\n".join(text_of(part) for part in message.parts if part.kind in READABLE)


def typed_lines(message: Message) -> list[str]:
    """What stands for the person's message: the start of its longest line."""
    typed = "\n".join(part.text for part in message.parts if part.kind is Kind.TYPED)
    longest = max(map(str.strip, typed.splitlines()), key=len, default="")
    return [longest[:LINE_OF_A_MESSAGE]] if longest else []


def shell_call(command: str) -> Part:
    return Part(Kind.CALL, as_text({"command": command}), name="bash")


class Past:
    """The history as the agent saw it, with nothing folded."""

    def __init__(self, toolkit: Toolkit) -> None:
        self.toolkit = toolkit
        self.messages: list[Message] = []
        self.text = bytearray()
        self.starts: list[int] = []  # of each message in the text
        self.calls: dict[str, Part] = {}

    def go_back(self, position: int) -> None:
        if position < len(self.messages):
            del self.text[self.starts[position] :], self.starts[position:], self.messages[position:]

    def add(self, message: Message, text: str) -> None:
        self.messages.append(message)
        self.starts.append(len(self.text))
        self.text += f"{text}\n".encode()
        self.calls.update((part.call_id, part) for part in message.parts if part.kind is Kind.CALL)

    def needed_by(self, reply: Message) -> Needs:
        made = [part for part in reply.parts if part.kind is Kind.CALL]
        words = dict.fromkeys(word for call in made for word in WORD.findall(text_of(call)))
        found = {w: self.text.rfind(w.encode()) for w in words if NO_PLAIN_WORD.search(w)}
        horizon = len(self.text) - FAR_BACK
        details = [Need(word, self.holder(at)) for word, at in found.items() if 0 <= at < horizon]
        quoted = (each for call in made for each in self.quoted_by(call).items())
        return Needs(details, [target for each in quoted for target in self.target(*each)])

    def holder(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def quoted_by(self, call: Part) -> dict[str, str]:
        """The longest line that a call quotes from each file that it edits."""
        longest: dict[str, str] = {}
        for edit in self.toolkit.edits_in(call):
            lines = [longest.get(edit.path, ""), *map(str.strip, edit.old.splitlines())]
            longest[edit.path] = max(lines, key=len)
        return longest

    def target(self, path: str, line: str) -> Iterator[EditTarget]:
        offset = self.text.rfind(line.encode()) if len(line) >= SHORTEST_LINE else -1
        if offset < 0:
            return
        at = self.holder(offset)
        parts = (part for part in self.messages[at].parts if part.kind in READABLE)
        source = next((part for part in parts if line in text_of(part)), Part(Kind.SAID, line))
        call = self.calls.get(source.call_id) if source.kind is Kind.RESULT else None
        if call is None or self.quoted_by(call):
            call = shell_call(f"cat {path}")
        yield EditTarget(line, at, call, text_of(source))
