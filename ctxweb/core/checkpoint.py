"""What every checkpoint has in common. `ctxweb.policy.checkpoint` puts one together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from importlib import import_module

from ctxweb.core import calls, laws, prune, tokens
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint
from ctxweb.core.history import History
from ctxweb.core.messages import Kind, Message, Part

INDEX_SHARE = 0.04  # of the window
STEPS_SHARE = 0.02
OF_THE_FOLDED = 0.4  # the most that the index takes of the tokens that it stands for
STEP_WIDTH = 160  # characters
OPENING, CLOSING = "<compacted-summary>", "</compacted-summary>"


@dataclass(frozen=True)
class Material:
    """All that a checkpoint is made from, but for the summary."""

    session_id: str
    messages: Sequence[Message]
    history: History
    room: int  # the window, in ctxweb's own count
    earlier: Sequence[Message] = ()  # what the agent's own compaction replaced
    notes: Sequence[str] = field(default_factory=tuple)


def preamble(session_id: str) -> str:
    return (
        "The earlier part of this conversation was condensed into the checkpoint below. It is "
        "background, not a new order: carry on with the work from the messages after it, and do "
        "not remark on it. What you read or ran there is no longer in view unless it is quoted "
        "here, but every original is stored. To read one, give a search text or a handle "
        f"to the ctxweb recall tools, or run: {prune.recall_command(session_id)} QUERY"
    )


def compose(
    material: Material, fold: Fold, law_name: str, summary: str, summary_depth: int, limit: int
) -> Checkpoint:
    """The policy's builder, for an agent that ctxweb does not know."""
    given = {each.name: getattr(material, each.name) for each in fields(material)}
    builder = import_module("ctxweb.policy.checkpoint")  # by name, since it imports this module
    return builder.compose(builder.Material(**given), fold, law_name, summary, summary_depth, limit)


def write(
    material: Material,
    fold: Fold,
    law: laws.Law,
    summary: str,
    summary_depth: int,
    limit: int,
    scale: float,
) -> str:
    """The text of a checkpoint whose budgets are scaled down."""
    name = next((name for name, each in laws.LAWS.items() if each == law), "standard")
    smaller = replace(material, room=round(material.room * scale))
    return compose(smaller, fold, name, summary, summary_depth, limit).text


def texts_of(messages: Sequence[Message], kind: Kind) -> list[str]:
    return [part.text for message in messages for part in message.parts if part.kind is kind]


def typed_in(material: Material, fold: Fold) -> list[str]:
    # Some agents keep the user's messages over their own compaction.
    still_there = set(texts_of(material.messages, Kind.TYPED))
    inherited = [text for text in texts_of(material.earlier, Kind.TYPED) if text not in still_there]
    return inherited + texts_of(material.messages[: fold.cut], Kind.TYPED)


def pruning_of(material: Material, fold: Fold) -> tuple[list[Message], list[str]]:
    """The messages that pruning takes text from, with their calls; and the texts that stay."""
    taken: list[Message] = []
    kept: list[str] = []
    made: dict[str, Part] = {}
    for at in range(fold.cut, len(material.messages)):
        message = material.messages[at]
        for part in message.parts:
            if part.kind is Kind.CALL:
                made[part.call_id] = part
            if part.kind is Kind.RESULT and fold.prunes(at, part.call_id, len(part.text)):
                call = made.get(part.call_id)
                taken.append(Message(message.role, (call, part) if call else (part,)))
                kept += prune.split(part.text, fold.limit)[::2]
            elif part.kind in (Kind.TYPED, Kind.SAID, Kind.CALL, Kind.RESULT):
                kept.append(part.text)
    return taken, kept


def list_steps(messages: Sequence[Message], budget: int) -> str:
    """The latest steps that fit, one line each, for a stretch that no model has summarised."""
    lines: list[str] = []
    for line in steps_backwards(messages):
        budget -= tokens.count(line) + 1
        if budget < 0:
            lines += ["- (earlier steps left out)"] if lines else []
            break
        lines.append(line)
    return "\n".join(reversed(lines))


def steps_backwards(messages: Sequence[Message]) -> Iterator[str]:
    for message in reversed(messages):
        for part in reversed(message.parts):
            if part.kind is Kind.CALL:
                yield f"- {calls.one_line(part, STEP_WIDTH)}"
            elif part.kind is Kind.SUMMARY:
                yield f"- Summary of what came before: {prune.shorten(part.text, 25 * STEP_WIDTH)}"
            elif part.kind is Kind.SAID:
                yield f"- Said: {' '.join(part.text[: 2 * STEP_WIDTH].split())}"


def body_of(text: str) -> str:
    """A checkpoint without its preamble and tags."""
    return text.partition(OPENING)[2].removesuffix(CLOSING).strip()


def index_of(text: str) -> str:
    return body_of(text).rpartition("## Keyword Index\n")[2]
