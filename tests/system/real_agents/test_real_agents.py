"""Each real agent, through the real server, against a scripted provider."""

import re

import pytest

from ctxweb.takeover.options import AGENT_NAMES
from tests.support.lookalikes import words_in
from tests.system.real_agents.bench import (
    OWN_SUMMARY,
    RULE,
    SKILL,
    WINDOW,
    ctxweb,
    eventually,
    write,
)
from tests.system.real_agents.drivers import CodexInCodeMode
from tests.system.real_agents.wire import Reply

TASK = "Reconcile the river ledgers"
ERRAND = "Count the barges"
CHECKPOINT = "## Keyword Index"
LEDGERS = 30

each_agent = pytest.mark.parametrize("driver", AGENT_NAMES, indirect=True)


def reading(driver, numbers):
    """Steps that each add about 1,700 tokens."""
    for number in numbers:
        lines = (
            f"Ledger {number} has barge{number}x{row} moored at the quay." for row in range(150)
        )
        write(driver.bench.project / f"ledgers/{number}.txt", "\n".join(lines))
        yield driver.shell(f"cat ledgers/{number}.txt")


def until_the_first_is_folded(driver):
    """Ledgers that were read lately stay among the working files, so many more must follow."""
    bench = driver.bench

    def after_two_compactions():
        eventually(lambda: only_root(bench)["tierPointer"] >= 1)
        return driver.shell("echo folded")

    return [*reading(driver, range(LEDGERS)), after_two_compactions]


def checkpoints(requests):
    return {text for request in requests for text in request.texts("user") if CHECKPOINT in text}


def users_words(request):
    [checkpoint] = checkpoints([request])
    return words_in(checkpoint)


def settled(path):
    """Without the time of its last use, which Cline writes into its settings."""
    return re.sub(rb'"updatedAt": "[^"]*"', b"", path.read_bytes())


def only_root(bench):
    [root] = [session for session in bench.sessions() if not session["subagent"]]
    return root


def test_an_agent_works_through_two_compactions_a_resume_and_its_own_compact(driver):
    bench, steps = driver.bench, driver.bench.seen["step"]
    delegation = driver.delegate(ERRAND)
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

    subagents = [session for session in bench.sessions() if session["subagent"]]
    title = "Task /root/count" if isinstance(driver, CodexInCodeMode) else ERRAND  # it is encrypted
    expected = [(root["id"], title, str(bench.project))] if delegation else []
    assert [(each["parentId"], each["title"], each["workspace"]) for each in subagents] == expected
    assert (root["steps"], users_words(steps[-1])) == (len(steps), [TASK])
    if not driver.resume:
        return

    recall = driver.use_mcp("ctxweb", "recall_search", query="barge0x42")
    recall = [] if driver.name == "dsh" else recall  # only its web app resumes
    bench.script += recall
    driver.resume("Now total them")

    assert ("Ledger 0 has barge0x42 moored" in steps[-1].text) == bool(recall)
    assert "Now total them" in steps[-1].text
    assert checkpoints(steps[-1:])
    for text in (TASK, RULE, SKILL):
        assert all(text in step.text for step in steps), text
    assert not bench.seen["compaction"]
    if driver.name != "qwen":  # whose memory subagent comes when it sees fit
        assert bool(bench.seen["side"]) == (driver.name in ("dsh", "opencode", "gemini"))
    assert users_words(steps[-1]) == [TASK]

    assert only_root(bench)["id"] == root["id"]
    if not driver.compact:
        return

    driver.compact()
    driver.resume("And file the totals")

    assert bench.seen["compaction"]
    assert OWN_SUMMARY in steps[-1].text
    assert "And file the totals" in steps[-1].text
    assert RULE in steps[-1].text
    after = only_root(bench)
    assert (after["id"], after["title"], after["steps"]) == (root["id"], TASK, len(steps))


def test_an_agent_recalls_a_folded_line_by_mcp_and_by_the_checkpoints_command(driver):
    bench, steps = driver.bench, driver.bench.seen["step"]

    def as_the_checkpoint_says():
        [checkpoint] = checkpoints(steps[-1:])
        return driver.shell(re.search("run: (.*) QUERY", checkpoint)[1] + " barge0x77")

    by_mcp = driver.use_mcp("ctxweb", "recall_search", query="barge0x42")
    bench.script += [*until_the_first_is_folded(driver), as_the_checkpoint_says]
    bench.script += by_mcp
    driver.prompt(TASK)

    assert "Ledger 0 has" not in steps[LEDGERS + 1].text
    assert "Ledger 0 has barge0x77 moored" in steps[-1].text
    assert ("Ledger 0 has barge0x42 moored" in steps[-1].text) == bool(by_mcp)


