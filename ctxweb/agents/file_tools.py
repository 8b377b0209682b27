"""What an agent's own tools for reading and editing did to a file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ctxweb.agents import results
from ctxweb.agents.effects import Disturbed, Edited, Effect, Read, Replaced, Wrote, located
from ctxweb.core import calls

Arguments = dict[str, Any]

OLD_KEYS = ("old_string", "oldString", "oldText", "old_text", "old_str", "search")
NEW_KEYS = ("new_string", "newString", "newText", "new_text", "new_str", "replace")
EVERYWHERE_KEYS = ("replace_all", "replaceAll", "allow_multiple")
CONTENT_KEYS = ("content", "contents", "file_text", "text")
WRITES_A_PART = re.compile(r"(?i)line|append|mode|offset|position")  # such an argument
WRITES = re.compile(r"(?i)write|create")
NO_TEXT = (".gif", ".jpeg", ".jpg", ".pdf", ".png", ".webp")
LONGEST_UNASKED_READ = 2_000  # lines: where most agents stop by themselves
ENVELOPE_LINES = 8  # that a tool may put around numbered lines
LAST_REMARK = re.compile(r"[\[(](?:Showing lines|\d+ more lines|File has more lines).*")
CHANGED_BY_ANOTHER = re.compile(
    r"(?i)user (?:has )?(?:modified|made)|(?:modified|changed) (?:on disk |since |by the user)"
)
NOT_IN_THE_FILE = re.compile(r"(?i)not f(?:ou|i)nd|\b0 occurrences")
MISSING = re.compile(r"(?i)does not exist|no such file|file not found")
EMPTY = re.compile(r"<system-reminder>Warning: the file exists but the contents are empty")
NOTE = re.compile(
    rf"(?m)^(?:{results.REMINDER}\n?)?Note: (.{{1,500}}?) (?:changed on disk|was modified)\b"
)
HOOK = re.compile(r"hook modified (.{1,500}?) after your edit")
IMITABLE = "something that a note in a tool's output tells of"


def text_at(arguments: object, keys: tuple[str, ...]) -> str | None:
    values = map(arguments.get, keys) if isinstance(arguments, dict) else ()
    return next((value for value in values if isinstance(value, str)), None)


@dataclass(frozen=True)
class Use:
    """A call with its result."""

    tool: str
    arguments: Arguments
    result: str
    failed: bool = False  # its agent has flagged the result so
    directory: str = ""  # from which its agent's own tools take a path
    folder: str | None = ""  # in which its agent's shell is, if that is known

    @property
    def named_path(self) -> str:
        return text_at(self.arguments, (*calls.PATH_KEYS, "absolute_path")) or ""

    @property
    def path(self) -> str:
        return located(self.directory, self.named_path)


def read(use: Use, numbering: re.Pattern[str] | None, is_always_numbered: bool) -> Iterator[Read]:
    offset, limit = (use.arguments.get(key) for key in ("offset", "limit"))
    is_range = asks_for_other_lines(use)
    first = None if is_range else max(offset, 1) if isinstance(offset, int) else 1
    text, reminders = results.without_reminders(use.result)
    lines = numbering.findall(text) if numbering else []
    if numbering and (is_always_numbered or looks_numbered(lines, text)):
        most = limit if isinstance(limit, int) else LONGEST_UNASKED_READ
        envelope = numbering.sub("", text + reminders).replace(use.named_path, "")
        goes_on = results.GOES_ON.search(envelope)
        to_the_end = len(lines) < most and not (goes_on or is_range)
        if is_always_numbered or first is None or int(lines[0][0]) - first in (0, 1):
            yield from results.numbered_runs(use.path, lines, to_the_end)
        return
    shown, _, last = text.rstrip().rpartition("\n\n")
    if LAST_REMARK.fullmatch(last):
        yield Read(use.path, f"{shown}\n", first)
    elif is_a_files_text(text, is_tool_known=not numbering) and not use.path.endswith(NO_TEXT):
        yield Read(use.path, text, first, not (is_range or limit or reminders))


def is_a_files_text(text: str, is_tool_known: bool) -> bool:
    """A lone line of prose is the agent's own. A known tool makes no remark within a file."""
    if "\n" not in text:
        return "=" in text and not results.NOTICE.fullmatch(text)
    return not (results.CUT_SHORT.match(text) if is_tool_known else results.CUT_SHORT.search(text))


def finds_nothing(use: Use, worked: bool) -> bool:
    """Then what was known of the file is gone."""
    is_missing = not worked and MISSING.search(use.result, 0, results.OPENING)
    return bool(is_missing or EMPTY.match(use.result))


def asks_for_other_lines(use: Use) -> bool:
    """Tools have many names for a range. Only a plain `offset` and `limit` are followed."""
    return any(
        re.search(r"\d", str(value))
        for key, value in use.arguments.items()
        if value and value != use.named_path
        if not (key in ("offset", "limit") and isinstance(value, int) and value > 0)
    )


def looks_numbered(lines: list[tuple[str, str]], text: str) -> bool:
    """For a tool of which that is not known. A file's own keys seldom count up line by line."""
    counts_up = all(int(number) - at == int(lines[0][0]) for at, (number, _) in enumerate(lines))
    others = text.count("\n") - len(lines)
    return bool(lines) and counts_up and others < (ENVELOPE_LINES if lines[0][0] == "1" else 5)


def proposed(use: Use) -> list[Effect]:
    """The change that a call asks for, if it can be followed."""
    several = use.arguments.get("edits")
    each_one = several if isinstance(several, list) else [use.arguments]
    edits: list[Effect] = [
        Edited(use.path, old, new, any(map(each.get, EVERYWHERE_KEYS)))
        for each in each_one
        if (old := text_at(each, OLD_KEYS)) is not None
        if (new := text_at(each, NEW_KEYS)) is not None
    ]
    if edits:
        return edits if len(edits) == len(each_one) else []
    content = text_at(use.arguments, CONTENT_KEYS)
    is_part = any(WRITES_A_PART.search(key) for key, value in use.arguments.items() if value)
    is_whole = WRITES.search(f"{use.tool} {text_at(use.arguments, ('command',))}") and not is_part
    return [] if content is None or not is_whole else [Wrote(use.path, content)]


def changed(use: Use) -> Iterator[Effect]:
    """A change counts only if its result says that it was made, and made as it was asked for."""
    prose = results.prose_of(use.result, use.named_path)
    if CHANGED_BY_ANOTHER.search(prose):
        yield Replaced(use.path)
    elif use.failed or results.FAILURE.match(prose):
        if NOT_IN_THE_FILE.search(prose):
            yield Disturbed("something unseen: an edit did not find its text", use.path)
    elif results.shows_success(prose):
        yield from proposed(use) or [Replaced(use.path)]
    else:
        yield Disturbed("an edit whose result did not say that it worked", use.path)


def reported(text: str, directory: str, is_imitable: bool) -> Iterator[Effect]:
    """An agent's notes that files have changed on disk, with some of their new lines."""
    _, *pieces = NOTE.split(text)
    for name, note in zip(pieces[::2], pieces[1::2], strict=True):
        path, lines = located(directory, name), note.partition(results.END_OF_REMINDER)[0]
        yield from (Read(path), Replaced(path))
        yield from results.numbered_runs(path, results.NUMBERED.findall(lines))
        yield from [Disturbed(IMITABLE, path)] if is_imitable else ()
