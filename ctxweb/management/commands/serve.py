from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from ctxweb import access, server
from ctxweb.core import config, config_file
from ctxweb.management import base
from ctxweb.store import settings as stored
from ctxweb.upstream import client


class Command(base.Command):
    help = "Runs the gateway, the worker and the dashboard."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="any other needs CTXWEB_TOKEN")
        parser.add_argument("--port", type=int, default=8787)
        parser.add_argument(
            "--config", type=Path, metavar="FILE", help="settings to import, as YAML"
        )

    def handle(self, host: str, port: int, **options: Any) -> None:
        if not access.is_loopback(host) and not settings.CTXWEB_TOKEN:
            raise CommandError(f"--host {host} lets other machines in, so it needs CTXWEB_TOKEN")
        if problem := client.problem_in_environment():
            raise CommandError(problem)
        try:
            listener = server.listen(host, port)
        except OverflowError:
            raise CommandError("--port must be between 0 and 65535") from None
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise CommandError(f"cannot listen on {host}:{port}: {cause}") from None
        with listener:
            if options["config"]:
                self.configure(options["config"])
            name = f"[{host}]" if ":" in host else host
            self.stdout.write(f"ctxweb is at http://{name}:{listener.getsockname()[1]}")
            self.stdout.flush()
            with suppress(KeyboardInterrupt):
                server.build().run([listener])

    def configure(self, path: Path) -> None:
        try:
            imported = config_file.read(path.read_bytes())
            stored.replace_parts(imported.parts)
        except OSError as error:
            raise CommandError(f"{path}: {error.strerror}") from None
        except config.InvalidSettings as error:
            raise CommandError(f"{path}: {error}. Nothing was changed.") from None
        if imported.skipped:
            self.stdout.write(f"{path}: skipped {', '.join(imported.skipped)}")
