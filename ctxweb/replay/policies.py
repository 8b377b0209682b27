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


def own_tiers(settings: Settings) -> str:
    """The tiers in brief if they are no preset, so that a policy would take them away for good."""
    tiers = settings.rich_indexing.tiers
    described = (f"{tier.ratio:g}/{tier.retain_ratio:g} {tier.law}" for tier in tiers)
    return "" if tiers in PRESETS.values() else ", ".join(described)


def name_of(settings: Settings) -> str:
    return next((name for name in CHOICES if with_policy(settings, name) == settings), CURRENT)
