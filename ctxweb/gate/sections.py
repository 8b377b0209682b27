"""Splits a system prompt into sections: by tag, by heading, and else by paragraph."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from ctxweb.core.phrases import phrase
from ctxweb.gate import rows
from ctxweb.gate.rows import Piece

FENCED = re.compile(r"^[ \t]*+```[^\n`]*+\n(?:(?![ \t]*+```)[^\n]*+\n)*+[ \t]*+```", re.MULTILINE)
TAG = re.compile(r"^<([A-Za-z][\w -]{0,60}+)(?:=[^<>\n]*+)?>", re.MULTILINE)
HEADING = re.compile(r"^(#{1,6}) +(\S[^\n]*+)", re.MULTILINE)
PARAGRAPH = re.compile(r"(?:\S[^\n]*+\n?[ \t\r]*+)++\s*+")
# What an agent appends to its prompt is no part of the heading that happens to precede it.
APPENDED = re.compile(
    r"^(?:You are powered by|The following skills provide|Current date:)", re.MULTILINE
)
NOT_BLANK = re.compile(r"\S")
LABEL = re.compile(r"([^:\n]{3,60}):(?:\s*$| +\S*[\d/\\])")  # alone, or before a date or a path
OPENING_WORDS, LONGEST_NAME = 8, 80
MOST_SECTIONS = 1_000

CHECKED_BY_PROVIDER = ("x-anthropic-billing-header", "You are Claude Code,", "You are a Claude ag")
REQUIRED = phrase("The provider looks for this text.")
SAME_NAME = phrase("Several sections have this name, so ctxweb cannot tell them apart.")
UNSTEADY = phrase("Its opening words may change from step to step, so it has no reliable name.")
HOLDS_A_LIST = phrase("It holds a list, whose entries have rows of their own.")

Span = tuple[str, int, int]  # a name, or none for a paragraph; and the extent


def interrupts(plain: str, start: int, end: int) -> bool:
    """Whether the heading section before this stretch goes on after it, with a subheading."""
    first, following = HEADING.search(plain, 0, start), HEADING.search(plain, end)
    is_title = first and not plain[: first.start()].strip()
    return bool(first and following and not is_title and len(following[1]) > len(first[1]))


def elements(text: str, plain: str) -> Iterator[Span]:
    """A tag that recurs, such as <example>, is a part of its section and none of its own."""
    openings = list(TAG.finditer(plain))[:MOST_SECTIONS]
    names = Counter(opening[1] for opening in openings)
    position = 0
    for opening in openings:
        name = opening[1]
        if opening.start() < position or names[name] > 1 or name.startswith("example"):
            continue
        for closed in dict.fromkeys([name, name.split()[0]]):  # <a b> and <a b="c"> alike
            if (closing := plain.find(f"</{closed}>", opening.end())) > 0:
                after = NOT_BLANK.search(text, closing + len(f"</{closed}>"))
                position = after.start() if after else len(text)
                if not interrupts(plain, opening.start(), position):
                    yield closed, opening.start(), position
                break


def by_heading(plain: str, start: int, end: int) -> Iterator[Span]:
    headings = list(HEADING.finditer(plain, start, end))
    top = min((len(heading[1]) for heading in headings), default=0)
    outer = [heading for heading in headings if len(heading[1]) == top]
    if len(outer) == 1 and outer[0] is headings[0] and not plain[: outer[0].start()].strip():
        # The prompt's title: its sections are those one level down.
        below = min((len(heading[1]) for heading in headings[1:]), default=0)
        outer = [heading for heading in headings if len(heading[1]) <= max(top, below)]
    starts = {each.start(): "" for each in APPENDED.finditer(plain, start, end)}
    starts |= {heading.start(): heading[2].strip(" #\r") for heading in outer}
    for first, last in pairwise(sorted({start, *starts, end})):
        if name := starts.get(first):
            yield name, first, last
        else:
            yield from (("", *each.span()) for each in PARAGRAPH.finditer(plain, first, last))


def spans(text: str) -> Iterator[Span]:
    plain = FENCED.sub(lambda code: "x" * len(code[0]), text)
    position = 0
    for name, start, end in elements(text, plain):
        yield from by_heading(plain, position, start)
        yield name, start, end
        position = end
    yield from by_heading(plain, position, len(text))


def opening_words(paragraph: str) -> str:
    line = paragraph.strip().partition("\n")[0]
    label = LABEL.match(line)
    return " ".join((label[1] if label else line[:400]).split()[:OPENING_WORDS])


def pieces_in(text: str, listed: Sequence[Piece]) -> list[Piece]:
    """`listed` are the entries of the lists in the text."""
    found = list(spans(text))[:MOST_SECTIONS]
    names = [(name or opening_words(text[a:b]))[:LONGEST_NAME].strip() for name, a, b in found]
    times = Counter(names)
    pieces = []
    for name, (titled, start, end) in zip(names, found, strict=True):
        inside = [each for each in listed if start <= each.start < each.end <= end]
        own = rows.without(text[:end], inside)[start:] if inside else text[start:end]
        reasons = {
            REQUIRED: own.lstrip().startswith(CHECKED_BY_PROVIDER),
            HOLDS_A_LIST: bool(inside),
            SAME_NAME: times[name] > 1,
            UNSTEADY: not titled and bool(re.search(r"\d[-/:]\d|\d{4}", name)),
        }
        reason = next((reason for reason, holds in reasons.items() if holds), "")
        row = replace(rows.section(name, own), locked=bool(reason), note=reason)
        pieces.append(Piece(row, start, end))
    return pieces
