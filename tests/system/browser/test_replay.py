"""The replay page."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from ctxweb.replay.compare import Options
from ctxweb.store import settings as store
from ctxweb.store.models import Step
from ctxweb.web.replay import runs
from tests.support import logs, replays, seed
from tests.support.climbing import climb

PATIENCE = 60_000


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(runs, "latest", None)
    return tmp_path


def test_it_replays_the_local_logs_in_the_background_and_draws_them(server, page, home):
    logs.work(45, lines=150, pause_every=15).save(home / ".claude/projects/-canal/a.jsonl")
    logs.work(5, "<b>").save(home / ".claude/projects/-canal/b.jsonl")
    page.goto(f"{server.url}/replay")
    page.get_by_label("Window").fill("1000000")
    page.get_by_role("button", name="Run the replay").click()

    expect(page.locator("progress")).to_be_visible()
    expect(page.locator("#replay-policies h2")).to_be_visible(timeout=PATIENCE)
    expect(page.locator("#replay-policies")).to_contain_text("Conversations: 2 · Steps: 50")
    expect(page.locator(".scatter .dot")).to_have_count(5)

    page.locator("#drawn-conversation").select_option(index=1)
    expect(page.locator("#replay-drawings .tick").last).to_have_text("5")
    expect(page.locator("#drawn-conversation")).to_contain_text("canal <b>")


def test_it_replays_stored_sessions(server, page):
    climb(server, server.agent(), 40)
    Step.objects.filter(number__lte=9).update(at=datetime(2020, 5, 1, tzinfo=UTC))
    page.goto(f"{server.url}/replay")
    page.get_by_label("Since").fill("2020-05-02")
    page.get_by_role("button", name="Run the replay").click()

    expect(page.locator("#replay-policies")).to_contain_text("Steps: 30", timeout=PATIENCE)
    expect(page.locator("#replay-notes")).to_contain_text("for 30 of 30 steps")
    report = runs.latest.report
    assert report.scores["ladder"].folds and not report.windows_assumed


def test_use_this_is_refused_once_if_the_settings_have_changed(server, page, console_errors):
    seed.configure(byPrice=False)
    replays.show(replays.finished())
    page.goto(f"{server.url}/replay")
    seed.configure(byPrice=False, maxTokens=999)
    use = page.locator("#policy-by-price").get_by_role("button", name="Use this")

    use.click()
    expect(page.locator("#replay-stale")).to_be_visible()
    assert not store.load().settings.rich_indexing.by_price

    use.click()
    expect(page.locator("#policy-by-price")).to_contain_text("In use")
    indexing = store.load().settings.rich_indexing
    assert (indexing.by_price, indexing.max_tokens) == (True, 999)


def test_use_this_asks_before_it_replaces_tiers_of_ones_own(server, page):
    seed.configure(tiers=[{"ratio": 0.6, "retainRatio": 0.2, "law": "gentle"}])
    run = replays.finished()
    run.options, run.report.in_use = Options(store.load().settings), "current"
    replays.show(run)
    page.goto(f"{server.url}/replay")
    expect(page.locator("#policy-current")).to_contain_text("In use")

    seed.configure(tiers=[{"ratio": 0.7, "retainRatio": 0.2, "law": "gentle"}])
    page.reload()
    expect(page.locator("#replay-outdated")).to_be_visible()
    expect(page.get_by_text("In use")).to_have_count(0)

    page.locator("#policy-economy").get_by_role("button", name="Use this").click()
    expect(page.locator("#replay-replace")).to_contain_text("0.7/0.2 gentle")
    assert len(store.load().settings.rich_indexing.tiers) == 1
    page.get_by_role("button", name="Replace my tiers").click()
    expect(page.locator("#policy-economy")).to_contain_text("In use")


def test_a_replay_can_be_stopped(server, page):
    replays.show(run := replays.under_way())
    page.goto(f"{server.url}/replay")
    page.get_by_role("button", name="Stop").click()

    expect(page.get_by_role("button", name="Run the replay")).to_be_enabled()
    assert run.stopped


def test_with_a_token_the_machines_logs_are_not_offered(server, page, settings):
    settings.CTXWEB_TOKEN = "made-up"
    page.set_extra_http_headers({"x-ctxweb-token": "made-up"})
    page.goto(f"{server.url}/replay")
    expect(page.locator("#replay-source option")).to_have_text(["Sessions that ctxweb has stored"])

    answer = page.request.post(
        f"{server.url}/replay", form={"source": "logs"}, headers={"x-ctxweb-token": "made-up"}
    )
    assert (answer.status, runs.latest) == (422, None)
