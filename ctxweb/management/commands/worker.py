import asyncio
import signal
from contextlib import suppress
from typing import Any

from ctxweb.management import base
from ctxweb.upstream import client
from ctxweb.worker.loop import Worker


class Command(base.Command):
    help = "Runs the compaction worker alone. It can use configured keys, but no caller's."

    def handle(self, **options: Any) -> None:
        # As Ctrl-C does, so that the jobs in hand are released.
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        self.stdout.write("The ctxweb worker is running.")
        self.stdout.flush()
        with suppress(KeyboardInterrupt):
            asyncio.run(work())


async def work() -> None:
    async with client.connect() as http:
        await Worker(http).run()
