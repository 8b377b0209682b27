"""What a checkpoint keeps of the work in hand."""

import json

import pytest

from ctxweb import agents
from ctxweb.core.gate import Gate
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.policy.events import Ordered
from tests.unit.policy.play import Play, called, said, typed, work

CLAUDE, CODEX = agents.named("claude"), agents.named("codex")
LINES = [f"def toll_{n}(barge): return barge.weight * {n}" for n in range(1, 13)]
TEXT = "\n".join(LINES)
OLD, NEW = LINES[4], "def toll_5(barge): return FLAT_RATE"
HUNK = f"@@\n {LINES[3]}\n-{OLD}\n+{NEW}"
PATCH = f"*** Begin Patch\n*** Update File: src/tolls.py\n{HUNK}\n*** End Patch"
SKILL = "Always moor on the left bank, and count the ropes twice."
HEADER = "Chunk ID: 1\nWall time: 0 seconds\nProcess exited with code 0\nOutput:\n"


def numbered(form, lines=LINES, first=1):
    return "\n".join(form.format(n, line) for n, line in enumerate(lines, first))


def section(text, title):
    return text.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def folded(*messages, agent=agents.UNKNOWN, window=40_000):
    return Play(window, agent=agent).fold(*messages)


READS = {
    "arrows": ("Read", {"file_path": "/srv/src/tolls.py"}, numbered("{:6}→{}")),
    "tabs": ("Read", {"file_path": "/srv/src/tolls.py"}, numbered("{}\t{}")),
    "tagged": (
        "read",
        {"filePath": "src/tolls.py"},
        f"<content>\n{numbered('{}: {}')}\n</content>",
    ),
    "plain": ("read", {"path": "src/tolls.py"}, TEXT),
    "cat": ("bash", {"command": "cd /srv && cat src/tolls.py"}, TEXT),
    "sed": ("exec_command", {"cmd": "sed -n '1,80p' src/tolls.py"}, HEADER + TEXT),
    "argv": ("shell", {"command": ["bash", "-lc", "cat 'src/tolls.py'"]}, TEXT),
    "write": ("write", {"path": "src/tolls.py", "content": TEXT}, "Written."),
    "here-document": ("bash", {"command": f"cat > src/tolls.py <<'EOF'\n{TEXT}\nEOF"}, "."),
}
EDITS = {
    "string": ("Edit", {"file_path": "/srv/src/tolls.py", "old_string": OLD, "new_string": NEW}),
    "several": ("edit", {"path": "src/tolls.py", "edits": [{"oldText": OLD, "newText": NEW}]}),
    "patch": ("apply_patch", PATCH),
    "patch by shell": ("bash", {"command": f"apply_patch <<'EOF'\n{PATCH}\nEOF"}),
}


@pytest.mark.parametrize(
    ("read", "edit"), [*((each, "string") for each in READS), *(("sed", each) for each in EDITS)]
)
def test_a_file_is_shown_with_its_edits_applied(read, edit):
    text = folded(*called(*READS[read]), *called(*EDITS[edit]))

    assert TEXT.replace(OLD, NEW) in section(text, "Working Files")
    assert "src/tolls.py (whole; as of step 2; may have been changed since by `make`)" in text
    assert OLD not in section(text, "Working Files")


@pytest.mark.parametrize("prints", ["text", "object"])
def test_so_is_one_that_a_script_read_and_patched(prints):
    output = TEXT if prints == "text" else json.dumps({"exit_code": 0, "output": TEXT})
    done = "Script completed\nWall time 0.1 seconds\nOutput:\n"
    text = folded(
        *called("exec", "text(await tools.exec_command({cmd: 'cat src/tolls.py'}))", done + output),
        *called("exec", f"const patch = `{PATCH}`;\nawait tools.apply_patch(patch)", done + "{}"),
        agent=CODEX,
    )

    assert TEXT.replace(OLD, NEW) in section(text, "Working Files")


