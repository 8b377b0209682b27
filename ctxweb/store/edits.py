"""A session's edits. They are only ever added to."""

from collections import defaultdict

from ctxweb.core.edits import Checkpoint, Edit, EditKind, InForce
from ctxweb.core.edits import in_force as edits_in_force
from ctxweb.core.errors import Stale
from ctxweb.core.history import History, Place
from ctxweb.store import models, sql

PLACES_A_QUERY = 900
SENT_LENGTH = 8 * 32  # characters: eight digests


class Outdated(Stale):
    """Another process pinned an edit first, so the decision must be taken again."""


def as_edit(row: models.Edit) -> Edit:
    return Edit(EditKind(row.kind), Place(row.depth, row.digest), row.details, row.compaction_id)


def load(session: models.Session) -> list[Edit]:
    return [as_edit(row) for row in session.edits.order_by("pk")] if session.edit_count else []


def checkpoint(compaction_id: int) -> Checkpoint:
    return models.Compaction.objects.get(pk=compaction_id).as_checkpoint()


def in_force(history: History, stored: list[Edit]) -> InForce:
    return edits_in_force(history, stored, lambda edit: checkpoint(edit.checkpoint_id or 0))


def add(session: models.Session, *edits: Edit) -> None:
    """Within `sessions.changing`."""
    models.Edit.objects.bulk_create(
        models.Edit(
            session=session,
            kind=edit.kind,
            depth=edit.pin.depth,
            digest=edit.pin.digest,
            compaction_id=edit.checkpoint_id,
            details=edit.details,
        )
        for edit in edits
    )
    session.edit_count += len(edits)


def of_origin(workspace: str, history: History) -> list[Edit]:
    return [as_edit(row) for row in rows_of_origin(workspace, history)]


def rows_of_origin(workspace: str, history: History) -> list[models.Edit]:
    """What a fork inherits: the edits, along its history, of the session that shares most of it."""
    by_session: dict[int, list[models.Edit]] = defaultdict(list)
    for start in range(1, len(history.chain), PLACES_A_QUERY):
        places = history.chain[start : start + PLACES_A_QUERY]
        pinned = f"SELECT 1 FROM store_edit WHERE digest IN ({', '.join(['%s'] * len(places))})"
        if not sql.row(f"{pinned} LIMIT 1", *places):  # as for most of a long history
            continue
        for row in models.Edit.objects.filter(digest__in=places, session__workspace=workspace):
            by_session[row.session_id].append(row)
    closest = max(
        by_session.values(), key=lambda rows: max((row.depth, row.pk) for row in rows), default=[]
    )
    return sorted(closest, key=lambda row: row.pk)


def mark_sent(session_id: int, edit_count: int, place: Place) -> None:
    """So that no process pins an edit here that the first try of this request did not get."""
    mark = f"UPDATE store_session SET sent = substr(%s || sent, 1, {SENT_LENGTH})"
    if not sql.update(
        f"{mark} WHERE id = %s AND edit_count = %s", place.digest, session_id, edit_count
    ):
        raise Outdated


def was_served(session: models.Session, place: Place) -> bool:
    if place.digest and place.digest in session.sent:
        return True
    here = "WHERE digest = %s AND session_id = %s"
    query = f"SELECT 1 FROM store_step {here} UNION ALL SELECT 1 FROM store_edit {here}"
    return bool(sql.row(query, place.digest, session.pk, place.digest, session.pk))
