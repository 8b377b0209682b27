"""Runs blocking work, and the queries in it, away from the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from django.db import connection

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class Threads:
    """A few threads, each of which keeps its database connection."""

    def __init__(self, name: str, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, name)

    async def run(self, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        def guarded() -> Result:
            # PostgreSQL may have been restarted since; the next query then connects anew.
            if connection.connection and not connection.is_usable():
                connection.close()
            return work(*arguments)

        return await asyncio.get_running_loop().run_in_executor(self._pool, guarded)

    def close(self) -> None:
        self._pool.shutdown()
