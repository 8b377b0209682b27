"""What a real agent has once it is connected: recall, and in Claude Code the status line."""

import json
import re

import pytest

from tests.system.real_agents.bench import ctxweb, eventually, write
from tests.system.real_agents.test_real_agents import (
    LEDGERS,
    TASK,
    checkpoints,
    until_the_first_is_folded,
)


def connect(driver, *options):
    bench = driver.bench
    bench.env["PATH"] += f":{bench.home}/.local/bin"
    bench.run(ctxweb("connect", "--port", str(bench.port), *options, driver.name))
    driver.connected = True


@pytest.mark.parametrize(
    "driver", ["claude", "codex", "opencode", "gemini", "qwen", "cline", "crush"], indirect=True
)
def test_a_connected_agent_recalls_a_folded_line(driver):
    bench, steps = driver.bench, driver.bench.seen["step"]
    connect(driver)

    def command():
        [checkpoint] = checkpoints(steps[-1:])
        return re.search(r"ctxweb recall --session \S+", checkpoint)[0]

    bench.script += until_the_first_is_folded(driver)
    bench.script += [lambda: driver.shell(f"{command()} barge0x77")]
    bench.script += driver.use_mcp("ctxweb", "recall_search", query="barge0x42")
    driver.prompt(TASK)

    assert "Ledger 0 has" not in steps[LEDGERS + 1].text
    assert "Ledger 0 has barge0x77 moored" in steps[-1].text
    assert "Ledger 0 has barge0x42 moored" in steps[-1].text

    if not driver.resume:
        return

    bench.script += driver.use_mcp("ctxweb", "recall_search", query="barge0x99")
    driver.resume("Look again")

    assert "Ledger 0 has barge0x99 moored" in steps[-1].text


@pytest.mark.parametrize("driver", ["claude"], indirect=True)
def test_claude_code_runs_the_status_line(driver):
    bench = driver.bench
    connect(driver, "--status-line")
    path, shown = bench.home / ".claude/settings.json", bench.folder / "shown"
    settings = json.loads(path.read_text())
    settings["statusLine"]["command"] += f" | tee -a '{shown}'"
    write(path, settings)

    with driver.in_a_terminal(TASK):
        eventually(lambda: shown.exists() and re.search(r"ctxweb \d+k / 80k", shown.read_text()))
        bench.run(ctxweb("stop"))
        eventually(lambda: "ctxweb is down" in shown.read_text())


@pytest.mark.parametrize("driver", ["codex"], indirect=True)
def test_codex_says_that_it_has_a_chatgpt_login(driver):
    """With `auto` and no keyring it falls back to the file, so its own words are what is read."""
    bench = driver.bench
    claims = "e30.eyJlbWFpbCI6ImFAZXhhbXBsZS5jb20ifQ.e30"
    tokens = {"id_token": claims, "access_token": claims, "refresh_token": "made-up"}
    write(bench.home / ".codex/auth.json", {"auth_mode": "chatgpt", "tokens": tokens})
    write(bench.home / ".codex/config.toml", 'cli_auth_credentials_store = "auto"\n')

    connect(driver)

    assert "/p/chatgpt" in (bench.home / ".codex/config.toml").read_text()


@pytest.mark.parametrize("driver", ["gemini"], indirect=True)
def test_gemini_cli_comes_through_ctxweb_in_a_project_with_an_env_file(driver):
    """Were that file read, its requests would go straight to the provider."""
    bench = driver.bench
    connect(driver)
    own = f"GEMINI_API_KEY=made-up\nGOOGLE_GEMINI_BASE_URL={bench.provider.url}\n"
    write(bench.project / ".env", own)
    driver.prompt(TASK)

    assert [session["title"] for session in bench.sessions()] == [TASK]
    assert "does not read Gemini's variables" in bench.run(ctxweb("status", "--url", bench.url))