@pytest.mark.parametrize("driver", ["claude", "claude-reminders"], indirect=True)
def test_what_claude_code_injects_on_the_way_is_sorted_from_the_users_words(driver):
    bench, steps = driver.bench, driver.bench.seen["step"]
    write(bench.project / "quay/CLAUDE.md", "Row gently here.")
    write(bench.project / "quay/tolls.txt", "Tolls are paid in salt.")
    bench.add_skill("mend-nets", "Mends nets.", "Knot each mesh.", folder="quay")
    bench.script += [driver.read(bench.project / "quay/tolls.txt"), driver.load_skill("init")]
    bench.script += reading(driver, range(16))
    driver.prompt(TASK)

    assert "Launching skill" not in steps[-1].text
    assert users_words(steps[-1]) == [TASK]
    assert "Row gently here." in steps[-1].text and "mend-nets: Mends nets." in steps[-1].text


@pytest.mark.parametrize("driver", ["claude"], indirect=True)
def test_claude_codes_title_call_in_a_terminal_makes_no_session(driver):
    bench = driver.bench
    with driver.in_a_terminal(TASK):
        eventually(lambda: bench.seen["side"] and bench.seen["step"] and bench.sessions())

    assert [(each["title"], each["steps"]) for each in bench.sessions()] == [(TASK, 1)]


@pytest.mark.parametrize("driver", ["claude"], indirect=True)
def test_claude_codes_checkpoint_outlasts_a_switch_of_model(driver):
    bench, steps = driver.bench, driver.bench.seen["step"]
    bench.script += reading(driver, range(14))
    driver.prompt(TASK)
    before = steps[-1]

    driver.run("--model", "claude-sonnet-4-5", "--continue", "-p", "Now total them")

    assert steps[-1].body["model"] == "claude-sonnet-4-5"
    assert checkpoints(steps[-1:]) == checkpoints([before]) != set()
    assert RULE in steps[-1].text and SKILL in steps[-1].text
    assert only_root(bench)["steps"] == len(steps)


@each_agent
def test_a_connected_agent_comes_by_itself_and_a_released_one_does_not(driver):
    bench = driver.bench
    files = [path for path in bench.home.rglob("*") if ".ctxweb" not in path.parts]
    before = {path: settled(path) for path in files if path.is_file()}
    bench.run(ctxweb("connect", "--port", str(bench.port), driver.name))
    driver.connected = True
    driver.prompt(TASK)

    root = only_root(bench)
    assert (root["agent"], root["title"], root["steps"]) == (driver.name, TASK, 1)
    assert bench.state(root)["takeover"] == "active"

    bench.run(ctxweb("release"))
    assert {path: settled(path) for path in before} == before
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


@pytest.mark.parametrize("driver", ["gemini", "qwen", "cline", "crush"], indirect=True)
def test_a_skill_and_an_edited_file_outlast_a_fold(driver):
    bench, steps, file = driver.bench, driver.bench.seen["step"], driver.bench.project / "tolls.py"
    write(file, "def toll(barge):\n    salt = barge.sacks\n\n    return salt\n")
    bench.script += [driver.load_skill(SKILL), driver.read(file)]
    bench.script += [driver.edit(file, "barge.sacks", "barge.crates"), *reading(driver, range(18))]
    driver.prompt(TASK)

    [checkpoint] = checkpoints(steps[-1:])
    assert "barge.crates" in file.read_text() and file.read_text().strip() in checkpoint
    assert "Crease along the diagonal first." in checkpoint


@pytest.mark.parametrize("driver", ["qwen", "qwen-messages"], indirect=True)
def test_qwen_codes_memory_subagent_moves_no_figure_of_the_session(driver):
    bench = driver.bench
    driver.prompt(TASK)

    [step], [session] = bench.seen["step"], bench.sessions()
    assert "managed memory" in bench.seen["side"][0].text
    assert (session["agent"], session["steps"], session["tokens"]) == ("qwen", 1, step.tokens)


@pytest.mark.parametrize("driver", ["aider"], indirect=True)
def test_aider_is_one_session_that_is_metered_and_never_folded(driver):
    bench, steps = driver.bench, driver.bench.seen["step"]
    write(bench.project / "log.txt", "A barge was moored at the quay.\n" * 4_000)
    write(bench.project / "toll.txt", "salt\n")
    edit = "toll.txt\n```\n<<<<<<< SEARCH\nsalt\n=======\nrope\n>>>>>>> REPLACE\n```\n"
    bench.script += [Reply(edit), *[Reply("The barges are counted. " * 200)] * 5]
    driver.chat("/add log.txt toll.txt", TASK, *(f"Count page {n}" for n in range(5)))
    driver.chat("Now total them", resume=True)

    [session] = bench.sessions()
    assert (session["agent"], session["title"], session["steps"]) == ("aider", TASK, 7)
    assert session["workspace"] == str(bench.project)
    assert steps[0].tokens > 0.3 * WINDOW and bench.seen["side"] and not bench.seen["summary"]
    assert all(step.text.count("A barge was moored") == 4_000 for step in steps[:6])
    assert session["usage"]["promptTokens"] >= sum(step.tokens for step in steps)
