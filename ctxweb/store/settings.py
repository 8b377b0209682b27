"""Reading and saving the settings document."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction

from ctxweb.core import config
from ctxweb.store.models import SettingsDocument


@dataclass(frozen=True)
class Saved:
    revision: int
    settings: config.Settings


class StaleRevision(Exception):
    """Someone else saved first."""


def load() -> Saved:
    row = SettingsDocument.objects.filter(pk=1).first() or SettingsDocument()
    return Saved(row.revision, config.validate(row.document))


def lock() -> Saved:
    """The settings, which no one else can change until the caller's transaction ends."""
    SettingsDocument.objects.select_for_update().get_or_create(pk=1)
    return load()


def save(settings: config.Settings, revision: int) -> Saved:
    SettingsDocument.objects.get_or_create(pk=1)
    unchanged = SettingsDocument.objects.filter(pk=1, revision=revision)
    if not unchanged.update(revision=revision + 1, document=settings.model_dump(mode="json")):
        raise StaleRevision
    return Saved(revision + 1, settings)


@transaction.atomic
def replace_parts(parts: dict[str, Any]) -> Saved:
    """Replaces the given top-level keys, whatever the revision, and keeps the others."""
    current = lock()
    settings = config.amend(current.settings, parts)
    return current if settings == current.settings else save(settings, current.revision)
