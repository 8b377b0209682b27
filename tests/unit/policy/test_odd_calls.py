"""A call that trips the builder would leave its session without checkpoints for good."""

import json
import random

import pytest

from ctxweb import agents
from tests.unit.policy.play import Play, called

TOOLS = ["Read", "edit", "write", "bash", "exec", "apply_patch", "Skill", "TaskUpdate", "question"]
TOOLS += ["todowrite", "ExitPlanMode", "read_file", "replace"]
KEYS = ["path", "file_path", "command", "cmd", "input", "offset", "limit", "edits", "content"]
KEYS += ["old_string", "new_string", "replace_all", "todos", "plan", "taskId", "name", "workdir"]
WORDS = [
    *("", " ", "\n", "\0", "\ud800", "'", '"', "`", "```", "\\", "&&", ";", "|", ">", "<<EOF\n"),
    *("\nEOF\n", "a.py", "/s/SKILL.md", "cat ", "rm ", "mv ", "git ", "cd ", "nl -ba ", "head -0 "),
    *(
        "sed -n '9,2p' ",
        f"sed -n '{'9' * 5_000},$p' ",
        "1\tone\n",
        f"{'9' * 5_000}\tx\n",
        "approved",
    ),
    *("*** Begin Patch\n", "*** Update File: a.py\n", "*** Add File: \n", "@@\n", "-x\n", "+y\n"),
    *(
        "tools.exec_command({cmd: 'cat a.py'})",
        "tools.update_plan({step: 'a'})",
        "{",
        '{"output": 1}',
    ),
]


def text(dice):
    return "".join(dice.choices(WORDS, k=dice.randint(0, 5)))


def value(dice, depth=0):
    if depth < 2 and dice.random() < 0.2:
        return [arguments(dice, depth + 1), value(dice, depth + 1)]
    return dice.choice([text(dice), text(dice), "a.py", "a.py", -3, 0, 10**30, 1.5, True, None])


def arguments(dice, depth=0):
    return {key: value(dice, depth) for key in dice.sample(KEYS, dice.randint(0, 6))}


@pytest.mark.parametrize("agent", [agents.UNKNOWN, *agents.KNOWN], ids=lambda agent: agent.name)
def test_any_calls_give_a_checkpoint_that_can_be_stored(agent):
    dice, play = random.Random(agent.name), Play(40_000, agent=agent, summaries=False)
    for _ in range(500):
        given = arguments(dice) if dice.random() < 0.6 else {"command": text(dice) + "a.py"}
        result = text(dice).encode(errors="replace").decode().replace("\0", "")
        play.messages += called(dice.choice(TOOLS), json.dumps(given), result)
    made = play.steps(1).checkpoint.text

    assert b"## Working Files" in made.encode() and "\0" not in made
