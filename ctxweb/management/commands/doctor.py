from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ctxweb.management import base, doctor
from ctxweb.takeover import options as shared
from ctxweb.takeover.routing import DEFAULT_URL


class Command(base.Command):
    help = "Says what is wrong with this set-up, and how to mend it. Calls no provider."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_mutually_exclusive_group().add_argument
        add("--url", type=shared.url, default=DEFAULT_URL, help="ctxweb's (default: %(default)s)")
        add("--port", type=shared.port, dest="url", metavar="PORT", help="on this machine")

    def execute(self, *args: Any, **options: Any) -> Any:
        return BaseCommand.execute(self, *args, **options)  # the database may be what is wrong

    def handle(self, *, url: str, **options: Any) -> None:
        styles = {"ok": self.style.SUCCESS, "note": self.style.WARNING, "problem": self.style.ERROR}
        problems = 0
        for finding in doctor.examine(url):
            problems += finding.level == "problem"
            self.stdout.write(styles[finding.level](f"{finding.level:9}") + one_line(finding.text))
            if finding.remedy:
                self.stdout.write(" " * 9 + one_line(finding.remedy))
        self.stdout.flush()
        if problems:
            raise CommandError(f"{problems} problem{'s' * (problems > 1)} found")
        self.stdout.write("No problem found.")


def one_line(text: str) -> str:
    """A provider's error or a model's name must not steer the terminal."""
    return "".join(filter(str.isprintable, " ".join(text.split())))
