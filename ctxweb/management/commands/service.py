from argparse import ArgumentParser
from typing import Any

from ctxweb.management import base
from ctxweb.takeover import options as shared
from ctxweb.takeover import service


class Command(base.Command):
    help = "Starts the server at each login: as a systemd user unit, or as a launchd agent."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["install", "remove"])
        shared.add_address_to(parser)

    def execute(self, *args: Any, **options: Any) -> Any:
        self.migrates = options["action"] == "install"
        return super().execute(*args, **options)

    def handle(self, *, action: str, url: str, **options: Any) -> None:
        self.tell(service.install(url) if action == "install" else service.remove())
