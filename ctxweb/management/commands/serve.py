import errno
import signal
import socket
from argparse import SUPPRESS, ArgumentParser
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from django.db import transaction

from ctxweb import access, server, takeover
from ctxweb.access import peers, tokens
from ctxweb.core import config_file
from ctxweb.management import base
from ctxweb.store import schema
from ctxweb.store import settings as stored
from ctxweb.takeover import log, processes
from ctxweb.upstream import client


class Command(base.Command):
    help = "Runs the gateway, the worker and the dashboard."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="any other needs CTXWEB_TOKEN")
        parser.add_argument("--port", type=int, default=8787)
        parser.add_argument(
            "--config", type=Path, metavar="FILE", help="settings to import, as YAML"
        )
        # `run` and `connect` pass it. Such a server gives its port to one started on purpose.
        parser.add_argument("--stand-in", action="store_true", help=SUPPRESS)

    def handle(self, host: str, port: int, stand_in: bool, **options: Any) -> None:
        log.keep_short()
        if not access.is_loopback(host) and not settings.CTXWEB_TOKEN:
            raise CommandError(f"--host {host} lets other machines in, so it needs CTXWEB_TOKEN")
        if problem := client.problem_in_environment():
            raise CommandError(problem)
        if not stand_in:
            processes.make_way(port)
        with listen(host, port) as listener:
            if options["config"]:
                self.configure(options["config"])
            if settings.CTXWEB_DEMO:
                from ctxweb.demo import past  # reads the script, which nobody else needs

                past.simulate()
            name, port = f"[{host}]" if ":" in host else host, listener.getsockname()[1]
            # uvicorn repeats the signal when it is done, which would end the process on the spot.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            url, token = f"http://{name}:{port}", tokens.generate(settings.CTXWEB_HOME)
            with processes.announced(port, url, stand_in):
                self.stdout.write(f"ctxweb is at {url}")
                if not (settings.CTXWEB_TOKEN or peers.table() or log.is_in_use()):
                    self.stdout.write(f"Sign a browser in, once: {tokens.link(url, token)}")
                self.stdout.flush()
                application = server.Application()
                with suppress(KeyboardInterrupt):
                    server.build(application).run([listener])
                schema.close()
        if application.unwritten:
            raise CommandError("the database kept failing, so the last steps were not stored")

    def configure(self, path: Path) -> None:
        with base.settings_file(path):
            imported = config_file.read(path.read_bytes())
            with transaction.atomic():  # a file that is refused is not remembered
                if not (news := stored.news_in(imported.parts)):
                    self.stdout.write(f"{path}: unchanged since its import, so later changes stay")
                    return
                parts, kept = takeover.keeping_in_use(news)
                removed = stored.take_in(replace(imported, parts=parts))
        if removed:
            self.stdout.write(f"{path}: removed {', '.join(removed)}")
        if imported.skipped:
            self.stdout.write(f"{path}: skipped {', '.join(imported.skipped)}")
        for line in kept:
            self.stdout.write(line)


def listen(host: str, port: int) -> socket.socket:
    try:
        return server.listen(host, port)
    except OverflowError:
        raise CommandError("--port must be between 0 and 65535") from None
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        if error.errno == errno.EADDRINUSE and processes.running(port):
            cause += ". ctxweb runs there already; `ctxweb stop` stops it."
        elif error.errno == errno.EADDRINUSE:
            cause += ". Another program has it, or a ctxweb on other data; choose another --port."
        raise CommandError(f"cannot listen on {host}:{port}: {cause}") from None
