from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from ctxweb import agents, takeover
from ctxweb.agents.setup import CannotConnect
from ctxweb.management import base
from ctxweb.store import settings as stored
from ctxweb.takeover import options as shared
from ctxweb.takeover.routing import Router


class Command(base.Command):
    help = "Points an agent's own configuration at ctxweb, until `ctxweb release`."

    def add_arguments(self, parser: ArgumentParser) -> None:
        shared.add_to(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        agent = agents.named(options["agent"])
        try:
            report = takeover.connect(agent, Router(options["url"], options["provider"]))
        except CannotConnect as error:
            raise CommandError(error) from None
        self.stdout.write("\n".join(report.lines))
        self.stdout.write(
            f"Restart it if it is running. It now needs the server at {options['url']}: keep "
            f"`ctxweb serve` running, or undo this with `ctxweb release {agent.name}`."
        )
        if not stored.load().settings.rich_indexing.enabled:
            self.stdout.write("rich-indexing is off: switch it on again on the settings page.")
