"""Which calls read, edit, plan, ask or load. The defaults go by a call's name and arguments."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from ctxweb.agents import shell
from ctxweb.agents.effects import (
    Approved,
    Disturbed,
    Edited,
    Effect,
    Listed,
    Loaded,
    Outcome,
    Read,
    TaskSet,
    Told,
    Wrote,
)
from ctxweb.core import calls
from ctxweb.core.messages import UNCHANGED, Kind, Message, Part

Arguments = dict[str, Any]

NEVER = re.compile(r"(?!)")
OLD_KEYS = ("old_string", "oldString", "oldText", "old_text", "old_str", "search")
NEW_KEYS = ("new_string", "newString", "newText", "new_text", "new_str", "replace")
CONTENT_KEYS = ("content", "contents", "file_text", "text")
ITEM_KEYS = ("content", "step", "description", "subject", "title", "text")
NUMBERED = re.compile(r"^ *(?:L?(\d{1,9})(?:→|\t|: ?| ?\| ?))(.*)$", re.MULTILINE)
NUMBERING_STARTS_WITHIN = 600  # characters
LONGEST_UNASKED_READ = 2_000  # lines: where most agents stop by themselves
MORE_LINES = re.compile(
    r"\n+(?:\.\.\. )?[\[(](?:Showing lines|\d+ more lines|File has more lines)[^\n]*\s*\Z"
)
SKILL_FILE = "SKILL.md"


def text_at(arguments: object, keys: Sequence[str]) -> str | None:
    values = map(arguments.get, keys) if isinstance(arguments, dict) else ()
    return next((value for value in values if isinstance(value, str)), None)


@dataclass(frozen=True)
class Toolkit:
    reads: re.Pattern[str] = re.compile(r"(?i)(?:read|view|open)(?:_?file)?")
    loads: re.Pattern[str] = re.compile(r"(?i)(?:(?:use|load|activate)_)?skills?")
    asks: re.Pattern[str] = re.compile(r"(?i)ask_?(?:user|followup)\w*|question|request_user_input")
    ends_planning: re.Pattern[str] = re.compile(r"(?i)exit_?plan_?mode|plan_exit")
    # How results open.
    failure: re.Pattern[str] = re.compile(
        r"(?i)<tool_use_error>|error\b|failed\b|apply_patch verification failed|could not "
        r"|exit code: [1-9]|file (?:does not exist|not found)|found \d+ (?:occurrences|matches)"
        r"|the user (?:doesn't want|rejected|denied)|permission\b.{0,40}\bdenied|ENOENT"
        r"|[a-z ]{1,40} failed\.?\Z"
    )
    reason: re.Pattern[str] = re.compile(  # the person's, for refusing a call
        r"(?s)(?:Error: )?(?:The user|Permission for this tool use)\b.{0,400}?"
        r"(?:the user said|following feedback):\s*(.+)"
    )
    skill_follows: re.Pattern[str] = NEVER  # its body is a text of its own, after the result
    skill_command: re.Pattern[str] = NEVER  # names a skill that the person has called up
    skill_block: re.Pattern[str] = NEVER  # does so too, and holds its body
    before_output: re.Pattern[str] = re.compile(
        r"(?:(?:Chunk ID|Wall time|Process|Exit code|Original token|Script|Command)[^\n]*\n)+"
        r"Output:\n(?:(?:Total output lines|Warning: truncated)[^\n]*\n+)*"
    )

    def follow(self, messages: Sequence[Message]) -> Iterator[Outcome]:
        """All that was done, in order. A call counts once its result has come."""
        made: dict[str, Part] = {}
        bodies_due: list[tuple[str, str]] = []
        skill_files: dict[str, Outcome] = {}
        for position, message in enumerate(messages):
            for part in message.parts:
                if part.kind is Kind.CALL:
                    made[part.call_id], bodies_due = part, []
                elif part.kind is Kind.RESULT and (call := made.pop(part.call_id, None)):
                    for effect in self.effects_of(call, part):
                        if loaded := read_as_skill(
                            Outcome(effect, position, part.call_id), skill_files
                        ):
                            yield loaded
                        elif isinstance(effect, Loaded) and self.skill_follows.match(effect.body):
                            bodies_due.append((effect.skill, part.call_id))
                        else:
                            yield Outcome(effect, position, part.call_id)
                elif part.kind is Kind.EVENT and (command := self.skill_command.match(part.text)):
                    bodies_due = [(command[1].strip().removeprefix("/"), "")]
                elif part.kind is Kind.EVENT and (block := self.skill_block.match(part.text)):
                    yield Outcome(Loaded(block[1].strip(), part.text), position, "")
                elif part.kind is Kind.EVENT and bodies_due and part.text[:1] not in "<[":
                    skill, call_id = bodies_due.pop(0)
                    if part.name != UNCHANGED:
                        yield Outcome(Loaded(skill, part.text), position, call_id)

    def effects_of(self, call: Part, result: Part) -> list[Effect]:
        if refused := self.reason.match(result.text):
            return [Told(refused[1].strip())]
        found = list(self.understand(call.name, arguments_of(call), result.text))
        if result.name == UNCHANGED:
            return [Read(effect.path) for effect in found if isinstance(effect, Read)]
        return found

    def understand(self, tool: str, arguments: Arguments, result: str) -> Iterator[Effect]:
        folder = text_at(arguments, ("workdir", "cwd", "dir_path")) or ""
        path = text_at(arguments, (*calls.PATH_KEYS, "absolute_path"))
        command = command_in(arguments)
        if self.failure.match(result):
            # Half of a command may have run, but nothing that it printed is a file's text.
            yield from disturbances(shell.effects_of(command, "", folder)) if not path else ()
        elif self.asks.fullmatch(tool):
            yield Told(result)
        elif self.loads.fullmatch(tool):
            yield Loaded(skill_in(arguments), result)
        elif self.ends_planning.fullmatch(tool):
            yield from approved(arguments, result)
        elif path and (self.reads.fullmatch(tool) or command == "view"):
            yield from file_read(path, arguments, result)
        elif path and calls.EDITING.search(tool):
            yield from file_changed(path, arguments)
        elif command:
            header = self.before_output.match(result)
            output = result[header.end() if header else 0 :]
            if not (shell.PATCH.search(command) and self.failure.match(output)):
                yield from shell.effects_of(command, output, folder)
        elif "patch" in tool.lower():
            yield from shell.patched("\n".join(calls.strings_in(arguments)), folder)
        else:
            yield from planned(tool, arguments, result)

    def skill_of(self, call: Part) -> str:
        """The skill that a call loads, if any."""
        return skill_in(arguments_of(call)) if self.loads.fullmatch(call.name) else ""


def skill_in(arguments: Arguments) -> str:
    return (text_at(arguments, ("skill", "name", "command")) or "").strip().removeprefix("/")


def arguments_of(call: Part) -> Arguments:
    try:
        return msgspec.json.decode(call.text, type=dict)
    except (ValueError, RecursionError):
        return {"input": call.text}  # of a free-form tool


def command_in(arguments: Arguments) -> str:
    given = next((arguments[key] for key in calls.COMMAND_KEYS if key in arguments), None)
    words = calls.strings_in(given)
    return words[-1] if words[1:2] in (["-c"], ["-lc"]) else " ".join(words)


def disturbances(effects: Iterator[Effect]) -> Iterator[Effect]:
    return (effect for effect in effects if isinstance(effect, Disturbed))


def read_as_skill(done: Outcome, earlier: dict[str, Outcome]) -> Outcome | None:
    """Some agents have no tool for skills, and read a skill's file, perhaps piece by piece."""
    read = done.effect
    if not (isinstance(read, Read) and read.text):
        return None
    folder, name = posixpath.split(read.path.replace("\\", "/"))
    if name != SKILL_FILE:
        return None
    skill, body, position = posixpath.basename(folder), read.text, done.position
    if read.first != 1 and (before := earlier.get(skill)) and isinstance(before.effect, Loaded):
        known, position = before.effect.body, before.position
        body = known if body in known else f"{known}\n{body}"
    earlier[skill] = Outcome(Loaded(skill, body), position, done.call_id)
    return earlier[skill]


