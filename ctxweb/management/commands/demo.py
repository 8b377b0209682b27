import signal
import socket
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

import httpx
from django.core.management.base import CommandError

from ctxweb.core.errors import Refused
from ctxweb.demo import stage
from ctxweb.management import base

# Not the usual port: a connected agent must not walk into the demo.
PORT = 8788
STOP_SIGNALS = ("SIGTERM", "SIGHUP", "SIGBREAK")


class Command(base.Command):
    help = "Shows ctxweb at work on scripted agents. It needs no key and keeps no data."
    migrates = False  # the user's database stays shut

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=PORT, help=f"default {PORT}; 0: any")

    def handle(self, *, port: int, **options: Any) -> None:
        for name in STOP_SIGNALS:
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), signal.default_int_handler)
        port = free(port)
        try:
            with suppress(KeyboardInterrupt), stage.set_up(port) as show:
                self.say(f"The demo is at http://127.0.0.1:{port}/")
                self.say(
                    "Its agents and provider are scripted. Ctrl-C stops it and deletes its data."
                )
                show.play()
                self.say("The stories are over. Two agents go on stepping, for you to steer.")
                show.linger()
        except (Refused, httpx.HTTPError) as error:
            raise CommandError(f"the demo stopped: {error}") from error

    def say(self, line: str) -> None:
        self.stdout.write(line)
        self.stdout.flush()


def free(port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise CommandError(f"cannot listen on port {port}; choose another with --port") from error
