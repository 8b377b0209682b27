import secrets
import sys
from argparse import REMAINDER, ArgumentParser
from pathlib import Path
from typing import Any

from ctxweb import agents, takeover
from ctxweb.management import base
from ctxweb.takeover import options as shared
from ctxweb.takeover.routing import Router


class Command(base.Command):
    help = "Starts an agent through ctxweb, for one run. None of the agent's files is changed."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--session", metavar="ID", help="start in a session made beforehand")
        parser.add_argument(
            "--workspace", default="", metavar="NAME", help="(default: the working directory)"
        )
        shared.add_to(parser)
        parser.add_argument("arguments", nargs=REMAINDER, help="for the agent").required = False

    def handle(self, *args: Any, **options: Any) -> None:
        session = options["session"] or f"run-{secrets.token_hex(6)}"
        agent = agents.named(options["agent"])
        workspace = options["workspace"] or ("" if agent.states_directory else str(Path.cwd()))
        router = Router(options["url"], options["provider"], workspace, session)
        sys.exit(
            takeover.run(agent, options["arguments"], router, self.say, options["status_line"])
        )

    def say(self, line: str) -> None:
        print(f"ctxweb: {line}", file=sys.stderr)  # standard output is the agent's
