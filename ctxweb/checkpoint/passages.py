"""What is known of a file's text, and what is left of that after a read or an edit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import Struct

from ctxweb.agents.effects import Edited, Read

TELLING = 12  # characters from which a line is unlikely to stand twice in a file
PROBE = 24  # characters by which two texts are taken to overlap
MOST_PASSAGES = 100  # each is compared with every later edit
LARGEST_GROWTH = 4_000_000  # characters that one edit may add


class Line(Struct, frozen=True, gc=False):
    text: str
    seen: int  # the position of the message in which it last stood
    written: int = -1  # that of the agent's last edit here


@dataclass(frozen=True)
class Passage:
    """Lines that follow each other in a file."""

    lines: list[Line]
    first: int | None = None  # a line number

    @cached_property
    def text(self) -> str:
        return "\n".join([line.text for line in self.lines]) + "\n"

    def part(self, start: int, stop: int | None = None) -> "Passage":
        return Passage(self.lines[start:stop], None if self.first is None else self.first + start)


@dataclass(frozen=True)
class Known:
    passages: tuple[Passage, ...] = ()
    whole: bool = False

    def holds(self, text: str) -> bool:
        return any(text in passage.text for passage in self.passages)


def lines_of(text: str, position: int, own: bool = False) -> list[Line]:
    written = position if own else -1
    return [Line(line, position, written) for line in text.removesuffix("\n").split("\n")]


def tells(line: str) -> bool:
    return len(line.strip()) >= TELLING


def after_read(known: Known, read: Read, text: str, position: int) -> Known:
    own = {
        line.text: line.written
        for each in known.passages
        for line in each.lines
        if line.written >= 0 and tells(line.text)
    }
    lines = [Line(row, position, own.get(row, -1)) for row in text.removesuffix("\n").split("\n")]
    seen, whole = Passage(lines, read.first), read.first == 1 and read.to_the_end
    if whole or disagrees(known, seen, read.to_the_end):
        return Known((seen,), whole)
    if known.whole and seen.first is None:
        return known
    kept: list[Passage] = []
    for old in known.passages:
        if old.first is None or seen.first is None:
            kept += beside(old, seen.text)
        else:
            start = seen.first - old.first
            kept += [old.part(0, max(start, 0)), old.part(max(start + len(seen.lines), 0))]
    passages = joined([*kept, seen])
    return Known(passages, known.whole and len(passages) == 1)


def disagrees(known: Known, seen: Passage, to_the_end: bool) -> bool:
    """Then the file has changed, and none of the older text can be trusted."""
    if known.whole and not known.holds(seen.text.rstrip()):
        return True
    for old in known.passages:
        if old.first is not None and seen.first is not None:
            start = seen.first - old.first
            before, now = old.lines[max(start, 0) :], seen.lines[max(-start, 0) :]
            pairs = zip(before, now, strict=False)
            if any(one.text.rstrip() != other.text.rstrip() for one, other in pairs):
                return True
            if to_the_end and any(line.text.strip() for line in before[len(now) :]):
                return True
    return False


def joined(passages: list[Passage]) -> tuple[Passage, ...]:
    result: list[Passage] = []
    for each in sorted(passages, key=lambda each: (each.first is None, each.first or 0)):
        last = result[-1] if result else None
        if last and last.first and last.first + len(last.lines) == each.first:
            result[-1] = Passage(last.lines + each.lines, last.first)
        elif each.lines:
            result.append(each)
    return tuple(result)


def after_edit(known: Known, edit: Edited, position: int) -> Known:
    new = [Passage(lines_of(edit.new, position, own=True))] if edit.new.strip() else []
    counts = [each.text.count(edit.old) for each in known.passages]
    # The tool found the old text once. If it is not so here, the file was not what it seemed.
    is_unlike = (known.whole and counts == [0]) or (sum(counts) > 1 and not edit.everywhere)
    if is_unlike or not edit.old or sum(counts) * len(edit.new) > LARGEST_GROWTH:
        return Known(tuple(new))
    if known.whole:
        return Known((replaced(known.passages[0], edit, position),), whole=True)

    growth = edit.new.count("\n") - edit.old.count("\n")
    hits = [each.first for each, count in zip(known.passages, counts, strict=True) if count]
    is_placed = any(hits) and not edit.everywhere
    passages: list[Passage] = []
    for each, count in zip(known.passages, counts, strict=True):
        if count:
            left = [replaced(each, edit, position)]
        elif is_placed and each.first:
            left = [each]
        else:  # the edit may reach into it from lines that were never read
            left = beside(each, edit.old)
            left = left if hits else [rest for part in left for rest in without(part, edit.old)]
        for part in left:
            if growth and part.first not in (None, 1) and not is_placed:
                part = replace(part, first=None)
            elif part.first and is_placed and part.first > (hits[0] or 0):
                part = replace(part, first=part.first + growth)
            passages.append(part)
    left = [each for each in [*passages, *([] if hits else new)] if each.lines]
    return Known(tuple(left[-MOST_PASSAGES:]))


def replaced(passage: Passage, edit: Edited, position: int) -> Passage:
    text = passage.text
    start = text.count("\n", 0, text.find(edit.old))
    stop = text.count("\n", 0, text.rfind(edit.old) + len(edit.old)) + 1
    touched = passage.part(start, stop)
    # Only what the call spelled out has been seen again; the rest of a line has not.
    unchanged = {line.text: line for line in touched.lines}
    unchanged |= {line.text: line for line in lines_of(edit.new, position, own=True)}
    oldest = min(line.seen for line in touched.lines)
    rows = touched.text.replace(edit.old, edit.new)
    lines = [
        unchanged.get(row) or Line(row, oldest, position)
        for row in (rows.removesuffix("\n").split("\n") if rows else [])
    ]
    return Passage([*passage.lines[:start], *lines, *passage.lines[stop:]], passage.first)


def beside(passage: Passage, other: str) -> list[Passage]:
    """What is left of it without the lines that it may share with another stretch of the file."""
    text = passage.text
    if text.rstrip("\n") in other:
        return []
    if (at := text.find(other)) >= 0:
        stop = text.count("\n", 0, at + len(other) - 1) + 1
        return [passage.part(0, text.count("\n", 0, at)), passage.part(stop)]
    inner, other = text[:-1], other.removesuffix("\n")
    head, tail = overlap(inner[::-1], other[::-1]), overlap(inner, other)
    start = inner.count("\n", 0, head) + 1 if head else 0
    return [passage.part(start, inner.count("\n", 0, len(inner) - tail) if tail else None)]


def overlap(text: str, following: str) -> int:
    """At least as many characters as end the text and also begin the following one."""
    at = text.find(following[:PROBE], max(len(text) - len(following), 0))
    short = (size for size in range(PROBE, 0, -1) if text.endswith(following[:size]))
    return len(text) - at if at >= 0 else next(short, 0)


def without(passage: Passage, text: str) -> Iterator[Passage]:
    """Some tools find the old text although its white space differs."""
    gone = {line.strip() for line in text.split("\n") if tells(line)}
    start = 0
    for at, line in enumerate([*passage.lines, None]):
        if line is None or line.text.strip() in gone:
            if any(tells(each.text) for each in passage.lines[start:at]):
                yield passage.part(start, at)
            start = at + 1
