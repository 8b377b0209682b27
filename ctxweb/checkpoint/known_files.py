"""The last known text of each file: what was read, with the later edits applied."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ctxweb.agents.effects import Disturbed, Edited, FileEffect, Outcome, Read, Removed, Wrote

TELLING = 12  # characters from which a line is unlikely to stand twice in a file


class Line(NamedTuple):
    text: str
    seen: int  # the position of the message in which it last stood
    written: int = -1  # that of the agent's last edit here


@dataclass(frozen=True)
class Passage:
    """Lines that follow each other in a file."""

    lines: list[Line]
    first: int | None = None  # a line number
    doubt: str = ""  # a command that may have changed them since

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    def part(self, start: int, stop: int | None = None) -> "Passage":
        first = None if self.first is None else self.first + start
        return replace(self, lines=self.lines[start:stop], first=first)


@dataclass
class File:
    path: str
    effects: list[Outcome] = field(default_factory=list)
    touched: int = -1  # a position
    edited: int | None = None

    def known(self) -> tuple[list[Passage], bool]:
        """Its passages, and whether they are all of it."""
        passages: list[Passage] = []
        whole = False
        for done in self.effects:
            match effect := done.effect:
                case Read(text=str(text)):
                    seen = Passage(lines_of(text, done.position), effect.first)
                    passages = with_read(passages, seen, effect.whole)
                    whole = effect.whole or (whole and len(passages) == 1)
                case Wrote(text=str(text)):
                    passages, whole = [Passage(lines_of(text, done.position, True), 1)], True
                case Wrote():
                    passages, whole = [], False
                case Edited():
                    passages = with_edit(passages, effect, done.position)
                case Disturbed():
                    passages = [replace(each, doubt=effect.command) for each in passages]
        return passages, whole and len(passages) == 1


def lines_of(text: str, position: int, own: bool = False) -> list[Line]:
    written = position if own else -1
    return [Line(line, position, written) for line in text.removesuffix("\n").split("\n")]


def with_read(passages: list[Passage], seen: Passage, whole: bool) -> list[Passage]:
    own = {line.text: line.written for each in passages for line in each.lines if line.written >= 0}
    if own:
        lines = [
            line._replace(written=own[line.text]) if line.text in own and tells(line.text) else line
            for line in seen.lines
        ]
        seen = replace(seen, lines=lines)
    if whole:
        return [seen]
    text, kept = seen.text, []
    for old in passages:
        if old.first is not None and seen.first is not None:
            start, stop = seen.first - old.first, seen.first + len(seen.lines) - old.first
            kept += [old.part(0, max(start, 0)), old.part(max(stop, 0))]
        elif old.text not in text:
            kept.append(old)
    return joined([*kept, seen])


def joined(passages: list[Passage]) -> list[Passage]:
    result: list[Passage] = []
    for each in sorted(passages, key=lambda each: (each.first is None, each.first or 0)):
        last = result[-1] if result else None
        if last and last.first and last.first + len(last.lines) == each.first:
            result[-1] = Passage(last.lines + each.lines, last.first, last.doubt or each.doubt)
        elif each.lines:
            result.append(each)
    return result


def with_edit(passages: list[Passage], edit: Edited, position: int) -> list[Passage]:
    gone = {line.strip() for line in edit.old.split("\n") if tells(line)}
    gone -= {line.strip() for line in edit.new.split("\n")}
    result: list[Passage] = []
    shift, applied = 0, False
    for each in passages:
        each = replace(each, first=each.first + shift) if each.first else each
        if edit.old and edit.old in each.text and (edit.everywhere or not applied or gone):
            lines = replaced(each, edit, position)
            shift += len(lines) - len(each.lines)
            result.append(replace(each, lines=lines))
            applied = True
        else:
            result.append(each)
    if applied:
        return result
    # The edit reaches beyond what was read, or a formatter has been at work.
    left = [piece for each in result for piece in without(each, gone)]
    return [*left, Passage(lines_of(edit.new, position, True))] if edit.new.strip() else left


def replaced(passage: Passage, edit: Edited, position: int) -> list[Line]:
    lines, text = list(passage.lines), passage.text
    at = text.rfind(edit.old) if edit.everywhere else text.find(edit.old)
    while at >= 0:
        end = at + len(edit.old)
        start, stop = text.count("\n", 0, at), text.count("\n", 0, end) + 1
        before = text[text.rfind("\n", 0, at) + 1 : at]
        after = text[end:].partition("\n")[0]
        new = (before + edit.new + after).split("\n")
        # Only what the call spelled out has been seen again; the rest of a line has not.
        seen = position if not (before + after).strip() else lines[start].seen
        lines[start:stop] = [Line(each, seen, position) for each in new]
        text = text[:at] + edit.new + text[end:]
        at = text.rfind(edit.old, 0, at) if edit.everywhere else -1
    return lines


def without(passage: Passage, gone: set[str]) -> Iterator[Passage]:
    start = 0
    for at, line in enumerate([*passage.lines, None]):
        if line is None or line.text.strip() in gone:
            if any(tells(each.text) for each in passage.lines[start:at]):
                yield passage.part(start, at)
            start = at + 1


def tells(line: str) -> bool:
    return len(line.strip()) >= TELLING


def files_of(history: Iterable[Outcome]) -> list[File]:
    """Those that still exist. A file may be named in full by one call, and not by the next."""
    by_name: dict[str, list[File]] = {}
    for done in history:
        effect = done.effect
        if isinstance(effect, Disturbed):
            for name in effect.names or by_name:
                for file in by_name.get(name, ()):
                    if not (file.effects and isinstance(file.effects[-1].effect, Disturbed)):
                        file.effects.append(done)
        elif isinstance(effect, FileEffect):
            path = posixpath.normpath(effect.path.replace("\\", "/"))
            note(by_name.setdefault(posixpath.basename(path), []), path, done)
    return [file for files in by_name.values() for file in files]


def note(namesakes: list[File], path: str, done: Outcome) -> None:
    file = next((each for each in reversed(namesakes) if is_same(each.path, path)), None)
    if file:
        namesakes.remove(file)
    if isinstance(done.effect, Removed):
        return
    file = file or File(path)
    file.path, file.touched = max(file.path, path, key=len), done.position
    if not isinstance(done.effect, Read):
        file.edited = done.position
    if isinstance(done.effect, Wrote):
        file.effects.clear()
    file.effects.append(done)
    namesakes.append(file)


def is_same(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    if short == long:
        return True
    # A bare name is a file at the top, which a longer relative path is not.
    may_be_inside = "/" in short or posixpath.isabs(long) or long[1:2] == ":"
    return may_be_inside and long.endswith(f"/{short}")
