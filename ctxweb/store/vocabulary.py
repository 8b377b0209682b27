"""Each session's distinct words, by which a search skips it, and its secrets, which a hit hides.

It only saves time: a session whose vocabulary is missing or behind is read. So it is written off
the path of a request, never makes a result stale, and goes with its session.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from django.db import IntegrityError
from django.db.models import Max, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import Exact
from django.utils import timezone

from ctxweb.core.messages import Kind, Message
from ctxweb.core.secrets import Secrets
from ctxweb.store import originals, search
from ctxweb.store.models import Original, Session, Vocabulary

PROSE = (Kind.TYPED, Kind.SAID)
# Beyond the alphabets, each character is a word: Chinese has no spaces.
WORD = re.compile("[0-9a-z_\u00c0-\u052f]+|[\u0530-\ud7ff]")
ESCAPE = re.compile(r"\\u([0-9a-f]{4})", re.IGNORECASE)
AT_REST, LOOKED_AT = timedelta(minutes=2), timedelta(days=1)
LARGEST_SHARE, SMALL = 0.3, 20_000  # of the text, or characters; hashes and base64 take more
MOST_PIECES = 24


def newest_original(session: str) -> Subquery:
    own = Original.objects.filter(session=OuterRef(session)).values("session")
    return Subquery(own.annotate(newest=Max("pk")).values("newest"))


def current() -> QuerySet[Vocabulary]:
    return Vocabulary.objects.filter(newest__gte=newest_original("session"))


def ruled_out(sessions: list[int], prose: bool, query: str) -> set[int]:
    pieces = WORD.findall(" ".join(search.words_of(query)).casefold())[:MOST_PIECES]
    lacks = [Exact(StrIndex("prose" if prose else "rest", Value(each)), 0) for each in pieces]
    rows = current().filter(Q(*lacks, _connector=Q.OR), session__in=search.listed(sessions))
    return set(rows.values_list("session", flat=True)) if pieces else set()


def secrets_of(session_id: int) -> Secrets:
    known = current().filter(session=session_id).values_list("secrets", flat=True).first()
    return Secrets.of(messages_of(session_id)) if known is None else Secrets(known)


def due() -> list[int]:
    now = timezone.now()
    resting = Session.objects.filter(
        Q(vocabulary=None) | Q(active_at__gt=now - LOOKED_AT), active_at__lt=now - AT_REST
    )
    rows = resting.values_list("pk", "vocabulary__newest", newest_original("pk"))
    return [pk for pk, known, newest in rows.order_by("-active_at") if known != newest]


def write(session_id: int) -> None:
    own = Original.objects.filter(session=session_id)
    newest, messages = own.aggregate(pk=Max("pk", default=0))["pk"], messages_of(session_id)
    parts = [part for message in messages for part in message.parts]
    with suppress(IntegrityError):  # the session was deleted meanwhile, or another node was first
        Vocabulary(
            session_id=session_id,
            newest=newest,
            secrets=sorted(Secrets.of(messages).values),
            prose=words_in(part.text for part in parts if part.kind in PROSE),
            rest=words_in(part.text for part in parts if part.kind not in PROSE),
        ).save()


def messages_of(session_id: int) -> list[Message]:
    return [message for line in Original.Line for message in originals.load(session_id, line)]


def words_in(texts: Iterable[str]) -> str | None:
    """None where they would take too much room."""
    runs: set[str] = set()
    characters = 0
    for text in texts:
        characters += len(text)
        runs.update(text.split())
    spelled = " ".join(runs)
    meant = ESCAPE.sub(lambda found: chr(int(found[1], 16)), spelled)
    words = {word for each in {spelled, meant} for word in WORD.findall(each.casefold())}
    listed = " ".join(sorted(words))
    return listed if len(listed) <= max(LARGEST_SHARE * characters, SMALL) else None
