from argparse import ArgumentParser
from typing import Any

from ctxweb import agents
from ctxweb.management import base
from ctxweb.takeover import processes, status

PATIENCE = 20  # seconds


class Command(base.Command):
    help = "Stops the servers that run on this data folder. Replies under way are finished."
    migrates = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, help="only the one on this port")

    def handle(self, *, port: int | None, **options: Any) -> None:
        running = processes.running(port)
        if not running:
            self.stdout.write("No server runs on this data folder.")
            return
        for process in running:
            process.stop()
        for process in running:
            if process.ends_within(PATIENCE):
                self.stdout.write(f"Stopped the server at {process.url}.")
            else:
                self.stdout.write(f"The server at {process.url} stops when its replies have ended.")
        for agent in agents.KNOWN:
            if status.record_in_force(agent.name):
                self.stdout.write(f"{agent.label} is connected, and needs its server to work.")
