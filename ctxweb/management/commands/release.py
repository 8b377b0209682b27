from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from django.db import DatabaseError

from ctxweb import takeover
from ctxweb.management import base
from ctxweb.store import handoff
from ctxweb.takeover import service
from ctxweb.takeover.files import write_atomically
from ctxweb.takeover.options import AGENT_NAMES


class Command(base.Command):
    help = "Gives agents their configuration back. Works while the server is down."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "agent",
            nargs="?",
            choices=AGENT_NAMES,
            metavar="AGENT",
            help="only this one (default: all, and tiered compaction is switched off)",
        )

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except CommandError as error:
            if not isinstance(error.__cause__, DatabaseError):
                raise
            return self.release(options["agent"])  # an agent must not stay tied to a dead ctxweb

    def handle(self, *args: Any, **options: Any) -> None:
        self.hand_off(options["agent"])
        self.release(options["agent"])

    def hand_off(self, agent_name: str | None) -> None:
        sessions = [found for found in takeover.at_risk() if agent_name in (None, found.agent)]
        if sessions:
            self.stdout.write(
                "Without ctxweb these sessions no longer fit their window. To go on with one, "
                "give its hand-off file to a new session:"
            )
        for session in sessions:
            title = "".join(filter(str.isprintable, session.title))
            self.stdout.write(f"  {session.public_id}  {title}")
            name = handoff.filename(session, session.checkpoint_id)
            path = settings.CTXWEB_HOME / "hand-off" / name
            write_atomically(path, handoff.as_file(session).encode())
            self.stdout.write(f"    {path}")

    def release(self, agent_name: str | None) -> None:
        report = takeover.release(agent_name, look_in_files=True)
        for line in report.lines:
            self.stdout.write(line)
        if not agent_name and service.is_installed():
            self.stdout.write("The server still starts at login: see `ctxweb service remove`.")
        if report.problems:
            raise CommandError("\n".join(report.problems))
