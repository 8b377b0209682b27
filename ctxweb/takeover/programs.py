"""Finds and starts other programs, on Windows too."""

import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ctxweb.agents.setup import CannotConnect

SHIM_TARGET = re.compile(r'"%(?:dp0%|~dp0)\\([^"]+)"\s+%\*')
# Windows ends the processes of a console when that is closed, so a server gets a hidden one.
OWN_CONSOLE = 0
if sys.platform == "win32":
    OWN_CONSOLE = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP


def command_for(name: str) -> list[str]:
    """Empty where it is not on PATH.

    On Windows npm installs a batch file, through which cmd.exe would take the quotes, % and & in
    the arguments for its own. So what that file starts is started directly.
    """
    if not (found := shutil.which(name)):
        return []
    path = Path(found)
    is_batch = path.suffix.lower() in (".cmd", ".bat")
    if not (is_batch and (shim := SHIM_TARGET.search(path.read_text(errors="replace")))):
        return [found]
    target = path.parent.joinpath(*shim[1].split("\\"))
    node = shutil.which("node", path=path.parent) or shutil.which("node") or "node"
    return [str(target)] if target.suffix.lower() == ".exe" else [node, str(target)]


def output_of(command: Sequence[str]) -> str:
    """Empty where the program is missing."""
    try:
        done = subprocess.run(
            [*(command_for(command[0]) or command[:1]), *command[1:]],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=60,
        )
    except OSError:
        return ""
    except subprocess.TimeoutExpired:
        raise CannotConnect(f"`{' '.join(command)}` gave no answer in a minute") from None
    return done.stdout + done.stderr
