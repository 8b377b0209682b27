"""`connect`, `service`, `status` and `stop` as processes, with the servers that they start."""

import json
import os
import plistlib
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from importlib.metadata import version

import httpx
import pytest

from ctxweb.takeover import service
from tests.support.agent import Agent
from tests.support.commands import ctxweb, free_port
from tests.support.servers import Ctxweb, Process, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals and systemd")

TOKEN = "made-up-token"
# Starts the unit's command as systemd would: without the shell's variables.
SYSTEMCTL = f"""#!{sys.executable}
import pathlib, shlex, subprocess, sys
home = pathlib.Path.home()
with (home / "systemctl.log").open("a") as log:
    print(*sys.argv[1:], file=log)
    if "restart" in sys.argv:
        unit = (home / ".config/systemd/user/ctxweb.service").read_text()
        command = unit.partition("ExecStart=")[2].partition("\\n")[0].replace("%%", "%")
        subprocess.Popen(shlex.split(command), env={{}}, stdout=log, stderr=log)
"""


class User:
    """Someone with a home and a data folder of their own, whose names need quoting."""

    def __init__(self, folder):
        self.home, self.data = folder / "my home", folder / "100% data"
        (self.home / "bin").mkdir(parents=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"HOME": self.home, "PATH": self.home / "bin", "CTXWEB_HOME": self.data}
        self.claude = self.home / ".claude/settings.json"

    def run(self, *arguments, status=0, **env):
        done = ctxweb(*arguments, CTXWEB_DATABASE_URL="", **self.env | env)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def has_systemctl(self, script):
        (self.home / "bin/systemctl").write_text(script)
        (self.home / "bin/systemctl").chmod(0o755)

    def base_url(self):
        return json.loads(self.claude.read_text())["env"]["ANTHROPIC_BASE_URL"]


@pytest.fixture
def user(tmp_path):
    someone = User(tmp_path)
    yield someone
    for path in someone.data.glob("servers/*.json"):
        with suppress(OSError):
            os.kill(json.loads(path.read_text())["pid"], signal.SIGKILL)


def test_the_version_is_printed(user):
    assert user.run("--version") == f"ctxweb {version('ctxweb')}\n"


def test_from_connect_to_stop(user, provider):
    said = user.run("connect", "--port", user.port, "claude", ANTHROPIC_BASE_URL=provider.url)
    assert "Started the server" in said and f"ctxweb service install --port {user.port}" in said

    agent = Agent(user.base_url(), "messages", opening="the toll is paid in salt")
    for _ in range(3):
        agent.step()
    [session] = Ctxweb(user.url).sessions()
    recall = [user.home / ".local/bin/ctxweb", "recall", "--session", session["id"], "toll"]
    assert b"paid in salt" in subprocess.check_output(recall, env={"HOME": user.home})
    assert f"Claude Code is connected to {user.url}" in user.run("status")
    files = sorted(user.data.glob("ctxweb.sqlite3*"))
    assert [path.stat().st_mode & 0o777 for path in files] == [0o600] * 3

    assert f"Stopped the server at {user.url}" in user.run("stop")

    assert "while the server is down" in user.run("status", "--port", user.port, status=1)
    alone = shutil.copy(user.data / "ctxweb.sqlite3", user.home)
    with closing(sqlite3.connect(alone)) as database:
        assert database.execute("SELECT count(*) FROM store_step").fetchall() == [(3,)]


def test_after_a_config_and_sigterm_the_main_file_holds_every_step(tmp_path, provider):
    with Process(tmp_path, {"providers": {"test": {"baseUrl": provider.url}}}) as server:
        agent = server.agent()
        for _ in range(3):
            agent.step()
        path = tmp_path / "data/ctxweb.sqlite3"
        with closing(sqlite3.connect(path)) as reader:  # as an agent's recall server would
            reader.execute("SELECT count(*) FROM store_step").fetchall()
            server.process.terminate()
            assert server.process.wait(60) == 0
            subprocess.run(["cp", path, tmp_path / "alone"], check=True)

    with closing(sqlite3.connect(tmp_path / "alone")) as alone:
        assert alone.execute("SELECT count(*) FROM store_step").fetchall() == [(3,)]


