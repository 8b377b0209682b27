import re
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from ctxweb import agents
from ctxweb.core import config
from ctxweb.core.window import Source
from ctxweb.store import settings as store
from ctxweb.store import windows
from ctxweb.store.models import Session, Workspace

LOCAL = {"local": {"baseUrl": "http://127.0.0.1:1"}}


@pytest.fixture
def open_tab(page, server):
    def open_tab():
        tab = page.context.new_page()
        tab.goto(f"{server.url}/settings")
        return tab

    return open_tab


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def save(card):
    press(card, "Save")
    expect(card.get_by_text("Saved", exact=True)).to_be_visible()


def upload(tab, text):
    file = {"name": "settings.yaml", "mimeType": "application/yaml", "buffer": text.encode()}
    tab.get_by_label("Settings file").set_input_files(file)
    press(tab, "Import")


def saved():
    return store.load().settings


def test_two_tabs_show_a_conflict_and_resolve_it_in_each_way(open_tab):
    first, second = (open_tab().locator("#compaction") for _ in range(2))
    first.get_by_label("Longest summary").fill("4096")
    save(first)

    second.get_by_label("Tier 4 Ratio").fill("85%")
    press(second, "Save")
    expect(second.get_by_role("row", name="longest summary 8192 4096 8192 4096")).to_be_visible()
    expect(second.get_by_label("Tier 4 Ratio")).to_have_value("85%")
    assert saved().rich_indexing.tiers[3].ratio == 0.9

    press(second, "Keep both")
    expect(second.get_by_label("Longest summary")).to_have_value("4096")
    merged = saved().rich_indexing
    assert (merged.max_tokens, merged.tiers[3].ratio) == (4096, 0.85)

    first.get_by_label("Longest summary").fill("1000")
    press(first, "Save")
    press(first, "Keep theirs")
    expect(first.get_by_label("Tier 4 Ratio")).to_have_value("0.85")
    expect(first.get_by_label("Longest summary")).to_have_value("4096")
    assert saved().rich_indexing == merged

    first.get_by_label("Longest summary").fill("1000")
    first.get_by_label("Tier 1 Law").select_option("maximum")
    save(first)
    second.get_by_label("Longest summary").fill("2000")
    press(second, "Save")
    expect(second.get_by_role("row", name="longest summary both changed it")).to_be_visible()
    press(second, "Keep mine")
    expect(second.get_by_text("Saved", exact=True)).to_be_visible()
    assert saved().rich_indexing == merged.model_copy(update={"max_tokens": 2000})


def test_a_moved_route_keeps_the_effort_that_another_tab_gave_it(open_tab):
    chain = [{"provider": "local", "model": model} for model in "xy"]
    store.replace_parts({"providers": LOCAL, "rich-indexing": {"models": chain}})
    first, second = (open_tab().locator("#compaction") for _ in range(2))
    press(first, "Move route 2 up")
    expect(first.get_by_label("Route 1 Model")).to_have_value("y")
    save(first)
    second.get_by_label("Route 1 Effort").select_option("low")
    press(second, "Save")
    press(second, "Keep both")

    expect(second.get_by_text("Saved", exact=True)).to_be_visible()
    routes = [(route.model, route.reasoning_effort) for route in saved().rich_indexing.models]
    assert routes == [("y", "default"), ("x", "low")]


def test_a_merge_that_breaks_a_rule_is_shown_and_not_saved(open_tab):
    first, second = (open_tab().locator("#compaction") for _ in range(2))
    first.get_by_label("Tier 1 Ratio").fill("0.45")
    save(first)
    second.get_by_label("Tier 2 Ratio").fill("0.4")
    press(second, "Save")
    press(second, "Keep both")

    expect(second.get_by_text("must be above the tier before it (0.45)")).to_be_visible()
    assert saved().rich_indexing.tiers[1].ratio == 0.5
    second.get_by_label("Tier 2 Ratio").fill("0.48")
    save(second)
    assert [tier.ratio for tier in saved().rich_indexing.tiers[:2]] == [0.45, 0.48]


def test_saving_one_card_leaves_the_others_as_typed_and_free_to_save(open_tab):
    tab = open_tab()
    tab.get_by_label("Steps between reminders").fill("7")
    tab.get_by_label("Remind subagents too").uncheck()
    tab.get_by_label("Idle days before deletion").fill("30")
    tab.locator("#compaction").get_by_label("Enabled").uncheck()
    expect(tab.get_by_text("Switched off, the stock policy applies")).to_be_visible()

    for card in ("#compaction", "#retention", "#reminder"):
        expect(tab.locator(card).get_by_text("Unsaved changes")).to_be_visible()
        save(tab.locator(card))

    assert not saved().rich_indexing.enabled
    assert saved().reminder == config.Reminder(every_steps=7, include_subagents=False)
    assert saved().sessions.expire_idle_days == 30


