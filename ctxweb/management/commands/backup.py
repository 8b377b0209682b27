from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import DatabaseError

from ctxweb.core.errors import Refused
from ctxweb.management import base
from ctxweb.store import backup


class Command(base.Command):
    help = "Copies the database and the records of connected agents to a new file, also in use."
    migrates = False  # a backup comes before a migration

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="must not exist yet")

    def handle(self, *, file: Path, **options: Any) -> None:
        target = file.expanduser()
        try:
            backup.write(target)
        except OSError as error:
            raise CommandError(f"cannot write {target}: {error.strerror}") from error
        except (Refused, DatabaseError) as error:
            raise CommandError(f"no backup was made: {error}") from error
        self.stdout.write(f"Wrote {target} ({target.stat().st_size:,} bytes).")
