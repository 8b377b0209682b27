import sys
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import transaction

from ctxweb import takeover
from ctxweb.core import config_file
from ctxweb.management import base
from ctxweb.replay import policies
from ctxweb.store import settings


class Command(base.Command):
    help = (
        "Imports or exports the settings as YAML, or uses one of the policies that `ctxweb replay` "
        "compares. A running server takes the change at once."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["import", "export", "use"])
        parser.add_argument(
            "file",
            nargs="?",
            help="a YAML file, or - for standard input or output; for use, a policy",
        )

    def handle(self, *args: Any, action: str, file: str | None, **options: Any) -> None:
        with base.settings_file(file):
            if action == "export":
                self.export(file or "-")
            elif action == "use":
                self.use((file or "").lower())
            elif file:
                self.take_in(file)
            else:
                raise CommandError("name the file to import, or - for standard input")

    def use(self, name: str) -> None:
        if name not in policies.CHOICES:
            raise CommandError(f"name one of these policies: {', '.join(policies.CHOICES)}")
        with transaction.atomic():
            saved = settings.lock()
            settings.save(policies.with_policy(saved.settings, name), saved.revision)
        self.tell([f"Every session follows the policy {name} from its next step."])
        if replaced := policies.own_tiers(saved.settings):
            self.tell([f"It replaces your own tiers (ratio/retainRatio law): {replaced}."])

    def export(self, file: str) -> None:
        # Bytes, so that a redirected export is UTF-8 whatever the console's encoding.
        data = config_file.write(settings.load().settings).encode()
        if file == "-":
            sys.stdout.buffer.write(data)
        else:
            Path(file).write_bytes(data)

    def take_in(self, file: str) -> None:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
            imported = config_file.read(source.read(config_file.MAX_BYTES + 1))
        parts, kept = takeover.keeping_in_use(imported.parts)
        removed = settings.take_in(replace(imported, parts=parts))
        self.tell([" ".join(imported.report(removed)), *kept])
