"""`ctxweb statusline`, as Claude Code runs it."""

import json
import subprocess
import sys

import pytest

from ctxweb.management.statusline import describe, line_for
from tests.support import commands
from tests.support.climbing import climb_to_checkpoint

GIVEN = json.dumps({"session_id": "its-own", "model": {"id": "any"}}).encode()


def shown(base_url, **env):
    """The line, and the modules that were loaded for it."""
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ctxweb", "statusline"],
        env=commands.environment(ANTHROPIC_BASE_URL=base_url, LC_ALL="C", **env),
        input=GIVEN,
        capture_output=True,
        check=True,
    )
    return done.stdout.decode(), done.stderr.decode()


def claude_code(server):
    agent = server.agent("messages", session="run-1")
    agent.headers |= {"user-agent": "claude-cli/2.1", "x-claude-code-session-id": "its-own"}
    return agent


def test_it_shows_the_agents_session_without_loading_django(server, provider):
    assert line_for(server.url, GIVEN) == "ctxweb: no step yet"
    agent = claude_code(server)
    climb_to_checkpoint(server, agent, provider, "run-1")

    line, modules = shown(agent.base_url)

    assert line == describe(server.state("run-1")) + "\n"
    assert " / " in line and "· folded " in line
    assert "statusline" in modules and "django" not in modules and "http" not in modules


def test_it_takes_the_token_from_the_agents_headers(server, settings):
    agent = claude_code(server)
    agent.step()
    settings.CTXWEB_TOKEN = "made-up"

    assert shown(agent.base_url)[0] == "ctxweb needs its token\n"
    headers = "x-mine: 1\nx-ctxweb-token: made-up"
    assert "%" in shown(agent.base_url, ANTHROPIC_CUSTOM_HEADERS=headers)[0]


def test_it_says_when_ctxweb_is_down(provider):
    assert shown(f"http://127.0.0.1:{commands.free_port()}/p/anthropic")[0] == "ctxweb is down\n"
    assert line_for(provider.url, GIVEN) == "ctxweb is down"  # another program has the port


@pytest.mark.parametrize("given", [b"", b"[]", b"{}", b"\xff"])
def test_other_input_is_named(given):
    assert "no session_id" in line_for(f"http://127.0.0.1:{commands.free_port()}", given)


@pytest.mark.parametrize(
    ("changes", "line"),
    [
        ({}, "ctxweb 62k / 200k (31%)"),
        ({"room": None}, "ctxweb 62k"),
        ({"engine": {"pending": {"state": "running"}}}, "ctxweb 62k / 200k (31%) · folding…"),
        (
            {
                "lastCompaction": {"tokensBefore": 142_000, "tokensAfter": 38_000},
                "usage": {"cost": 1.843, "saved": 0.62, "savedTokens": 1},
            },
            "ctxweb 62k / 200k (31%) · folded 142k → 38k · $1.84 · saved $0.62",
        ),
        (
            {"room": None, "usage": {"cost": 2, "saved": -0.1, "savedTokens": 1}},
            "ctxweb 62k · $2.00 · $0.10 over stock",
        ),
        (
            {"room": None, "usage": {"cost": None, "saved": None, "savedTokens": 1_500_000}},
            "ctxweb 62k · saved 1.5M tokens",
        ),
    ],
)
def test_the_line(changes, line):
    session = {"tokens": 62_000, "room": 200_000, "engine": {"pending": None}}
    session |= {"lastCompaction": None, "usage": {"cost": None, "saved": None, "savedTokens": 0}}
    assert describe(session | changes) == line


def test_the_server_is_found_through_a_clouds_base_url(server):
    through_a_cloud = shown("", ANTHROPIC_BEDROCK_BASE_URL=f"{server.url}/p/test")[0]
    assert through_a_cloud == shown(f"{server.url}/p/test")[0] and "down" not in through_a_cloud
