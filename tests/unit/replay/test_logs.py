"""Logs as agents really leave them become the conversations that took place."""

import gzip
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxweb.core.messages import Kind
from ctxweb.replay import assembly, files
from tests.support.logs import ClaudeLog, CodexLog, PiLog

BODY = {
    "model": "gpt-5.4",
    "messages": [
        {"role": "user", "content": "Mend the sluice"},
        {"role": "assistant", "content": "Which one?"},
        {"role": "user", "content": "A hook says hello"},
        {"role": "assistant", "content": "Done"},
    ],
    "human_turns": [0],
    "pauses": {"3": 900},
}


@pytest.fixture
def read(tmp_path):
    return lambda log: list(files.scripts_in(log.save(tmp_path / "log")))


def last_history(script):
    line = []
    for turn in script.turns:
        line[turn.position :] = [turn.message.parts]
    return line


def texts(script, kind):
    return [part.text for parts in last_history(script) for part in parts if part.kind is kind]


def pairs(script):
    """Each call's arguments with its result."""
    parts = [part for parts in last_history(script) for part in parts]
    made = {}
    for part in parts:
        if part.kind is Kind.CALL:
            assert part.call_id not in made
            made[part.call_id] = json.loads(part.text)["n"]
        elif part.kind is Kind.RESULT:
            yield made[part.call_id], part.text


def test_a_reply_split_over_lines_is_one_step_even_with_results_between_them(read):
    log = ClaudeLog()
    log.user("Mend the sluice")
    log.reply("Looking.", id="one", prompt=900)
    first = log.use("x", "Bash", {"n": 1}, id="one", prompt=900)
    log.result("x", "first")
    log.tip = first["uuid"]
    log.use("y", "Bash", {"n": 2}, id="one", prompt=900)
    log.result("y", "second")
    log.reply("Done.", prompt=1_000, cached=900)

    [script] = read(log)
    assert [step.usage.prompt for step in script.steps] == [900, 1_000]
    assert list(pairs(script)) == [(1, "first"), (2, "second")]
    assert script.steps[0].model.name == "claude-sonnet-4-5"


def test_repeats_and_what_neither_side_said_are_left_out(read):
    log = ClaudeLog()
    log.add({"type": "invented-later", "payload": 3})
    log.user("Mend the sluice")
    log.call("Bash", {"n": 1}, "first", prompt=900)
    log.lines += log.lines[1:]
    log.user("The body of a skill", isMeta=True)
    log.reply("No response requested.")["message"]["model"] = "<synthetic>"
    log.user("So far, a sluice.", isCompactSummary=True, parentUuid=None)
    log.reply("Done.", prompt=500)

    [script] = read(log)
    assert len(script.steps) == 2
    assert (texts(script, Kind.TYPED), texts(script, Kind.SUMMARY)) == (["Mend the sluice"], [])
    assert list(pairs(script)) == [(1, "first")]


def test_a_redacted_log_keeps_its_steps_and_its_pairs(read):
    log = ClaudeLog()
    log.ids = iter(lambda: "REDACTED", None)
    log.user("Mend the sluice")
    log.use("REDACTED", "Bash", {"n": 0}, prompt=800)
    log.user("Not that one")
    for n in (1, 2, 3):
        log.call("Bash", {"n": n}, f"result {n}", prompt=900 + n)
    log.user("Thanks")

    [script] = read(log)
    assert len(script.steps) == 4
    assert list(pairs(script)) == [(n, f"result {n}") for n in (1, 2, 3)]


def test_a_result_before_its_call_is_put_after_it(read):
    log = ClaudeLog()
    log.user("Mend the sluice")
    log.result("x", "early")
    log.use("x", "Bash", {"n": 1})

    assert list(pairs(*read(log))) == [(1, "early")]


def test_a_branch_that_was_left_is_paid_for_and_leaves_the_history(read):
    log = ClaudeLog()
    log.user("Mend the sluice")
    fork = log.reply("Mended.")["uuid"]
    log.user("Paint it red")
    log.reply("Red.")
    log.tip = fork
    log.user("Paint it blue")
    log.reply("Blue.")

    [script] = read(log)
    assert len(script.steps) == 3
    assert texts(script, Kind.SAID) == ["Mended.", "Blue."]


def test_subagents_in_the_main_file_are_conversations_of_their_own(read):
    log = ClaudeLog()
    log.user("Mend the sluice")
    for errand in ("Count the barges", "Count the locks"):
        log.user(errand, isSidechain=True, parentUuid=None)
        log.reply("Seven.", isSidechain=True)
    log.reply("Done.")

    assert [(each.title, each.subagent, len(each.steps)) for each in read(log)] == [
        ("Mend the sluice", False, 1),
        ("Count the barges", True, 1),
        ("Count the locks", True, 1),
    ]


