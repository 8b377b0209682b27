from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from ctxweb import agents
from ctxweb.core.errors import Refused
from ctxweb.management import base
from ctxweb.store import restore
from ctxweb.store.models import Session
from ctxweb.takeover import processes, status


class Command(base.Command):
    help = "Brings back a file that `ctxweb backup` wrote. Stop the server first."
    migrates = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument(
            "--replace", action="store_true", help="even if there is data; it is set aside"
        )

    def handle(self, *, file: Path, replace: bool, **options: Any) -> None:
        source = file.expanduser().absolute()
        try:
            restore.check(source)
            if processes.running():
                raise Refused(restore.IN_USE)
            question = "The database holds data. Set it aside, and restore?"
            if restore.holds_data() and not self.agrees(replace or None, question):
                raise Refused("the database holds data; --replace sets that aside")
            aside = restore.restore(source)
        except Refused as error:
            raise CommandError(f"nothing was restored: {error}") from error
        except OSError as error:
            raise CommandError(f"{error.filename or source}: {error.strerror}") from error
        count = Session.objects.count()
        self.stdout.write(f"Restored the settings and {count:,} session{'s' * (count != 1)}.")
        if aside:
            self.stdout.write(f"The data that was here is in {aside}.")
        for agent in agents.KNOWN:
            if status.record_in_force(agent.name):
                self.stdout.write(
                    f"{agent.label} is connected. If the data folder is a new one, run "
                    f"`ctxweb connect` for it again, so that its recall reads this one."
                )
