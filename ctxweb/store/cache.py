"""What a process keeps in memory between steps, within a number of bytes."""

import random
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

MEGABYTE = 2**20
IN_USE_SECONDS = 120


@dataclass
class Slot(Generic[Value]):
    value: Value
    size: int
    used_at: float


class Cache(Generic[Key, Value]):
    """Idle entries go first, and then any one at random.

    Sessions take turns, so the least recently used is the next to be needed: evicting by that
    order alone would make every session miss as soon as one too many is at work.
    """

    def __init__(self, most_bytes: int, seconds: float) -> None:
        self.most_bytes, self.seconds = most_bytes, seconds
        self.size = 0
        self._slots: OrderedDict[Key, Slot[Value]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Key) -> Value | None:
        with self._lock:
            if (slot := self._slots.get(key)) is None:
                return None
            self._slots.move_to_end(key)
            slot.used_at = time.monotonic()
            return slot.value

    def put(self, key: Key, value: Value, size: int) -> bool:
        """Whether an entry had to go that is in use. One larger than the cache is kept, alone."""
        crowded = False
        with self._lock:
            self.pop(key)
            self.expire()
            while self._slots and self.size + size > self.most_bytes:
                is_idle = self._oldest_idle_for(IN_USE_SECONDS)
                self.pop(next(iter(self._slots)) if is_idle else random.choice(list(self._slots)))
                crowded |= not is_idle
            self._slots[key] = Slot(value, size, time.monotonic())
            self.size += size
        return crowded

    def pop(self, key: Key) -> None:
        with self._lock:
            if slot := self._slots.pop(key, None):
                self.size -= slot.size

    def latest(self) -> list[tuple[Key, Value]]:
        """Every entry, from the one that was used last."""
        with self._lock:
            return [(key, slot.value) for key, slot in reversed(self._slots.items())]

    def expire(self) -> None:
        with self._lock:
            while self._slots and self._oldest_idle_for(self.seconds):
                self.pop(next(iter(self._slots)))

    def _oldest_idle_for(self, seconds: float) -> bool:
        return next(iter(self._slots.values())).used_at < time.monotonic() - seconds
