"""Loading a skill, by name or as a file, and the refusal that a hidden one gives instead."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from threading import Lock

from cachetools import LRUCache, cached

from ctxweb.agents.claude_code import SKILL_STUB
from ctxweb.core import calls
from ctxweb.core.edits import Edit
from ctxweb.core.gate import Channel, Gate
from ctxweb.core.history import History, Outline
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.gate import rows, searches
from ctxweb.protocols.wire import at, decode

SKILL_TOOL = "skill"
SKILL_TOOLS = (SKILL_TOOL, "skills", "activate_skill", "load_skill", "use_skill")
SKILL_FILE = re.compile(r"([\w.:-]{1,100})[/\\]+SKILL\.md")

Position = tuple[int, int]  # of a message, and of a part in it


def loaded_by(call: Part) -> str:
    try:
        arguments = decode(call.text.encode()) if call.name.lower() in SKILL_TOOLS else None
    except (ValueError, RecursionError):
        return ""
    name = at(arguments, "name") or at(arguments, "skill") or at(arguments, "command")
    return name.strip().removeprefix("/") if isinstance(name, str) else ""


@cached(LRUCache(50_000), key=lambda outline, part: (outline.name, outline.digest), lock=Lock())
def files_read(outline: Outline, part: Callable[[], Part]) -> tuple[str, ...]:
    """The texts in a call that name a skill's file to read it. Every step asks again."""
    if "SKILL.md" not in (call := part()).text:
        return ()
    meaning = calls.understand(call)
    commands = [] if meaning.edited else calls.READING_COMMAND.findall(meaning.text)
    return tuple(text for text in [*meaning.read, *commands] if SKILL_FILE.search(text))


def hidden_file(texts: Sequence[str], gate: Gate) -> str:
    """A skill's folder has its name, but not its plugin's, which is a folder further up."""
    for text in texts:
        folders = re.split(r"[/\\]+", text)
        for name in SKILL_FILE.findall(text):
            known_as = [f"{plugin}:{name}" for plugin in folders[:-2]]
            by_itself = any(
                key.startswith(Channel.SKILL) and key.endswith(f":{name}") for key in gate.off
            )
            known_as += [name] if "skills" in folders else []
            if by_itself or gate.hidden(rows.skill(each, "") for each in known_as):
                return str(name)
    return ""


def refusal(name: str) -> str:
    return f'The skill "{name}" is switched off for this session. Go on without it.'


def gate_at(history: History, position: int, gates: Sequence[Edit]) -> Gate:
    """The gate under which a message was first sent: what was already said stays."""
    depth = history.tallies[history.next_step(history.tallies[position + 1].depth)].depth
    held = [edit for edit in gates if edit.pin.depth <= depth or edit.details["from_start"]]
    return held[-1].gate if held else Gate()


def refused(
    history: History, read: Callable[[int], Message], gates: Sequence[Edit], start: int = 0
) -> dict[Position, str]:
    """What stands in place of each part with a hidden skill or tool; nothing, if it goes."""
    replaced: dict[Position, str] = {}
    loading: dict[str, str] = {}
    reading: dict[str, tuple[str, ...]] = {}
    searching: set[str] = set()
    may_hide_files = any(
        key.startswith((Channel.SKILL, "group")) for edit in gates for key in edit.gate.off
    )
    for position in range(start, len(history)):
        bodies: Iterator[int] | None = None
        for index, part in enumerate(history.entries[position].parts):
            if part.kind is Kind.CALL and part.name.lower() in SKILL_TOOLS:
                if name := loaded_by(read(position).parts[index]):
                    loading[part.call_id] = name
            elif part.kind is Kind.CALL and part.name == searches.TOOL:
                searching.add(part.call_id)
            elif part.kind is Kind.RESULT and part.call_id in searching:
                gate, answer = (
                    gate_at(history, position, gates),
                    part_at(read, position, index).text,
                )
                if (left := searches.narrowed(answer, gate)) != answer:
                    replaced[position, index] = left
            elif part.kind is Kind.CALL and may_hide_files:
                reading[part.call_id] = files_read(part, partial(part_at, read, position, index))
            elif part.kind is Kind.RESULT and (files := reading.pop(part.call_id, ())):
                gate = gate_at(history, position, gates)
                if name := hidden_file(files, gate):
                    replaced[position, index] = refusal(name)
            elif part.kind is Kind.RESULT and part.call_id in loading:
                name, message = loading.pop(part.call_id), read(position)
                bodies = bodies or bodies_in(message)
                body = (
                    next(bodies, None) if message.parts[index].text.startswith(SKILL_STUB) else None
                )
                if gate_at(history, position, gates).hides(rows.skill(name, "")):
                    replaced[position, index] = refusal(name)
                    replaced |= {} if body is None else {(position, body): ""}
    return replaced


def part_at(read: Callable[[int], Message], position: int, index: int) -> Part:
    return read(position).parts[index]


def as_shown(messages: Sequence[Message], history: History, gates: Sequence[Edit]) -> list[Message]:
    """So that a summary or an index cannot bring back what the model was refused."""
    shown = list(messages)
    for (position, index), text in refused(history, messages.__getitem__, gates).items():
        parts = list(shown[position].parts)
        parts[index] = Part(parts[index].kind, text, parts[index].call_id)
        shown[position] = Message(shown[position].role, tuple(parts))
    return shown


def bodies_in(message: Message) -> Iterator[int]:
    """The texts that follow a step's results, one for each stub and in the same order."""
    for index, part in enumerate(message.parts if message.role is Role.USER else ()):
        if part.kind in (Kind.EVENT, Kind.TYPED) and not part.text.startswith(("<", "[", "Tool l")):
            yield index
