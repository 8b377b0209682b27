"""Searching many sessions at once. Hits come one by one, so that a first page reads little."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

from django.db.models import F, Q, QuerySet

from ctxweb.core.messages import Kind
from ctxweb.store import search, vocabulary
from ctxweb.store.models import Original, Session
from ctxweb.store.search import Match, Matcher

SIGNATURE = "[ctxweb recall]"
TEXTS_A_QUERY = 2_000


@dataclass(frozen=True)
class Hit:
    original: Original
    text: str  # as it reads, with its secrets masked
    query: str

    @property
    def excerpt(self) -> search.Excerpt:
        return search.excerpt(self.text, self.query, context=1, limit=2)


def hits(sessions: QuerySet[Session], query: str) -> Iterator[Hit]:
    """The person's words and the model's, then all the rest; the newest first, each text once."""
    query, ids = search.cleaned(query), list(sessions.values_list("pk", flat=True))
    matcher, secrets_of, seen = Matcher(query), cache(vocabulary.secrets_of), set()
    for prose in (True, False) if query else ():
        for pk in matching(set(ids) - vocabulary.ruled_out(ids, prose, query), prose, matcher):
            original = Original.objects.select_related("content", "session").filter(pk=pk).first()
            if not original or original.content_id in seen:
                continue
            text = search.as_it_reads(original.kind, original.content.text, query)
            text = secrets_of(original.session_id).mask(text)
            # It must match when masked, or a hit would confirm a guess at a secret.
            if matcher.match(text) and not is_echo(original.kind, original.name, text):
                seen.add(original.content_id)
                yield Hit(original, text, query)


def matching(sessions: set[int], prose: bool, matcher: Matcher) -> Iterator[int]:
    """A long output holds most words somewhere, so there the query as written comes first."""
    is_prose = Q(kind__in=vocabulary.PROSE)
    # The sum keeps the database off its index by session, after which it would sort every text.
    originals = Original.objects.alias(of=F("session") + 0).filter(
        is_prose if prose else ~is_prose, of__in=search.listed(sessions), content__searchable=True
    )
    newest_first = originals.order_by("-pk").values_list("pk", "content", "content__text")
    rest, seen, later = newest_first, set(), []
    while sessions and (rows := list(rest[:TEXTS_A_QUERY])):
        for pk, content, text in rows:
            if content not in seen and (match := matcher.match(text)):
                seen.add(content)
                if prose or match is Match.AS_WRITTEN:
                    yield pk
                else:
                    later.append(pk)
        rest = newest_first.filter(pk__lt=rows[-1][0])
    yield from later


def page(sessions: QuerySet[Session], query: str, skip: int, size: int) -> tuple[list[Hit], bool]:
    """And whether more follow. They are not counted, which would mean reading everything."""
    found = list(islice(hits(sessions, query), skip, skip + size + 1))
    return found[:size], len(found) > size


def is_echo(kind: str, name: str, text: str) -> bool:
    """An earlier recall repeats both the query and what it found."""
    if kind == Kind.CALL:
        return name.endswith("recall_search") or "ctxweb recall " in text
    return kind == Kind.RESULT and SIGNATURE in text