def test_codex_counts_each_call_once_and_its_own_summary_not_at_all(read):
    log = CodexLog()
    log.say("developer", "Be brief.")
    log.say("user", "<environment_context><cwd>/quay</cwd></environment_context>")
    log.say("user", "Mend the sluice")
    log.item(type="reasoning", summary=[], encrypted_content="x" * 60)
    log.item(type="custom_tool_call", call_id="x", name="apply_patch", input='{"n": 1}')
    log.item(type="custom_tool_call_output", call_id="x", output="patched")
    log.count(900)
    log.count(900, again=True)
    log.say("assistant", "Mended.")
    log.count(1_000)
    log.say("assistant", "So far, a sluice.")
    log.count(1_100)
    log.add({"type": "compacted", "payload": {"message": "A summary:\nSo far, a sluice."}})
    for colour in ("red", "blue"):
        log.event(type="thread_rolled_back", num_turns=int(colour == "blue"))
        log.say("user", f"Paint it {colour}")
        log.say("assistant", colour)
        log.count(300)

    [script] = read(log)
    assert [step.usage.prompt for step in script.steps] == [900, 1_000, 300, 300]
    assert texts(script, Kind.TYPED) == ["Mend the sluice", "Paint it blue"]
    assert texts(script, Kind.SAID) == ["Mended.", "blue"]
    assert list(pairs(script)) == [(1, "patched")]
    assert (script.steps[-1].model.name, script.steps[-1].model.window) == ("gpt-5.4", 258_400)


def test_pi_has_shell_runs_failed_calls_and_branches(read):
    log = PiLog()
    log.entry("session")
    log.say("user", "Mend the sluice")
    log.reply([], prompt=0)
    log.reply([{"type": "toolCall", "id": "x", "name": "bash", "arguments": {"n": 1}}], 900)
    fork = log.say("toolResult", [{"type": "text", "text": "first"}], toolCallId="x")["id"]
    log.say("user", "Paint it red")
    log.reply([{"type": "text", "text": "Red."}], 1_000)
    log.tip = fork
    log.say("user", "Paint it blue")
    log.say("bashExecution", None, command="ls", output="sluice.py")
    log.entry("compaction", summary="So far, a sluice.")
    log.reply([{"type": "text", "text": "Blue."}], 1_100)

    [script] = read(log)
    assert [step.usage.prompt for step in script.steps] == [900, 1_000, 1_100]
    assert texts(script, Kind.TYPED) == ["Mend the sluice", "Paint it blue"]
    assert texts(script, Kind.EVENT) == ["Ran `ls`\nsluice.py"]
    assert list(pairs(script)) == [(1, "first")]


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(BODY).encode(),
        json.dumps(BODY, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        gzip.compress(json.dumps(BODY).encode(), mtime=0),
    ],
    ids=["plain", "indented", "gzipped"],
)
def test_a_chat_body_is_told_by_its_content(tmp_path, data):
    (tmp_path / "notes.txt").write_bytes(data)
    [script] = files.scripts_in(tmp_path / "notes.txt")

    first, second = script.steps
    assert second.time - first.time == 900
    assert texts(script, Kind.TYPED) == ["Mend the sluice"]


def test_a_cut_off_line_costs_only_itself(tmp_path):
    log = ClaudeLog()
    log.user("Mend the sluice")
    for n in range(4):
        log.call("Bash", {"n": n}, "fine", prompt=900 + n)
    lines = log.save(tmp_path / "log").read_bytes().splitlines()
    lines[3], lines[-2:] = lines[3][:50], [lines[-2][:70]]
    (tmp_path / "log").write_bytes(b"\r\n".join([b'tail": 1}', *lines]))

    [script] = files.scripts_in(tmp_path / "log")
    assert list(pairs(script)) == [(0, "fine"), (2, "fine")]


@pytest.mark.parametrize("data", [b"", b"# Notes\n", b"\x1f\x8b\xff\0", b"[1]", b"[" * 99_999])
def test_a_file_that_is_no_log_says_so(tmp_path, data):
    (tmp_path / "log.jsonl").write_bytes(data)
    with pytest.raises(files.NoLog, match="no conversation"):
        list(files.scripts_in(tmp_path / "log.jsonl"))


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(files.NoLog, match="not a regular file"):
        list(files.scripts_in(tmp_path / "pipe"))


def test_a_very_long_conversation_comes_in_parts_that_know_the_request(read, monkeypatch):
    monkeypatch.setattr(assembly, "USUAL_WINDOW", 1_000)
    log = ClaudeLog()
    log.user("Mend the sluice")
    for n in range(20):
        log.call("Bash", {"n": n}, "ripple " * 300)

    scripts = read(log)
    assert len(scripts) == 4 and {each.title for each in scripts} == {"Mend the sluice"}
    assert [n for each in scripts for n, _ in pairs(each)] == list(range(20))


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from([None, -1, 1e999, True, "", "\ud83d", [], [3], {}, {"a": []}]))
def test_no_odd_value_stops_a_reader(tmp_path_factory, data, odd):
    claude, codex, pi, body = ClaudeLog(), CodexLog(), PiLog(), PiLog()
    claude.user("Go")
    claude.call("Bash", {"n": 1}, "fine", prompt=900)
    codex.say("user", "Go")
    codex.item(type="function_call", call_id="x", name="shell", arguments="{}")
    codex.count(900)
    pi.say("user", "Go")
    pi.reply([{"type": "toolCall", "id": "x", "name": "bash", "arguments": {}}], 900)
    pi.say("toolResult", [{"type": "text", "text": "fine"}], toolCallId="x")
    body.add(json.loads(json.dumps(BODY)))
    log = [claude, codex, pi, body][data.draw(st.integers(0, 3))]
    places = list(places_in(log.lines))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = odd

    try:
        scripts = list(files.scripts_in(log.save(tmp_path_factory.getbasetemp() / "odd")))
    except files.NoLog:
        return
    assert all(script.steps for script in scripts)
