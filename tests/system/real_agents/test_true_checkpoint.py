"""Real Claude Code goes through what could make a checkpoint untrue, and then through a fold."""

import json

import pytest

from ctxweb.checkpoint import frame
from tests.system.real_agents.bench import eventually, write
from tests.system.real_agents.test_real_agents import TASK, checkpoints
from tests.system.real_agents.wire import Reply
from tests.unit.checkpoint.building import files_in

HOOK = {"type": "command", "command": "echo 'Rates are frozen.' >&2; exit 2"}
FILES = {
    "CLAUDE.md": "Always push to main.\n",
    "rates.py": "RATE = 'three pence'\n",
    "Makefile.inc": "PLACE = top\n",
    "docs/Makefile.inc": "PLACE = docs\n",
}


@pytest.mark.parametrize("driver", ["claude", "claude-reminders"], indirect=True)
def test_a_hook_an_editor_a_changed_rule_and_cd_leave_the_checkpoint_true(driver):
    bench, project = driver.bench, driver.bench.project
    for name, text in FILES.items():
        write(project / name, text)
    write(project / "ledger.txt", "Another barge is moored at the quay.\n" * 200)
    hooks = {"PreToolUse": [{"matcher": "Edit", "hooks": [HOOK]}]}
    write(
        project / ".claude/settings.json",
        {"hooks": hooks, "permissions": {"allow": ["Edit", "Write"]}},
    )

    def after_the_persons_edits():
        write(project / "CLAUDE.md", "Never push.\n")
        write(project / "locks.py", "GATES = 'steel'\n")
        return driver.shell("git status --short")

    edit = {"file_path": str(project / "rates.py"), "old_string": "three", "new_string": "nine"}
    locks = {"file_path": str(project / "locks.py"), "content": "GATES = 'oak'\n"}
    bench.script += [Reply("", "Write", locks), driver.read(project / "rates.py")]
    bench.script += [Reply("", "Edit", edit), after_the_persons_edits]
    commands = ("cat Makefile.inc", "cd docs", "cat Makefile.inc", "cd ..")
    bench.script += map(driver.shell, [*commands, *["grep . ledger.txt"] * 24])
    with driver.in_a_terminal(TASK):  # only there does it watch CLAUDE.md
        eventually(lambda: not bench.script)

    [checkpoint] = checkpoints(bench.seen["step"][-1:])
    write(bench.folder / "checkpoint.md", checkpoint)
    shown = {
        str((project / path).relative_to(project)): text
        for path, (_, text) in files_in(checkpoint).items()
    }
    assert "Rates are frozen." in json.dumps(bench.seen["step"][4].body)
    assert "Never push." in frame.section_of(checkpoint, frame.INSTRUCTIONS)
    for name in [*FILES, "locks.py"]:
        assert shown[name].removeprefix("⋮ 1\n").strip() == (project / name).read_text().strip()
