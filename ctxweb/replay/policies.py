"""The policies that a replay compares. Each but stock is a change to the user's settings."""

from ctxweb.core.config import PRESETS, Settings

STOCK, NO_MODEL, CURRENT = "stock", "no-model", "current"
LADDER = {"enabled": True, "tiers": PRESETS["Default"], "by_price": False, "summaries": True}
CHOICES = {
    "ladder": LADDER,
    "economy": LADDER | {"tiers": PRESETS["Economy"]},
    "by-price": LADDER | {"by_price": True},
    NO_MODEL: LADDER | {"by_price": True, "summaries": False},
}
NAMES = (STOCK, *CHOICES, CURRENT)


def with_policy(settings: Settings, name: str) -> Settings:
    """The summary models, and all that is not about when to fold, stay as they are."""
    indexing = settings.rich_indexing.model_copy(update=CHOICES[name])
    return settings.model_copy(update={"rich_indexing": indexing})


def name_of(settings: Settings) -> str:
    return next((name for name in CHOICES if with_policy(settings, name) == settings), CURRENT)
