"""What recall says. A model reads it: each answer is bounded, and tells how to get the rest."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice

from django.db.models import Q, QuerySet

from ctxweb import agents
from ctxweb.core import prune
from ctxweb.core.errors import Refused
from ctxweb.core.messages import Kind
from ctxweb.core.secrets import Secrets
from ctxweb.recall.project import SIGNATURE, hits, is_echo
from ctxweb.store import retention, search, sessions, vocabulary
from ctxweb.store.models import Compaction, Content, Original, Session

MAX_ANSWER = 7_500  # characters; an answer of this size is not itself pruned
SHOWN_WHOLE = 1_200  # characters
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


@dataclass(frozen=True)
class Recall:
    option: Callable[[str, object], str]  # how the caller spells an option and its value
    session: Session | None  # with its subagents, which share its tools
    project: QuerySet[Session]  # the further sessions that the caller may read
    is_own: bool = True  # the session is the caller's, so nothing in it is masked

    @cached_property
    def family(self) -> list[int]:
        return retention.family(self.session) if self.session else []

    def originals(self) -> QuerySet[Original]:
        """With those of the sessions that were handed over to it, and of their subagents."""
        reached = Q(session__in=self.family)
        for source in sessions.lineage(self.session)[1:] if self.session and self.is_own else ():
            reached |= Q(session__in=retention.family(source), session__provider=source.provider)
        return Original.objects.filter(reached)

    def by_handle(self, handle: str) -> Original | None:
        given = re.fullmatch(rf"\W*(?:handle\W+)?([0-9a-f]{{{prune.HANDLE}}})\W*", handle.lower())
        if not given:
            return None
        texts = Content.objects.filter(digest__range=(given[1], f"{given[1]}g"))
        named = Q(content__in=list(texts.values_list("pk", flat=True)))
        in_project = Original.objects.filter(named, session__in=self.project)
        return self.originals().filter(named).first() or in_project.last()

    def require(self, handle: str) -> Original:
        original = self.by_handle(handle)
        if original is None:
            raise Refused(
                f"this session has no text with that handle; a handle is {prune.HANDLE} "
                "hexadecimal digits, from a pruning marker or a search"
            )
        return original

    @cached_property
    def secrets_of(self) -> Callable[[int], Secrets]:
        return cache(vocabulary.secrets_of)

    def whole(self, original: Original) -> str:
        return self.masked(original.session_id, original.content.text)

    def text_of(self, original: Original, query: str = "") -> str:
        return self.masked(
            original.session_id, search.as_it_reads(original.kind, original.content.text, query)
        )

    def masked(self, session_id: int, text: str) -> str:
        is_own = self.is_own and session_id in self.family
        return text if is_own else self.secrets_of(session_id).mask(text)

    def search(self, query: str, skip: int = 0) -> str:
        originals = self.originals()
        as_written, by_words = search.among(originals, required(query))
        found = self.ranked(self.genuine(as_written, query) or self.genuine(by_words, query))
        if not found and next(hits(self.project, query), None):
            wider = self.option("scope", "project")
            return f"{SIGNATURE} Nothing matches here, but the project has hits: use {wider}."
        echoes = (as_written or by_words).filter(kind=Kind.RESULT, session__in=self.family)
        found = found or self.ranked(echoes if self.is_own else ())
        if found and not 0 <= skip < len(found):
            raise Refused(f"skip must be from 0 to {len(found) - 1}")
        rows = originals.select_related("content", "session")
        texts = (self.hit(rows.get(pk=pk), query) for pk in found[skip:])
        return self.page(texts, skip, f" of {len(found)}")

    def genuine(self, matches: QuerySet[Original], query: str) -> list[Original]:
        """No earlier recall, and no text that only a masked secret makes a match."""
        matcher = search.Matcher(search.cleaned(query))
        rows = matches.values_list("pk", "session", "kind", "name", "content__text")
        kept = {
            pk
            for pk, session_id, kind, name, text in rows.iterator(search.TEXTS_AT_ONCE)
            if not is_echo(kind, name, text) and matcher.match(self.masked(session_id, text))
        }
        return [original for original in matches if original.pk in kept]

    def search_project(self, query: str, skip: int = 0) -> str:
        found = islice(hits(self.project, required(query)), max(skip, 0), None)
        return self.page((self.hit(each.original, query) for each in found), max(skip, 0))

    def page(self, texts: Iterable[str], skip: int, total: str = "") -> str:
        shown: list[str] = []
        ending = f"To read around a line, ask for its handle with {self.option('lines', 'A-B')}."
        for text in texts:
            if shown and sum(map(len, shown)) + len(text) > MAX_ANSWER:
                next_page = self.option("skip", skip + len(shown))
                ending += f" For the next texts, search again with {next_page}."
                break
            shown.append(text)
        if not shown:
            return f"{SIGNATURE} Nothing matches. Try fewer words, a path or an identifier."
        if any(", its result is " in text for text in shown):
            ending += " To see what a call returned, ask for the handle of its result."
        heading = f"{SIGNATURE} Texts {skip + 1}-{skip + len(shown)}{total} that match."
        return "\n\n".join([heading, *shown, ending])

    def ranked(self, matches: Iterable[Original]) -> list[int]:
        """One id a text. The session's own come first: what left the prompt, then the newest."""
        checkpoint = (self.session and self.session.checkpoint) or Compaction()

        def rank(original: Original) -> tuple[bool, bool, bool, int]:
            pruned = original.characters > checkpoint.prune_limit
            whole_from = max(checkpoint.folded, checkpoint.pruned if pruned else 0)
            in_prompt = original.line == Original.Line.CURRENT and original.position >= whole_from
            rewound = original.line == Original.Line.REWOUND
            return original.session_id != self.family[0], rewound, in_prompt, -original.pk

        best: dict[int, int] = {}
        for original in sorted(matches, key=rank):
            best.setdefault(original.content_id, original.pk)
        return list(best.values())

    def hit(self, original: Original, query: str) -> str:
        text = self.text_of(original, query)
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
        text = self.text_of(original, query)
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
        lines = search.lines_of(self.text_of(original))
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
        count = len(search.lines_of(self.text_of(original)))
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
        if (session := original.session).pk not in self.family:
            agent = agents.named(session.agent).label
            facts.append(f"{original.at:%Y-%m-%d %H:%M} UTC, {agent}, session {session.public_id}")
        elif session != self.session:
            facts.append(f"in subagent {session.public_id}")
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


def required(query: str) -> str:
    if not search.cleaned(query):
        raise Refused("the query is empty")
    return query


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
