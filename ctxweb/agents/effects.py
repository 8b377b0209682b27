"""What an agent did with a call, whichever tool it used.

A path is absolute, or starts at the directory in which the conversation began.
"""

import posixpath
from dataclasses import dataclass


@dataclass(frozen=True)
class Read:
    path: str
    text: str | None = None  # None: its text cannot be told from the rest of the result
    first: int | None = None  # the number of its first line
    to_the_end: bool = False


@dataclass(frozen=True)
class Wrote:
    path: str
    text: str


@dataclass(frozen=True)
class Edited:
    path: str
    old: str
    new: str
    everywhere: bool = False


@dataclass(frozen=True)
class Replaced:
    """The file has changed in a way that cannot be followed."""

    path: str


@dataclass(frozen=True)
class Removed:
    path: str  # of a file or a folder


@dataclass(frozen=True)
class Disturbed:
    """Something may have changed this file, the files in this folder, or with no path, any."""

    cause: str
    path: str = ""


@dataclass(frozen=True)
class Entered:
    """The folder in which a command left its shell. None: it cannot be told."""

    folder: str | None
    on_purpose: bool  # the command did nothing else


@dataclass(frozen=True)
class Listed:
    items: tuple[tuple[str, str], ...]  # the whole todo list, as (state, text)


@dataclass(frozen=True)
class TaskSet:
    """One item of a task list that is kept item by item. What is empty stays as it was."""

    id: str
    state: str
    text: str


@dataclass(frozen=True)
class Approved:
    plan: str


@dataclass(frozen=True)
class Loaded:
    skill: str
    body: str


@dataclass(frozen=True)
class Told:
    """The person's words inside a result: an answer, or a reason for refusing the call."""

    text: str


FileEffect = Read | Wrote | Edited | Replaced
Effect = FileEffect | Removed | Disturbed | Entered | Listed | TaskSet | Approved | Loaded | Told


@dataclass(frozen=True)
class Outcome:
    effect: Effect
    position: int  # of the message that holds its result
    call_id: str


def root_of(path: str) -> str:
    """Where a path starts: at `/`, a drive or `~`, or with none of them, in some folder."""
    return path[:2] if path[1:2] == ":" else path[:1] if path[:1] in "/~" else ""


def located(folder: str, path: str) -> str:
    folder, path = folder.replace("\\", "/"), path.replace("\\", "/")
    return posixpath.normpath(path if root_of(path) else posixpath.join(folder, path))