def test_tiers_are_drawn_as_typed_and_an_error_stands_by_its_field(open_tab):
    card = open_tab().locator("#compaction")
    press(card, "Economy")
    expect(card.locator("#ladder")).to_contain_text("45% → 6%")
    press(card, "Remove tier 1")
    expect(card.get_by_label("Tier 1 Ratio")).to_have_value("0.35")
    press(card, "Add tier")
    expect(card.get_by_label("Tier 4 Ratio")).to_be_focused()
    card.get_by_label("Tier 4 Ratio").fill("0.8")
    keep = card.get_by_label("Tier 4 Keep")
    keep.fill("0.9")
    keep.press("Enter")

    expect(keep).to_have_accessible_description("Keep must be below the tier's ratio (0.8).")
    expect(keep).to_be_focused()
    assert saved().rich_indexing.tiers == config.PRESETS["Default"]

    keep.fill("2%")
    expect(card.locator("#ladder")).to_contain_text("80% → 2%")
    save(card)
    assert [tier.ratio for tier in saved().rich_indexing.tiers] == [0.35, 0.4, 0.45, 0.8]


def test_the_chain_is_filled_reordered_and_bounded(open_tab):
    store.replace_parts({"providers": LOCAL})
    card = open_tab().locator("#compaction")
    for number, model in enumerate("abcd", 1):
        card.locator("#add-route").click()
        card.get_by_label(f"Route {number} Provider").select_option("local")
        card.get_by_label(f"Route {number} Model").fill(model)
    expect(card.locator("#add-route")).to_be_disabled()
    card.get_by_label("Route 2 Effort").select_option("low")
    press(card, "Move route 2 up")
    expect(card.get_by_label("Route 1 Model")).to_have_value("b")
    press(card, "Remove route 3")
    expect(card.get_by_label("Route 3 Model")).to_have_value("d")
    save(card)

    routes = [(route.model, route.reasoning_effort) for route in saved().rich_indexing.models]
    assert routes == [("b", "low"), ("a", "default"), ("d", "default")]


def test_a_new_provider_is_checked_saved_and_offered_to_the_chain(open_tab, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "made-up-key-value")
    before = saved().providers
    tab = open_tab()
    press(tab, "Add primary model")
    tab.get_by_label("Route 1 Model").fill("half typed")
    card = tab.locator("#providers")
    press(card, "Add provider")
    row = card.locator("details").last
    expect(row.get_by_label("Name", exact=True)).to_be_focused()
    tab.keyboard.type("ollama")
    row.get_by_label("Base URL").fill("http://127.0.0.1:1/v1")
    row.get_by_label("Key variable").fill("LOCAL_KEY")
    press(card, "Save")
    expect(card.get_by_text("Name is listed twice.")).to_be_visible()

    row.get_by_label("Name", exact=True).fill("local.v2")
    save(card)

    expected = config.Provider(base_url="http://127.0.0.1:1", api_key_env="LOCAL_KEY")
    assert saved().providers == before | {"local.v2": expected}
    expect(row.get_by_text("key set")).to_be_visible()
    assert "made-up-key-value" not in tab.content()
    tab.get_by_label("Route 1 Provider").select_option("local.v2")
    expect(tab.get_by_label("Route 1 Model")).to_have_value("half typed")

    press(row, "Remove provider")
    expect(card.locator("details")).to_have_count(len(config.BUILT_IN_PROVIDERS | before))
    save(card)
    assert saved().providers == before


def test_a_window_shows_its_source_and_can_be_set(open_tab):
    model = 'org/<b>llama</b> 3.1 "q4"'
    store.replace_parts({"providers": LOCAL})
    windows.learn("local", Source.OVERFLOW, {model: 32768})
    card = open_tab().locator("#providers")
    card.locator("summary", has_text="local").click()
    expect(card.get_by_role("row", name=f"{model} 32,768 overflow error")).to_be_visible()

    press(card, f"Set the window of {model}")
    tokens = card.get_by_label("Model 1 Window")
    tokens.fill("64k")
    press(card, "Save")
    expect(tokens).to_have_accessible_description("Window must be a whole number.")
    tokens.fill("64,000")
    save(card)

    assert saved().providers["local"].models[model].context_window == 64000


def test_a_session_whose_window_is_unknown_is_asked_about(open_tab):
    store.replace_parts({"providers": LOCAL})
    Session.objects.create(public_id="one", provider="local", model="mystery")
    card = open_tab().locator("#providers")
    expect(card.get_by_text("window needed")).to_have_count(1)

    press(card, "Set the window of mystery")
    card.get_by_label("Model 1 Window").fill("8192")
    save(card)

    expect(card.get_by_text("window needed")).to_have_count(0)


