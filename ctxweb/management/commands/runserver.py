from typing import Any

from django.core.management.base import CommandError

from ctxweb.management import base


class Command(base.Command):
    help = "Refuses, because Django's own server would let every user in. Use `serve`."
    migrates = False

    def run_from_argv(self, argv: list[str]) -> None:
        super().run_from_argv(argv[:2])

    def handle(self, **options: Any) -> None:
        raise CommandError(
            "use `ctxweb serve`: Django's own server has no relay, and admits anyone"
        )
