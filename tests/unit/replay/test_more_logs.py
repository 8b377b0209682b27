"""The logs of Gemini CLI, Qwen Code and Cline: their shapes, in invented words."""

import json

import pytest
import zstandard

from ctxweb.core.messages import Kind
from ctxweb.replay import files
from tests.support.logs import CodexLog
from tests.unit.replay.test_logs import pairs, texts

TASK, RESULT = "Mend the sluice", "It is stuck."
CALL = {"id": "c1", "name": "read_file", "args": {"n": 1}}
RESPONSE = {"functionResponse": {"id": "c1", "name": "read_file", "response": {"output": RESULT}}}
HEADER = {"sessionId": "s", "projectHash": "0a"}


def by_gemini(name, text="", prompt=900, **more):
    tokens = {"input": prompt, "cached": 100, "output": 5, "thoughts": 2}
    return {"id": name, "type": "gemini", "content": text, "tokens": tokens, "model": "m", **more}


def by_user(name, content):
    return {"id": name, "type": "user", "content": content}


ANSWERED = by_gemini("2", toolCalls=[CALL | {"result": [RESPONSE]}])
GEMINI = [
    HEADER,
    by_user("0", [{"text": "<session_context>\nLinux\n</session_context>"}]),
    by_user("1", [{"text": TASK}]),
    by_gemini("2"),
    {"$set": {"lastUpdated": "2031-01-02T00:00:00Z"}},
    by_gemini("2", toolCalls=[CALL]),
    ANSWERED,
    by_user("3", [RESPONSE]),
    by_gemini("4", "Done.", 1_000),
    ANSWERED,
]
OLDER_GEMINI = [
    HEADER | {"messages": [by_user("1", TASK), ANSWERED, by_gemini("4", "Done.", 1_000)]}
]


def by_qwen(number, role, parts, prompt=0):
    usage = {"promptTokenCount": prompt, "cachedContentTokenCount": 100, "candidatesTokenCount": 7}
    line = {"uuid": str(number), "parentUuid": str(number - 1), "type": "system", "model": "m"}
    said = {"type": "user", "message": {"role": role, "parts": parts}, "usageMetadata": usage}
    return line | (said if role else {})


QWEN = [
    by_qwen(1, "user", [{"text": TASK}]),
    by_qwen(2, None, []),
    by_qwen(3, "model", [{"text": "Hm.", "thought": True}, {"functionCall": CALL}], 900),
    by_qwen(4, "user", [RESPONSE]),
    by_qwen(5, "model", [{"text": "Done."}], 1_000),
]


def by_cline(role, block, prompt=0):
    metrics = {"inputTokens": prompt, "cacheReadTokens": 100, "outputTokens": 7}
    more = {"id": str(prompt), "modelInfo": {"id": "m"}, "metrics": metrics} if prompt else {}
    return {"role": role, "content": [block], "ts": 1_900_000_000_000, **more}


CLINE_MESSAGES = [
    by_cline("user", {"type": "text", "text": f'<user_input mode="act">{TASK}</user_input>'}),
    by_cline("user", {"type": "text", "text": "[SYSTEM] Go on until done."}),
    by_cline("assistant", {"type": "tool_use", "id": "c1", "name": "read", "input": {"n": 1}}, 900),
    by_cline("user", {"type": "tool_result", "tool_use_id": "c1", "content": [{"result": RESULT}]}),
    by_cline("assistant", {"type": "text", "text": "Done."}, 1_000),
]
CLINE = [{"sessionId": "s", "updated_at": "2031-01-02", "messages": CLINE_MESSAGES}]


def read(folder, lines):
    indent = 2 if len(lines) == 1 else None
    (folder / "log").write_text("\n".join(json.dumps(line, indent=indent) for line in lines))
    [script] = files.scripts_in(folder / "log")
    return script


@pytest.mark.parametrize(
    ("agent", "lines"),
    [("gemini", GEMINI), ("gemini", OLDER_GEMINI), ("qwen", QWEN), ("cline", CLINE)],
)
def test_a_log_becomes_the_conversation_that_took_place(tmp_path, agent, lines):
    script = read(tmp_path, lines)

    billed = [
        (s.model.name, s.usage.prompt, s.usage.cache_read, s.usage.output) for s in script.steps
    ]
    assert (script.agent, texts(script, Kind.TYPED)) == (agent, [TASK])
    assert billed == [("m", 900, 100, 7), ("m", 1_000, 100, 7)]
    [(_, result)] = pairs(script)
    assert RESULT in result and len(texts(script, Kind.RESULT)) == 1


def test_what_gemini_cli_rewinds_leaves_the_history_and_stays_paid(tmp_path):
    wrong = [by_user("5", "Flood it"), by_gemini("6", "No."), {"$rewindTo": "5"}]
    script = read(tmp_path, [*GEMINI, *wrong, by_user("7", "Drain it"), by_gemini("8", "Yes.")])

    assert (texts(script, Kind.TYPED), len(script.steps)) == ([TASK, "Drain it"], 4)


def test_their_logs_are_looked_for_where_they_keep_them(tmp_path):
    names = [".gemini/tmp/a/chats/s.jsonl", ".qwen/projects/a/chats/s.jsonl"]
    names.append(".cline/data/sessions/s/s.messages.json")
    for name in [*names, ".cline/data/sessions/s/s.json"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    assert files.usual_logs({}, tmp_path) == [tmp_path / name for name in names]


def test_codexs_archived_and_packed_logs_are_found_and_read(tmp_path):
    log = CodexLog()
    log.say("user", TASK)
    log.say("assistant", "Done.")
    archived = log.save(tmp_path / ".codex/archived_sessions/rollout-a.jsonl")
    packed = log.save(tmp_path / ".codex/sessions/2026/03/02/rollout-b.jsonl.zst")
    lines = archived.read_bytes().splitlines(keepends=True)
    packed.write_bytes(b"".join(map(zstandard.compress, lines)) + zstandard.compress(b"{}")[:-2])

    assert files.usual_logs({}, tmp_path) == [archived, packed]
    assert [texts(script, Kind.TYPED) for script in files.scripts_in(packed)] == [[TASK]]
