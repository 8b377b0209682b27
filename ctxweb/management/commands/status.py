import sys
from argparse import ArgumentParser
from dataclasses import replace
from typing import Any

from ctxweb.management import base, connections, findings
from ctxweb.takeover import options as shared
from ctxweb.takeover import processes, record
from ctxweb.takeover.routing import DEFAULT_URL


class Command(base.Command):
    help = "Says whether the server runs, and where each agent goes. Exits with 1 on a problem."
    migrates = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        shared.add_address_to(parser)
        parser.set_defaults(url=None)

    def handle(self, *, url: str | None, **options: Any) -> None:
        pids = {each.url: each.pid for each in processes.running()}
        servers, compaction = [], list[findings.Finding]()
        for address in [url] if url else list(pids) or [DEFAULT_URL]:
            found = connections.server_at(address)
            process = f" It is process {pids[address]}." if address in pids else ""
            servers.append(replace(found, text=found.text + process))
            compaction += connections.compaction_at(address) if found.level == "ok" else []
        agents = list(connections.connected_agents(database_up=record.any_exists()))
        problems = findings.show([*servers, *compaction, *agents], self)
        if problems or any(each.level != "ok" for each in servers):
            sys.exit(1)
