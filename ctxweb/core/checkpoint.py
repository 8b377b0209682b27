"""Puts a checkpoint together from a model's summary and the originals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ctxweb.core import calls, index, laws, prune, tokens, words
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
        "not remark on it. Nothing was lost. To read an original, give a search text or a handle "
        f"to the ctxweb recall tools, or run: {prune.recall_command(session_id)} QUERY"
    )


def compose(
    material: Material, fold: Fold, law_name: str, summary: str, summary_depth: int, limit: int
) -> Checkpoint:
    """`summary` reaches to `summary_depth`; later steps of the head are listed one by one.

    The parts shrink until the whole is within `limit` tokens, or until only the pinned notes
    and the current request are left.
    """
    history = material.history
    text = ""
    for scale in (1.0, 0.5, 0.2, 0.0) if fold.cut else ():
        text = write(material, fold, laws.LAWS[law_name], summary, summary_depth, limit, scale)
        if tokens.count(text) <= limit:
            break
    return Checkpoint(
        text=text,
        tokens=tokens.count(text),
        cut=history.place_before(fold.cut),
        prune_depth=history.tallies[fold.pruned].depth,
        prune_limit=fold.limit,
        summary=summary,
        summary_depth=summary_depth,
    )


def write(
    material: Material,
    fold: Fold,
    law: laws.Law,
    summary: str,
    summary_depth: int,
    limit: int,
    scale: float,
) -> str:
    history, room = material.history, material.room * scale
    head = material.messages[: fold.cut]
    summary = tokens.within(summary, round(limit * scale))

    unsummarised = head[history.tail_start(summary_depth) :]
    steps = list_steps(unsummarised, round(room * STEPS_SHARE))
    current = sum(
        part.kind is Kind.TYPED
        for at in history.current_request
        if at < fold.cut
        for part in head[at].parts
    )
    typed = words.user_messages(typed_in(material, fold), current, round(room * law.words_share))

    taken, kept = pruning_of(material, fold)
    stands_for = history.tallies[-1].tokens - fold.tail_tokens(history)
    most = room if material.earlier else max(stands_for * OF_THE_FOLDED, 300)
    budget = round(min(room * INDEX_SHARE, most))
    keywords = index.build([*material.earlier, *head, *taken], [typed, *kept], budget)

    sections = [
        laws.sections_of(summary, law),
        f"## Steps Since the Summary\n{steps}" if steps else "",
        "## Pinned Notes\n" + "\n\n".join(material.notes) if material.notes else "",
        f"## User Messages\n{typed or laws.EMPTY}",
        f"## Keyword Index\n{keywords or laws.EMPTY}",
    ]
    body = "\n\n".join(filter(None, sections))
    return f"{preamble(material.session_id)}\n\n{OPENING}\n{body}\n{CLOSING}"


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
            if part.kind is Kind.RESULT and at < fold.pruned and len(part.text) > fold.limit:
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
