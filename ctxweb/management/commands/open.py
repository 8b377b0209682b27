import webbrowser
from argparse import ArgumentParser
from typing import Any

from ctxweb.management import base
from ctxweb.takeover import options as shared
from ctxweb.takeover import processes, server
from ctxweb.takeover.routing import DEFAULT_URL


class Command(base.Command):
    help = "Opens the dashboard in a browser, signed in. It finds a server of this data folder."
    migrates = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        shared.add_address_to(parser)
        parser.set_defaults(url=None)
        parser.add_argument(
            "--no-browser", action="store_true", help="only print the link, which works once"
        )

    def handle(self, *, url: str | None, no_browser: bool, **options: Any) -> None:
        running = [each.url for each in processes.running()]
        url = url or (DEFAULT_URL if DEFAULT_URL in running or not running else running[0])
        try:
            server.settings_at(url)
        except server.Down as error:
            raise server.Down(f"{error}. Start one with `ctxweb serve`.") from None
        except server.Locked:
            pass  # its sign-in page asks
        link = server.dashboard_of(url)
        self.stdout.write(link)
        self.stdout.flush()
        if not no_browser:
            webbrowser.open(link)
