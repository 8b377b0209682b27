"""The gate on what each real agent sends, with a dummy skill and a dummy MCP server."""

import re

import pytest

from tests.system.real_agents.bench import SKILL, eventually, write
from tests.system.real_agents.wire import Reply

API = "/api/context-trim"
REFUSAL = "is switched off for this session"
FOLDER_IN_A_TREE = re.compile(r"───[\w-]+/")
LONG_DESCRIPTION = """|
  Folds cranes.
  - Trigger: a square of washi
  - skip: any torn washi

  A second paragraph on washi."""
# A tool of the agent's own and a section of its prompt.
OWN = {
    "dsh": ("todo_write", "Use the grep tool — not shell grep"),
    "claude": ("ScheduleWakeup", "Context management"),
    "codex": ("view_image", "permissions instructions"),
    "opencode": ("todowrite", "Proactiveness"),
    "pi": ("edit", "Guidelines"),
    "gemini": ("google_web_search", "Hook Context"),
    "qwen": ("cron_list", "Outside of Sandbox"),
    "cline": ("fetch_web_content", "Remember"),
    "crush": ("sourcegraph", "code_references"),
}


def switch_off(bench, *keys):
    where = {"workspace": str(bench.project)}
    revision = bench.get(f"{API}/defaults", **where)["revision"]
    template = {"revision": revision, "selections": dict.fromkeys(keys, False)}
    bench.put(f"{API}/defaults", template, **where)


def catalog_of(bench, session):
    channels = bench.get(f"{API}/catalog", sessionId=session["id"]).values()
    return {row["key"]: row for channel in channels for row in channel}


def test_what_is_off_is_absent_while_a_session_beside_it_is_untouched(driver):
    bench, steps, tap = driver.bench, driver.bench.seen["step"], driver.bench.tap()
    driver.add_almanac()
    bench.add_skill("tie-knots", "Ties knots.", "Pass the bight under.")
    bench.add_skill(SKILL, LONG_DESCRIPTION, "Crease along the diagonal first.")
    tool, section = OWN[driver.name]
    off = [f"skill:{SKILL}", f"tool:{tool}", f"section:{section}"]

    def a_gated_session_runs():
        switch_off(
            bench, *off, "group:almanac", "section:mcp-instructions"
        )  # Crush names no server
        driver.prompt("Work with less")
        return driver.shell("echo awake")

    search = driver.use_mcp("almanac", "tide_height", harbour="Leith")
    bench.script += [a_gated_session_runs, driver.load_skill(SKILL), *search[:-1], Reply("Done.")]
    bench.script += [driver.load_skill(SKILL), *search]
    driver.prompt("Work with everything")

    gated = [step for step in steps if "Work with less" in step.text]
    beside = [step for step in steps if "Work with everything" in step.text]
    assert len(gated) + len(beside) == len(steps) and not bench.script
    assert all(step.raw in tap.bodies for step in beside)
    for step in gated:
        assert step.raw not in tap.bodies
        assert "tie-knots" in step.text
        assert step.body.get("tools", 0) != []

    for text in (SKILL, section, f'"{tool}"', f"`{tool}`", f"- {tool}:", "almanac"):
        assert text not in FOLDER_IN_A_TREE.sub("", gated[0].text)
    for text in (SKILL, section, tool):
        assert text in beside[0].text
    for text in ("Tells the", "moon_phase", "Consult the almanac", "datum", "midnight", "washi"):
        assert text not in gated[-1].text
    assert ("Four fathoms" in beside[-1].text) == bool(search)
    assert "Crease along" in beside[-1].text

    [session] = [each for each in bench.sessions() if each["title"] == "Work with less"]
    catalog = eventually(lambda: catalog_of(bench, session))
    assert not any(catalog[key]["locked"] for key in off)
    assert not {"skill:Trigger", "skill:skip", "section:Instructions of Tides"} & set(catalog)
    assert REFUSAL in gated[-1].text
    assert "Crease along" not in gated[-1].text


@pytest.mark.parametrize("driver", ["dsh"], indirect=True)
def test_the_tools_of_dshs_code_preset_have_rows_and_can_be_hidden(driver):
    bench, steps = driver.bench, driver.bench.seen["step"]
    write(bench.folder / "code.yml", [{"id": "tools", "config": {"mode": "code"}}])
    driver.patches = ["--patch", str(bench.folder / "code.yml")]
    switch_off(bench, "tool:web_search")
    driver.prompt("Work with less")

    catalog = eventually(lambda: catalog_of(bench, bench.sessions()[0]))
    assert [tool["function"]["name"] for tool in steps[0].body["tools"]] == ["run_code"]
    assert catalog["tool:bash"]["critical"] and "script" in catalog["tool:web_search"]["note"]
    assert "  web_search: " not in steps[0].text and "  todo_write: " in steps[0].text
