"""This process's copies of what the database holds.

They spare each step the reading of what has not changed, and they are what the gateway goes on
with while the database cannot be read.
"""

import threading
from collections.abc import Hashable

from cachetools import LRUCache
from django.db import Error, connection

from ctxweb.core.edits import Checkpoint, Edit, InForce, along
from ctxweb.core.history import History
from ctxweb.store import edits, notices, settings, sql, windows
from ctxweb.store.models import Compaction, Session

CHECKPOINT_CHARACTERS = 4 * 2**20


class Memory:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: tuple[object, windows.Windows] | None = None
        self._edits: LRUCache[Hashable, tuple[tuple[int, int], list[Edit]]] = LRUCache(1_000)
        self._checkpoints: LRUCache[int, Checkpoint] = LRUCache(
            CHECKPOINT_CHARACTERS, lambda each: min(len(each.text) + 100, CHECKPOINT_CHARACTERS)
        )

    def known(self) -> windows.Windows:
        """The settings and the windows, as they are now."""
        try:
            revisions = sql.row("SELECT revision, models_revision FROM store_settingsdocument")
            if self._known is None or self._known[0] != revisions:
                self._known = revisions, windows.load(settings.load().settings)
        except Error as error:
            connection.close()
            if self._known is None:
                raise
            notices.failure("read its settings, and goes on with the last that it read", error)
        return self._known[1]

    def edits_of(self, key: Hashable, session: Session) -> list[Edit]:
        version = session.pk, session.edit_count
        with self._lock:
            held = self._edits.get(key)
        if held is None or held[0] != version:
            held = version, edits.load(session)
            with self._lock:
                self._edits[key] = held
        return held[1]

    def last_edits(self, key: Hashable) -> list[Edit]:
        with self._lock:
            return self._edits[key][1] if key in self._edits else []

    def checkpoint(self, compaction_id: int) -> Checkpoint:
        with self._lock:
            checkpoint = self._checkpoints.get(compaction_id)
        if checkpoint is None:
            checkpoint = Compaction.objects.get(pk=compaction_id).as_checkpoint()
            with self._lock:
                self._checkpoints[compaction_id] = checkpoint
        return checkpoint

    def in_force(self, history: History, stored: list[Edit]) -> InForce:
        passed = along(history, stored)
        latest = next((edit for edit in reversed(passed) if edit.checkpoint_id), None)
        in_force = InForce()
        for edit in passed:
            wanted = edit.checkpoint_id if edit is latest else None
            in_force = in_force.plus(edit, self.checkpoint(wanted) if wanted else None)
        return in_force
