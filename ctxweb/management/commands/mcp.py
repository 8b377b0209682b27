from argparse import ArgumentParser
from typing import Any

from ctxweb.management import base
from ctxweb.recall.tools import server_for


class Command(base.Command):
    help = "Offers recall to an agent, as an MCP server on standard input and output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--session", required=True, metavar="ID", help="the one session that it can read"
        )

    def handle(self, *, session: str, **options: Any) -> None:
        server_for(session).run("stdio")
