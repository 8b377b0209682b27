"""The 5 s refresh changes figures and leaves the reader alone."""

from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from ctxweb.store.models import Session
from tests.support import seed


@pytest.fixture
def session(server, page):
    seed.configure()
    page.clock.install()
    return seed.session("s", title="Before")


def refreshed(page):
    """Lets 5 s pass, and waits until a change made meanwhile has arrived."""
    Session.objects.filter(public_id="s").update(title="After")
    page.clock.fast_forward(5_000)
    expect(page.locator("main").get_by_text("After", exact=True)).to_be_attached()


def test_the_guide_notices_the_first_session(server, page):
    page.clock.install()
    page.goto(server.url)
    expect(page.get_by_text("Waiting for the first request")).to_be_visible()

    seed.session("s")
    refreshed(page)
    page.get_by_label("Search sessions").fill("nothing like it")
    expect(page.get_by_text("No session matches")).to_be_visible()


def test_scroll_focus_selection_and_open_rows_stay(server, page, session):
    result = "\n".join(f"line {number}" for number in range(300))
    seed.conversation(session, [("said", "Select these words."), ("result", result)] * 20)
    page.goto(f"{server.url}/sessions/s/conversation")
    page.locator("summary").nth(10).click()
    opened = page.locator(".whole pre")
    opened.evaluate("pre => { pre.scrollTop = 500; pre.focus() }")
    page.locator(".said p").nth(10).evaluate("p => getSelection().selectAllChildren(p)")
    state = """pre => [scrollY, pre.scrollTop, pre.closest('details').open,
                       document.activeElement === pre, String(getSelection())]"""
    before = opened.evaluate(state)
    assert before[0] > 0
    assert before[1:] == [500, True, True, "Select these words."]

    refreshed(page)
    assert opened.evaluate(state) == before


def test_focus_and_selection_follow_a_row_that_moves(server, page, session):
    seed.session(title="Overtaken")
    moving = seed.session(title="Moving", active_at=timezone.now() - timedelta(hours=1))
    page.goto(server.url)
    link = page.get_by_role("link", name="Moving")
    link.evaluate("a => { a.focus(); getSelection().selectAllChildren(a) }")

    Session.objects.filter(pk=moving.pk).update(active_at=timezone.now())
    refreshed(page)
    expect(page.locator(".title").first).to_be_focused()
    assert page.evaluate("String(getSelection())") == "Moving"


def test_a_search_and_a_filter_last(server, page, session):
    seed.session("also-s", title="By another agent", agent="pi")
    seed.session("x", title="Not it", workspace="/x")
    page.goto(server.url)
    page.get_by_label("Agent", exact=True).select_option("other")
    page.get_by_label("Search sessions").press_sequentially("default")
    expect(page.locator(".title")).to_have_text(["Before"])

    refreshed(page)
    expect(page.get_by_label("Search sessions")).to_be_focused()
    page.reload()
    expect(page.locator(".title")).to_have_text(["After"])


def test_a_half_written_note_and_an_open_dialog_stay(server, page, session):
    seed.checkpoint(session)
    page.goto(f"{server.url}/sessions/s/checkpoints")
    page.get_by_label("Note").fill("Half a thought")
    page.get_by_role("button", name="Redo…").click()
    page.get_by_label("What should it keep?").fill("The ports")

    refreshed(page)
    expect(page.get_by_label("What should it keep?")).to_have_value("The ports")
    page.once("dialog", lambda question: question.accept())
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Redo…")).to_be_focused()
    expect(page.get_by_label("Note")).to_have_value("Half a thought")


def test_a_hidden_tab_asks_for_nothing_and_catches_up_when_shown(server, page, session):
    page.goto(f"{server.url}/sessions/s")
    page.evaluate("""() => {
        window.asked = 0;
        document.addEventListener("htmx:beforeRequest", () => asked++);
        Object.defineProperty(document, "hidden", { value: true, configurable: true });
    }""")
    Session.objects.update(title="After")
    page.clock.run_for(60_000)
    assert page.evaluate("asked") == 0

    page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")
    assert page.evaluate("asked") > 0
    expect(page.locator("h1")).to_have_text("After")


def test_figures_are_called_stale_while_the_server_is_away(server, page, session, console_errors):
    page.goto(f"{server.url}/sessions/s")
    page.context.set_offline(True)
    page.clock.fast_forward(5_000)
    expect(page.get_by_role("alert")).to_contain_text("These figures are stale")
    expect(page.locator("h1")).to_have_text("Before")

    page.context.set_offline(False)
    refreshed(page)
    expect(page.get_by_role("alert")).to_be_hidden()
    console_errors.clear()
