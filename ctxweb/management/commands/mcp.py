from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.db import DatabaseError

from ctxweb.management import base
from ctxweb.recall.tools import server_for, server_for_any
from ctxweb.store import schema


class Command(base.Command):
    help = "Offers recall to an agent, as an MCP server on standard input and output."
    migrates = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--session",
            metavar="ID",
            help="the one session that it can read (default: the one that calls)",
        )

    def handle(self, *, session: str | None, **options: Any) -> None:
        # Codex does not start without this server, so a fault is left for each call to report.
        with suppress(OSError, DatabaseError):
            schema.prepare()
        (server_for_any() if session is None else server_for(session)).run("stdio")
