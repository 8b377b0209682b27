"""What recall says. A model reads it: each answer is bounded, and tells how to get the rest."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from django.db.models import QuerySet

from ctxweb.core import prune
from ctxweb.core.messages import Kind
from ctxweb.store import retention, search
from ctxweb.store.models import Compaction, Original, Session

MAX_ANSWER = 7_500  # characters; an answer of this size is not itself pruned
SHOWN_WHOLE = 1_200  # characters
SIGNATURE = "[ctxweb recall]"
COMMAND = "ctxweb recall --session"
KINDS = {
    Kind.TYPED: "user message",
    Kind.STANDING: "instructions",
    Kind.EVENT: "notice",
    Kind.SUMMARY: "summary",
    Kind.SAID: "assistant message",
    Kind.THINKING: "reasoning",
    Kind.CALL: "tool call",
    Kind.RESULT: "tool result",
}


class Refused(Exception):
    """The request cannot be answered; the message says what to ask for instead."""


@dataclass(frozen=True)
class Recall:
    """The history of one session and of its subagents, which share its tools."""

    session: Session
    option: Callable[[str, object], str]  # how the caller spells an option and its value

    def originals(self) -> QuerySet[Original]:
        return Original.objects.filter(session__in=retention.family(self.session))

    def by_handle(self, handle: str) -> Original | None:
        given = re.fullmatch(rf"\W*(?:handle\W+)?([0-9a-f]{{{prune.HANDLE}}})\W*", handle.lower())
        if not given:
            return None
        return self.originals().filter(content__digest__startswith=given[1]).order_by("pk").first()

    def require(self, handle: str) -> Original:
        original = self.by_handle(handle)
        if original is None:
            raise Refused(
                f"this session has no text with that handle; a handle is {prune.HANDLE} "
                "hexadecimal digits, from a pruning marker or a search"
            )
        return original

    def search(self, query: str, skip: int = 0) -> str:
        if not search.cleaned(query):
            raise Refused("the query is empty")
        originals = self.originals()
        as_written, by_words = search.among(originals, query)
        found = self.ranked(
            without_echoes(as_written) or without_echoes(by_words) or as_written or by_words
        )
        if not found:
            return f"{SIGNATURE} Nothing matches. Try fewer words, a path or an identifier."
        if not 0 <= skip < len(found):
            raise Refused(f"skip must be from 0 to {len(found) - 1}")
        hits: list[str] = []
        for pk in found[skip:]:
            hit = self.hit(originals.select_related("content", "session").get(pk=pk), query)
            if hits and sum(map(len, hits)) + len(hit) > MAX_ANSWER:
                break
            hits.append(hit)
        last = skip + len(hits)
        heading = f"{SIGNATURE} Texts {skip + 1}-{last} of {len(found)} that match."
        ending = f"To read around a line, ask for its handle with {self.option('lines', 'A-B')}."
        if any(", its result is " in hit for hit in hits):
            ending += " To see what a call returned, ask for the handle of its result."
        if last < len(found):
            ending += f" For the next texts, search again with {self.option('skip', last)}."
        return "\n\n".join([heading, *hits, ending])

    def ranked(self, matches: Iterable[Original]) -> list[int]:
        """One id a text. The session's own come first: what left the prompt, then the newest."""
        checkpoint = self.session.checkpoint or Compaction()

        def rank(original: Original) -> tuple[bool, bool, bool, int]:
            pruned = original.characters > checkpoint.prune_limit
            whole_from = max(checkpoint.folded, checkpoint.pruned if pruned else 0)
            in_prompt = original.line == Original.Line.CURRENT and original.position >= whole_from
            rewound = original.line == Original.Line.REWOUND
            return original.session_id != self.session.pk, rewound, in_prompt, -original.pk

        best: dict[int, int] = {}
        for original in sorted(matches, key=rank):
            best.setdefault(original.content_id, original.pk)
        return list(best.values())

    def hit(self, original: Original, query: str) -> str:
        text = text_of(original, query)
        if len(text) <= SHOWN_WHOLE:
            rows = [f"{at}: {line}" for at, line in enumerate(search.lines_of(text), 1)]
            return "\n".join([self.heading(original), *rows])
        excerpt = search.excerpt(text, query, limit=3)
        rows = list(map(row_of, excerpt.lines))
        if excerpt.more:
            within = self.option("within", handle_of(original))
            rows.append(f"({excerpt.more} more lines match: search again with {within})")
        return "\n".join([self.heading(original), *rows])

    def search_within(self, handle: str, query: str, skip: int = 0) -> str:
        """Every line of one text that matches, without context."""
        original = self.require(handle)
        text = text_of(original, query)
        lines = search.excerpt(text, query, context=0, limit=len(text)).lines
        if not lines:
            return f"{SIGNATURE} No line of that text matches."
        if not 0 <= skip < len(lines):
            raise Refused(f"skip must be from 0 to {len(lines) - 1}")
        rows = fitting([row_of(line).removeprefix("--\n") for line in lines[skip:]])
        if (last := skip + len(rows)) < len(lines):
            rows.append(
                f"({len(lines) - last} more: search again with {self.option('skip', last)})"
            )
        return "\n".join([f"{SIGNATURE} {self.heading(original)}", *rows])

    def read(self, handle: str, wanted: str = "", column: int = 1) -> str:
        original = self.require(handle)
        lines = search.lines_of(text_of(original))
        first, last = line_range(wanted, len(lines))
        if not 1 <= column <= max(1, len(lines[first - 1])):
            raise Refused(f"line {first} has {len(lines[first - 1])} characters")
        opening = lines[first - 1][column - 1 :]
        rest = enumerate(lines[first:last], first + 1)
        rows = fitting(
            [f"{first}: {opening[:MAX_ANSWER]}", *(f"{at}: {line}" for at, line in rest)]
        )
        go_on = self.option("lines", f"{first + len(rows)}-{last}")
        if len(opening) > MAX_ANSWER:
            go_on = self.option("lines", f"{first}-{last}")
            rows.append(f"(The line goes on: {go_on} {self.option('column', column + MAX_ANSWER)})")
        elif first + len(rows) <= last:
            rows.append(f"(To go on: {go_on})")
        return "\n".join([f"{SIGNATURE} {self.heading(original)}", *rows])

    def heading(self, original: Original) -> str:
        count = len(search.lines_of(text_of(original)))
        facts = [
            f"{KINDS.get(Kind(original.kind), original.kind)} {original.name[:80]}".strip(),
            f"message {original.position + 1}",
            f"{count} line{'s' * (count != 1)}",
        ]
        if original.line == Original.Line.EARLIER:
            facts.append("from before the agent's own compaction")
        if original.line == Original.Line.REPLACED:
            facts.append("cleared by the agent since")
        if original.line == Original.Line.REWOUND:
            facts.append("on a branch that was abandoned")
        if original.session_id != self.session.pk:
            facts.append(f"in subagent {original.session.public_id}")
        if other := counterpart(original):
            what = "its result" if other.kind == Kind.RESULT else "its call"
            facts.append(f"{what} is handle {handle_of(other)}")
        return f"handle {handle_of(original)}: {', '.join(facts)}"


