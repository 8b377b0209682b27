"""How a run's agent calls this very ctxweb, wherever it is installed and keeps its data."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from django.conf import settings

import ctxweb

IMPORT_ROOT = Path(ctxweb.__file__).parent.parent  # a checkout need not be installed
ENTRY = """\
import os, sys
os.environ.update({variables!r})
sys.path.append({root!r})
from ctxweb.cli import main
main()
"""


def command_in(scratch: Path) -> list[str]:
    """The database's URL may hold a password, so it is in a private file and nowhere else."""
    variables = {
        "CTXWEB_HOME": str(settings.CTXWEB_HOME),
        "CTXWEB_DATABASE_URL": os.environ.get("CTXWEB_DATABASE_URL", ""),
    }
    entry = scratch / "entry.py"
    entry.write_text(ENTRY.format(variables=variables, root=str(IMPORT_ROOT)), encoding="utf-8")
    return [sys.executable, "-P", str(entry)]


def folder_with(command: list[str], scratch: Path) -> Path:
    """For the agent's PATH, since checkpoints tell the model to run `ctxweb recall`."""
    folder = scratch / "bin"
    folder.mkdir()
    script = f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'
    (folder / "ctxweb").write_text(script, encoding="utf-8", newline="\n")
    (folder / "ctxweb").chmod(0o700)
    if os.name == "nt":
        (folder / "ctxweb.cmd").write_text(f"@{subprocess.list2cmdline(command)} %*\n")
    return folder
