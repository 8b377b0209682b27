import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from ctxweb.management import base
from ctxweb.store import handoff, sessions


class Command(base.Command):
    help = "Prints what another agent needs to go on with a session. It needs no running server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", metavar="ID", help="as `ctxweb sessions` lists it")

    def handle(self, *args: Any, **options: Any) -> None:
        session = sessions.find(options["id"].strip())
        if session is None:
            raise CommandError(
                f"no session has the id {options['id']!r}; `ctxweb sessions` lists them"
            )
        sys.stdout.buffer.write(handoff.as_file(session).encode())  # whatever the locale
