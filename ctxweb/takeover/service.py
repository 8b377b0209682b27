"""Keeps the server running across logins and reboots: a systemd user unit, or a launchd agent."""

import os
import plistlib
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import dotenv
from django.conf import settings

from ctxweb.agents.setup import CannotConnect
from ctxweb.takeover import itself, log, processes, server
from ctxweb.takeover.files import PRIVATE, naming, write_atomically
from ctxweb.takeover.routing import DEFAULT_URL

# A service has none of the shell's variables. Providers' keys are not copied unasked.
CARRIED = (
    *("CTXWEB_TOKEN", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
)
SECONDS_TO_STOP = 60
UNIT = """\
[Unit]
Description=ctxweb, a context gateway for coding agents

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=5
TimeoutStopSec={seconds}
UMask=0077

[Install]
WantedBy=default.target
"""


class Systemd:
    name = "ctxweb.service"
    log = "journalctl --user -u ctxweb"

    @property
    def path(self) -> Path:
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return folder / "systemd" / "user" / self.name

    def definition(self, command: list[str]) -> bytes:
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "%": "%%", "$": "$$"})
        words = " ".join(f'"{word.translate(escapes)}"' for word in command)
        return UNIT.format(command=words, seconds=SECONDS_TO_STOP).encode()

    def start(self) -> None:
        for words in (["daemon-reload"], ["enable", self.name], ["restart", self.name]):
            manage("systemctl", "--user", *words)

    def stop(self) -> None:
        manage("systemctl", "--user", "disable", "--now", self.name)


class Launchd:
    name = "ctxweb.serve"

    @property
    def log(self) -> str:
        return str(log.path())

    @property
    def path(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{self.name}.plist"

    def definition(self, command: list[str]) -> bytes:
        return plistlib.dumps(
            {
                "Label": self.name,
                "ProgramArguments": command,
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},  # so that `ctxweb stop` holds
                "ExitTimeOut": SECONDS_TO_STOP,
                "Umask": 0o077,
                "StandardOutPath": self.log,
                "StandardErrorPath": self.log,
            }
        )

    def start(self) -> None:
        manage("launchctl", "bootstrap", f"gui/{os.getuid()}", str(self.path))

    def stop(self) -> None:
        manage("launchctl", "bootout", f"gui/{os.getuid()}", str(self.path))


MANAGERS: dict[str, Systemd | Launchd] = {"linux": Systemd(), "darwin": Launchd()}


def is_offered() -> bool:
    return sys.platform in MANAGERS


def manager() -> Systemd | Launchd:
    if not is_offered():
        raise CannotConnect("a service needs systemd or launchd; start `ctxweb serve` at login")
    return MANAGERS[sys.platform]


def install_command(server_url: str) -> str:
    port = urlsplit(server_url).port or 80
    return "ctxweb service install" + f" --port {port}" * (port != urlsplit(DEFAULT_URL).port)


def is_installed() -> bool:
    return is_offered() and manager().path.exists()


def manage(*command: str) -> None:
    try:
        done = subprocess.run(command, capture_output=True, errors="replace")
    except OSError as error:
        raise CannotConnect(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise CannotConnect(f"`{' '.join(command)}` failed: {' '.join(done.stderr.split())}")


def variables_file() -> Path:
    return settings.CTXWEB_HOME / "service" / "environment"


def write_command(server_url: str) -> list[str]:
    path = variables_file()
    path.parent.mkdir(exist_ok=True)
    path.touch(PRIVATE)
    for name in CARRIED:
        if value := os.environ.get(name):
            dotenv.set_key(path, name, value)
    prelude = (
        f"import dotenv\ndotenv.load_dotenv({str(path)!r}, override=True, interpolate=False)\n"
    )
    return [*itself.command_in(path.parent, prelude), "serve", *server.options_for(server_url)]


def install(server_url: str) -> list[str]:
    system = manager()
    if not server.can_start(server_url):
        raise CannotConnect(f"{server_url} is not a port of this machine")
    server.is_up(server_url)  # refuses a port that another program has
    remove()
    port = urlsplit(server_url).port or 80
    stands_in = any(each.stand_in for each in processes.running(port))
    is_taken = server.is_up(server_url) and not stands_in
    with naming(system.path):
        write_atomically(system.path, system.definition(write_command(server_url)), 0o644)
    try:
        system.start()
    except CannotConnect as error:
        remove()
        raise CannotConnect(f"{error}. No service was installed.") from None
    if not is_taken and not (takes_over(port) and server.comes_up(server_url)):
        raise CannotConnect(f"the service is installed, but does not answer; see {system.log}")
    lines = [f"Installed {system.path}. The server now starts when you log in, at {server_url}."]
    if is_taken:
        lines.append("Another ctxweb has that port. The service takes over when that one ends.")
    return [*lines, f"If a summary model needs a key, put NAME=value in {variables_file()}."]


def takes_over(port: int) -> bool:
    """Until it has, an answer may be the stand-in's, and says nothing of the service."""
    deadline = time.monotonic() + server.START_SECONDS
    while all(each.stand_in for each in processes.running(port)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def remove() -> list[str]:
    system = manager()
    if not system.path.exists():
        return ["No service is installed."]
    lines = [f"Removed {system.path}."]
    try:
        system.stop()
    except CannotConnect as error:  # it may not be loaded
        lines.append(f"It could not be stopped: {error}")
    with naming(system.path):
        system.path.unlink()
    return lines
