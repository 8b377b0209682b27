"""The conversation as the agent sent it. Whatever leaves the prompt stays here."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from django.db.models import Case, Exists, OuterRef, Value, When

from ctxweb.core.history import Entry, History, Outline, outline
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.store import sessions, sql
from ctxweb.store.models import Original, Session
from ctxweb.store.packing import PackedText, stored_form

Line = Original.Line
BATCH = 100_000  # tokens a transaction, so that a huge history never holds the database for long
BATCH_CHARACTERS = 2_000_000  # images have many for their tokens
BETWEEN_BATCHES = 0.002  # seconds, in which another writer gets its turn
# In place of a trail, a reply's rows have the digest of the place that it answers.
ONE_OF_SEVERAL = "-"  # no place, since another of its answers may be the one that comes back
REPLY_ROWS = (
    "SELECT id, trail, content_id FROM store_original WHERE session_id = %s AND line = 'reply'"
)


class Kept(NamedTuple):
    position: int
    trail: str
    role: Role
    part: Part
    outline: Outline


@contextmanager
def keeping(session_id: int, history: History, read: Callable[[int], Message]) -> Iterator[Session]:
    """As `sessions.changing`, once `history` is the session's current line, or the start of it."""
    has_left = False
    while True:
        with sessions.changing(session_id) as session:
            start = shared_length(session, history)
            if start < len(history):
                has_left |= start < session.message_count
                append(session, history, {at: read(at) for at in batch_from(history, start)})
            if len(history) in (start, session.message_count):
                if start < len(history):
                    has_left |= not settle_reply(session, history, start)
                if has_left:
                    drop_what_moved(session)
                yield session
                return
        time.sleep(BETWEEN_BATCHES)


def keep(session: Session, history: History, read: Callable[[int], Message]) -> None:
    if shared_length(session, history) < len(history):
        with keeping(session.pk, history, read):
            pass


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
    parts = (
        Kept(at, history.tallies[at + 1].trail, message.role, part, sizes)
        for at, message in messages.items()
        for part, sizes in zip(message.parts, history.entries[at].parts, strict=True)
    )
    if start < session.message_count:
        left = session.originals.filter(line=Line.CURRENT, position__gte=start)
        left.update(line=line_left_by(history, start))
    insert(session, Line.CURRENT, list(parts))
    session.message_count, session.trail = stop, history.tallies[stop].trail


def line_left_by(history: History, start: int) -> str:
    compacted = any(entry.has(Kind.SUMMARY) for entry in history.entries[start:])
    return Line.EARLIER if compacted else Line.REWOUND


def insert(session: Session, line: str, parts: list[Kept]) -> None:
    texts = {each.outline.digest: each.part for each in parts}
    # In one order, so that two writers of the same texts cannot wait for each other.
    sql.many(
        "INSERT INTO store_content (digest, searchable, text) VALUES (%s, %s, %s)"
        " ON CONFLICT (digest) DO NOTHING",
        [
            (d, part.kind is not Kind.MEDIA, stored_form(part.text))
            for d, part in sorted(texts.items())
        ],
    )
    # If a text has just been swept away, its id is NULL, and the caller tries again.
    sql.many(
        "INSERT INTO store_original (session_id, line, position, trail, role, kind, name, call_id,"
        " characters, tokens, stored_at, content_id)"
        " VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, CURRENT_TIMESTAMP,"
        " (SELECT id FROM store_content WHERE digest = %s))",
        [
            (
                *(session.pk, str(line), position, trail, str(role), str(part.kind), part.name),
                *(part.call_id, sizes.characters, sizes.tokens, sizes.digest),
            )
            for position, trail, role, part, sizes in parts
        ],
    )


def keep_reply(
    session: Session, history: History, said: Sequence[Message], asked_at: datetime
) -> bool:
    """Within `sessions.changing`. False: there is none, or a later request has brought it back."""
    is_overtaken = session.active_at > asked_at and session.message_count > len(history)
    if not said or (is_overtaken and shared_length(session, history) == len(history)):
        return False
    parts = [
        Kept(at, history.settled.digest, message.role, part, outline(part))
        for at, message in enumerate(said, len(history))
        for part in message.parts
    ]
    earlier = sql.rows(REPLY_ROWS, session.pk)
    insert(session, Line.REPLY, parts)
    if earlier and leave_behind(session, [pk for pk, _, _ in earlier], Line.REWOUND):
        session.originals.filter(line=Line.REPLY).update(trail=ONE_OF_SEVERAL)
    return True


def settle_reply(session: Session, history: History, start: int) -> bool:
    """A reply that has come back is held as the agent sent it. False: it has been left behind."""
    if not (rows := sql.rows(REPLY_ROWS, session.pk)):
        return True
    place = rows[0][1]
    depth = next(
        (at for at in range(history.end.depth, -1, -1) if history.chain[at] == place), None
    )
    if depth is None or history.next_step(depth) == len(history):
        leave_behind(session, [pk for pk, _, _ in rows], line_left_by(history, start))
        return False
    sql.row("DELETE FROM store_original WHERE session_id = %s AND line = 'reply'", session.pk)
    sql.many(
        "DELETE FROM store_content WHERE id = %s"
        " AND NOT EXISTS (SELECT 1 FROM store_original WHERE content_id = %s)",
        [(content, content) for _, _, content in rows],
    )
    return True


def leave_behind(session: Session, rows: list[int], line: str) -> int:
    """But for the texts that the session holds elsewhere too. Returns how many are left."""
    left, others = session.originals.filter(pk__in=rows), session.originals.exclude(pk__in=rows)
    left.filter(Exists(others.filter(content=OuterRef("content")))).delete()
    return left.update(line=line)


def last_reply(session_id: int) -> list[Message]:
    """What the model has answered to the session's latest request: its text and its calls."""
    return load(session_id, Line.REPLY)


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
    columns = ("kind", "call_id", "name", "characters", "tokens", "content__digest")
    rows = Original.objects.filter(session_id=session_id, line=line).order_by("pk")
    by_message = groupby(rows.values_list("position", "role", texts, *columns), itemgetter(0, 1))
    for (_, role), group in by_message:
        parts, outlines = [], []
        for _, _, text, kind, *rest in group:
            outlines.append(each := Outline(Kind(kind), *rest))
            parts.append(Part(each.kind, text, each.call_id, each.name, each.tokens))
        yield Message(Role(role), tuple(parts)), Entry(Role(role), tuple(outlines))
