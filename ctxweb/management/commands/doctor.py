from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from ctxweb.management import base, doctor, findings
from ctxweb.takeover import options as shared


class Command(base.Command):
    help = "Says what is wrong with this set-up, and how to mend it. Calls no provider."

    migrates = False  # the database may be what is wrong

    def add_arguments(self, parser: ArgumentParser) -> None:
        shared.add_address_to(parser)

    def handle(self, *, url: str, **options: Any) -> None:
        found = list(doctor.examine(url))
        if problems := findings.show(found, self):
            raise CommandError(f"{problems} problem{'s' * (problems > 1)} found")
        has_notes = any(each.level == "note" for each in found)
        self.stdout.write("No problem found." + " The notes above are worth reading." * has_notes)
