"""Every page and dialog, empty and filled: accessible, no wider than a phone, and translated."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import tour

# Names, units and what the tour's data holds. Code and `translate="no"` are not read at all.
KEPT_IN_CHINESE = re.compile(
    rf"{tour.DATA}|ctxweb|OpenAPI|API|MCP|UTC|ID|YAML|CSV|JSON|[Tt]oken|Shift|OpenAI|Anthropic|DeepSeek"
    r"|Harness|maxTokens|/p/NAME|/v1|tool:|default|https://api.example.com"
)
WHAT_A_PAGE_SAYS = """() => {
    const body = document.body.cloneNode(true);
    body.querySelectorAll("code, pre, script, datalist, [translate=no]").forEach((e) => e.remove());
    const labels = ["title", "aria-label", "placeholder"].flatMap((name) =>
        Array.from(body.querySelectorAll(`[${name}]`), (each) => each.getAttribute(name)));
    body.querySelectorAll("*").forEach((each) => each.after(" "));
    return [document.title, body.textContent, ...labels].join(" ");
}"""


def faults(page):
    violations = Axe().run(page).response["violations"]
    found = [
        (violation["id"], violation["nodes"][0]["target"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
    too_wide = page.evaluate(
        "[...document.querySelectorAll('html, .top nav')].some(e => e.scrollWidth > e.clientWidth)"
    )
    return found + ["wider than the window"] * too_wide


def english_on(page):
    return sorted(
        set(re.findall(r"[A-Za-z]{2,}", KEPT_IN_CHINESE.sub(" ", page.evaluate(WHAT_A_PAGE_SAYS))))
    )


@pytest.mark.parametrize(
    ("scheme", "width", "language"), [("light", 1440, "en"), ("dark", 390, "zh")]
)
def test_no_page_or_dialog_has_a_serious_fault_or_an_untranslated_word(
    server, page, settings, console_errors, scheme, width, language
):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    page.context.set_extra_http_headers({"accept-language": language})
    found = {
        stop: faults(page) + (english_on(page) if language == "zh" else [])
        for stop in tour.stops(server, page, settings)
    }
    assert {stop: wrong for stop, wrong in found.items() if wrong} == {}
    console_errors[:] = [error for error in console_errors if "status of 404" not in error]


def test_the_language_switch_is_remembered_and_stays_on_the_page(server, page, settings):
    settings.CTXWEB_TOKEN = "made-up"
    page.goto(f"{server.url}/settings")
    page.get_by_role("button", name="中文").click()
    page.get_by_label("令牌").fill("made-up")
    page.get_by_role("button", name="登录").click()
    expect(page.locator("h1")).to_have_text("设置")

    another = page.context.new_page()
    another.goto(server.url)
    expect(another.locator("h1")).to_have_text("连接智能体")
    page.get_by_role("button", name="English").click()
    expect(page.locator("h1")).to_have_text("Settings")


def test_the_api_docs_work_with_nothing_from_elsewhere(server, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{server.url}/api/docs")
    page.get_by_text("List Sessions").wait_for()
    assert faults(page) == []

    page.get_by_text("List Sessions").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    page.locator(".live-responses-table").get_by_text("nextOffset").wait_for()
    assert [url for url in asked if not url.startswith((server.url, "data:"))] == []