@pytest.mark.parametrize(
    "result", ["<tool_use_error>String not found", "The user doesn't want to proceed with this."]
)
def test_an_edit_that_failed_changes_nothing(result):
    text = folded(*called(*READS["plain"]), *called(*EDITS["string"], result))

    assert TEXT in text and NEW not in section(text, "Working Files")


def test_parts_of_a_file_are_joined_and_each_line_stands_once():
    def part(first, last):
        arguments = {"file_path": "/a/tolls.py", "offset": first, "limit": last - first + 1}
        return called("Read", arguments, numbered("{}\t{}", LINES[first - 1 : last], first))

    files = section(folded(*part(2, 5), *part(4, 7), *part(11, 12)), "Working Files")

    assert "\n".join(["⋮ 2", *LINES[1:7], "⋮ 11", *LINES[10:]]) in files
    assert "(in part;" in files


def test_lines_that_an_edit_replaced_are_not_shown_even_if_it_reaches_beyond_what_was_read():
    edit = {"path": "a.py", "oldText": "\n".join(LINES[4:9]), "newText": NEW}
    read = called("read", {"path": "a.py", "limit": 6}, "\n".join(LINES[:6]))
    files = section(folded(*read, *called("edit", edit)), "Working Files")

    assert LINES[3] in files and NEW in files
    assert LINES[4] not in files and LINES[5] not in files


def test_files_that_find_no_room_are_named_and_the_edited_one_comes_first():
    others = [
        message
        for n in range(8)
        for message in called(
            "read", {"path": f"lock_{n}.py"}, TEXT.replace("toll", f"lock{n}") * 8
        )
    ]
    text = folded(*called(*READS["plain"]), *called(*EDITS["string"]), *others)
    files = section(text, "Working Files")

    assert NEW in files and "Nothing was lost" not in text
    assert "lock_0.py" in files.partition("### Read or edited earlier, and not shown\n")[2]


def test_a_result_that_the_agent_has_cleared_still_counts():
    play = Play(40_000)
    call, result = called("read", {"path": "a.py"}, "[output removed]")
    play.cleared = {result.parts[0].call_id: TEXT}

    assert TEXT in play.fold(call, result)


def test_pruning_spares_a_skill_and_a_file_just_read_but_not_a_commands_output():
    long, play = "a line of it\n" * 800, Play(200_000)
    play.steps(30, 1_000)
    steps = [called("skill", {"name": "mooring"}, long), called("bash", {"command": "make"}, long)]
    steps.append(called("read", {"path": "a.py"}, long))
    play.messages += [*(message for step in steps for message in step), *work()]
    play.send()
    play.happens(Ordered())
    play.finish_summaries()
    play.messages += work()

    ids = [step[1].parts[0].call_id for step in steps]
    assert set(play.send().checkpoint.spared) == {ids[0], ids[2]}


@pytest.mark.parametrize(
    ("tool", "field", "key"),
    [
        ("TodoWrite", "todos", "content"),
        ("todowrite", "todos", "content"),
        ("update_plan", "plan", "step"),
    ],
)
def test_the_latest_todo_list_is_kept_with_its_states(tool, field, key):
    def todo(*items):
        return called(tool, {field: [{key: text, "status": state} for text, state in items]})

    latest = todo(("Dredge the lock", "completed"), ("Paint the gates", "in_progress"))
    plan = section(folded(*todo(("Sell the barge", "pending")), *latest), "Plan")

    assert "[completed] Dredge the lock\n- 2. [in_progress] Paint the gates" in plan
    assert "Sell the barge" not in plan


def test_a_task_list_is_rebuilt_from_its_calls():
    def create(number, subject):
        return called("TaskCreate", {"subject": subject}, f"Task #{number} created successfully")

    text = folded(
        *(*create(1, "Dredge"), *create(2, "Paint"), *create(3, "Sell")),
        *called("TaskUpdate", {"taskId": "1", "status": "completed"}),
        *called("TaskUpdate", {"taskId": "3", "status": "deleted"}),
    )

    assert section(text, "Plan").strip().endswith("- #1 [completed] Dredge\n- #2 [pending] Paint")


