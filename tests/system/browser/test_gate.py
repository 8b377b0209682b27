"""The gate dialog, by mouse and by keyboard."""

from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect

from ctxweb.store import gates
from ctxweb.store.models import Session
from tests.support import seed
from tests.support.servers import until

ON_TOP = """(element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


@pytest.fixture
def session(server):
    seed.configure()
    about = {"title": "Before", "workspace": "/work/shop", "agent": "codex"}
    return seed.session("s", step_count=0, catalog=seed.catalog(), **about)


@pytest.fixture
def open_gate(server, page, session):
    def open_gate(path="/sessions/s"):
        page.goto(server.url + path)
        page.locator(f"#inject-{session.pk}").click()
        expect(page.get_by_label("Filter")).to_be_focused()

    return open_gate


def box(page, name):
    return page.get_by_role("checkbox", name=name, exact=True)


def press(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def change(**fields):
    Session.objects.filter(public_id="s").update(**fields)


def saved(page):
    """What is off, once the dialog has closed."""
    expect(page.get_by_role("dialog")).to_have_count(0)
    return set(Session.objects.get(public_id="s").selections)


def test_by_mouse_things_are_trimmed_and_brought_back(page, open_gate):
    change(selections={"tool:not here yet": False})
    open_gate("/")
    total = page.locator("#gate-total")
    expect(total).to_have_text("everything on: 7 items, about 1,175 tokens per step")

    box(page, "fetch").uncheck()
    expect(box(page, "Built-in tools")).to_be_checked(indeterminate=True)
    expect(total).to_have_text("trimmed 1 item, about 800 fewer characters (200 tokens) per step")
    box(page, "browser").uncheck()
    box(page, "office").uncheck()
    expect(page.get_by_text("can still be read with the shell")).to_be_visible()
    box(page, "System prompt").uncheck()
    expect(box(page, "Tone")).not_to_be_checked()
    box(page, "Other text").click(force=True)
    expect(box(page, "Other text")).to_be_checked()
    box(page, "click").check()
    expect(total).to_contain_text("trimmed 4 items, about 2,700 fewer characters (675 tokens)")
    press(page, "Apply")

    groups = {"group:office", "group:System prompt"}
    assert saved(page) == {"tool:not here yet", "tool:fetch", "tool:scroll", *groups}
    page.get_by_role("button", name="Gate: 4 trimmed").click()
    press(page, "Everything on")
    assert saved(page) == set()
    expect(page.get_by_role("button", name="Gate: everything on")).to_be_focused()


def test_by_keyboard_alone_a_locked_gate_is_forced(server, page, session):
    def keys(*names):
        for name in names:
            page.keyboard.press(name)

    def tab_to(target, key="Tab"):
        for _ in range(15):
            keys(key)
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail("the keyboard does not reach it")

    change(step_count=3)
    page.goto(f"{server.url}/sessions/s")
    tab_to(page.get_by_role("button", name="Gate: locked, everything on"))
    keys("Enter")
    expect(page.get_by_text("Forcing a change costs one cache rewrite")).to_be_visible()
    keys("ArrowDown", "End", "ArrowUp", "Space")
    expect(box(page, "Tone")).to_be_focused()
    expect(box(page, "Tone")).to_be_checked()

    tab_to(page.get_by_role("button", name="Force change"), "Shift+Tab")
    keys("Enter", "ArrowDown", "ArrowDown", "Space")
    expect(page.get_by_role("alertdialog")).to_contain_text("Switch off shell?")
    keys("Tab", "Enter")
    expect(box(page, "shell")).not_to_be_checked()
    keys("ArrowLeft", "ArrowLeft")
    expect(box(page, "shell")).to_be_hidden()
    keys("ArrowDown", "Space")
    tab_to(page.get_by_role("button", name="Apply"))
    keys("Enter")

    assert saved(page) == {"tool:shell", "group:browser"}
    expect(page.get_by_role("button", name="Gate: 3 trimmed")).to_be_focused()


@pytest.mark.parametrize(
    ("name", "risk"), [("shell", "without shell"), ("Built-in tools", "later")]
)
def test_a_critical_row_goes_only_after_a_question_and_comes_back_without(
    page, open_gate, name, risk
):
    open_gate()
    question = page.get_by_role("alertdialog")
    box(page, name).click()
    expect(question).to_contain_text(risk)
    press(page, "Switch off")
    expect(box(page, "shell")).not_to_be_checked()
    box(page, name).click()
    expect(box(page, "shell")).to_be_checked()

    box(page, name).click()
    expect(question).to_be_visible()
    page.keyboard.press("Escape")
    expect(question).to_be_hidden()
    press(page, "Apply")
    assert saved(page) == set()


def test_a_tool_that_is_off_with_its_namespace_can_come_back_alone(page, open_gate):
    rows = [seed.row(f"tool:web__{name}", "web", namespace="web") for name in ("get", "post")]
    change(catalog=seed.catalog(rows), selections={"tool:web": False})
    open_gate()
    expect(box(page, "web")).not_to_be_checked()
    box(page, "web__get").check()
    press(page, "Apply")
    assert saved(page) == {"tool:web__post"}


def test_the_refresh_keeps_the_dialog_and_its_ticks(page, open_gate):
    page.clock.install()
    open_gate()
    box(page, "fetch").uncheck()
    change(title="After")
    page.clock.fast_forward(5_000)
    expect(page.locator("h1")).to_have_text("After")

    expect(box(page, "fetch")).to_be_focused()
    press(page, "Apply")
    assert saved(page) == {"tool:fetch"}


def test_it_is_moved_and_resized_by_mouse_and_by_keyboard(page, open_gate):
    def outline():
        return [int(side) for side in page.locator("#gate").bounding_box().values()]

    def drag(x, y, dx, dy):
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + dx, y + dy, steps=3)
        page.mouse.up()

    open_gate()
    x, y, width, height = outline()
    drag(x + width - 8, y + height - 8, -100, -200)
    drag(x + 300, y + 20, 50, 60)
    assert outline() == [x + 50, y + 60, width - 100, height - 200]

    page.get_by_role("button", name="Move with the arrow keys").press("ArrowLeft")
    page.keyboard.press("Shift+ArrowDown")
    assert outline() == [x + 26, y + 60, width - 100, height - 176]
    drag(x + 300, y + 80, -x - 290, -y - 70)
    assert outline()[:2] == [0, 0]


def test_among_500_rows_a_group_under_a_filter_switches_only_what_matches(page, open_gate):
    rows = [seed.row(f"tool:job_{at}", f"server {at // 50}", mcp=True) for at in range(500)]
    change(catalog=seed.catalog(rows))
    open_gate()
    page.keyboard.type("mcp JOB_49")
    expect(page.get_by_role("checkbox")).to_have_count(11 + 2)
    box(page, "server 9").uncheck()
    page.get_by_label("Filter").fill("no such thing")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    press(page, "Apply")

    assert saved(page) == {f"tool:job_{at}" for at in range(490, 500)}


def test_trim_unused_rests_on_the_steps_of_the_workspace(page, open_gate):
    change(catalog=seed.catalog([*seed.ROWS, seed.row("tool:ctxweb_recall_read", "ctxweb")]))
    open_gate()
    press(page, "Trim unused")
    expect(page.get_by_text("no steps to judge by")).to_be_visible()
    expect(box(page, "fetch")).to_be_checked()

    seed.session(workspace="/work/shop", only_refused=True)
    other_agents = seed.catalog([seed.row("tool:exec")])
    seed.session(workspace="/work/shop", step_count=33, catalog=other_agents).uses.create(key="a")
    open_gate()
    press(page, "Trim unused")
    expect(page.get_by_text("too few steps with these tools")).to_be_visible()
    expect(box(page, "fetch")).to_be_checked()

    for steps in (1_196, 4):
        seed.session(workspace="/work/shop", step_count=steps).uses.create(
            key="tool:click", count=2
        )
    seed.session(workspace="/elsewhere").uses.create(key="tool:fetch", count=1)
    open_gate()
    expect(page.get_by_role("row", name="click")).to_contain_text("4×")
    press(page, "Trim unused")
    expect(
        page.get_by_text("3 more items that this workspace never used in 1,234 steps")
    ).to_be_visible()
    press(page, "Apply")
    assert saved(page) == {"tool:fetch", "tool:scroll", "skill:slides"}


def test_trim_unused_spares_what_is_needed_and_keeps_to_the_filter(page, open_gate):
    rows = [
        *seed.ROWS,
        seed.row("section:Instructions of browser", "browser"),
        seed.row("tool:web_search", provider_side=True),
        seed.row("tool:ToolSearch"),
        seed.row("tool:later", deferred=True),
    ]
    change(catalog=seed.catalog(rows))
    seed.session(workspace="/work/shop", step_count=9).uses.create(key="tool:later", count=1)
    open_gate()
    page.get_by_label("Filter").fill("browser")
    press(page, "Trim unused")
    expect(page.locator("#gate-total")).to_contain_text("trimmed 3 items")
    page.get_by_label("Filter").fill("")
    expect(box(page, "Instructions of browser")).not_to_be_checked()

    press(page, "Trim unused")
    expect(page.locator("#gate-basis")).to_contain_text("2 more items")
    expect(box(page, "web_search")).to_be_checked()
    expect(box(page, "ToolSearch")).to_be_checked()
    box(page, "later").uncheck()
    press(page, "Trim unused")
    expect(box(page, "ToolSearch")).not_to_be_checked()


@pytest.mark.parametrize(
    ("way", "off"),
    [
        ("both", {"tool:type"}),
        ("mine", {"tool:click", "tool:type"}),
        ("theirs", {"tool:scroll", "tool:type"}),
    ],
)
def test_two_ticks_in_one_server_are_shown_and_resolved_in_each_way(
    page, open_gate, session, way, off
):
    rows = [*seed.ROWS, seed.row("tool:type", "browser")]
    change(catalog=seed.catalog(rows), selections={"group:browser": False})
    open_gate()
    box(page, "scroll").check()
    gates.save(session, {"tool:scroll": False, "tool:type": False}, 0, forced=False)
    press(page, "Apply")
    expect(page.get_by_role("row", name="tool:click off on off on")).to_be_visible()
    expect(page.get_by_role("row", name="tool:scroll off off on on")).to_be_visible()

    press(page, f"Keep {way}")
    if way == "theirs":
        expect(box(page, "click")).to_be_checked()
        page.keyboard.press("Escape")
    assert saved(page) == off


def test_unsaved_ticks_are_not_dropped_without_a_question(page, open_gate):
    asked = []
    page.on("dialog", lambda question: (asked.append(question.type), question.dismiss()))
    gates.save_template("/work/shop", {"tool:fetch": False}, 0)
    open_gate()
    box(page, "browser").uncheck()
    for _ in range(2):
        page.keyboard.press("Escape")
    press(page, "Close")
    page.get_by_role("link", name="1 item trimmed").click(no_wait_after=True)
    until(lambda: box(page, "click").is_visible() and len(asked) == 4)

    assert asked == ["confirm", "confirm", "confirm", "beforeunload"]
    press(page, "Apply")
    assert saved(page) == {"tool:fetch", "group:browser"}


def test_on_a_phone_on_its_side_the_list_can_be_used(page, open_gate):
    page.set_viewport_size({"width": 667, "height": 375})
    change(step_count=1)
    open_gate()
    press(page, "Force change")
    box(page, "slides").uncheck()
    for name in ("click", "slides"):
        expect(box(page, name)).to_be_in_viewport()
    expect(page.get_by_role("button", name="Apply")).to_be_in_viewport()
    press(page, "Apply")
    assert saved(page) == {"skill:slides"}


def test_a_session_that_starts_meanwhile_needs_force(page, open_gate):
    open_gate()
    box(page, "fetch").uncheck()
    change(step_count=1)
    press(page, "Apply")
    expect(page.get_by_text("The session has started meanwhile")).to_be_visible()
    assert Session.objects.get().selections == {}

    press(page, "Force change")
    assert saved(page) == {"tool:fetch"}


def test_a_default_that_was_changed_elsewhere_is_shown_and_not_overwritten(page, open_gate):
    def default():
        return set(gates.template_of("/work/shop").selections)

    change(step_count=1, selections={"group:browser": False})
    open_gate()
    gates.save_template("/work/shop", {"tool:fetch": False, "tool:elsewhere": False}, 0)
    page.get_by_role("button", name="Save as default").dblclick()
    line = page.locator("#gate-template")
    expect(line.get_by_role("row", name="tool:fetch on off on off")).to_be_visible()
    assert default() == {"tool:fetch", "tool:elsewhere"}

    press(page, "Keep both")
    expect(line).to_contain_text("start with 3 items trimmed. The default also switches off 1 name")
    expect(line).to_be_focused()
    press(page, "Save as default")  # the ticks are locked, and still lack their change
    press(page, "Keep both")
    expect(line).to_contain_text("Saved.")
    assert default() == {"tool:fetch", "tool:elsewhere", "group:browser"}

    gates.save_template("/work/shop", {"skill:slides": False}, 3)
    press(page, "Reset")
    press(page, "Keep theirs")
    expect(line).to_contain_text("start with 1 item trimmed")
    press(page, "Reset")
    expect(line).to_contain_text("start with all of these items")
    page.keyboard.press("Escape")
    assert (default(), saved(page)) == (set(), {"group:browser"})


@pytest.mark.parametrize(("way", "mine"), [("Keep both", {"skill:slides"}), ("Keep theirs", set())])
def test_the_ticks_follow_a_conflict_so_the_next_save_loses_nothing(page, open_gate, way, mine):
    open_gate()
    gates.save_template("/work/shop", {"tool:fetch": False}, 0)
    box(page, "slides").uncheck()
    press(page, "Save as default")
    press(page, way)
    expect(box(page, "fetch")).not_to_be_checked()

    box(page, "Tone").uncheck()
    with page.expect_response("**/template"):
        press(page, "Save as default")
    assert set(gates.template_of("/work/shop").selections) == {"tool:fetch", "section:Tone", *mine}


def test_in_a_low_window_nothing_covers_why_apply_failed(page, open_gate, console_errors):
    def is_on_top(text):
        shown = page.get_by_text(text)
        expect(shown).to_be_in_viewport(ratio=1)
        return shown.evaluate(ON_TOP) and page.locator("#gate-apply").evaluate(ON_TOP)

    page.set_viewport_size({"width": 667, "height": 375})
    change(catalog=seed.catalog([*seed.ROWS, *(seed.row(f"tool:t{n}") for n in range(60))]))
    open_gate()
    box(page, "fetch").uncheck()
    page.route("**/inject", lambda route: route.fulfill(status=503), times=1)
    press(page, "Apply")
    assert is_on_top("The server answered 503")
    console_errors.clear()

    change(step_count=1)
    press(page, "Apply")
    assert is_on_top("The session has started meanwhile")


@pytest.mark.parametrize("revision", [0, 1])
def test_a_waiting_session_takes_the_default_that_is_saved_from_it(page, open_gate, revision):
    change(gate_revision=revision)
    about = {"workspace": "/work/shop", "step_count": 0}
    others = [seed.session(**about), seed.session(**about, gate_revision=1)]
    open_gate()
    box(page, "browser").uncheck()
    press(page, "Save as default")
    expect(page.locator("#gate-template")).to_contain_text("2 items trimmed")
    page.keyboard.press("Escape")

    assert saved(page) == {"group:browser"}
    gates_of_others = [Session.objects.get(pk=other.pk).selections for other in others]
    assert gates_of_others == [{"group:browser": False}, {}]


def test_reset_takes_a_waiting_session_along_but_not_unsaved_ticks(page, open_gate):
    gates.save_template("/work/shop", {"tool:fetch": False}, 0)
    open_gate()
    press(page, "Reset")
    expect(box(page, "fetch")).to_be_checked()

    box(page, "browser").uncheck()
    with page.expect_response("**/template"):
        press(page, "Reset")
    press(page, "Apply")
    assert saved(page) == {"group:browser"}


def test_new_session_is_made_once_with_its_own_agents_last_catalog(server, page):
    seed.configure()
    seed.session(agent="codex", workspace="/elsewhere", catalog=seed.catalog())
    seed.session(agent="pi", workspace="/srv/proj", catalog=seed.catalog([seed.row("tool:of_pi")]))
    page.goto(server.url)
    page.locator("#new-session").click()
    page.locator("#new-agent").select_option("codex")
    page.locator("#new-workspace").fill("x" * 501)
    press(page, "Create session")
    expect(page.get_by_role("alert")).to_contain_text("at most 500 printable characters")

    page.locator("#new-workspace").fill("/srv/proj/")
    with page.expect_request("**/new-session") as sent:
        page.get_by_role("button", name="Create session").dblclick()
    page.get_by_role("button", name="Choose…").click()
    expect(box(page, "fetch")).to_be_visible()
    form = dict(parse_qsl(sent.value.post_data))
    assert page.request.post(sent.value.url, form=form).ok
    assert [each.workspace for each in Session.objects.filter(step_count=0)] == ["/srv/proj"]


def test_a_session_made_before_its_agent_was_seen_gets_its_catalog_later(server, page):
    seed.configure()
    seed.session(agent="pi", catalog=seed.catalog([seed.row("tool:of_pi")]))
    made = gates.new_session("default", "codex", "new")
    page.goto(f"{server.url}/sessions/{made.public_id}")
    expect(page.locator("#start")).to_contain_text("no request from this agent yet")

    seed.session(agent="codex", workspace="/elsewhere", catalog=seed.catalog())
    page.get_by_role("button", name="Choose…").click()
    expect(box(page, "fetch")).to_be_visible()


def test_a_new_session_is_trimmed_before_its_agent_starts(server, page, provider):
    server.agent(headers={"x-ctxweb-workspace": "/work/shop"}).step()
    gates.save_template("/work/shop", {"tool:edit": False}, 0)
    page.clock.install()
    page.goto(server.url)
    page.get_by_role("button", name="Gate: locked").click()
    press(page, "New session…")
    expect(page.get_by_label("Workspace", exact=True).last).to_have_value("/work/shop")
    press(page, "Create session")

    page.get_by_role("button", name="Gate: 1 trimmed").click()
    box(page, "edit").check()
    box(page, "bash").click()
    press(page, "Switch off")
    expect(box(page, "bash")).not_to_be_checked()
    press(page, "Apply")
    expect(page.get_by_role("dialog")).to_have_count(0)
    new_id = page.url.rpartition("/")[2]
    expect(page.locator("#start-command")).to_contain_text(new_id)
    server.agent(session=new_id, opening="Add a refund form.").step()

    assert [tool["function"]["name"] for tool in provider.steps[-1].body["tools"]] == [
        "read",
        "edit",
    ]
    page.clock.fast_forward(5_000)
    expect(page.locator("h1")).to_have_text("Add a refund form.")
    expect(page.get_by_role("button", name="Gate: locked, 1 trimmed")).to_be_visible()
