"""The conversation as the agent sent it. Whatever leaves the prompt stays here."""

from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter

from django.db import IntegrityError
from django.db.models import Case, Value, When

from ctxweb.core.history import Entry, History, Outline
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.store import sessions
from ctxweb.store.models import Content, Original, Session
from ctxweb.store.packing import PackedText

Line = Original.Line
BATCH = 100_000  # tokens a transaction, so that a huge history never holds the database for long
BATCH_CHARACTERS = 2_000_000  # images have many for their tokens


def keep(session: Session, history: History, read: Callable[[int], Message]) -> bool:
    """Makes `history` the session's current line. False: it is only the start of that line."""
    rewinds = False
    while True:
        trail = session.trail  # another thread may be keeping the same instance
        start = shared_length(session, history)
        if start == len(history):
            return start == session.message_count
        messages = {at: read(at) for at in batch_from(history, start)}
        with sessions.changing(session.pk) as stored:
            if stored.trail == trail:
                rewinds |= start < stored.message_count
                append(stored, history, messages)
                if rewinds and stored.message_count == len(history):
                    drop_what_moved(stored)
        session.message_count, session.trail = stored.message_count, stored.trail


def shared_length(session: Session, history: History) -> int:
    count = session.message_count
    if count <= len(history) and history.tallies[count].trail == session.trail:
        return count
    rows = session.originals.filter(line=Line.CURRENT, position__lt=len(history))
    backwards = rows.order_by("-position").values_list("position", "trail")
    for candidates in (backwards[:32], backwards[32:]):  # mostly, only the end has changed
        for position, trail in candidates:
            if history.tallies[position + 1].trail == trail:
                return position + 1
    return 0


def batch_from(history: History, start: int) -> Iterator[int]:
    characters = 0
    for at in range(start, len(history)):
        yield at
        characters += sum(part.characters for part in history.entries[at].parts)
        if characters > BATCH_CHARACTERS or history.tokens_between(start, at + 1) > BATCH:
            return


def append(session: Session, history: History, messages: dict[int, Message]) -> None:
    start, stop = min(messages), max(messages) + 1
    if start < session.message_count:
        compacted = any(entry.has(Kind.SUMMARY) for entry in history.entries[start:])
        left = session.originals.filter(line=Line.CURRENT, position__gte=start)
        left.update(line=Line.EARLIER if compacted else Line.REWOUND)

    parts = [
        (at, part, outline)
        for at, message in messages.items()
        for part, outline in zip(message.parts, history.entries[at].parts, strict=True)
    ]
    contents = {
        outline.digest: Content(
            digest=outline.digest, text=part.text, searchable=part.kind is not Kind.MEDIA
        )
        for _, part, outline in parts
    }
    # In one order, so that two writers of the same texts cannot wait for each other.
    Content.objects.bulk_create(map(contents.__getitem__, sorted(contents)), ignore_conflicts=True)
    ids = dict(Content.objects.filter(digest__in=contents).values_list("digest", "pk"))
    if len(ids) < len(contents):
        raise IntegrityError("a text was deleted while it was being stored")
    Original.objects.bulk_create(
        Original(
            session=session,
            position=at,
            trail=history.tallies[at + 1].trail,
            role=messages[at].role,
            kind=part.kind,
            name=part.name,
            call_id=part.call_id,
            characters=outline.characters,
            tokens=outline.tokens,
            content_id=ids[outline.digest],
        )
        for at, part, outline in parts
    )
    session.message_count, session.trail = stop, history.tallies[stop].trail


def drop_what_moved(session: Session) -> None:
    """What is in the current line again was not left behind, nor was a cleared result."""
    current = session.originals.filter(line=Line.CURRENT).values("content_id")
    session.originals.filter(line=Line.REWOUND, content_id__in=current).delete()
    results = session.originals.filter(kind=Kind.RESULT).exclude(call_id="")
    answered = results.filter(line=Line.CURRENT).values("call_id")
    results.filter(line=Line.REWOUND, call_id__in=answered).update(line=Line.REPLACED)


def load(session_id: int, line: str = Line.CURRENT) -> list[Message]:
    return [message for message, _ in load_with_entries(session_id, line)]


def load_with_entries(session_id: int, line: str = Line.CURRENT) -> Iterator[tuple[Message, Entry]]:
    """Images and files come without their data, which no summary or checkpoint reads."""
    no_media = When(kind=Kind.MEDIA, then=Value(""))
    texts = Case(no_media, default="content__text", output_field=PackedText())
    outline = ("kind", "call_id", "name", "characters", "tokens", "content__digest")
    rows = Original.objects.filter(session_id=session_id, line=line).order_by("pk")
    by_message = groupby(rows.values_list("position", "role", texts, *outline), itemgetter(0, 1))
    for (_, role), group in by_message:
        parts, outlines = [], []
        for _, _, text, kind, *rest in group:
            outlines.append(each := Outline(Kind(kind), *rest))
            parts.append(Part(each.kind, text, each.call_id, each.name, each.tokens))
        yield Message(Role(role), tuple(parts)), Entry(Role(role), tuple(outlines))
