"""Finding a string in what a session said. A query has no syntax, and case does not matter.

A search reads the session's texts. A trigram index would be faster on the longest sessions, but
it slowed every step, held the write lock for seconds on a large result, and kept traces of deleted
text until all of it was rewritten.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from ctxweb.core.messages import Kind
from ctxweb.protocols import wire
from ctxweb.store.models import Content, Original, Session

MAX_QUERY = 2_000  # characters; the start of a longer query stands for it
MAX_WORDS = 12
LINE_WIDTH = 300  # a longer line is shown around its first match
TEXTS_AT_ONCE = 200
# What no common JSON writer escapes. PHP escapes /, Go <, > and &, and .NET also ', + and `.
NEVER_ESCAPED = re.compile(r"[ !#$%()*,\-.0-9:;=?@A-Z\[\]^_a-z{|}~]+")
SHORT_ESCAPES = {"/": "\\/"} | {char: json.dumps(char)[1:-1] for char in '"\\\b\f\n\r\t'}


class Term:
    """A string to look for, as it is or as JSON spells it."""

    def __init__(self, text: str) -> None:
        self._folded = text.casefold()
        self._plain_part = max(NEVER_ESCAPED.findall(text), key=len, default="").casefold()
        self._pattern = pattern_of([text])

    def is_in(self, folded: str) -> bool:
        if self._plain_part not in folded:
            return False
        return self._folded in folded or ("\\" in folded and bool(self._pattern.search(folded)))


class Match(Enum):
    AS_WRITTEN = auto()
    BY_WORDS = auto()  # it only holds all of the query's words


class Matcher:
    def __init__(self, query: str) -> None:
        self._whole, self._words = Term(query), [Term(word) for word in words_of(query)]

    def match(self, text: str) -> Match | None:
        folded = text.casefold()
        for word in self._words:
            if not word.is_in(folded):
                return None
        return Match.AS_WRITTEN if self._whole.is_in(folded) else Match.BY_WORDS


def matching(session: Session, query: str) -> QuerySet[Original]:
    """The originals that hold the query as written or, where none does, all of its words."""
    as_written, by_words = among(session.originals.all(), query)
    return as_written if as_written.exists() else by_words


def among(originals: QuerySet[Original], query: str) -> list[QuerySet[Original]]:
    """Those that match in each way."""
    found: dict[int, Match] = {}
    if phrase := cleaned(query):
        texts = Content.objects.filter(pk__in=originals.values("content"), searchable=True)
        matcher, rows = Matcher(phrase), texts.values_list("pk", "text").iterator(TEXTS_AT_ONCE)
        found = {pk: match for pk, text in rows if (match := matcher.match(text))}
    by_way = (listed(pk for pk in found if found[pk] is way) for way in Match)
    return [originals.filter(content__in=ids).order_by("id") for ids in by_way]


def listed(ids: Iterable[int]) -> RawSQL:
    """Written out, since there may be more ids than a query takes parameters."""
    return RawSQL(",".join(map(str, ids)) or "NULL", [])


def as_it_reads(kind: str, text: str, query: str = "") -> str:
    """A call's arguments one under the other and unescaped, unless only its JSON has the query."""
    if kind != Kind.CALL:
        return text
    try:
        reading = wire.storable("\n".join(argument_lines(wire.decode(text.encode()))))
    except (wire.Unreadable, RecursionError):
        return text  # a free-form tool's input
    return reading if reading and (not query or excerpt(reading, query).lines) else text


def argument_lines(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from argument_lines(member, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for at, member in enumerate(value):
            yield from argument_lines(member, f"{name}[{at}]")
    else:
        text = wire.as_text(value)
        yield (f"{name}:\n" if "\n" in text else f"{name}: ") * bool(name) + text


def cleaned(query: str) -> str:
    """Without what a database cannot take: NUL and lone surrogates part words as a space does."""
    return re.sub("[\0\ud800-\udfff]", " ", query).strip()[:MAX_QUERY]


def words_of(phrase: str) -> list[str]:
    """The longest distinct words, longest first."""
    return sorted(dict.fromkeys(phrase.split()), key=len, reverse=True)[:MAX_WORDS]


@dataclass(frozen=True)
class Line:
    number: int  # from 1
    column: int  # from 1: where the part that is shown starts
    pieces: list[tuple[str, bool]]  # its text in order, each piece with whether it is a match
    after_gap: bool  # lines are left out between the one shown before and this one

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.pieces)

    @property
    def matches(self) -> bool:
        return any(is_match for _, is_match in self.pieces)


@dataclass(frozen=True)
class Excerpt:
    lines: list[Line]
    more: int  # matching lines that are not shown


def excerpt(text: str, query: str, context: int = 2, limit: int = 5) -> Excerpt:
    """The `limit` lines that match best, in order, each with `context` lines on either side."""
    lines, phrase = lines_of(text), cleaned(query)
    terms = [phrase]
    if "\n" in phrase:
        terms = filled_lines(phrase)
    if phrase and not any(pattern_of([term]).search(text) for term in terms):
        terms = words_of(phrase)
    pattern = pattern_of(terms)
    found = {
        at: sum(map(len, {match.lower() for match in pattern.findall(line)}))
        for at, line in enumerate(lines)
        if phrase and pattern.search(line)
    }
    best = sorted(found, key=lambda at: -found[at])[:limit]
    around = {near for at in best for near in range(at - context, at + context + 1)}
    shown = sorted(at for at in around if 0 <= at < len(lines))
    rows = [
        Line(at + 1, *marked(lines[at], pattern), after_gap=at != shown[0] and at - 1 not in around)
        for at in shown
    ]
    return Excerpt(rows, more=len(found.keys() - around))


def lines_of(text: str) -> list[str]:
    """Only a line feed ends a line, as in a pruning marker's count."""
    return text.removesuffix("\n").split("\n")


def filled_lines(phrase: str) -> list[str]:
    return sorted(filter(None, map(str.strip, lines_of(phrase))), key=len, reverse=True)


def pattern_of(terms: list[str]) -> re.Pattern[str]:
    spelled = ("".join(map(spellings, term)) for term in terms)
    return re.compile(f"({'|'.join(spelled)})", re.IGNORECASE)


def spellings(char: str) -> str:
    """A pattern for a character and for its JSON escapes, which calls and many results hold."""
    if NEVER_ESCAPED.match(char):
        return re.escape(char)
    cases = (each.encode("utf-16-be").hex(" ", 2).split() for each in (char.lower(), char.upper()))
    escapes = {"".join(f"\\u{unit}" for unit in units) for units in cases}
    forms = sorted({*escapes, SHORT_ESCAPES.get(char, char), char}, key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, forms))})"


def marked(line: str, pattern: re.Pattern[str]) -> tuple[int, list[tuple[str, bool]]]:
    first, last = match.span() if (match := pattern.search(line)) else (0, 0)
    start = max(0, min(first - LINE_WIDTH // 3, len(line) - LINE_WIDTH))
    stop = max(start + LINE_WIDTH, last)
    pieces = pattern.split(line[start:stop])
    pieces[0] = "…" * (start > 0) + pieces[0]
    pieces[-1] += "…" * (stop < len(line))
    return start + 1, [(piece, at % 2 == 1) for at, piece in enumerate(pieces) if piece]