def test_stop_signals_no_process_that_took_a_dead_servers_id(user):
    with subprocess.Popen(["sleep", "60"]) as innocent:
        left = {"pid": innocent.pid, "machine": os.uname().nodename, "port": 1, "url": ""}
        (user.data / "servers").mkdir(parents=True)
        path = user.data / f"servers/{left['machine']}-{innocent.pid}.json"
        path.write_text(json.dumps(left | {"stand_in": False}))

        said, alive = user.run("stop"), innocent.poll() is None
        innocent.kill()

    assert "No server runs" in said and alive and not path.exists()


def test_another_programs_port_is_named_and_nothing_is_written(user, provider):
    said = user.run("connect", "--url", provider.url, "claude", status=1, CTXWEB_TOKEN=TOKEN)

    assert "something other than ctxweb listens" in said
    assert not user.claude.exists()


def test_the_service_takes_over_from_the_server_that_connect_started(user):
    user.has_systemctl(SYSTEMCTL)
    secrets = {"CTXWEB_TOKEN": TOKEN, "ANTHROPIC_API_KEY": "made-up-key"}

    said = user.run("connect", "--port", user.port, "--service", "claude", **secrets)

    unit = user.home / ".config/systemd/user/ctxweb.service"
    assert f"Installed {unit}" in said and TOKEN not in unit.read_text()
    first = int(re.search(r"process (\d+)", said)[1])
    assert [path for path in user.data.glob("servers/*.json") if f"-{first}." not in path.name]
    until(lambda: not list(user.data.glob(f"servers/*-{first}.json")))
    assert httpx.get(f"{user.url}/api/settings").status_code == 401
    assert "made-up-key" not in (user.data / "service/environment").read_text()
    if shutil.which("systemd-analyze"):
        verify = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
        assert verify.returncode == 0 and unit.name not in verify.stderr

    user.run("service", "remove")

    assert not unit.exists()
    calls = (user.home / "systemctl.log").read_text()
    assert "--user enable ctxweb.service" in calls and "--user disable --now" in calls


def test_without_a_service_manager_no_unit_is_left(user):
    user.has_systemctl("#!/bin/sh\necho Failed to connect to bus >&2\nexit 1\n")

    said = user.run("service", "install", "--port", user.port, status=1)

    assert "Failed to connect to bus" in said and "No service was installed" in said
    assert not list(user.home.rglob("*.service"))


def test_the_launchd_agent_starts_at_login_and_after_a_crash_only():
    agent = plistlib.loads(service.Launchd().definition(["/my python", "serve"]))

    assert agent["ProgramArguments"] == ["/my python", "serve"]
    assert agent["RunAtLoad"] and agent["KeepAlive"] == {"SuccessfulExit": False}


def test_a_teams_server_is_proven_and_its_own_providers_count(user, server, provider, settings):
    settings.CTXWEB_TOKEN = TOKEN  # the server's; the user has another data folder
    token, header = {"CTXWEB_TOKEN": TOKEN}, {"x-ctxweb-token": TOKEN}
    connect = ["connect", "--url", server.url]

    assert "CTXWEB_TOKEN is not set" in user.run(*connect, "claude", status=1)
    assert "CTXWEB_TOKEN is wrong" in user.run(*connect, "claude", status=1, CTXWEB_TOKEN="other")
    assert not user.claude.exists()

    user.run(*connect, "claude", ANTHROPIC_BASE_URL=f"{provider.url}/new", **token)
    saved = httpx.get(f"{server.url}/api/settings", headers=header).json()
    new = user.base_url().rpartition("/")[2]
    assert saved["settings"]["providers"][new]["baseUrl"] == f"{provider.url}/new"

    user.run(*connect, "--provider", "test", "claude", **token)
    agent = Agent(user.base_url(), "messages")
    agent.headers |= header
    agent.step()

    # The doctor is given another port, and tries the address that the agent has.
    saved["settings"] = {"providers": {}}
    httpx.put(f"{server.url}/api/settings", headers=header, json=saved).raise_for_status()
    report = user.run("doctor", "--port", user.port, status=1, **token)
    assert f"connected to {server.url}, which has no provider test" in report


def test_a_server_that_cannot_be_reached_is_not_called_connected(user):
    said = user.run("connect", "--url", f"{user.url}/behind/a/proxy", "claude", status=1)

    assert "no ctxweb answers" in said and not user.claude.exists()
