"""Runs blocking work, and the queries in it, away from the event loop."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar, TypeVarTuple

from django.db import (
    DEFAULT_DB_ALIAS,
    Error,
    IntegrityError,
    InterfaceError,
    OperationalError,
    connection,
    connections,
)

from ctxweb.settings import PATIENCE
from ctxweb.store import notices

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

RETRY_SECONDS = 0.25
SLOW_SECONDS = 0.9  # a quicker failure holds up nobody, so the next request may try for itself
REST_SECONDS = 1.0
PASSING_IN_SQLITE = tuple(
    f"SQLITE_{name}"
    for name in ("BUSY", "LOCKED", "FULL", "IOERR", "CANTOPEN", "PROTOCOL", "NOMEM")
)
# The connection, a failover, a deadlock, resources, a lock, a shutdown, and input or output.
PASSING_IN_POSTGRESQL = ("08", "25", "40", "53", "55", "57", "58")


class Threads:
    """A few threads, each of which keeps its database connection."""

    def __init__(self, name: str, count: int, lock_seconds: int | None = None) -> None:
        """`lock_seconds` shortens their wait for a lock."""
        self._count, self._lock_seconds = count, lock_seconds
        self._pool = ThreadPoolExecutor(count, name, self._prepare_connection)

    def _prepare_connection(self) -> None:
        own = connections[DEFAULT_DB_ALIAS]
        own.execute_wrappers.append(closing_on_failure)
        if self._lock_seconds:
            options = waiting_at_most(self._lock_seconds, own.settings_dict["OPTIONS"])
            own.settings_dict = own.settings_dict | {"OPTIONS": options}

    async def run(self, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        def guarded() -> Result:
            # PostgreSQL may have been restarted since; the next query then connects anew.
            if connection.connection and not connection.is_usable():
                connection.close()
            return work(*arguments)

        return await asyncio.get_running_loop().run_in_executor(self._pool, guarded)

    async def aclose(self) -> None:
        together = threading.Barrier(self._count)  # so that each thread closes its own

        def close() -> None:
            together.wait()
            connection.close()

        for _ in range(self._count):
            self._pool.submit(close)
        await asyncio.to_thread(self._pool.shutdown)


class PersistentThreads(Threads):
    """For what has been paid for: work is run again while the database is locked, full or down."""

    def __init__(self, name: str, count: int, lock_seconds: int | None = None) -> None:
        super().__init__(name, count, lock_seconds)
        self.failing = asyncio.Event()

    async def run(self, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        second_chances = 1  # a shared text may be swept away just as the work comes to use it
        while True:
            try:
                result = await super().run(work, *arguments)
            except Error as error:
                if isinstance(error, IntegrityError) and second_chances:
                    second_chances -= 1
                    continue
                if not may_pass(error):
                    self.failing.clear()
                    raise
                self.failing.set()
                notices.failure("write to its database, and keeps trying", error)
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self.failing.clear()
                return result


class Breaker:
    """Once a query has waited in vain, those that follow fail at once for a while."""

    def __init__(self) -> None:
        self._until, self._reason = 0.0, ""

    @property
    def is_stalled(self) -> bool:
        return time.monotonic() < self._until

    @contextmanager
    def guard(self) -> Iterator[None]:
        if self.is_stalled:
            raise OperationalError(self._reason)
        started = time.monotonic()
        try:
            yield
        except Error as error:
            connection.close()
            if (now := time.monotonic()) - started >= SLOW_SECONDS:
                self._until, self._reason = now + REST_SECONDS, str(error)
            raise


def may_pass(error: Error) -> bool:
    """Whether the same query may succeed later. An error without a code is of the connection."""
    if code := getattr(error.__cause__, "sqlite_errorname", None):
        return bool(code.startswith(PASSING_IN_SQLITE))
    if code := getattr(error.__cause__, "sqlstate", None):
        return bool(code.startswith(PASSING_IN_POSTGRESQL))
    return isinstance(error, OperationalError | InterfaceError)


def closing_on_failure(execute: Callable[..., Any], *query: Any) -> Any:
    """Else the error keeps the cursor until some other thread collects garbage.

    That thread would then wait for this one's connection, which may be waiting for a lock.
    """
    try:
        return execute(*query)
    except OperationalError:
        query[-1]["cursor"].close()
        raise


def waiting_at_most(seconds: int, options: dict[str, Any]) -> dict[str, Any]:
    if "timeout" in options:  # SQLite's
        return options | {"timeout": min(options["timeout"], seconds)}
    shorter = options["options"].replace(f"lock_timeout={PATIENCE}s", f"lock_timeout={seconds}s")
    return options | {"options": shorter}
