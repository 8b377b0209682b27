"""The real Claude Code and Codex on made-up subscriptions, and Codex on its own defaults."""

import base64
import json
import time
from collections import Counter
from itertools import pairwise

import pytest

from tests.system.real_agents.bench import Bench, ctxweb, write
from tests.system.real_agents.drivers import ClaudeCode, CodexInCodeMode
from tests.system.real_agents.more_drivers import GeminiCli
from tests.system.real_agents.test_real_agents import TASK, checkpoints, only_root, reading


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as bench:
        yield bench
    assert bench.refusals == []


def sign_in_to_claude(bench):
    driver, token = ClaudeCode(bench), "sk-ant-oat01-made-up"
    driver.configure()
    del bench.env["ANTHROPIC_API_KEY"]
    bench.env["CLAUDE_CODE_OAUTH_TOKEN"] = token
    return driver, token


def sign_in_to_chatgpt(bench):
    account = {"chatgpt_account_id": "made-up", "chatgpt_plan_type": "plus"}
    claims = {"exp": int(time.time()) + 10**6, "https://api.openai.com/auth": account}
    parts = (json.dumps(each).encode() for each in ({"alg": "none"}, claims, "made-up"))
    token = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
    tokens = {"id_token": token, "access_token": token, "refresh_token": "made-up"}
    login = {"tokens": tokens | {"account_id": "made-up"}}
    login["last_refresh"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    write(bench.home / ".codex/auth.json", login)
    config = f'openai_base_url = "{bench.provider.url}/v1"\n\n[features]\napps = false\n'
    write(bench.home / ".codex/config.toml", config)
    return CodexInCodeMode(bench), token


@pytest.mark.parametrize("sign_in", [sign_in_to_claude, sign_in_to_chatgpt])
def test_a_login_passes_two_folds_and_makes_no_call_but_the_agents_own(bench, sign_in):
    driver, token = sign_in(bench)
    bench.serve(driver.protocol, driver.model)
    tap, steps = bench.tap(), bench.seen["step"]
    bench.script += reading(driver, range(40))
    driver.prompt(TASK)

    def with_the_login(server):
        calls = (each for each in server.calls if token in each.headers.get("authorization", ""))
        return Counter(each.path.rpartition("/v1/")[2] for each in calls if each.is_plain_http)

    assert not bench.script and len(checkpoints(steps)) >= 2
    assert with_the_login(bench.provider) == with_the_login(tap)
    assert with_the_login(tap).total() >= len(steps) and steps[0].raw in tap.bodies
    assert not bench.seen["summary"] and not bench.seen["compaction"]
    stored = [path for path in (bench.home / ".ctxweb").rglob("*") if path.is_file()]
    assert stored and not any(token.encode() in path.read_bytes() for path in stored)


def test_codex_on_its_default_model_climbs_every_tier_and_never_compacts_by_itself(bench):
    driver, steps = CodexInCodeMode(bench), bench.seen["step"]
    write(bench.home / ".codex/config.toml", f'openai_base_url = "{bench.provider.url}/v1"\n')
    write(bench.home / ".codex/auth.json", {"OPENAI_API_KEY": "made-up-key"})
    bench.serve(driver.protocol)
    bench.run(ctxweb("settings", "use", "ladder"))
    for number in range(70):  # each adds about 8,000 tokens
        rows = (f"Ledger {number} has a barge moored at the quay, row {row}." for row in range(560))
        write(bench.project / f"ledgers/{number}.txt", "\n".join(rows))
        bench.script.append(driver.shell(f"cat ledgers/{number}.txt"))
    driver.prompt(TASK)

    root = only_root(bench)
    assert not bench.script and not bench.seen["compaction"]
    assert (root["window"], root["tierPointer"]) == (272_000, 3)
    assert 200_000 < max(step.tokens for step in steps) < 244_800


def test_gemini_clis_collapsing_of_old_results_does_not_reach_the_provider(bench):
    driver, steps = GeminiCli(bench), bench.seen["step"]
    driver.configure()
    bench.serve(driver.protocol)
    tap = bench.tap()
    for number in range(14):  # 25 KB each
        rows = (f"Ledger {number} has a barge moored at the quay, row {row}." for row in range(500))
        write(bench.project / f"ledgers/{number}.txt", "\n".join(rows))
        bench.script.append(driver.shell(f"cat ledgers/{number}.txt"))
    driver.prompt(TASK)

    assert any(b"Tool output collapsed" in body for body in tap.bodies) and not bench.script
    assert not any("Tool output collapsed" in step.text for step in steps)
    for before, after in pairwise(steps):
        earlier, is_folded = before.body["contents"], checkpoints([after]) - checkpoints([before])
        assert is_folded or after.body["contents"][: len(earlier)] == earlier


@pytest.mark.parametrize(("chosen", "shown"), [(None, "1m"), (250_000, "250k")])
def test_claude_code_without_telemetry_has_the_window_that_ctxweb_assumes(bench, chosen, shown):
    driver, path = ClaudeCode(bench), bench.home / ".claude/settings.json"
    driver.configure()
    write(path, json.loads(path.read_text()) | ({"autoCompactWindow": chosen} if chosen else {}))
    bench.serve(driver.protocol)
    driver.prompt(TASK)

    assert only_root(bench)["window"] == (chosen or 1_000_000)
    assert f"/ {shown} (" in driver.run("-p", "/context")
