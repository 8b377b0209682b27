"""Keeps a stalled database from holding all the threads that requests need."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import Error, OperationalError

SLOW_SECONDS = 0.9  # a quicker failure holds up nobody, so the next request may try for itself
REST_SECONDS = 2.0


class Breaker:
    """Once a query has waited in vain, those that follow fail at once for a while."""

    def __init__(self) -> None:
        self._until, self._reason = 0.0, ""

    @contextmanager
    def guarding(self) -> Iterator[None]:
        if (started := time.monotonic()) < self._until:
            raise OperationalError(self._reason)
        try:
            yield
        except Error as error:
            if (now := time.monotonic()) - started >= SLOW_SECONDS:
                self._until, self._reason = now + REST_SECONDS, str(error)
            raise
