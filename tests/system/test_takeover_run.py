"""`ctxweb run`, with a stand-in for the agent that reports how it was started."""

import json
import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from ctxweb.management.statusline import describe
from tests.integration.test_takeover import OWN, own_file
from tests.support import commands, seed
from tests.support.originals import session_with

pytestmark = pytest.mark.django_db(transaction=True)

STAND_IN = f"""#!{sys.executable}
import json, os, pathlib, sys, time
paths = [pathlib.Path(each.rpartition("=")[2]) for each in [*sys.argv[1:], *os.environ.values()]]
paths += [path.parent for path in paths]
folders = {{path for path in paths if path.name.startswith("ctxweb-run-")}}
files = {{str(path): path.read_text() for folder in folders for path in folder.glob("*.*")}}
report = {{"arguments": sys.argv[1:], "env": dict(os.environ), "files": files}}
print(json.dumps(report), flush=True)
time.sleep(float(os.environ.get("STAY", 0)))
sys.exit(3)
"""


@pytest.fixture
def env(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in OWN:
        (programs / name).write_text(STAND_IN)
        (programs / name).chmod(0o755)
    return {"HOME": tmp_path / "home", "PATH": programs}


@pytest.fixture
def url(server):
    return server.url


def started(*arguments, **env):
    done = commands.ctxweb("run", *arguments, **env)
    assert done.returncode == 3, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("agent", OWN)
def test_an_agent_gets_its_arguments_and_ctxwebs_address_and_no_file_changes(env, url, agent):
    path = own_file(env["HOME"], agent)
    options = ["--url", url, "--session", "s 1", "--workspace", "/srv/a b"]
    theirs = ["--help", "--port", "1", "two words", "--", "-c"]

    got = started(*options, agent, *theirs, **env, DATABASE_URL="theirs")

    assert got["arguments"][-len(theirs) :] == theirs
    assert f"{url}/p/127.0.0.1-9/w/%2Fsrv%2Fa%20b/s/s%201" in json.dumps(got)
    assert got["env"]["DATABASE_URL"] == "theirs"
    assert not [name for name in got["env"] if name.startswith(("CTXWEB", "DJANGO"))]
    assert ("--session" in json.dumps(got)) == (agent not in ("pi", "gemini", "aider"))
    assert [found for found in env["HOME"].rglob("*") if found.is_file()] == [path]
    assert path.read_text() == OWN[agent][1]
    assert not any(map(os.path.exists, got["files"]))


@pytest.mark.parametrize("agent", sorted(OWN.keys() - {"dsh", "aider"}))
def test_the_token_reaches_the_agent_but_not_its_command_line(env, url, agent):
    own_file(env["HOME"], agent)
    got = started("--url", url, agent, **env, CTXWEB_TOKEN="made-up-token")

    assert "x-ctxweb-token" in json.dumps(got)
    assert "made-up-token" in json.dumps([got["env"], got["files"]])
    assert "made-up-token" not in json.dumps(got["arguments"])
    assert "CTXWEB_TOKEN" not in got["env"]


def test_claude_codes_own_settings_option_is_merged(env, url):
    theirs = {"model": "mine", "env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}}

    got = started("--url", url, "claude", "--settings", json.dumps(theirs), **env)

    assert got["arguments"].count("--settings") == 1
    settings = json.loads(got["files"][got["arguments"][-1]])
    assert settings["model"] == "mine"
    assert settings["env"]["ANTHROPIC_BASE_URL"].startswith(f"{url}/p/127.0.0.1-9/s/run-")
    assert "DJANGO_SETTINGS_MODULE" not in got["env"]


def test_a_vendors_requests_go_through_the_proxy_that_the_settings_name(env, server, provider):
    server.configure("providers", anthropic={"baseUrl": provider.url})

    got = started("--url", server.url, "claude", **env)

    base_url = json.loads(got["files"][got["arguments"][-1]])["env"]["ANTHROPIC_BASE_URL"]
    assert base_url.startswith(f"{server.url}/p/anthropic/s/")
    assert set(server.get("/api/settings").json()["settings"]["providers"]) == {"test", "anthropic"}


@pytest.mark.parametrize("own", [None, {"type": "command", "command": "date"}])
def test_the_status_line_is_given_unless_the_user_has_one(env, url, own):
    theirs = json.dumps({"statusLine": own} if own else {})

    got = started("--url", url, "--status-line", "claude", "--settings", theirs, **env)

    line = json.loads(got["files"][got["arguments"][-1]])["statusLine"]
    assert line == own if own else line["command"].endswith(" statusline")


def test_the_agents_shell_can_recall_though_ctxweb_is_not_on_its_path(env, url):
    session_with("s", "the toll is paid in salt")
    (env["PATH"] / "pi").write_text("#!/bin/sh\nexec ctxweb recall --session s toll\n")

    done = commands.ctxweb("run", "--url", url, "pi", **env)

    assert "the toll is paid in salt" in done.stdout, done.stderr


def test_a_proxy_is_not_used_for_loopback(env, url):
    got = started("--url", url, "pi", **env, HTTP_PROXY="http://127.0.0.1:9", NO_PROXY="intranet")

    assert got["env"]["NO_PROXY"] == "intranet,127.0.0.1"


def test_an_agent_that_is_not_installed_is_named(env, url):
    (env["PATH"] / "codex").unlink()

    done = commands.ctxweb("run", "--url", url, "codex", **env)

    assert done.returncode == 1
    assert "there is no `codex` on PATH" in done.stderr


def test_ending_the_run_ends_the_agent(env, url):
    command = [*commands.CTXWEB, "run", "--url", url, "pi"]
    variables = commands.environment(**env, STAY=30)
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as run:
        got = json.loads(run.stdout.readline())
        run.terminate()

        assert run.wait(20) == 128 + signal.SIGTERM
    assert not any(map(os.path.exists, got["files"]))


def test_a_server_that_is_down_is_started_and_stays_up(env, tmp_path):
    port = commands.free_port()

    done = commands.ctxweb(
        "run", "--port", port, "pi", **env, CTXWEB_HOME=tmp_path / "data", CTXWEB_DATABASE_URL=""
    )

    server = int(re.search(r"process (\d+)", done.stderr)[1])
    try:
        assert done.returncode == 3
        assert httpx.get(f"http://127.0.0.1:{port}/healthz").is_success
    finally:
        os.kill(server, signal.SIGTERM)


def in_a_terminal(*arguments, **env):
    """What `run` says."""
    screen, terminal = os.openpty()
    command, variables = [*commands.CTXWEB, "run", *arguments], commands.environment(**env)
    done = subprocess.run(command, env=variables, stdin=terminal, capture_output=True, text=True)
    os.close(screen), os.close(terminal)
    assert done.returncode == 3, done.stderr
    return done.stderr.splitlines()


def claude_code(server, thread):
    agent = server.agent("messages")
    agent.headers["x-claude-code-session-id"] = thread
    return agent


def test_a_watched_run_ends_with_its_figures_and_a_scripted_one_is_quiet(env, server):
    claude_code(server, "cleared").step()
    agent = claude_code(server, "its-own")
    for _ in range(8):
        agent.step()
    server.compact("its-own")
    server.drain("its-own")
    agent.step()
    options = ["--url", server.url, "--session", "s1", "claude"]

    *hints, last = in_a_terminal(*options, **env)

    assert "--status-line" in hints[0] and last.startswith("ctxweb: 1 fold")
    assert last.endswith(f"To resume: ctxweb run {' '.join(options)} --resume its-own")
    assert in_a_terminal(*options, "-p", "a task", **env) == []


def test_another_agents_session_is_refused(env, server):
    claude_code(server, "its-own").step()

    done = commands.ctxweb("run", "--url", server.url, "--session", "s1", "codex", **env)

    assert done.returncode == 1 and "ctxweb run --from s1 codex" in done.stderr


def test_run_and_status_say_that_the_ladder_is_off(env, server):
    server.configure("rich_indexing", enabled=False)

    assert "compaction is off" in commands.ctxweb("run", "--url", server.url, "pi", **env).stderr
    assert "compaction is off" in commands.ctxweb("status", "--url", server.url, **env).stdout


def test_status_and_the_status_line_tell_of_failed_summaries_until_one_is_written(env, server):
    session = seed.session("s1")
    for _ in range(3):
        failed = seed.checkpoint(session, state="failed", route="")
        failed.attempts.create(provider="example", model="large", error="HTTP 500")

    done = commands.ctxweb("status", "--url", server.url, **env)

    assert done.returncode == 1 and "the last 3 summaries failed" in done.stdout
    assert "the last 3 summaries failed" in describe(server.state())
    seed.checkpoint(session)
    assert "failed" not in describe(server.state())


def test_from_names_the_projects_latest_session_and_keeps_a_private_one_at_home(env, url):
    seed.session("mine", workspace="/srv/shop", provider="anthropic")
    seed.session("waiting", workspace="/srv/shop", step_count=0)
    seed.session("local", workspace="/srv/lab", provider="ollama")

    def refusal(*options):
        done = commands.ctxweb("run", "--url", url, *options, "claude", **env)
        assert done.returncode == 1
        return done.stderr

    got = started("--url", url, "--workspace", "/srv/shop", "--from", "last", "claude", **env)
    assert got["env"]["ANTHROPIC_BASE_URL"].endswith("/from/mine")
    assert "no session 'absent'" in refusal("--from", "absent")
    assert "--allow-private" in refusal("--from", "local")
    got = started("--url", url, "--from", "local", "--allow-private", "claude", **env)
    assert got["env"]["ANTHROPIC_BASE_URL"].endswith("/from-private/local")
