"""This process's copies of what the database holds.

They spare each step the reading of what has not changed, and they are what the gateway goes on
with while the database cannot be read.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from django.db import Error, connection

from ctxweb.core.edits import Checkpoint, Edit, EditKind, InForce, along, in_force
from ctxweb.core.gate import Gate
from ctxweb.core.history import History
from ctxweb.core.meter import Meter
from ctxweb.service.breaker import Breaker
from ctxweb.service.cache import MEGABYTE, Cache
from ctxweb.store import edits, notices, settings, sql, windows
from ctxweb.store.models import Session

MOST_BYTES = 96 * MEGABYTE
REMEMBERED_SECONDS = 12 * 3_600
BYTES_AN_EDIT, BYTES_A_SESSION = 500, 2_000
MOST_CHECKPOINTS = 3  # of one session


@dataclass(frozen=True)
class Remembered:
    """A session's edits with their checkpoints, so that neither is ever held without the other."""

    key: Hashable = None
    public_id: str = "ID"
    edit_count: int = -1
    edits: list[Edit] = field(default_factory=list)
    checkpoints: dict[int, Checkpoint] = field(default_factory=dict)
    meter: Meter = field(default_factory=Meter)
    gate: Gate | None = None

    def in_force(self, history: History) -> InForce:
        """With no query: a checkpoint that is not held gives way to the latest that is."""
        held = [
            edit
            for edit in self.edits
            if edit.kind is not EditKind.CHECKPOINT or edit.checkpoint_id in self.checkpoints
        ]
        return in_force(history, held, lambda edit: self.checkpoints[edit.checkpoint_id or 0])


class Memory:
    def __init__(self) -> None:
        self._known: tuple[object, windows.Windows] | None = None
        self._reading = Breaker()
        self._sessions: Cache[int, Remembered] = Cache(MOST_BYTES, REMEMBERED_SECONDS)

    def known(self) -> windows.Windows:
        """The settings and the windows, as they are now."""
        try:
            with self._reading.guarding():
                revisions = sql.row("SELECT revision, models_revision FROM store_settingsdocument")
            if self._known is None or self._known[0] != revisions:
                self._known = revisions, windows.load(settings.load().settings)
        except Error as error:
            connection.close()
            if self._known is None:
                raise
            notices.failure("read its settings, and goes on with the last that it read", error)
        return self._known[1]

    def of(
        self, session: Session, key: Hashable, history: History, gate: Gate | None
    ) -> Remembered:
        """Brought up to date, with the session's checkpoint and the one along this history."""
        held = self._sessions.get(session.pk)
        if held is None or held.public_id != session.public_id:
            held = Remembered()
        stored = held.edits if held.edit_count == session.edit_count else edits.load(session)
        passed = [edit.checkpoint_id for edit in along(history, stored) if edit.checkpoint_id]
        checkpoints = dict(held.checkpoints)
        for pk in filter(None, [session.checkpoint_id, *passed[-1:]]):
            checkpoints[pk] = checkpoints.pop(pk) if pk in checkpoints else edits.checkpoint(pk)
        latest = dict(list(checkpoints.items())[-MOST_CHECKPOINTS:])
        now = Remembered(key, session.public_id, session.edit_count, stored, latest, session.meter)
        texts = sum(len(each.text) + len(each.summary) for each in latest.values())
        size = texts + BYTES_AN_EDIT * len(stored) + BYTES_A_SESSION
        self._sessions.put(session.pk, now := replace(now, gate=gate), size)
        return now

    def last(self, key: Hashable, history: History) -> Remembered:
        """Of the sessions that a request may belong to, the one that it follows furthest."""
        candidates = [each for _, each in self._sessions.items() if each.key == key]
        return max(
            candidates, key=lambda each: each.in_force(history).last_pin, default=Remembered()
        )
