"""Reading and saving the settings document."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from ctxweb.core import config, config_file, ladder
from ctxweb.core.errors import Refused, Stale
from ctxweb.core.history import digest_of
from ctxweb.store import late_prices
from ctxweb.store.models import Compaction, Session, SettingsDocument


@dataclass(frozen=True)
class Saved:
    revision: int
    settings: config.Settings


class WouldRemove(Refused):
    """An import was not made, because it takes away what nobody has agreed to lose."""

    def __init__(self, things: list[str]) -> None:
        self.things = things


def load() -> Saved:
    row = SettingsDocument.objects.filter(pk=1).first() or SettingsDocument()
    return Saved(row.revision, config.validate(row.document))


def lock() -> Saved:
    """The settings, which no one else can change until the caller's transaction ends."""
    SettingsDocument.objects.select_for_update().get_or_create(pk=1)
    return load()


@transaction.atomic
def save(settings: config.Settings, revision: int) -> Saved:
    outgoing = lock()
    if outgoing.revision != revision:
        raise Stale
    late_prices.keep(outgoing.settings)
    move_pointers(outgoing.settings.rich_indexing.tiers, settings.rich_indexing.tiers)
    SettingsDocument.objects.update(
        revision=revision + 1, document=settings.model_dump(mode="json")
    )
    return Saved(revision + 1, settings)


def move_pointers(old: list[config.Tier], new: list[config.Tier]) -> None:
    """A pointer is a row of the table, and no session has fired a tier that is new."""
    if (last := ladder.rows_in_common(old, new) - 1) < len(old) - 1:
        Session.objects.filter(tier_pointer__gt=last).update(tier_pointer=last)
        Compaction.objects.filter(tier_pointer__gt=last).update(tier_pointer=last)


@transaction.atomic
def replace_parts(parts: dict[str, Any]) -> Saved:
    """Replaces the given top-level keys, whatever the revision, and keeps the others."""
    current = lock()
    settings = config.amend(current.settings, parts)
    return current if settings == current.settings else save(settings, current.revision)


@transaction.atomic
def take_in(
    imported: config_file.Imported, may_remove: Callable[[list[str]], bool] = lambda things: True
) -> list[str]:
    """Imports a file, and names the rows that this removed."""
    current = lock().settings
    removed = config_file.removed(current, imported.laid_over(current))
    if removed and not may_remove(removed):
        raise WouldRemove(removed)
    replace_parts(imported.parts)
    return removed


@transaction.atomic
def news_in(parts: dict[str, Any]) -> dict[str, Any]:
    """The parts of the file given at each start that differ from last time. It remembers them."""
    lock()
    known = (SettingsDocument.objects.get().imported or "").split()
    whole, *digests = (
        digest_of(json.dumps(each, sort_keys=True)) for each in (parts, *parts.items())
    )
    SettingsDocument.objects.update(imported=" ".join([whole, *digests]))
    news = (part for part, each in zip(parts.items(), digests, strict=True) if each not in known)
    return {} if whole in known else dict(news)
