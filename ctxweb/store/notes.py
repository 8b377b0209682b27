"""The notes that a user pins on a session's page."""

from django.db import connection

from ctxweb.store.models import Note, Session


def of(session_id: int) -> list[str]:
    """Without the ORM, because each step under a checkpoint asks."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT text FROM store_note WHERE session_id = %s ORDER BY id", [session_id]
        )
        return [text for (text,) in cursor.fetchall()]


def inherit(fork: Session, origin_id: int) -> None:
    """A copy, so that each of the two can unpin a note, or be deleted, without the other."""
    own = fork.notes.values_list("text", flat=True)
    for note in Note.objects.filter(session=origin_id).exclude(text__in=own).order_by("pk"):
        fork.notes.create(text=note.text, created_at=note.created_at)
