"""A conversation as it happened, ready to be played under any policy."""

from dataclasses import dataclass, field

from ctxweb.core import secrets
from ctxweb.core.messages import Kind, Message, Role
from ctxweb.core.usage import Usage

LONGEST_TITLE = 80
EARLIEST_DATE = 10**9  # a smaller time counts from the start of its conversation


@dataclass(frozen=True)
class Model:
    name: str = ""
    provider: str = ""
    window: int = 0  # as far as the log tells
    cache_seconds: int = 0


@dataclass
class Turn:
    message: Message
    position: int  # in the history. If that is longer, the person has gone back to this point.
    time: float | None = None
    model: Model = field(default_factory=Model)
    usage: Usage | None = None
    id: str = ""  # of its line in the log
    counts: bool = True  # not so a step that is too old, or that another log holds too

    @property
    def is_step(self) -> bool:
        return self.message.role is Role.ASSISTANT

    @property
    def is_dated(self) -> bool:
        return (self.time or 0) > EARLIEST_DATE


@dataclass
class Script:
    agent: str
    turns: list[Turn] = field(default_factory=list)
    conversation: str = ""  # tells it from all others
    subagent: bool = False
    part: int = 0  # a very long conversation is played in parts...
    first_turns: list[Turn] = field(default_factory=list)  # ...which all have the first's opening
    directory: str = ""

    @property
    def steps(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.is_step]

    @property
    def opening(self) -> list[Turn]:
        """Up to and with the conversation's first step."""
        first = next(at for at, turn in enumerate(self.turns) if turn.is_step)
        return self.first_turns or self.turns[: first + 1]

    @property
    def title(self) -> str:
        parts = (part for turn in self.turns for part in turn.message.parts)
        typed = next((part.text for part in parts if part.kind is Kind.TYPED), "")
        words = " ".join(secrets.mask(typed)[: 8 * LONGEST_TITLE].split())
        return words if len(words) <= LONGEST_TITLE else f"{words[: LONGEST_TITLE - 1]}…"