def test_an_import_redraws_the_cards_but_not_one_that_is_being_typed_in(open_tab):
    tab = open_tab()
    tab.get_by_label("Idle days before deletion").fill("30")
    upload(tab, "rich-indexing: {maxTokens: 0}")
    expect(tab.locator("#imported")).to_contain_text("rich-indexing.maxTokens must be at least 1")

    upload(tab, "\ufeffrich-indexing:\r\n  maxTokens: 2048\r\nllm-deepseek: {}\r\n")
    expect(tab.locator("#imported")).to_have_text("Imported rich-indexing. Skipped llm-deepseek.")
    expect(tab.get_by_label("Longest summary")).to_have_value("2048")
    save(tab.locator("#retention"))
    save(tab.locator("#compaction"))

    with tab.expect_download() as download:
        tab.get_by_role("link", name="Export", exact=True).click()
    exported = yaml.safe_load(Path(download.value.path()).read_bytes())
    assert exported["rich-indexing"]["maxTokens"] == 2048
    assert exported["sessions"] == {"expireIdleDays": 30}


def test_an_import_asks_before_it_removes_anything(open_tab):
    store.replace_parts({"providers": LOCAL})
    tab = open_tab()
    upload(tab, "providers: {other: {baseUrl: 'http://127.0.0.1:2'}}")
    expect(tab.locator("#imported")).to_contain_text("would remove the provider local")
    assert list(saved().providers) == ["local"]

    press(tab, "Import and remove")
    expect(tab.locator("#imported")).to_contain_text("Removed the provider local.")
    assert list(saved().providers) == ["other"]


def test_a_provider_is_removed_only_once_it_has_left_the_chain(open_tab):
    chain = [{"provider": "local", "model": "x"}]
    store.replace_parts({"providers": LOCAL, "rich-indexing": {"models": chain}})
    tab = open_tab()
    row = tab.locator(".provider").last
    row.locator("summary").click()
    expect(row.get_by_text("take it out of the model chain")).to_be_visible()
    expect(row.get_by_text("Remove provider")).to_be_hidden()

    press(tab, "Remove route 1")
    expect(tab.get_by_label("Route 1 Model")).to_have_count(0)
    save(tab.locator("#compaction"))
    press(row, "Remove provider")
    expect(tab.locator(".provider")).to_have_count(len(config.BUILT_IN_PROVIDERS))
    save(tab.locator("#providers"))
    assert saved().providers == {}


def test_folding_by_price_and_what_it_goes_by_are_edited(open_tab):
    store.replace_parts({"providers": LOCAL})
    tab = open_tab()
    by_price = tab.get_by_label("when that is worth its price")
    expect(by_price).to_have_accessible_description(re.compile("left alone.*Without this"))
    by_price.uncheck()
    tab.get_by_label("Have a model write summaries").uncheck()
    save(tab.locator("#compaction"))
    row = tab.locator(".provider").last
    row.locator("summary").click()
    press(row, "Set a window or a price")
    typed = {"Model 1 Name": "x", "Model 1 Input": "$3", "Model 1 Output": "15"}
    for label, text in (typed | {"Model 1 Cache read": "0.3", "Cache lifetime": "3600"}).items():
        row.get_by_label(label).fill(text)
    save(tab.locator("#providers"))

    assert (saved().rich_indexing.by_price, saved().rich_indexing.summaries) == (False, False)
    local = saved().providers["local"]
    assert local.cache_seconds == 3600
    assert local.models["x"].price == config.Price(input=3, output=15, cache_read=0.3)


def test_a_template_is_reset_only_as_it_was_seen(open_tab):
    shop = Workspace.objects.create(name="/shop", revision=1, selections={"tool:Web": False})
    card = open_tab().locator("#templates")
    Workspace.objects.update(revision=2, selections={"tool:Web": False, "skill:pdf": False})

    press(card, "Reset the template of /shop")
    expect(card).to_contain_text("Not reset.")
    expect(card).to_contain_text("2 off")
    press(card, "Reset the template of /shop")
    expect(card).to_contain_text("start with everything on")

    shop.refresh_from_db()
    assert (shop.revision, shop.selections) == (3, {})


def test_agents_are_listed_with_state_and_recipe(open_tab, server):
    card = open_tab().locator("#agents")
    expect(card.get_by_text("not connected")).to_have_count(len(agents.KNOWN))
    expect(card).to_contain_text(f"ctxweb run --url {server.url} claude")
    expect(card).to_contain_text(f"{server.url}/p/openai/v1")
    expect(card.get_by_role("link", name="Release")).to_have_attribute("href", "/release")


def test_signing_in_and_out(open_tab, settings):
    settings.CTXWEB_TOKEN = "made-up"
    tab = open_tab()
    tab.get_by_label("Token").fill("made-up")
    press(tab, "Sign in")
    save(tab.locator("#reminder"))
    press(tab, "Sign out")
    expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()
