"""A conversation as it happened, ready to be played under any policy."""

from dataclasses import dataclass, field

from ctxweb.core.messages import Kind, Message, Role
from ctxweb.core.usage import Usage

LONGEST_TITLE = 80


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


@dataclass
class Script:
    agent: str
    turns: list[Turn] = field(default_factory=list)
    subagent: bool = False
    prefix: int | None = None  # the provider's tokens of system prompt and tools, where known
    part: int = 0  # a very long conversation is played in parts

    @property
    def steps(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.is_step]

    @property
    def title(self) -> str:
        parts = (part for turn in self.turns for part in turn.message.parts)
        typed = next((part.text for part in parts if part.kind is Kind.TYPED), "")
        words = " ".join(typed[: 8 * LONGEST_TITLE].split())
        return words if len(words) <= LONGEST_TITLE else f"{words[: LONGEST_TITLE - 1]}…"
