from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from ctxweb import agents, takeover
from ctxweb.agents.base import Agent
from ctxweb.management import base
from ctxweb.takeover import options as shared
from ctxweb.takeover import reports, server, service
from ctxweb.takeover.files import user_setup
from ctxweb.takeover.routing import Router


class Command(base.Command):
    help = (
        "Points an agent's own configuration at ctxweb, until `ctxweb release`. "
        "In a terminal, it asks about what the options leave open."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        shared.add_to(parser)
        add, either = parser.add_argument, BooleanOptionalAction
        add("--service", action=either, help="start the server at each login")
        add("--enable", action=either, help="switch tiered compaction on, if it is off")
        add("--offline", action="store_true", help="neither start nor ask a server")

    def handle(self, *, url: str, provider: str, offline: bool, **options: Any) -> None:
        agent, router = agents.named(options["agent"]), Router(url, provider, offline=offline)
        if not offline:
            self.tell(server.ensure_up(url))
        status_line = self.wants_status_line(agent, options["status_line"])
        self.tell(takeover.connect(agent, router, status_line).lines)
        self.stdout.write(
            f"Restart it if it is running. It now needs the server at {url}, "
            f"until you undo this with `ctxweb release {agent.name}`."
        )
        self.offer_ladder(router, options["enable"])
        self.offer_service(url, options["service"])

    def wants_status_line(self, agent: Agent, given: bool | None) -> bool | None:
        if given is not None or not agent.status_line(user_setup(), ""):
            return given
        what = f"pressure, cost and savings in {agent.label}'s status line"
        return self.agrees(None, f"Show {what}?", f"Add --status-line to see {what}.")

    def offer_ladder(self, router: Router, given: bool | None) -> None:
        off = reports.LADDER_OFF
        if not router.server_settings.ladder_is_on() and self.agrees(
            given, f"{off} Switch it on?", f"{off} To switch it on, repeat this with --enable."
        ):
            router.server_settings.switch_ladder(True)
            self.stdout.write("Switched tiered compaction on.")

    def offer_service(self, url: str, given: bool | None) -> None:
        if given is None and (
            service.is_installed() or not (service.is_offered() and server.can_start(url))
        ):
            return
        hint = f"So that it outlasts a reboot, run: {service.install_command(url)}"
        if self.agrees(given, "Start the server at each login, as a service?", hint):
            self.tell(service.install(url))
