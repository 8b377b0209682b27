import asyncio
import signal
from contextlib import suppress
from typing import Any

from django.core.management.base import CommandError

from ctxweb.management import base
from ctxweb.upstream import client
from ctxweb.worker.loop import Worker


class Command(base.Command):
    help = "Runs the compaction worker alone. It can use configured keys, but no caller's."

    def handle(self, **options: Any) -> None:
        if problem := client.problem_in_environment():
            raise CommandError(problem)
        with suppress(KeyboardInterrupt, asyncio.CancelledError):
            asyncio.run(self.work())

    async def work(self) -> None:
        async with client.connect() as http:
            working = asyncio.create_task(Worker(http).run())
            # Cancelled, as by Ctrl-C, it releases the jobs that it has in hand.
            soon = asyncio.get_running_loop().call_soon_threadsafe
            signal.signal(signal.SIGTERM, lambda *_: soon(working.cancel))
            self.stdout.write("The ctxweb worker is running.")
            self.stdout.flush()
            await working