def file_read(path: str, arguments: Arguments, result: str) -> Iterator[Read]:
    offset, limit = (arguments.get(key) for key in ("offset", "limit"))
    is_part = any(key in arguments for key in ("view_range", "start_line", "end_line"))
    numbered = NUMBERED.search(result, 0, NUMBERING_STARTS_WITHIN) and NUMBERED.findall(result)
    more = MORE_LINES.search(result[-500:])
    if numbered and 2 * len(numbered) > result.count("\n") - 8:
        most = limit if isinstance(limit, int) else LONGEST_UNASKED_READ
        whole = int(numbered[0][0]) == 1 and len(numbered) < most and not (more or is_part)
        yield from shell.numbered_runs(path, numbered, whole)
    else:
        text = result.removesuffix(more[0]) if more else result
        first = None if is_part else max(offset, 1) if isinstance(offset, int) else 1
        yield Read(path, text, first, first == 1 and not (more or limit))


def file_changed(path: str, arguments: Arguments) -> Iterator[Effect]:
    several = arguments.get("edits")
    edits = [
        Edited(path, old, new, bool(each.get("replace_all") or each.get("replaceAll")))
        for each in (several if isinstance(several, list) else [arguments])
        if (old := text_at(each, OLD_KEYS)) is not None
        if (new := text_at(each, NEW_KEYS)) is not None
    ]
    content = text_at(arguments, CONTENT_KEYS)
    if edits:
        yield from edits
    elif content is not None and not any("line" in key for key in arguments):
        yield Wrote(path, content)
    else:
        yield Disturbed("an edit", frozenset([posixpath.basename(path)]))


def approved(arguments: Arguments, result: str) -> Iterator[Approved]:
    """The person may have changed the plan, and then only the result has it."""
    shown = re.search(r"^## Approved Plan[^\n]*\n(.+)", result, re.DOTALL | re.MULTILINE)
    plan = shown[1] if shown else text_at(arguments, ["plan"])
    if plan and re.search(r"(?i)(?<!not )(?<!dis)approved", result[:200]):
        yield Approved(plan.strip())


def planned(tool: str, arguments: Arguments, result: str) -> Iterator[Effect]:
    items = next((arguments[key] for key in ("todos", "plan") if key in arguments), None)
    if isinstance(items, list):
        states = (text_at(item, ["status"]) or "pending" for item in items)
        texts = (item if isinstance(item, str) else text_at(item, ITEM_KEYS) for item in items)
        yield Listed(
            tuple((state, text) for state, text in zip(states, texts, strict=True) if text)
        )
    elif re.fullmatch(r"(?i)task_?(?:create|update)", tool):
        given = re.search(r"#(\w+)", result)
        number = arguments.get("taskId") or arguments.get("task_id") or (given and given[1])
        said = filter(None, (text_at(arguments, [key]) for key in ("subject", "description")))
        if number:
            yield TaskSet(str(number), text_at(arguments, ["status"]) or "", ": ".join(said))
