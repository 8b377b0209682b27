"""A stretch of history as plain text, for a summary model that cannot be sent the real thing."""

import re
from collections.abc import Sequence

from ctxweb.core import prune, tokens
from ctxweb.core.messages import FAILED, Kind, Message

MOST_CHUNKS = 8  # each is a call, so a huge history is thinned to this many
LIMITS = (prune.LIMIT, 2_048, 512, 160)  # characters a call or a result keeps, round by round
# Thinking is left out: Claude takes a transcript with it for an attempt to extract its reasoning.
LABELS = {
    Kind.TYPED: "User",
    Kind.EVENT: "Notice",
    Kind.SUMMARY: "Summary of what came before",
    Kind.SAID: "Agent",
    Kind.CALL: "Agent calls",
    Kind.RESULT: "Result",
    Kind.MEDIA: "An image or a file",
}
PROSE = (Kind.TYPED, Kind.SUMMARY, Kind.SAID)
IMITATION = re.compile(
    rf"(?im)(?=^\[(?:{'|'.join(LABELS.values())})\b)"
    r"|(?<=<)(?=/?(?:transcript|earlier-checkpoint|keyword-index)>)"
)


def chunks(messages: Sequence[Message], size: int) -> list[str]:
    """The transcript in pieces of at most `size` tokens."""
    packed: list[str] = []
    for limit in LIMITS:
        packed = pack(paragraphs(messages, limit), size)
        if len(packed) <= MOST_CHUNKS:
            return packed
    return [packed[0], *packed[1 - MOST_CHUNKS :]]


def paragraphs(messages: Sequence[Message], limit: int) -> list[str]:
    found = []
    for part in (part for message in messages for part in message.parts):
        if part.kind is Kind.MEDIA:
            found.append(f"[{LABELS[part.kind]}]")
        elif part.kind in LABELS and part.text:
            is_named = part.kind is Kind.CALL or part.name == FAILED
            label = f"{LABELS[part.kind]} {part.name}" if is_named else LABELS[part.kind]
            text = prune.shorten(part.text, limit * (8 if part.kind in PROSE else 1))
            found.append(f"[{label}]\n" + IMITATION.sub(r"\\", text))
    return found


def pack(texts: list[str], size: int) -> list[str]:
    packed: list[list[str]] = [[]]
    left = size
    for text in texts:
        text = tokens.within(text, size)
        needed = tokens.count(text) + 1
        if needed > left and packed[-1]:
            packed.append([])
            left = size
        packed[-1].append(text)
        left -= needed
    return ["\n\n".join(chunk) for chunk in packed]


def request_text(summary: str, keywords: str, chunk: str, instruction: str) -> str:
    blocks = {"earlier-checkpoint": summary, "keyword-index": keywords, "transcript": chunk}
    tagged = [f"<{tag}>\n{text}\n</{tag}>" for tag, text in blocks.items() if text]
    return "\n\n".join([*tagged, instruction])
