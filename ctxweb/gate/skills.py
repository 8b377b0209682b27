"""Loading a skill by name, and the refusal that a hidden one gives instead of its body."""

from collections.abc import Callable, Iterator, Sequence

from ctxweb.agents.claude_code import SKILL_STUB
from ctxweb.core.edits import Edit
from ctxweb.core.gate import Gate
from ctxweb.core.history import History
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.gate import rows
from ctxweb.protocols.wire import at, decode

SKILL_TOOL = "skill"

Position = tuple[int, int]  # of a message, and of a part in it


def loaded_by(call: Part) -> str:
    try:
        arguments = decode(call.text.encode()) if call.name.lower() == SKILL_TOOL else None
    except (ValueError, RecursionError):
        return ""
    name = at(arguments, "name") or at(arguments, "skill") or at(arguments, "command")
    return name.strip().removeprefix("/") if isinstance(name, str) else ""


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
    """What stands in place of each part that holds a hidden skill; nothing, for one that goes."""
    replaced: dict[Position, str] = {}
    loading: dict[str, str] = {}
    for position in range(start, len(history)):
        bodies: Iterator[int] | None = None
        for index, part in enumerate(history.entries[position].parts):
            if part.kind is Kind.CALL and part.name.lower() == SKILL_TOOL:
                loading[part.call_id] = loaded_by(read(position).parts[index])
            elif part.kind is Kind.RESULT and (name := loading.pop(part.call_id, "")):
                message = read(position)
                bodies = bodies or bodies_in(message)
                body = (
                    next(bodies, None) if message.parts[index].text.startswith(SKILL_STUB) else None
                )
                if gate_at(history, position, gates).hides(rows.skill(name, "")):
                    replaced[position, index] = refusal(name)
                    replaced |= {} if body is None else {(position, body): ""}
    return replaced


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
