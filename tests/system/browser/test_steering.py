"""A session is watched and steered on its pages, while its agent steps through the gateway."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ctxweb.store import gates
from tests.support import seed
from tests.support.climbing import climb, climb_to_checkpoint
from tests.support.originals import long_result
from tests.support.provider import completion
from tests.support.servers import until


@pytest.fixture
def agent(server):
    """Eight steps in, and below the first tier."""
    agent = server.agent()
    climb(server, agent, 8)
    return agent


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def next_request(server, agent, provider):
    """What the provider gets once the compaction that a button asked for is ready."""
    until(lambda: server.state()["engine"]["pending"])
    server.settled()
    agent.step()
    return provider.steps[-1]


def test_the_tab_changes_by_itself_and_compact_now_makes_a_checkpoint(
    server, page, provider, agent
):
    page.goto(f"{server.url}/sessions/s1")
    expect(page.locator("#last-checkpoint")).to_contain_text("None yet")
    agent.reply("And the totals?")
    agent.step()
    expect(page.locator(".reading")).to_contain_text(f"{server.state()['tokens']:,} of 20,000")
    line = re.search(r"Context window: [^)]+\)", provider.steps[-1].text)[0]
    expect(page.locator("#connection")).to_contain_text(line)

    press(page, "Compact now")
    assert "Reading its modules." in next_request(server, agent, provider).checkpoint
    expect(page.locator("#last-checkpoint")).to_contain_text("gentle · Compact now")
    page.get_by_role("link", name="Checkpoint at step").click()
    expect(page.locator(".prose").first).to_contain_text("Reading its modules.")


def test_a_redo_carries_the_guidance_and_the_pinned_note_and_undo_brings_the_history_back(
    server, page, provider, agent
):
    first_result = agent.history[2]["result"].splitlines()[-1]
    folded = climb_to_checkpoint(server, agent, provider)
    assert first_result not in folded.text
    page.goto(f"{server.url}/sessions/s1/checkpoints")
    page.get_by_label("Note").fill("Never touch <prod> *.env")
    press(page, "Pin note")
    expect(page.locator(".note")).to_contain_text("Never touch <prod> *.env")
    expect(page.get_by_label("Note")).to_be_empty()

    provider.on_summary = lambda call: completion(
        call, "## Current Work\nWritten again.\n## Next Step\nGo on."
    )
    press(page, "Redo…")
    page.get_by_label("maximum").check()
    page.get_by_label("What should it keep?").fill("the rounding rule")
    press(page, "Redo checkpoint")
    redone = next_request(server, agent, provider).checkpoint
    assert "the rounding rule" in provider.summaries[-1].text
    assert "Written again." in redone
    assert "Never touch <prod> *.env" in redone

    expect(page.locator(".document")).to_contain_text("maximum · redone")
    press(page, "Undo…")
    page.get_by_role("button", name="Undo checkpoint").dblclick()
    assert "Reading its modules." in next_request(server, agent, provider).checkpoint

    page.reload()
    press(page, "Undo…")
    expect(page.get_by_role("dialog")).to_contain_text("Undo checkpoint 3?")
    press(page, "Undo checkpoint")
    unfolded = next_request(server, agent, provider)
    assert unfolded.checkpoint is None
    assert first_result in unfolded.text
    assert provider.refusals == []


def test_a_double_click_takes_one_row_from_a_list(server, page):
    def double_click(button, rows):
        """Slowly enough for the next row's button to move under the pointer."""
        before = rows.count()
        button.first.hover()
        for count in (1, 2):
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            expect(rows).to_have_count(before - 1)
        page.wait_for_load_state("networkidle")
        assert page.evaluate("document.activeElement !== document.body")

    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    session = seed.session("s")
    for name in "abc":
        session.notes.create(text=name)
        gates.save_template(name, {"tool:fetch": False}, 0)

    page.goto(f"{server.url}/sessions/s/checkpoints")
    double_click(page.get_by_role("button", name="Unpin"), page.locator(".note"))
    page.goto(f"{server.url}/settings")
    double_click(page.locator(".workspace-template button"), page.locator(".workspace-template"))
    removers = page.locator("[value^=remove-tier]")
    double_click(removers, removers)

    assert len([url for url in sent if not url.endswith("ladder")]) == 3
    assert session.notes.count() == 2


def test_undo_is_refused_where_the_history_no_longer_fits(server, page, provider, agent):
    agent.step("many words " * 5_000)
    climb_to_checkpoint(server, agent, provider)
    provider.window = 8_000
    narrow = {"baseUrl": provider.url, "models": {"test-model": {"contextWindow": 8_000}}}
    server.configure("providers", test=narrow)
    page.goto(f"{server.url}/sessions/s1/checkpoints")
    press(page, "Undo…")
    press(page, "Undo checkpoint")

    expect(page.get_by_role("dialog")).to_contain_text("no longer fits the window")
    press(page, "Close")
    expect(page.get_by_role("button", name="Undo…")).to_be_focused()


def test_a_folded_line_is_found_exported_and_deleted(server, page, provider):
    provider.window = 60_000
    agent = server.agent()
    agent.step(long_result(), "bash", {"command": "pytest"})
    climb(server, agent, 20)
    assert "test_case_1000 " not in provider.steps[-1].text

    page.goto(f"{server.url}/sessions/s1/conversation")
    page.get_by_label("Search the conversation").fill("test_case_1000 passed")
    expect(page.locator("mark")).to_have_text("test_case_1000 passed")
    expect(page.locator(".fate .badge")).to_have_text("folded")

    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    exported = json.loads(Path(download.value.path()).read_bytes())
    assert long_result() in [original["text"] for original in exported["originals"]]

    press(page, "Delete")
    press(page, "Delete for good")
    expect(page.get_by_role("heading", name="Connect an agent")).to_be_visible()
