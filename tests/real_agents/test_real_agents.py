"""Each real agent, through the real server, against a scripted provider."""

import pytest

from tests.real_agents.bench import OWN_SUMMARY, RULE, SKILL, ctxweb, write
from tests.real_agents.wire import Reply

TASK = "Reconcile the river ledgers"
CHECKPOINT = "## Keyword Index"


def reading(driver, numbers):
    """Steps that each add about 1,700 tokens."""
    for number in numbers:
        lines = (
            f"Ledger {number} has barge{number}x{row} moored at the quay." for row in range(150)
        )
        write(driver.bench.project / f"ledgers/{number}.txt", "\n".join(lines))
        yield driver.shell(f"cat ledgers/{number}.txt")


def checkpoints(requests):
    return {text for request in requests for text in request.texts("user") if CHECKPOINT in text}


def only_root(bench):
    [root] = [session for session in bench.sessions() if not session["subagent"]]
    return root


def test_an_agent_works_through_two_compactions_a_resume_and_its_own_compact(driver):
    bench, steps = driver.bench, driver.bench.seen["step"]
    delegation = driver.delegate("Count the barges")
    bench.script += [*delegation, *reading(driver, range(36))]
    driver.prompt(TASK)

    assert not bench.script
    assert len(checkpoints(steps)) >= 2
    assert "barge0x149 moored" not in steps[-1].text
    assert "barge35x149 moored" in steps[-1].text
    root = only_root(bench)
    assert (root["agent"], root["title"]) == (driver.name, TASK)
    assert root["workspace"] == str(bench.project)
    assert root["tierPointer"] >= 1

    driver.resume("Now total them")

    assert "Now total them" in steps[-1].text
    assert checkpoints(steps[-1:])
    for text in (TASK, RULE, SKILL):
        assert all(text in step.text for step in steps), text
    assert not bench.seen["compaction"]

    driver.compact()
    driver.resume("And file the totals")

    assert bench.seen["compaction"]
    assert OWN_SUMMARY in steps[-1].text
    assert "And file the totals" in steps[-1].text
    assert RULE in steps[-1].text
    after = only_root(bench)
    assert (after["id"], after["title"], after["steps"]) == (root["id"], TASK, len(steps))
    subagents = [session for session in bench.sessions() if session["subagent"]]
    assert [session["parentId"] for session in subagents] == [root["id"]] * len(delegation)


@pytest.mark.parametrize("driver", ["dsh", "claude", "codex", "opencode"], indirect=True)
def test_run_offers_recall(driver):
    driver.bench.script += [*reading(driver, [7]), *driver.recall("barge7x42")]
    driver.prompt(TASK)

    first, last = driver.bench.seen["step"][1], driver.bench.seen["step"][-1]
    assert last.text.count("barge7x42 moored") > first.text.count("barge7x42 moored")


def test_a_connected_agent_comes_by_itself_and_a_released_one_does_not(driver):
    bench = driver.bench
    before = {path: path.read_bytes() for path in bench.home.rglob("*") if path.is_file()}
    bench.run(ctxweb("connect", "--port", str(bench.port), driver.name))
    driver.connected = True
    driver.prompt(TASK)

    root = only_root(bench)
    assert (root["agent"], root["title"], root["steps"]) == (driver.name, TASK, 1)
    state = bench.get("/api/rich-indexing/state", sessionId=root["id"])["state"]
    assert state["takeover"] == "active"

    bench.run(ctxweb("release"))
    assert {path: path.read_bytes() for path in before} == before
    driver.prompt("Something else")

    assert "Something else" in bench.seen["step"][-1].text
    assert len(bench.sessions()) == 1


@pytest.mark.parametrize("driver", ["dsh"], indirect=True)
@pytest.mark.parametrize("way", ["run", "run with own settings", "connect", "alone"])
def test_dsh_compacts_by_itself_only_when_it_is_alone(driver, way):
    bench = driver.bench
    if way == "run with own settings":
        models = [{"id": driver.model, "contextWindow": 1_000_000}]
        write(bench.home / ".dsh/settings.yaml", {"llm-deepseek": {"models": models}})
    if way == "connect":
        bench.run(ctxweb("connect", "--port", str(bench.port), "dsh"))
    driver.connected = way in ("connect", "alone")
    # dsh counts four characters as a token, so this passes 80% of its million.
    bulk = [
        Reply("ledger " * 12_000, "bash", driver.shell(f"echo {n}").arguments) for n in range(42)
    ]
    bench.script += bulk
    driver.prompt(TASK)

    assert not bench.script
    assert bool(bench.seen["compaction"]) == (way == "alone")
