"""Writes logs as Claude Code, Codex and pi do."""

import json
from datetime import UTC, datetime
from itertools import count

START = datetime(2026, 3, 2, 9, tzinfo=UTC).timestamp()


class Log:
    def __init__(self, name="a", model="claude-sonnet-4-5"):
        self.name, self.model, self.lines, self.time, self.tip = name, model, [], START, None
        self.ids = (f"{name}-{number}" for number in count())

    def add(self, line):
        self.time += 2
        self.lines.append({"timestamp": datetime.fromtimestamp(self.time, UTC).isoformat(), **line})
        return self.lines[-1]

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file:
            file.writelines(json.dumps(line) + "\n" for line in self.lines)
        return path


class ClaudeLog(Log):
    def node(self, kind, message, **more):
        parent, self.tip = self.tip, next(self.ids)
        line = {"type": kind, "uuid": self.tip, "parentUuid": parent, "message": message}
        return self.add(line | more)

    def user(self, content, **more):
        return self.node("user", {"role": "user", "content": content}, **more)

    def reply(self, block, id=None, prompt=0, cached=0, **more):
        usage = {
            "cache_creation_input_tokens": prompt - cached,
            "cache_read_input_tokens": cached,
            "output_tokens": 40,
        }
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        said = {"role": "assistant", "model": self.model, "content": [block], "usage": usage}
        return self.node("assistant", said | {"id": id or next(self.ids)}, **more)

    def use(self, call_id, tool, arguments, **more):
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
        return self.reply(block, **more)

    def result(self, call_id, text):
        return self.user([{"type": "tool_result", "tool_use_id": call_id, "content": text}])

    def call(self, tool, arguments, result, **more):
        self.use(call_id := next(self.ids), tool, arguments, **more)
        self.result(call_id, result)


class CodexLog(Log):
    def __init__(self, name="a", model="gpt-5.4"):
        super().__init__(name, model)
        self.total = 0
        self.add({"type": "session_meta", "payload": {"id": name, "model_provider": "openai"}})
        self.add({"type": "turn_context", "payload": {"model": model}})
        self.event(type="task_started", model_context_window=258_400)

    def item(self, **payload):
        self.add({"type": "response_item", "payload": payload})

    def event(self, **payload):
        self.add({"type": "event_msg", "payload": payload})

    def say(self, role, text):
        kind = "output_text" if role == "assistant" else "input_text"
        self.item(type="message", role=role, content=[{"type": kind, "text": text}])

    def count(self, prompt, again=False):
        self.total += 0 if again else prompt
        info = {
            "total_token_usage": {"input_tokens": self.total},
            "last_token_usage": {"input_tokens": prompt, "output_tokens": 9},
            "model_context_window": 258_400,
        }
        self.event(type="token_count", info=info)


class PiLog(Log):
    def entry(self, kind, **fields):
        parent, self.tip = self.tip, next(self.ids)
        return self.add({"type": kind, "id": self.tip, "parentId": parent, **fields})

    def say(self, role, content, **more):
        return self.entry("message", message={"role": role, "content": content, **more})

    def reply(self, blocks, prompt):
        usage = {"input": 10 * bool(prompt), "cacheRead": max(prompt - 10, 0), "output": 5}
        return self.say("assistant", blocks, model=self.model, provider="anthropic", usage=usage)


def source(number, lines):
    return "\n".join(
        f"def measure_lock_{number}_{row}(gate): return the level of water at the gate"
        for row in range(lines)
    )


def work(steps, name="a", lines=60, pause_every=0, **fields):
    """Claude Code reads a file at each step, and now and then edits one that it read long ago."""
    log, prompt = ClaudeLog(name, **fields), 3_000
    for n in range(steps):
        if n % 15 == 0:
            log.user(f"Survey the locks of canal {name}, from number {n} on")
        is_cold = not n or (pause_every and n % pause_every == 0)
        log.time += 4_000 * bool(is_cold)
        usage = {"prompt": prompt, "cached": 0 if is_cold else prompt - lines * 18}
        if n % 10 == 9 and n > 20:
            old = source(n - 21, lines).splitlines()[7]
            edit = {"file_path": f"/canal/lock_{n - 21}.py", "old_string": old, "new_string": ""}
            log.call("Edit", edit, "Edited.", **usage)
        else:
            log.call("Read", {"file_path": f"/canal/lock_{n}.py"}, source(n, lines), **usage)
            prompt += lines * 18
    return log
