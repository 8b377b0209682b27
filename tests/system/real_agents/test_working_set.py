"""A real agent's skill, plan and file, over two folds."""

import json
import shlex

import pytest

from tests.system.real_agents.bench import write
from tests.system.real_agents.drivers import DRIVERS, ClaudeCode, Codex, CodexInCodeMode
from tests.system.real_agents.test_real_agents import TASK, checkpoints, reading
from tests.system.real_agents.wire import Reply

SKILL_END = "Last of all, count the ropes twice."
BODY = (
    "".join(f"Rule {n}: moor barge {n} on the left bank at dusk.\n" for n in range(200)) + SKILL_END
)
AGENTS = [name for name in DRIVERS if name.startswith(("claude", "codex", "opencode"))]
ITEM = "Raise the toll at the upper lock"
UNTOUCHED = "LOWER_LOCK_TOLL = 'two pence a barge'"
TOLLS = [f"UPPER_LOCK_TOLL = '{amount} pence a barge'" for amount in ("three", "four", "five")]


def plan(driver):
    if isinstance(driver, Codex):
        steps = {"plan": [{"step": ITEM, "status": "in_progress"}]}
        is_scripted = isinstance(driver, CodexInCodeMode)
        return (
            driver.script("update_plan", steps) if is_scripted else Reply("", "update_plan", steps)
        )
    if isinstance(driver, ClaudeCode):
        return Reply("", "TaskCreate", {"subject": ITEM, "description": "By a penny."})
    return Reply(
        "", "todowrite", {"todos": [{"content": ITEM, "status": "pending", "priority": "high"}]}
    )


def read(driver, path):
    if isinstance(driver, Codex):
        return driver.shell(f"sed -n '1,200p' {shlex.quote(path.name)}")
    is_claude = isinstance(driver, ClaudeCode)
    return driver.read(path) if is_claude else Reply("", "read", {"filePath": str(path)})


def edit(driver, path, old, new):
    patch = f"*** Begin Patch\n*** Update File: {path.name}\n@@\n-{old}\n+{new}\n*** End Patch"
    if isinstance(driver, CodexInCodeMode):
        return driver.script("apply_patch", patch)
    if isinstance(driver, Codex):
        return driver.shell(f"apply_patch <<'EOF'\n{patch}\nEOF")
    if isinstance(driver, ClaudeCode):
        return Reply("", "Edit", {"file_path": str(path), "old_string": old, "new_string": new})
    return Reply("", "edit", {"filePath": str(path), "oldString": old, "newString": new})


def start(driver):
    if isinstance(driver, Codex):
        driver.run(
            "exec", "--sandbox", "danger-full-access", "-c", "tools.update_plan.enabled=true", TASK
        )
    elif isinstance(driver, ClaudeCode):
        driver.bench.env["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
        driver.run("--permission-mode", "acceptEdits", "-p", TASK)
    else:
        driver.prompt(TASK)


def holds(request, text):
    return json.dumps(text)[1:-1] in request.text


@pytest.mark.parametrize("driver", AGENTS, indirect=True)
def test_the_skill_the_plan_and_the_files_current_text_outlast_two_folds(driver):
    bench, steps = driver.bench, driver.bench.seen["step"]
    tolls = bench.project / "tolls.py"
    write(tolls, f"{UNTOUCHED}\n{TOLLS[0]}\n")
    bench.add_skill("mooring", "Moors barges.", BODY)
    bench.script += [driver.load_skill("mooring"), plan(driver), read(driver, tolls)]
    bench.script += [edit(driver, tolls, *TOLLS[:2]), *reading(driver, range(34))]
    bench.script += [driver.load_skill("mooring"), edit(driver, tolls, *TOLLS[1:])]
    start(driver)

    assert not bench.script and len(checkpoints(steps[:-2])) >= 2
    [checkpoint] = checkpoints([steps[-3]])
    assert "Rule 0: moor" in checkpoint and SKILL_END in checkpoint
    assert ITEM in checkpoint.partition("## Plan")[2]
    assert f"{UNTOUCHED}\n{TOLLS[1]}" in checkpoint and TOLLS[0] not in checkpoint
    assert holds(steps[-1], SKILL_END)
    assert tolls.read_text() == f"{UNTOUCHED}\n{TOLLS[2]}\n"
