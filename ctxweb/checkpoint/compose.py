"""Puts a checkpoint together from a model's summary and the originals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ctxweb.checkpoint import (
    budgets,
    frame,
    index,
    instructions,
    laws,
    person,
    plan,
    skills,
    steps,
    working_files,
)
from ctxweb.checkpoint.frame import (
    CLOSING,
    CONCLUSIONS,
    FILES,
    INDEX,
    INSTRUCTIONS,
    LAYOUT,
    NOTES,
    OPENING,
    OWN_SUMMARY,
    PLAN,
    SKILLS,
    STEPS,
    SUMMARY,
    WORDS,
    preamble,
)
from ctxweb.checkpoint.sources import Sources
from ctxweb.core import prune, tokens
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint
from ctxweb.core.messages import Kind, Message, Part
from ctxweb.protocols.wire import storable

# The agent's own compaction has left a summary, and may have brought back its files and skills.
AFTER_OWN_COMPACTION = (NOTES, WORDS, PLAN, INDEX)
ALWAYS = (NOTES, WORDS, INSTRUCTIONS)  # to leave these out would mislead
HEADING_TOKENS = 8


@dataclass(frozen=True)
class Section:
    title: str
    write: Callable[[int], str]  # within so many tokens
    budget: int
    yields: bool = False  # it shares what is left with the other parts that do


def pruning_of(sources: Sources, fold: Fold) -> tuple[list[Message], list[str]]:
    """The messages that pruning takes text from, with their calls; and the texts that stay."""
    taken: list[Message] = []
    kept: list[str] = []
    made: dict[str, Part] = {}
    for at in range(fold.cut, len(sources.messages)):
        message = sources.messages[at]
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


def parts_of(
    sources: Sources, fold: Fold, law: laws.Law, made: Checkpoint, written: dict[str, str]
) -> list[Section]:
    """The most needed first. Notes and the latest request stay whole at any cost."""
    room, summary = sources.room, made.summary
    stretch = range(sources.history.tail_start(made.summarised), fold.cut)
    of_room = partial(budgets.of, room=room)

    def sections(budget: int) -> str:
        return laws.sections_of(tokens.within(summary, budget), law) if summary and budget else ""

    def words(budget: int) -> str:
        return person.user_messages(sources, fold, budget, bool(made.media))

    def keywords(budget: int) -> str:
        taken, kept = pruning_of(sources, fold)
        folded = sources.masked([*sources.earlier, *sources.messages[: fold.cut], *taken])
        visible = [*written.values(), *kept]
        text = index.build(folded, visible, budget, sources.directory, sources.changing_calls)
        return frame.quoted(text)

    def of_stretch(write: Callable[[Sources, range, int], str]) -> Callable[[int], str]:
        return partial(write, sources, stretch)

    return [
        Section(NOTES, lambda _: frame.listed_notes(sources.notes), room),
        Section(WORDS, words, round(room * law.words_share)),
        Section(INSTRUCTIONS, partial(instructions.changed, sources), of_room(budgets.PLAN)),
        Section(PLAN, partial(plan.plan, sources, fold), of_room(budgets.PLAN)),
        Section(SUMMARY, sections, room),
        Section(OWN_SUMMARY, of_stretch(steps.own_summary), of_room(budgets.INDEX)),
        Section(SKILLS, partial(skills.skills, sources, fold), of_room(budgets.SKILLS)),
        Section(CONCLUSIONS, of_stretch(steps.conclusions), of_room(budgets.CONCLUSIONS), True),
        Section(STEPS, of_stretch(steps.step_lines), of_room(budgets.STEPS), True),
        Section(
            FILES, partial(working_files.working_files, sources, fold), of_room(budgets.FILES), True
        ),
        Section(INDEX, keywords, of_room(budgets.INDEX), True),
    ]


def compose(
    sources: Sources,
    fold: Fold,
    law_name: str,
    summary: str,
    summary_depth: int,
    limit: int,
    wanted: int | None = None,
) -> Checkpoint:
    """`summary` reaches to `summary_depth`; later steps of the head are listed one by one.

    All parts shrink to stay within `limit` tokens, and those that yield within `wanted`.
    With no cut, the checkpoint holds what the agent's own compaction has dropped, if anything.
    """
    history = sources.history
    images = person.current_images(sources, fold)
    image_tokens = sum(
        part.tokens
        for entry in history.entries[: fold.cut]
        if images
        for part in entry.parts
        if part.kind is Kind.MEDIA and part.digest in images
    )
    keeps_images = image_tokens <= limit // 2
    made = Checkpoint(
        cut=history.place_before(fold.cut),
        prune_depth=history.tallies[fold.pruned].depth,
        prune_limit=fold.limit,
        summary=summary,
        summary_depth=summary_depth if fold.cut else history.tallies[-1].summary_depth,
        spared=tuple(sorted(fold.spared)),
        media=tuple(images) if keeps_images else (),
    )
    if not fold.cut and not (sources.earlier and made.summary_depth):
        return made

    opening = f"{preamble(sources.session_id)}\n\n{OPENING}\n"
    used = tokens.count(opening + CLOSING)
    limit -= image_tokens * keeps_images
    written: dict[str, str] = {}
    sizes: dict[str, int] = {}
    parts = parts_of(sources, fold, laws.LAWS[law_name], made, written)
    parts = [part for part in parts if fold.cut or part.title in AFTER_OWN_COMPACTION]
    for at, part in enumerate(parts):
        budget = min(part.budget, limit - used - HEADING_TOKENS * (len(parts) - at))
        if part.yields:
            left = min(limit, wanted or limit) - used
            share = part.budget / max(sum(each.budget for each in parts[at:]), 1)
            least = budgets.SMALLEST_INDEX if part.title in (INDEX, STEPS) else 0
            budget = min(budget, max(round(left * share), least))
        text = part.write(max(budget, 0)) if budget > 0 or part.title in ALWAYS else ""
        if text or (part.title in (WORDS, INDEX) and fold.cut):
            heading = "" if part.title == SUMMARY else f"## {part.title}\n"
            written[part.title] = heading + (text or laws.EMPTY)
            sizes[part.title] = tokens.count(written[part.title]) + 1
            used += sizes[part.title]
    body = "\n\n".join(written[title] for title in LAYOUT if title in written)
    part_tokens = tuple((title, sizes[title]) for title in LAYOUT if title in sizes)
    text = storable(f"{opening}{body}\n{CLOSING}")  # a call's arguments may escape anything
    return replace(made, text=text, tokens=used, part_tokens=part_tokens)
