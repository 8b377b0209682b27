"""Every page, empty and filled: accessible in both schemes, and no wider than a phone."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.support import seed

TABS = ["/sessions/s", "/sessions/s/checkpoints", "/sessions/s/conversation"]
PAGES = [
    "/",
    "/settings",
    "/release",
    "/sessions/waiting",
    "/sessions/s/conversation?q=long",
    *TABS,
]
UNBROKEN = "very_long_name_" * 12


def fill():
    about = {"title": UNBROKEN, "workspace": UNBROKEN, "makeup": {"tools": 9, "rest": 20}}
    rows = [*seed.ROWS, seed.row(f"tool:{UNBROKEN}", UNBROKEN)]
    about |= {"catalog": seed.catalog(rows), "selections": {"group:office": False}}
    seed.session("waiting", step_count=0, **about)
    session = seed.session("s", tier_pointer=0, reminder="Context window: 1k", **about)
    seed.session(parent=session, subagent=True, model=UNBROKEN)
    seed.steps(session, [(40_000, 90_000), (70_000, 150_000), (30_000, 250_000)])
    made = seed.checkpoint(session, f"## Files\n{UNBROKEN}", step_number=3, pruned=3)
    made.attempts.create(provider="example", model="large", error=UNBROKEN)
    session.notes.create(text=UNBROKEN)
    session.notices.create(text=UNBROKEN)
    seed.conversation(session, [(kind, UNBROKEN) for kind in ("typed", "call", "result", "said")])


def faults(page):
    violations = Axe().run(page).response["violations"]
    found = [
        (violation["id"], violation["nodes"][0]["target"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
    too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return found + ["wider than the window"] * too_wide


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 390)])
def test_no_page_has_a_serious_fault(server, page, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    seed.configure()
    page.goto(server.url)
    assert faults(page) == []

    fill()
    for path in PAGES:
        page.goto(server.url + path)
        assert faults(page) == [], path
    for button, heading in [("Inject", "What reaches the model"), ("New session", "New session")]:
        page.get_by_role("button", name=button).click()
        page.get_by_role("heading", name=heading).wait_for()
        assert faults(page) == [], heading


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
