"""Finding a string in what a session said. A query has no syntax, and case does not matter."""

import re
from dataclasses import dataclass

from django.db import connection
from django.db.models import F, OuterRef, Q, QuerySet, Subquery
from django.db.models.expressions import RawSQL

from ctxweb.store.models import Content, Original, Session

MAX_QUERY = 2_000  # characters; the start of a longer query stands for it
MAX_WORDS = 12
MAX_TRIGRAMS = 16
LINE_WIDTH = 300  # a longer line is shown around its first match


def matching(session: Session, query: str) -> QuerySet[Original]:
    """The originals that hold the query as written or, where none does, all of its words."""
    return among(session.originals.all(), query)


def among(originals: QuerySet[Original], query: str) -> QuerySet[Original]:
    phrase = cleaned(query)
    if not phrase:
        return originals.none()
    originals = originals.filter(content__searchable=True).order_by("id")
    exact, words = holding(originals, [phrase]), words_of(phrase)
    return exact if words == [phrase] or exact.exists() else holding(originals, words)


def cleaned(query: str) -> str:
    """Without what a database cannot take: NUL and lone surrogates part words as a space does."""
    return re.sub("[\0\ud800-\udfff]", " ", query).strip()[:MAX_QUERY]


def words_of(phrase: str) -> list[str]:
    """The longest distinct words, longest first."""
    return sorted(dict.fromkeys(phrase.split()), key=len, reverse=True)[:MAX_WORDS]


def holding(originals: QuerySet[Original], terms: list[str]) -> QuerySet[Original]:
    if connection.vendor == "postgresql":
        return holding_on_postgresql(originals, terms)
    if trigrams := trigram_query(terms):
        candidates = "SELECT rowid FROM store_search WHERE store_search MATCH %s"
        originals = originals.filter(content_id__in=RawSQL(candidates, [trigrams]))
    for term in terms:
        # LIKE is much the faster, but knows the case of ASCII letters only.
        if any(not char.isascii() and char.swapcase() != char for char in term):
            originals = originals.filter(content__text__iregex=re.escape(term))
        else:
            originals = originals.filter(content__text__icontains=term)
    return originals


def holding_on_postgresql(originals: QuerySet[Original], terms: list[str]) -> QuerySet[Original]:
    # Where the index cannot help, a join would read every session's texts; a subquery does not.
    indexed = any(re.search(r"[^\W_]{3}", term) for term in terms)
    own_text = Subquery(Content.objects.filter(pk=OuterRef("content")).values("text"))
    texts = originals.alias(text=F("content__text") if indexed else own_text)
    return texts.filter(*(Q(text__iregex=re.escape(term)) for term in terms))


def trigram_query(terms: list[str]) -> str:
    """An FTS5 query that every text holding the terms satisfies; empty for very short terms."""
    trigrams = [term[at : at + 3] for term in terms for at in range(len(term) - 2)]
    spread = trigrams[:: len(trigrams) // MAX_TRIGRAMS + 1]
    return " ".join('"' + trigram.replace('"', '""') + '"' for trigram in spread)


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
    return re.compile(f"({'|'.join(map(re.escape, terms))})", re.IGNORECASE)


def marked(line: str, pattern: re.Pattern[str]) -> tuple[int, list[tuple[str, bool]]]:
    first, last = match.span() if (match := pattern.search(line)) else (0, 0)
    start = max(0, min(first - LINE_WIDTH // 3, len(line) - LINE_WIDTH))
    stop = max(start + LINE_WIDTH, last)
    pieces = pattern.split(line[start:stop])
    pieces[0] = "…" * (start > 0) + pieces[0]
    pieces[-1] += "…" * (stop < len(line))
    return start + 1, [(piece, at % 2 == 1) for at, piece in enumerate(pieces) if piece]
