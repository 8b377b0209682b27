from typing import Any

from ctxweb.management import base
from ctxweb.store import retention


class Command(base.Command):
    help = "Takes the last traces of deleted sessions out of the database now, not within a day."

    def handle(self, **options: Any) -> None:
        retention.purge()
        self.stdout.write("Purged what deleted sessions had left behind.")