def counterpart(original: Original) -> Original | None:
    """A call's result, or a result's call. A path is in the one, and the file in the other."""
    if not original.call_id or original.kind not in (Kind.CALL, Kind.RESULT):
        return None
    # Some providers number their calls afresh in each step, so it is the nearest with that id.
    same = Original.objects.filter(session=original.session_id, call_id=original.call_id)
    if original.kind == Kind.CALL:
        return same.filter(kind=Kind.RESULT, pk__gt=original.pk).order_by("pk").first()
    return same.filter(kind=Kind.CALL, pk__lt=original.pk).order_by("-pk").first()


def without_echoes(matches: QuerySet[Original]) -> list[Original]:
    """An earlier recall repeats both the query and what it found."""
    rows = matches.values_list("pk", "kind", "name", "content__text").iterator(search.TEXTS_AT_ONCE)
    echoes = {
        pk
        for pk, kind, name, text in rows
        if (kind == Kind.RESULT and SIGNATURE in text)
        or (kind == Kind.CALL and (name.endswith("recall_search") or COMMAND in text))
    }
    return [original for original in matches if original.pk not in echoes]


def text_of(original: Original, query: str = "") -> str:
    return search.as_it_reads(original.kind, original.content.text, query)


def handle_of(original: Original) -> str:
    return original.content.digest[: prune.HANDLE]


def row_of(line: search.Line) -> str:
    """As grep writes it: a colon marks a match, a hyphen its context, two hyphens a gap."""
    column = f" (from column {line.column})" if line.column > 1 else ""
    return (
        "--\n" * line.after_gap + f"{line.number}{column}{':' if line.matches else '-'} {line.text}"
    )


def fitting(rows: list[str]) -> list[str]:
    """The first row, and as many after it as fit an answer."""
    size = 0
    for count, row in enumerate(rows):
        size += len(row) + 1
        if count and size > MAX_ANSWER:
            return rows[:count]
    return rows


def line_range(wanted: str, count: int) -> tuple[int, int]:
    given = re.fullmatch(r"\s*(\d{1,12})?\s*(?:([-–:,]|\.\.)\s*(\d{1,12})?)?\s*", wanted)
    if not given:
        raise Refused("lines must be a range such as 120-180, or one line's number")
    first = max(1, int(given[1] or 1))
    last = first if given[1] and not given[2] else int(given[3] or count)
    if first > min(last, count):
        raise Refused(f"that range holds no line; the text has lines 1-{count}")
    return first, min(last, count)