def test_only_an_approved_plan_is_kept_as_the_person_left_it():
    text = folded(
        *called(
            "ExitPlanMode", {"plan": "Drain it."}, "User has approved.\n## Approved Plan:\nFill it."
        ),
        *called("ExitPlanMode", {"plan": "Sell it."}, "The user doesn't want to proceed."),
    )

    assert "Message 1)\n```\nFill it.\n```" in section(text, "Plan")
    assert "Sell it" not in section(text, "Plan")


LOADS = {
    "tool": (agents.UNKNOWN, lambda: called("skill", {"name": "mooring"}, SKILL)),
    "file": (
        CODEX,
        lambda: called("exec_command", {"cmd": "cat s/mooring/SKILL.md"}, HEADER + SKILL),
    ),
    "stub": (
        CLAUDE,
        lambda: called(
            "Skill", {"skill": "mooring"}, "Launching skill: mooring", Part(Kind.EVENT, SKILL)
        ),
    ),
}


@pytest.mark.parametrize("way", LOADS)
def test_a_loaded_skill_outlasts_two_folds_unless_the_gate_hides_it(way):
    agent, load = LOADS[way]
    play = Play(40_000, agent=agent)
    play.fold(*load())
    assert f"### mooring\n```\n{SKILL}" in section(play.fold(), "Skills in Use")

    play.gate = Gate(frozenset(["skill:mooring"]))
    assert SKILL not in play.fold()


def test_a_skill_read_in_pieces_is_kept_whole_and_an_error_is_no_skill():
    text = folded(
        *called("bash", {"command": "sed -n '1,1p' mooring/SKILL.md"}, f"{SKILL}\n"),
        *called("bash", {"command": "sed -n '2,9p' mooring/SKILL.md"}, "Then lock the cabin.\n"),
        *called("skill", {"name": "tides"}, "ripgrep execution failed"),
    )

    assert (
        section(text, "Skills in Use").strip()
        == f"### mooring\n```\n{SKILL}\nThen lock the cabin.\n```"
    )


def test_a_skill_that_finds_no_room_is_named():
    text = folded(
        *called("skill", {"name": "tides"}, "Watch the moon. " * 2_000), *LOADS["tool"][1]()
    )

    assert SKILL in text and "no longer shown: tides (handle " in text


def test_the_persons_words_inside_results_are_kept_in_order():
    text = folded(
        *called("AskUserQuestion", {}, 'Answered: "Which?"="Leave the payroll tables alone"'),
        *called(*EDITS["string"], "The user doesn't want to, and the user said:\nUse a copy."),
        said("Done."),
        typed("Now the totals."),
    )
    words = section(text, "User Messages")

    assert words.index("payroll tables") < words.index("Use a copy.") < words.index("the totals")


def test_an_image_stays_while_its_request_is_current_and_is_named_after_that():
    image = Part(Kind.MEDIA, '{"type": "image"}', tokens=800)
    play = Play(40_000)
    play.fold(said("Done."), Message(Role.USER, (Part(Kind.TYPED, "Match this design."), image)))
    assert len(play.send().checkpoint.media) == 1

    text = play.fold(said("Done."), typed("Now the totals."))
    assert "Match this design.\n[With 1 image(s) or file(s), no longer shown.]" in text
    assert play.send().checkpoint.media == ()


def test_the_persons_latest_message_outlasts_long_texts_that_come_as_if_typed():
    request = "Keep the ledger in pence. " + "It matters a great deal to the auditors. " * 130
    pastes = [m for n in range(12) for m in (said("Yes."), typed(f"Paste {n}. " + "filler " * 900))]
    text = folded(
        *pastes, said("Yes."), typed(request), *work(), typed("A notice. " * 900), window=30_000
    )

    assert request.strip() in text
