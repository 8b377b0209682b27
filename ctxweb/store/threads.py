"""Runs blocking work, and the queries in it, away from the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class Threads:
    """A few threads, each of which keeps its database connection."""

    def __init__(self, name: str, count: int) -> None:
        self._connections: list[BaseDatabaseWrapper] = []
        self._pool = ThreadPoolExecutor(count, name, self._note_connection)

    def _note_connection(self) -> None:
        self._connections.append(connections[DEFAULT_DB_ALIAS])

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
