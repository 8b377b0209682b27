"""A whole session as one text, from which another agent can go on. It needs no model."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ctxweb.checkpoint import frame, index, laws, person, plan, steps, words
from ctxweb.checkpoint.frame import (
    BEFORE,
    CONCLUSIONS,
    INDEX,
    LAST_REPLY,
    NAMED_FILES,
    NOTES,
    OWN_SUMMARY,
    PLAN,
    STEPS,
    SUMMARY,
    WORDS,
    quoted,
)
from ctxweb.checkpoint.sources import Sources, texts_of
from ctxweb.core import tokens
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint
from ctxweb.core.messages import Kind, Message, Part, Role

OPENING, CLOSING = "<handed-over>", "</handed-over>"
STORY = (BEFORE, SUMMARY, OWN_SUMMARY, CONCLUSIONS, STEPS, LAST_REPLY)
LAYOUT = (*STORY, PLAN, NOTES, WORDS, NAMED_FILES, INDEX)
HEADING_TOKENS, MOST_FILES = 8, 40


def write(
    sources: Sources, checkpoint: Checkpoint, inherited: str, introduction: str, limit: int
) -> str:
    """Within `limit` tokens. `inherited` is the hand-over that the session itself began with."""
    typed = [Message(Role.USER, (Part(Kind.TYPED, text),)) for text in numbered(inherited, WORDS)]
    sources, end = replace(sources, earlier=[*typed, *sources.earlier]), len(sources.messages)
    whole, unsummarised = Fold(end), range(sources.history.tail_start(checkpoint.summarised), end)
    entries = sources.history.entries
    last = max((at for at in range(end) if entries[at].has(Kind.SAID)), default=0)
    notes = dict.fromkeys([*numbered(inherited, NOTES), *sources.notes])
    said = person.all_said(sources, whole)
    written: dict[str, str] = {}

    def last_reply(_: int) -> str:
        text = "\n".join(texts_of(sources.messages[last : last + 1], Kind.SAID))
        return as_quotation(text and f"(Step {sources.step_of(last)}) {text}")

    def keywords(budget: int) -> str:
        everything, visible = [*sources.earlier, *sources.messages], written.values()
        return quoted(
            index.build(everything, visible, budget, sources.directory, sources.changing_calls)
        )

    # The most needed first, each with the share of the limit that it may take.
    parts: dict[str, tuple[float, Callable[[int], str]]] = {
        NOTES: (0.3, lambda _: frame.listed_notes(list(notes))),
        WORDS: (0.5, lambda budget: words.user_messages(said, 0, budget * 2 // 3)),
        LAST_REPLY: (0.2, last_reply),
        PLAN: (0.15, partial(plan.plan, sources, whole)),
        SUMMARY: (
            0.35,
            lambda _: (
                checkpoint.summary and laws.sections_of(checkpoint.summary, laws.LAWS["standard"])
            ),
        ),
        OWN_SUMMARY: (0.3, partial(steps.own_summary, sources, unsummarised)),
        STEPS: (0.1, partial(steps.step_lines, sources, unsummarised)),
        CONCLUSIONS: (0.1, partial(steps.conclusions, sources, range(last))),
        BEFORE: (0.2, lambda _: as_quotation(story_in(inherited))),
        NAMED_FILES: (0.05, partial(named_files, sources)),
        INDEX: (0.15, keywords),
    }
    opening = f"{introduction}\n\n{OPENING}\n"
    left = limit - tokens.count(opening + CLOSING)
    for title, (share, section) in parts.items():
        budget = min(round(share * limit), left - HEADING_TOKENS)
        if budget > 0 and (text := tokens.within(section(budget), budget)):
            written[title] = text if title == SUMMARY else f"## {title}\n{text}"
            left -= tokens.count(text) + HEADING_TOKENS
    body = "\n\n".join(written[title] for title in LAYOUT if title in written)
    return f"{opening}{body}\n{CLOSING}"


def named_files(sources: Sources, budget: int) -> str:
    files = sorted(sources.files, key=lambda file: (file.edited is not None, file.touched))
    lines = (
        f"- {frame.in_one_line(file.path, 400)} ({'read' if file.edited is None else 'changed'})"
        for file in reversed(files[-MOST_FILES:])
    )
    return steps.latest_that_fit(lines, budget - HEADING_TOKENS, "- (and others)")


def as_quotation(text: str) -> str:
    return text and "> " + quoted(text).strip().replace("\n", "\n> ")


def sections_in(handover: str) -> list[str]:
    """What precedes the first heading from the plan on, and then each title and its text."""
    body = handover.partition(OPENING)[2].removesuffix(CLOSING)
    return re.split(rf"\n## ({'|'.join(LAYOUT[len(STORY) :])})\n", body)


def story_in(handover: str) -> str:
    """It is quoted, so its headings can be plain lines."""
    return re.sub("(?m)^#+ ", "", sections_in(handover)[0].strip())


def numbered(handover: str, title: str) -> list[str]:
    """Its notes, or its messages of the user."""
    _, *pieces = sections_in(handover)
    section = dict(zip(pieces[::2], pieces[1::2], strict=True)).get(title, "")
    return [text.strip() for text in re.split(r"(?m)^### (?:Note|Message) \d+\n", section)[1:]]
