"""Which calls read, edit, plan, ask or load. The defaults go by a call's name and arguments.

The burden of proof is on the call: a tool that is not known may have changed any file.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import NamedTuple

import msgspec
from cachetools import LRUCache, cached

from ctxweb.agents import file_tools, patches, results, shell
from ctxweb.agents.effects import (
    Approved,
    Disturbed,
    Edited,
    Effect,
    Entered,
    Listed,
    Loaded,
    Outcome,
    Read,
    Replaced,
    TaskSet,
    Told,
    located,
)
from ctxweb.agents.file_tools import Arguments, Use, text_at
from ctxweb.core import calls
from ctxweb.core.messages import FAILED, SERVER_SIDE, UNCHANGED, Kind, Message, Part

REMEMBERED = 6 * 2**20  # characters of calls and results
NEVER = re.compile(r"(?!)")
ITEM_KEYS = ("content", "step", "description", "subject", "title", "text")
SKILL_FILE = "SKILL.md"
READS = re.compile(r"(?i)(?:read|view|open)(?:_?file)?")
EDITS = re.compile(
    r"(?i)(?:multi_?|notebook_?)?(?:edit|editor|write|create|replace|insert)(?:_?(?:to_|in_)?file)?"
    r"|str_replace\w*|search_replace"
)
LOADS = re.compile(r"(?i)(?:(?:use|load|activate)_)?skills?")
ASKS = re.compile(r"(?i)ask_?(?:user|followup|question)\w*|question|request_user_input")
ENDS_PLANNING = re.compile(r"(?i)exit_?plan_?mode|plan_exit")
KEEPS_TASKS = re.compile(
    r"(?i)\w{0,9}todo\w*|update_(?:plan|topic)|task_?(?:create|update)|enter_?plan\w*"
)
# A tool only looks if its name has one of the first words, and none of the second.
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
LOOKING = re.compile(
    r"(?:code|web)?(?:fetch|search)|diagnostics|find|get|glob|grep|list|ls|read|recall"
    r"|references|think|view"
)
ACTING = re.compile(
    r"agent|and|apply|bash|exec|fix|format|job|output|rename|result|run|shell|terminal|update"
)
NAMES_A_FOLDER = re.compile(r"(?i)cwd|dir_path|(?:work(?:ing)?_?)?dir(?:ectory)?")
REFUSAL = re.compile(
    r"(?s)(?:Error: )?(?:The user (?:doesn't want to|rejected|denied|chose)|Plan rejected"
    r"|Permission for this tool use).{0,400}?(?:the user said|feedback):\s*+"
    r"(.+?)(?:\n\nRevise.*)?\Z"
)
# How agents tell of something that ran beside the model's calls.
RAN_BESIDE = re.compile(
    r"(?:<system-reminder>\s*+)?(?:<(?:bash-input|user_shell_command|task-notification"
    r"|subagent_notification)>|\[SYSTEM NOTIFICATION|Ran `|I ran the following shell command"
    r"|The following tool was executed by the user|[Bb]ackground (?:subagent|job) |Stop hook )"
)


@dataclass(frozen=True)
class Toolkit:
    """The defaults are for an agent of which nothing is known."""

    numbering: re.Pattern[str] | None = results.NUMBERED  # of the lines that it reads
    always_numbers: bool = False
    lasting_shell: bool | None = None  # whether `cd` holds for the next command
    moved_to: re.Pattern[str] = NEVER  # states a new working directory
    flags_failures: bool = False  # a command that did not run is never taken for one that did
    flags_refusals: bool = False  # no output of its own tools can open a result flagged as failed
    interjection: re.Pattern[str] = NEVER  # what the person typed, in a reminder after a result
    skill_follows: re.Pattern[str] = NEVER  # its body is a text of its own, after the result
    skill_command: re.Pattern[str] = NEVER  # names a skill that the person has called up
    skill_block: re.Pattern[str] = NEVER  # does so too, and holds its body

    def follow(self, messages: Sequence[Message], directory: str = "") -> Iterator[Outcome]:
        """All that was done, in order. A call counts once its result has come."""
        follower = Follower(self, directory)
        for position, message in enumerate(messages):
            for part in message.parts:
                yield from follower.take(part, position)

    def effects_of(self, use: Use) -> Iterator[Effect]:
        own, reminders = results.without_reminders(use.result)
        # No command, page or server can have begun a line of such a result.
        is_agents = bool(EDITS.fullmatch(use.tool) or ENDS_PLANNING.fullmatch(use.tool))
        is_agents |= self.always_numbers and bool(READS.fullmatch(use.tool))
        is_flagged = use.failed and self.flags_refusals and "_" not in use.tool  # no MCP server's
        if (is_agents or is_flagged) and (refused := REFUSAL.match(own)):
            yield Told(refused[1].strip())
        else:
            yield from self.understand(use)
        yield from file_tools.reported(reminders, use.directory, not is_agents)
        for typed in self.interjection.findall(reminders) if is_agents else ():
            yield Told(typed.strip())

    def understand(self, use: Use) -> Iterator[Effect]:
        tool, arguments, command = use.tool, use.arguments, command_in(use.arguments)
        own = results.without_reminders(use.result)[0]
        worked = not (use.failed or results.FAILURE.match(own))
        if use.named_path and (READS.fullmatch(tool) or command == "view"):
            if worked:
                yield Read(use.path)
                yield from file_tools.read(use, self.numbering, self.always_numbers)
            if file_tools.finds_nothing(use, worked):
                yield Replaced(use.path)
        elif use.named_path and EDITS.fullmatch(tool):
            yield from file_tools.changed(use)
        elif ASKS.fullmatch(tool):
            yield from [Told(own)] if worked else ()
        elif LOADS.fullmatch(tool):
            yield from [Loaded(skill_in(arguments), own)] if worked else ()
            yield from [Disturbed("a skill")] if "(forked" in own[: results.OPENING] else ()
        elif ENDS_PLANNING.fullmatch(tool):
            yield from approved(arguments, own) if worked else ()
        elif KEEPS_TASKS.fullmatch(tool):
            yield from planned(tool, arguments, own) if worked else ()
        elif tool == "apply_patch":
            patch = "\n".join(calls.strings_in(arguments))
            worked = worked and results.shows_success(results.printed(own)[: results.OPENING])
            yield from patches.effects_of(patch, use.directory, worked)
        elif command and not only_looks(tool):
            yield from self.ran(command, replace(use, result=own))
        elif not only_looks(tool):
            yield Disturbed(f"a call of {tool}")
            yield from [Replaced(use.path)] if use.named_path and worked else ()

    def ran(self, command: str, use: Use) -> Iterator[Effect]:
        given = text_at(use.arguments, tuple(filter(NAMES_A_FOLDER.fullmatch, use.arguments)))
        folder = located(use.directory, given) if given else use.folder
        is_a_servers = "__" in use.tool  # which may run it on another machine
        is_apart = is_a_servers or any("background" in k and v for k, v in use.arguments.items())
        output = results.printed(use.result)
        before, _, last = output.rpartition("\n")
        output = before if self.moved_to.match(last) else output
        worked = not (use.failed or is_apart) and results.has_finished_well(use.result)
        worked = worked and (self.flags_failures or not results.may_be_a_refusal(use.result))
        for effect in shell.effects_of(command, output, None if is_a_servers else folder, worked):
            if not (is_apart and isinstance(effect, Entered)):
                yield effect

    def edits_in(self, call: Part) -> list[Edited]:
        """What a call asks to have replaced, whatever comes of it."""
        effects = self.understand(Use(call.name, arguments_of(call), "Done."))
        return [effect for effect in effects if isinstance(effect, Edited)]

    def skill_of(self, call: Part) -> str:
        """The skill that a call loads, if any."""
        return skill_in(arguments_of(call)) if LOADS.fullmatch(call.name) else ""


class Follower:
    """Goes through a history, and keeps what one message means for the next."""

    def __init__(self, toolkit: Toolkit, start: str) -> None:
        self.toolkit, self.start = toolkit, start and located("", start)
        self.directory = ""
        self.folder: str | None = ""
        self.made: dict[str, Part] = {}
        self.bodies_due: list[tuple[str, str]] = []
        self.skill_files: dict[str, Outcome] = {}

    def take(self, part: Part, position: int) -> Iterator[Outcome]:
        if part.kind is Kind.CALL:
            self.made[part.call_id], self.bodies_due = part, []
        elif part.kind is Kind.RESULT and (call := self.made.pop(part.call_id, None)):
            yield from self.take_result(call, part, position)
        elif part.kind is Kind.EVENT:
            yield from self.take_event(part, position)
        for path in () if part.kind is Kind.CALL else file_tools.HOOK.findall(part.text):
            yield Outcome(Disturbed("a hook", located(self.directory, path)), position, "")
        if part.kind in (Kind.STANDING, Kind.RESULT):
            text = part.text if part.kind is Kind.STANDING else part.text[-results.OPENING :]
            for stated in self.toolkit.moved_to.findall(text):
                self.directory = self.folder = self.from_the_start(stated)

    def take_result(self, call: Part, result: Part, position: int) -> Iterator[Outcome]:
        failed = result.name == FAILED
        is_stub = result.name == UNCHANGED
        for effect in understood(self.toolkit, call, result, self.directory, self.folder).effects:
            done = Outcome(effect, position, result.call_id)
            if isinstance(effect, Entered):
                self.enter(effect, failed)
            elif not isinstance(effect, Loaded):
                yield read_as_skill(done, self.skill_files) or done
            elif self.toolkit.skill_follows.match(effect.body):
                self.bodies_due.append((effect.skill, result.call_id))
            elif not is_stub:
                yield done

    def take_event(self, event: Part, position: int) -> Iterable[Outcome]:
        effects: Iterable[Effect] = ()
        call_id = ""
        if command := self.toolkit.skill_command.match(event.text):
            self.bodies_due = [(command[1].strip().removeprefix("/"), "")]
        elif block := self.toolkit.skill_block.match(event.text):
            effects = [Loaded(block[1].strip(), event.text)]
        elif RAN_BESIDE.match(event.text):
            effects = [Disturbed("a command or a subagent outside the agent's calls")]
        elif file_tools.NOTE.match(event.text):
            effects = file_tools.reported(event.text, self.directory, is_imitable=False)
        elif self.bodies_due and event.text[:1] not in "<[":
            skill, call_id = self.bodies_due.pop(0)
            effects = [Loaded(skill, event.text)] if event.name != UNCHANGED else []
        return (Outcome(effect, position, call_id) for effect in effects)

    def enter(self, entered: Entered, failed: bool) -> None:
        """A model that runs `cd` alone has been told that its shell lasts."""
        lasts = self.toolkit.lasting_shell
        folder = None if entered.folder is None else self.from_the_start(entered.folder)
        if lasts is not False and not (lasts and failed) and folder != self.folder:
            self.folder = folder if lasts or entered.on_purpose else None

    def from_the_start(self, folder: str) -> str:
        return "" if located(self.start, folder) in (self.start, ".") else located("", folder)


class Understood(NamedTuple):
    effects: list[Effect]
    characters: int


# Each fold follows the calls of the one before again.
@cached(LRUCache(REMEMBERED, lambda each: each.characters), lock=Lock())
def understood(
    toolkit: Toolkit, call: Part, result: Part, directory: str, folder: str | None
) -> Understood:
    use = Use(call.name, arguments_of(call), result.text, result.name == FAILED, directory, folder)
    effects = [
        replace(effect, text=None)
        if result.name == UNCHANGED and isinstance(effect, Read) and effect.path == use.path
        else effect
        for effect in toolkit.effects_of(use)
    ]
    return Understood(effects, len(call.text) + len(result.text) + 1_000)


def only_looks(tool: str) -> bool:
    words = [word.lower() for word in WORD.findall(tool.rpartition("__")[2])]
    is_looking = any(map(LOOKING.fullmatch, words)) and not any(map(ACTING.fullmatch, words))
    return tool.startswith(SERVER_SIDE) or (is_looking and not calls.EDITING.search(tool))


def skill_in(arguments: Arguments) -> str:
    return (text_at(arguments, ("skill", "name", "command")) or "").strip().removeprefix("/")


def arguments_of(call: Part) -> Arguments:
    try:
        return msgspec.json.decode(call.text, type=dict)
    except (ValueError, RecursionError):
        return {"input": call.text}  # of a free-form tool


def command_in(arguments: Arguments) -> str:
    given = next((arguments[key] for key in calls.COMMAND_KEYS if key in arguments), None)
    words = calls.strings_in(given) or ["\n".join(calls.commands_in(arguments))]
    is_script = len(words) == 1 or words[1:2] in (["-c"], ["-lc"])
    return words[-1] if is_script else shlex.join(words)


def skill_in_file(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return folder.rpartition("/")[2] if name == SKILL_FILE else ""


def read_as_skill(done: Outcome, earlier: dict[str, Outcome]) -> Outcome | None:
    """Some agents have no tool for skills, and read a skill's file, perhaps piece by piece."""
    read = done.effect
    if not (isinstance(read, Read) and read.text and (skill := skill_in_file(read.path))):
        return None
    body, position = read.text.rstrip("\n"), done.position
    if read.first != 1 and (before := earlier.get(skill)) and isinstance(before.effect, Loaded):
        known, position = before.effect.body, before.position
        body = known if body in known else f"{known}\n{body}"
    earlier[skill] = Outcome(Loaded(skill, body), position, done.call_id)
    return earlier[skill]


