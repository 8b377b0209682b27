"""Nothing that was typed is dropped without a word, and a failure is said where it happened."""

import threading

import pytest
from django.db import OperationalError
from playwright.sync_api import expect

from ctxweb.store import settings as store
from ctxweb.store.models import Session, SignIn
from tests.support import seed
from tests.support.provider import MODEL, completion, failure
from tests.support.servers import until


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def hold_one(page, address):
    """Keeps the next request to an address waiting. Calling the result lets it go."""
    held = []
    page.route(address, lambda route: held.append(route), times=1)

    def release():
        until(lambda: page.evaluate("1") and held)
        held[0].continue_()

    return release


def disk_is_full(*_):
    raise OperationalError("database or disk is full")


@pytest.fixture
def card(server, page):
    page.goto(f"{server.url}/settings")
    return page.locator("#compaction")


def test_what_is_typed_during_a_save_stays_and_is_not_called_saved(page, card):
    release = hold_one(page, "**/cards/compaction")
    card.get_by_label("Longest summary").fill("4096")
    press(card, "Save")
    card.get_by_label("Tier 1 Ratio").fill("0.2")
    with page.expect_response("**/cards/compaction"):
        release()

    expect(card.get_by_text("Saved", exact=True)).to_be_attached()
    expect(card.get_by_text("Saved", exact=True)).to_be_hidden()
    expect(card.get_by_text("Unsaved changes")).to_be_visible()
    page.keyboard.type("5")
    press(card, "Save")
    expect(card.get_by_text("Saved", exact=True)).to_be_visible()
    saved = store.load().settings.rich_indexing
    assert (saved.max_tokens, saved.tiers[0].ratio) == (4096, 0.25)


def test_what_is_typed_while_a_tier_is_added_stays(page, card):
    release = hold_one(page, "**/cards/compaction")
    press(card, "Add tier")
    card.get_by_label("Longest summary").fill("4096")
    release()

    expect(card.locator(".tier")).to_have_count(5)
    expect(card.get_by_label("Longest summary")).to_have_value("4096")


def test_a_failed_save_says_so_and_keeps_the_card(page, card, console_errors, monkeypatch):
    monkeypatch.setattr(store, "replace_parts", disk_is_full)
    card.get_by_label("Longest summary").fill("4096")
    press(card, "Save")

    expect(page.get_by_role("alert")).to_have_text(
        "Not saved. ctxweb could not use its database (database or disk is full)."
    )
    expect(card.get_by_label("Longest summary")).to_have_value("4096")
    console_errors.clear()


def test_a_form_of_3_mb_is_refused_with_the_limit(server, page, console_errors):
    seed.configure()
    seed.session("s")
    page.goto(f"{server.url}/sessions/s/checkpoints")
    page.get_by_label("Note").evaluate("note => { note.value = 'x'.repeat(3e6); note.hidden = 1 }")
    press(page, "Pin note")

    expect(page.get_by_role("alert")).to_contain_text("A form holds up to 2.5 MB")
    console_errors.clear()


def test_a_failure_shows_in_the_dialog_that_caused_it(server, page, console_errors, monkeypatch):
    seed.configure()
    seed.session("s", step_count=0, catalog=seed.catalog())
    monkeypatch.setattr("ctxweb.store.retention.delete", disk_is_full)
    page.goto(f"{server.url}/sessions/s")
    alert = page.get_by_role("dialog").locator("#failure")
    press(page, "Delete")
    press(page, "Delete for good")
    expect(alert).to_contain_text("database or disk is full")

    press(page, "Cancel")
    press(page, "Choose…")
    page.get_by_role("checkbox", name="fetch").uncheck()
    Session.objects.all().delete()
    press(page, "Apply")
    expect(alert).to_contain_text("It may have been deleted")
    expect(alert).to_be_in_viewport()

    page.goto(f"{server.url}/sessions/s")
    expect(page.locator("main")).to_contain_text("It may have been deleted")
    console_errors.clear()


def test_signing_in_leads_to_where_the_browser_was_going(server, page, settings):
    def sign_in(label, button):
        for token in ("wrong", "made-up"):
            page.get_by_label(label).fill(token)
            with page.expect_navigation():
                page.get_by_role("button", name=button).click()

    settings.CTXWEB_TOKEN, going_to = "made-up", f"{server.url}/settings?from=link#reminder"
    page.clock.install()
    page.goto(going_to)
    sign_in("Token", "Sign in")
    expect(page).to_have_url(going_to)

    SignIn.objects.all().delete()
    page.clock.fast_forward(5_000)
    page.get_by_label("Token").wait_for()
    page.get_by_role("button", name="中文").click()
    sign_in("令牌", "登录")
    expect(page).to_have_url(going_to)


def test_signed_out_elsewhere_the_changes_wait_without_a_question(server, page, settings):
    def sign_in(tab):
        tab.get_by_label("Token").fill("made-up")
        press(tab, "Sign in")
        tab.get_by_role("link", name="Settings", exact=True).wait_for()

    settings.CTXWEB_TOKEN = "made-up"
    questions = []
    page.on("dialog", lambda question: (questions.append(question.type), question.dismiss()))
    page.clock.install()
    page.goto(f"{server.url}/settings")
    sign_in(page)
    page.get_by_label("Steps between reminders").fill("7")
    SignIn.objects.all().delete()
    page.clock.fast_forward(5_000)

    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in again").click()
    sign_in(opened.value)
    press(page.locator("#reminder"), "Save")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert (store.load().settings.reminder.every_steps, questions) == (7, [])


def test_a_new_checkpoint_does_not_replace_the_one_being_read(server, page):
    seed.configure()
    session = seed.session("s")
    seed.checkpoint(session, "The first one.")
    page.clock.install()
    page.goto(f"{server.url}/sessions/s/checkpoints")
    seed.checkpoint(session, "The second one.")
    page.clock.fast_forward(5_000)

    expect(page.locator(".picker li")).to_have_count(2)
    expect(page.locator(".prose").first).to_have_text("The first one.")


def test_a_test_result_is_about_the_route_as_it_stands(server, page, provider, console_errors):
    store.replace_parts({"rich-indexing": {"models": [{"provider": "test", "model": MODEL}]}})
    page.goto(f"{server.url}/settings")
    result, hanging, done = page.locator(".probe"), threading.Event(), threading.Event()

    provider.on_summary = lambda call: hanging.set() or (done.wait(20) and completion(call))
    press(page, "Test route 1")
    assert hanging.wait(20)
    provider.on_summary = completion
    press(page, "Test route 1")
    expect(result).to_contain_text("Answered")
    done.set()
    console_errors.clear()  # htmx logs the request that it gave up

    page.get_by_label("Route 1 Model").fill("another")
    expect(result).to_be_empty()

    provider.on_summary = lambda call: failure(401, "No key.")
    press(page, "Test route 1")
    expect(result).to_contain_text("can still use this route, with their agent’s API key")
