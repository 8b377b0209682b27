"""A card's state, and its save.

A card remembers its part as it was loaded. A save goes through only while that part is still the
saved one, so a save of another card, which also raises the revision, is no conflict.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from django.db import transaction

from ctxweb.core import config
from ctxweb.store import settings as store
from ctxweb.web.conflict import Change
from ctxweb.web.settings import conflicts
from ctxweb.web.settings.drafts import Draft


@dataclass(frozen=True)
class Conflict:
    theirs: Any
    changes: list[Change]


@dataclass(frozen=True)
class Card:
    draft: Draft
    base: Any  # the part as it was when the user began to type
    unsaved: bool = True
    just_saved: bool = False
    focus: str = ""
    problems: dict[str, str] = field(default_factory=dict)
    conflict: Conflict | None = None


def fresh(kind: type[Draft], settings: config.Settings) -> Card:
    part = kind.shown(settings)
    return Card(kind.of(part), part, unsaved=False)


def edit(card: Card, action: str, settings: config.Settings) -> Card:
    """Does what one of the card's buttons says, unless another card depends on what would go."""
    draft = card.draft.model_copy(deep=True)
    focus = draft.edit(action)
    if problems := draft.in_use(settings).items() - card.draft.in_use(settings).items():
        return replace(card, problems=dict(problems))
    return replace(card, draft=draft, focus=focus)


@transaction.atomic
def save(card: Card, seen: Any, only_mine: bool = False) -> Card:
    """`seen` is the saved part that the user knows of: the base, or what a conflict showed."""
    kind = type(card.draft)
    current = store.lock()
    theirs = kind.shown(current.settings)
    # Mine is checked without the other cards, which may need what they have added meanwhile.
    others = config.Settings(providers=current.settings.providers)
    try:
        mine = kind.shown(config.amend(others, {kind.key: card.draft.part()}))
    except config.InvalidSettings as error:
        return replace(card, problems=error.problems)
    if theirs not in (seen, mine):
        changes = conflicts.changes(card.base, theirs, mine)
        return replace(card, conflict=Conflict(theirs, changes))
    merged = mine if only_mine else conflicts.merge(card.base, mine, theirs)
    draft = card.draft if merged == mine else card.draft.refilled(merged)
    try:
        if problems := draft.in_use(current.settings):
            raise config.InvalidSettings(problems)
        saved = store.replace_parts({kind.key: kind.stored(merged)})
    except config.InvalidSettings as error:  # each side may keep the rules, and not both together
        return Card(draft, theirs, problems=error.problems)
    part = kind.shown(saved.settings)
    return Card(card.draft.refilled(part), part, unsaved=False, just_saved=True)
