"""Runs blocking work, and the queries in it, away from the event loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, TypeVarTuple

from django.db import (
    DEFAULT_DB_ALIAS,
    IntegrityError,
    InterfaceError,
    OperationalError,
    connection,
    connections,
)
from django.db.backends.base.base import BaseDatabaseWrapper

from ctxweb.settings import PATIENCE
from ctxweb.store import notices

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

RETRY_SECONDS, GIVE_UP_SECONDS = 0.25, 600


class Threads:
    """A few threads, each of which keeps its database connection."""

    def __init__(self, name: str, count: int, lock_seconds: int | None = None) -> None:
        """`lock_seconds` shortens their wait for a lock."""
        self._lock_seconds = lock_seconds
        self._connections: list[BaseDatabaseWrapper] = []
        self._pool = ThreadPoolExecutor(count, name, self._prepare_connection)

    def _prepare_connection(self) -> None:
        own = connections[DEFAULT_DB_ALIAS]
        self._connections.append(own)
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
        await asyncio.to_thread(self._close)

    def _close(self) -> None:
        self._pool.shutdown()
        for orphan in self._connections:
            orphan.inc_thread_sharing()  # its thread has ended
            orphan.close()


class PersistentThreads(Threads):
    """For what has been paid for: work is run again while the database is locked, full or down."""

    stopping = False

    async def run(self, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while True:
            try:
                return await self._run_past_a_deletion(work, *arguments)
            except (OperationalError, InterfaceError) as error:
                if self.stopping or time.monotonic() > deadline:
                    raise
                notices.failure("write to its database, and keeps trying", error)
            await asyncio.sleep(RETRY_SECONDS)

    async def _run_past_a_deletion(
        self, work: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        """A shared text or catalog may be swept away just as the work comes to use it."""
        try:
            return await super().run(work, *arguments)
        except IntegrityError:
            return await super().run(work, *arguments)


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
