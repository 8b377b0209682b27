"""How an agent or a service calls this very ctxweb, wherever it is installed and keeps its data."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from django.conf import settings

import ctxweb
from ctxweb.agents.setup import McpServer
from ctxweb.takeover.files import write_atomically

IMPORT_ROOT = Path(ctxweb.__file__).parent.parent  # a checkout need not be installed
ENTRY_NAME = "ctxweb-entry.py"
ENTRY = """\
import os, sys
if not (os.environ.get("CTXWEB_HOME") or os.environ.get("CTXWEB_DATABASE_URL")):
    os.environ.update({variables!r})
sys.path.append({root!r})
{prelude}from ctxweb.cli import main
main()
"""
RUN_VARIABLE = "CTXWEB_RUN"  # tells the `ctxweb` in an agent's shell whose it is
LAUNCHER_MARK = "# Written by `ctxweb connect`; `ctxweb release` takes it away."


def command_in(folder: Path, prelude: str = "") -> list[str]:
    """The database's URL may hold a password, so it is in a private file and nowhere else."""
    variables = {
        "CTXWEB_HOME": str(settings.CTXWEB_HOME),
        "CTXWEB_DATABASE_URL": os.environ.get("CTXWEB_DATABASE_URL", ""),
    }
    text = ENTRY.format(variables=variables, root=str(IMPORT_ROOT), prelude=prelude)
    write_atomically(folder / ENTRY_NAME, text.encode())
    return [sys.executable, "-P", str(folder / ENTRY_NAME)]


def lasting_command() -> list[str]:
    return command_in(settings.CTXWEB_HOME / "bin")


def recall_server(command: list[str], *options: str) -> McpServer:
    return McpServer(command=command[0], args=[*command[1:], "mcp", *options])


def status_line(command: list[str]) -> str:
    return shlex.join([*command, "statusline"])


def has_status_line(configuration: object) -> bool:
    return bool(re.search(rf"{re.escape(ENTRY_NAME)}\W* statusline", str(configuration)))


def no_status_line(agent_label: str) -> str:
    return f"No status line was added: {agent_label} has one already, or cannot show one."


def folder_with(command: list[str], scratch: Path) -> Path:
    """For the agent's PATH, since checkpoints tell the model to run `ctxweb recall`."""
    folder = scratch / "bin"
    write_launcher(folder, command)
    return folder


def write_launcher(folder: Path, command: list[str], comment: str = "") -> None:
    script = f'#!/bin/sh\n{comment}\nexec {shlex.join(command)} "$@"\n'
    write_atomically(folder / "ctxweb", script.encode(), 0o700)
    if os.name == "nt":
        (folder / "ctxweb.cmd").write_text(f"@{subprocess.list2cmdline(command)} %*\n")


def user_programs() -> Path:
    return Path.home() / ".local" / "bin"


def is_launcher(path: Path) -> bool:
    return path.is_file() and LAUNCHER_MARK.encode() in path.read_bytes()


def put_on_path(command: list[str]) -> list[str]:
    """Gives a connected agent's shell a `ctxweb`, unless an installer has. Says what it did."""
    folder = user_programs()
    path, ours = folder / "ctxweb", is_launcher(folder / "ctxweb")
    # A virtual environment is on PATH in this shell only.
    passing = str(Path(sys.executable).parent) if sys.prefix != sys.base_prefix else None
    lasting = [each for each in os.get_exec_path() if each != passing]
    if not ours and shutil.which("ctxweb", path=os.pathsep.join(lasting)):
        return []
    lines = []
    try:
        if ours or not os.path.lexists(path):
            write_launcher(folder, command, LAUNCHER_MARK)
            lines += [] if ours else [f"Wrote {path}, so that its shell can run `ctxweb recall`."]
    except OSError as error:
        return [f"Its shell has no `ctxweb recall`: cannot write {path}: {error.strerror}."]
    if folder not in map(Path, lasting):
        lines.append(f"Add {folder} to your PATH, or its shell will not find `ctxweb`.")
    return lines


def take_off_path() -> None:
    folder = user_programs()
    with suppress(OSError):  # also where the folders hold other things
        if is_launcher(folder / "ctxweb"):
            (folder / "ctxweb").unlink()
            (folder / "ctxweb.cmd").unlink(missing_ok=True)
            folder.rmdir()
            folder.parent.rmdir()
