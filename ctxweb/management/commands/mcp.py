from argparse import ArgumentParser
from typing import Any

from ctxweb.management import base
from ctxweb.recall.tools import server_for, server_for_any


class Command(base.Command):
    help = "Offers recall to an agent, as an MCP server on standard input and output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--session", metavar="ID", help="the one session that it can read (default: any named)"
        )

    def handle(self, *, session: str | None, **options: Any) -> None:
        (server_for_any() if session is None else server_for(session)).run("stdio")
