"""Some agents answer a second read of a file or a skill with a stub that points back at the first.

They cannot know that the first has left the prompt, so its content takes the stub's place.
"""

import re
from collections.abc import Iterator

from ctxweb.agents.effects import Loaded
from ctxweb.core.cut import Fold
from ctxweb.core.edits import InForce
from ctxweb.core.messages import FAILED, UNCHANGED, Kind, Part
from ctxweb.gate import rows
from ctxweb.prompt.conversation import Conversation

NAMED_SKILL = re.compile(r" /(\S+)")


def to_restore(conversation: Conversation, fold: Fold) -> dict[int, dict[str, str]]:
    """The content for each stub that needs it, by the stub's position and call id."""
    restored: dict[int, dict[str, str]] = {}
    shown: set[tuple[int, str]] = set()
    entries = conversation.history.entries
    for at in range(fold.cut, len(entries)) if fold.cut or fold.pruned else ():
        for stub in entries[at].parts:
            if stub.name != UNCHANGED or stub.kind is not Kind.RESULT:
                continue
            if not (found := first_read(conversation, at, stub.call_id)):
                continue
            position, result = found
            was_pruned = fold.prunes(position, result.call_id, len(result.text))
            if (position < fold.cut or was_pruned) and (position, result.call_id) not in shown:
                restored.setdefault(at, {})[stub.call_id] = result.text
                if not fold.prunes(at, stub.call_id, len(result.text)):
                    shown.add((position, result.call_id))
    return restored


def first_read(conversation: Conversation, stub_at: int, call_id: str) -> tuple[int, Part] | None:
    """The latest whole result of the same read, and its position."""
    tool = subject = ""
    results: dict[str, tuple[int, int]] = {}
    for at in range(stub_at, -1, -1):
        for index, part in reversed(list(enumerate(conversation.history.entries[at].parts))):
            if part.kind is Kind.RESULT and part.name not in (UNCHANGED, FAILED):
                results[part.call_id] = at, index
            elif part.kind is Kind.CALL and (part.name == tool or part.call_id == call_id):
                read = conversation.agent.file_read(conversation.message(at).parts[index])
                if part.call_id == call_id:
                    tool, subject = part.name, read
                elif read and read == subject and part.call_id in results:
                    position, index = results[part.call_id]
                    return position, conversation.message(position).parts[index]
    return None


def skills_to_restore(
    conversation: Conversation, fold: Fold, in_force: InForce
) -> Iterator[tuple[int, Part, str]]:
    """Each stub for a skill that the prompt no longer holds: its position, itself and the body."""
    if not fold.cut:
        return
    history, toolkit, shown = conversation.history, conversation.agent.toolkit, set()
    for at in range(fold.cut, len(history)):
        for index, outline in enumerate(history.entries[at].parts):
            if outline.name != UNCHANGED or outline.kind not in (Kind.RESULT, Kind.EVENT):
                continue
            stub = conversation.message(at).parts[index]
            name = skill_behind(conversation, at, stub)
            is_shown = name in shown or f"\n### {name}\n```" in in_force.checkpoint.text
            if name and not is_shown and not in_force.gate.hides(rows.skill(name, "")):
                shown.add(name)
                messages = [conversation.message(each) for each in range(at)]
                loads = [
                    (done.position, done.effect.body)
                    for done in toolkit.follow(messages)
                    if isinstance(done.effect, Loaded) and done.effect.skill == name
                ]
                if loads and loads[-1][0] < fold.cut:
                    yield at, stub, loads[-1][1]


def skill_behind(conversation: Conversation, position: int, stub: Part) -> str:
    """A stub names its skill, or else answers the call that does."""
    if stub.kind is Kind.EVENT:
        return found[1] if (found := NAMED_SKILL.search(stub.text)) else ""
    for at in reversed(range(position)):
        for index, part in enumerate(conversation.history.entries[at].parts):
            if part.kind is Kind.CALL and part.call_id == stub.call_id:
                return conversation.agent.toolkit.skill_of(conversation.message(at).parts[index])
    return ""
