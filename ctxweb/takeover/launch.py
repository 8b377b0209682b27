"""Starts an agent against ctxweb for one run."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from ctxweb import access
from ctxweb.agents.base import Agent
from ctxweb.agents.setup import CannotConnect, Run
from ctxweb.takeover import itself, programs, reports, server
from ctxweb.takeover.files import naming, user_setup
from ctxweb.takeover.itself import RUN_VARIABLE
from ctxweb.takeover.routing import Router


def run(
    agent: Agent,
    arguments: list[str],
    router: Router,
    say: Callable[[str], None],
    status_line: bool | None,
    watched: bool,
) -> int:
    """Returns the agent's exit status. Hints are only for a run that is `watched`."""
    with tempfile.TemporaryDirectory(prefix="ctxweb-run-") as folder:
        scratch = Path(folder)
        setup = user_setup(project_folders(), arguments)
        ctxweb = itself.command_in(scratch, f"os.environ[{RUN_VARIABLE!r}] = {router.session!r}\n")
        recall = itself.recall_server(ctxweb, f"--session={router.session}")
        shown = itself.status_line(ctxweb)
        with naming(agent.configuration(setup)):
            plan = Run(scratch, recall, shown if status_line else "")
            launch = agent.launch(setup, router.gateway(), plan)
        refuse_private(router)
        for path, text in launch.files.items():
            path.write_text(text, encoding="utf-8")
        lines = [*router.save(), launch.note]
        can_show = agent.status_line(setup, shown)
        if status_line is None and can_show and watched:
            lines.append("Add --status-line to see pressure, cost and savings as you work.")
        elif status_line and not can_show:
            lines.append(itself.no_status_line(agent.label))
        if not router.server_settings.ladder_is_on():
            lines.append(f"{reports.LADDER_OFF} Switch it on at {router.server_url}/settings")
        if watched:
            lines.append(f"Dashboard: {server.address_to_show(router.server_url)}")
        for line in filter(None, lines):
            say(line)
        env = environment(router.server_url, itself.folder_with(ctxweb, scratch))
        return wait_for([*program_of(agent), *launch.arguments], env | launch.env)


def refuse_private(router: Router) -> None:
    """The server would, too, but only once the person has typed a message."""
    source = router.source and reports.session(router.server_url, router.source)
    if not source or router.allows_private or source["provider"] in router.used:
        return
    if router.server_settings.providers().get(source["provider"], {}).get("private"):
        raise CannotConnect(
            f"session {router.source} was held with {source['provider']}, which is private. "
            "To hand it to another provider all the same, add --allow-private"
        )


def program_of(agent: Agent) -> list[str]:
    if program := programs.command_for(agent.name):
        return program
    raise CannotConnect(f"{agent.label} is not installed: there is no `{agent.name}` on PATH")


def project_folders() -> list[Path]:
    """From the repository's root, or the file system's, down to the working directory."""
    folders = []
    for folder in (Path.cwd(), *Path.cwd().parents):
        folders.append(folder)
        if (folder / ".git").exists():
            break
    return folders[::-1]


def environment(server_url: str, tools: Path) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("CTXWEB_")}
    env["PATH"] = os.pathsep.join([str(tools), *os.get_exec_path()])
    host = urlsplit(server_url).hostname or ""
    proxied = any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in env)
    if proxied and access.is_loopback(host):
        direct = env.get("no_proxy") or env.get("NO_PROXY")
        if direct != "*":
            env["no_proxy"] = env["NO_PROXY"] = f"{direct},{host}" if direct else host
    return env


def wait_for(command: list[str], env: dict[str, str]) -> int:
    pending: list[int] = []
    # The terminal gives Ctrl-C to the agent too, which decides what it means.
    signal.signal(signal.SIGINT, lambda *_: None)
    for name in {"SIGTERM", "SIGHUP"} & set(signal.Signals.__members__):
        signal.signal(signal.Signals[name], lambda number, _: pending.append(number))
    try:
        agent = subprocess.Popen(command, env=env)
    except OSError as error:
        raise CannotConnect(f"cannot start {command[0]}: {error.strerror}") from None
    while agent.poll() is None:
        if pending:
            agent.send_signal(pending.pop())
        time.sleep(0.1)
    return agent.returncode if agent.returncode >= 0 else 128 - agent.returncode
