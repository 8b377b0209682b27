"""What an agent did with a call, whichever tool it used."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Read:
    path: str
    text: str | None = None  # None: its text cannot be told from the rest of the result
    first: int | None = None  # the number of its first line
    whole: bool = False


@dataclass(frozen=True)
class Wrote:
    path: str
    text: str | None  # None: the file was replaced by something that was not shown


@dataclass(frozen=True)
class Edited:
    path: str
    old: str
    new: str
    everywhere: bool = False


@dataclass(frozen=True)
class Removed:
    path: str


@dataclass(frozen=True)
class Disturbed:
    """A command that may have changed files: those with these names, or with none, any."""

    command: str
    names: frozenset[str] = frozenset()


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


FileEffect = Read | Wrote | Edited | Removed
Effect = FileEffect | Disturbed | Listed | TaskSet | Approved | Loaded | Told


@dataclass(frozen=True)
class Outcome:
    effect: Effect
    position: int  # of the message that holds its result
    call_id: str
