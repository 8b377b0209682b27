"""Some agents answer a second read of a file with a stub that points back at the first.

They cannot know that the first has left the prompt, so its content takes the stub's place.
"""

from ctxweb.core.cut import Fold
from ctxweb.core.edits import InForce
from ctxweb.core.messages import UNCHANGED, Kind, Part
from ctxweb.prompt.conversation import Conversation


def to_restore(
    conversation: Conversation, fold: Fold, in_force: InForce
) -> dict[int, dict[str, str]]:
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
            if part.kind is Kind.RESULT and part.name != UNCHANGED:
                results[part.call_id] = at, index
            elif part.kind is Kind.CALL and (part.name == tool or part.call_id == call_id):
                read = conversation.agent.file_read(conversation.message(at).parts[index])
                if part.call_id == call_id:
                    tool, subject = part.name, read
                elif read and read == subject and part.call_id in results:
                    position, index = results[part.call_id]
                    return position, conversation.message(position).parts[index]
    return None
