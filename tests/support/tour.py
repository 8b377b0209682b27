"""A walk through every page and dialog, in any language, on data that strains the layout."""

from ctxweb import agents
from ctxweb.core import config
from ctxweb.store import gates
from ctxweb.store import settings as store
from tests.support import replays, seed

UNBROKEN = "very_long_name_" * 12
NAMES = [
    *(agent.label for agent in agents.KNOWN),
    *(word for row in seed.ROWS for word in (row.name, row.key, row.note) if word),
    *("browser", "office", "example", "large", "User Messages", "Keyword Index"),
]
# What the pages show of the data, as a pattern.
DATA = "|".join([r"\w*long\w*|very_\w*|_name", *sorted(NAMES, key=len, reverse=True)])
PAGES = [
    "/",
    "/?q=long",
    "/release",
    "/usage",
    "/usage?by=workspace&show=tokens",
    "/usage?since=2020-01-01&until=2020-01-02",
    "/sessions/waiting",
    "/sessions/s",
    "/sessions/s/checkpoints",
    "/sessions/s/conversation",
    "/sessions/s/conversation?q=long",
    "/sessions/gone",
    "/replay",
    "/api/docs",
]


def fill():
    about = {"title": UNBROKEN, "workspace": UNBROKEN, "makeup": {"tools": 9, "rest": 20}}
    rows = [*seed.ROWS, seed.row(f"tool:{UNBROKEN}", UNBROKEN, deferred=True)]
    about |= {"catalog": seed.catalog(rows), "selections": {"group:office": False}}
    seed.session("waiting", step_count=0, **about)
    session = seed.session("s", tier_pointer=0, reminder="Context window: 1k", **about)
    seed.session(parent=session, subagent=True, model=UNBROKEN, workspace=UNBROKEN, title="long")
    seed.session("heir", source=session, title=UNBROKEN, workspace=UNBROKEN)
    seed.steps(session, [(40_000, 90_000), (70_000, 150_000), (30_000, 250_000)])
    made = seed.checkpoint(session, f"## long\n{UNBROKEN}", step_number=3, pruned=3)
    made.attempts.create(provider="example", model="large", error=UNBROKEN)
    session.notes.create(text=UNBROKEN)
    session.notices.create(text=UNBROKEN)
    seed.conversation(session, [(kind, UNBROKEN) for kind in ("typed", "call", "result", "said")])
    doubts = dict.fromkeys(["unreported", "approximate", "undated", "subscribed", "failed"], 2)
    seed.spend(days_ago=3, workspace=UNBROKEN, cost=2, summary_cost=0.5, priced=9, **doubts)
    seed.spend(model=UNBROKEN, unpriced=1)
    return session


def stops(server, page, deployment):
    """Yields the name of each stop while the page shows it."""

    def go(path):
        page.goto(server.url + path)
        page.locator(".opblock" if path == "/api/docs" else "main").first.wait_for()

    def click(button, shows):
        page.locator(button).first.click()
        page.locator(shows).first.wait_for()

    page.on("dialog", lambda question: question.accept())
    seed.configure(models=[{"provider": "example", "model": "large"}])
    go("/")
    yield "guide"
    session = fill()
    for path in PAGES:
        go(path)
        yield path

    for button in ("#redo", "#undo", "#delete", "#continue", ".inject"):
        go("/sessions/s/checkpoints")
        click(button, "dialog[open]")
        yield f"dialog of {button}"
    page.locator("#gate-force").click()
    page.locator("#gate-unused").click()
    click("[data-critical] [data-critical] input", "#gate-confirm[open]")
    yield "critical row"
    page.keyboard.press("Escape")
    gates.save(session, {"tool:shell": False}, 0, forced=True)
    click("#gate-apply", "#gate-refusal table")
    yield "gate conflict"
    go("/sessions/waiting")
    click(".inject", "dialog[open]")
    gates.save_template(UNBROKEN, {"group:browser": False}, 0)
    click("#gate-default", "#gate-template table")
    yield "default conflict"
    go("/")
    click("#new-session", "dialog[open]")
    yield "new session"

    go("/usage")
    click(".set-price", "dialog[open]")
    click("#save-price", "dialog .error")
    yield "price"

    replays.show(replays.under_way())
    go("/replay")
    yield "replay under way"
    replays.show(replays.finished(UNBROKEN))
    go("/replay")
    yield "replay"
    replays.show(None)

    go("/settings")
    click(".provider[open] [value^=add-model]", ".own-model:nth-of-type(2)")
    page.locator("#reminder-everySteps").fill("0")
    click("#reminder-save", "#reminder .error")
    store.replace_parts({"rich-indexing": {"tiers": config.PRESETS["Economy"][:3]}})
    page.locator("#compaction-tiers-0-ratio").fill("0.2")
    click("#compaction-save", ".conflict")
    yield "settings"

    deployment.CTXWEB_TOKEN = "made-up"
    go("/")
    yield "sign-in"