def approved(arguments: Arguments, result: str) -> Iterator[Approved]:
    """The person may have changed the plan, and then only the result has it."""
    shown = re.search(r"^## Approved Plan[^\n]*\n(.+)", result, re.DOTALL | re.MULTILINE)
    plan = shown[1] if shown else text_at(arguments, ("plan",))
    if plan and re.search(r"(?i)(?<!not )(?<!dis)approved", result[:200]):
        yield Approved(plan.strip())


def planned(tool: str, arguments: Arguments, result: str) -> Iterator[Effect]:
    items = next((arguments[key] for key in ("todos", "plan") if key in arguments), None)
    if isinstance(items, list):
        states = (text_at(item, ("status",)) or "pending" for item in items)
        texts = (item if isinstance(item, str) else text_at(item, ITEM_KEYS) for item in items)
        yield Listed(
            tuple((state, text) for state, text in zip(states, texts, strict=True) if text)
        )
    elif tool.lower().startswith("task"):
        given = re.search(r"#(\w+)", result)
        number = arguments.get("taskId") or arguments.get("task_id") or (given and given[1])
        said = filter(None, (text_at(arguments, (key,)) for key in ("subject", "description")))
        if number:
            yield TaskSet(str(number), text_at(arguments, ("status",)) or "", ": ".join(said))
