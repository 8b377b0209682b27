"""How an agent's log is read. A reader only translates: `replay.assembly` mends the order."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ctxweb.core.messages import Message
from ctxweb.core.usage import Usage
from ctxweb.protocols.wire import Json

LATEST_SECOND = 10**11  # a larger number counts milliseconds


@dataclass(frozen=True)
class Record:
    """What a line of a log says. Whatever it does not say is left out."""

    message: Message | None = None  # as its protocol reads it; the agent sorts it later
    time: float | None = None
    id: str = ""  # where the log is a tree
    parent: str = ""
    thread: str = ""  # where one file holds several
    subagent: bool = False
    directory: str = ""  # in which the agent works
    undone_turns: int = 0  # the person took so many of their last messages back
    # Of the model's replies. Lines with the same `reply` are one step.
    reply: str = ""
    usage: Usage | None = None  # without a message: that of the reply beside it
    model: str = ""
    provider: str = ""  # a name in the settings
    window: int = 0
    cache_seconds: int = 0  # as the request asked


class LogReader:
    """One is made for each file. A file that is a single JSON document is one line."""

    pattern = "**/*.jsonl"  # of the logs in `folder`

    @staticmethod
    def folder(env: Mapping[str, str], home: Path) -> Path | None:
        """Where the agent keeps its logs."""
        return None

    @staticmethod
    def recognises(line: Json) -> bool:
        """Whether no other program writes such a line. One of the first must be of that kind."""
        raise NotImplementedError

    def read(self, line: Json) -> Iterable[Record]:
        """It may raise `Unreadable`, and then only this line is lost."""
        raise NotImplementedError

    def end(self) -> Iterable[Record]:
        """What has been held back."""
        return ()


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def moment(value: object) -> float | None:
    """In seconds since 1970, from an ISO date or from a number."""
    if isinstance(value, int | float):
        seconds = value / 1000 if LATEST_SECOND < value < LATEST_SECOND * 1000 else value
        return seconds if 0 < seconds <= LATEST_SECOND else None
    with suppress(ValueError):
        stated = datetime.fromisoformat(text(value))
        return stated.replace(tzinfo=stated.tzinfo or UTC).timestamp()
    return None
