"""What each card's template needs."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import ValidationError

from ctxweb.core import config, config_file
from ctxweb.store import windows
from ctxweb.store.models import Session
from ctxweb.web.settings import drafts
from ctxweb.web.settings.cards import Card
from ctxweb.web.settings.fields import Binder


@dataclass(frozen=True)
class Rung:
    """A tier as it is drawn, in percent of the window."""

    law: str
    ratio: str
    keep: str
    in_order: bool


def card(state: Card, settings: config.Settings) -> dict[str, Any]:
    draft = state.draft
    binder = Binder(draft.card, dict(state.problems), state.focus)
    context = {
        "name": draft.card,
        "state": state,
        "base": json.dumps(state.base),
        "theirs": state.conflict and json.dumps(state.conflict.theirs),
    }
    if isinstance(draft, drafts.Providers):
        rows = binder.bind(draft.model_dump()["rows"], ("rows",), draft.key)
        context |= providers(draft, rows, settings)
    else:
        context["fields"] = binder.bind(draft.model_dump(), (), draft.key)
    if isinstance(draft, drafts.Compaction):
        context |= compaction(draft, settings)
    return context | {"other_problems": config_file.as_on_cards(binder.problems).items()}


def compaction(draft: drafts.Compaction, settings: config.Settings) -> dict[str, Any]:
    return {
        "ladder": ladder(draft),
        "presets": list(config.PRESETS),
        "laws": get_args(config.LawName),
        "efforts": get_args(config.Effort),
        "providers": list(settings.all_providers),
        "saved_chain": [route.provider for route in settings.rich_indexing.models],
        "max_tiers": config.MAX_TIERS,
        "max_routes": config.MAX_ROUTES,
        "stock": rung(config.STOCK_TIER, in_order=True),
    }


def ladder(draft: drafts.Compaction) -> list[Rung | None]:
    """None stands for a row that is not a tier yet."""
    rungs: list[Rung | None] = []
    below = 0.0
    for row in draft.tiers:
        try:
            tier = config.Tier.model_validate(row.model_dump())
        except ValidationError:
            rungs.append(None)
            continue
        rungs.append(rung(tier, in_order=tier.ratio > below))
        below = tier.ratio
    return rungs


def rung(tier: config.Tier, in_order: bool) -> Rung:
    return Rung(tier.law, f"{tier.ratio * 100:g}%", f"{tier.retain_ratio * 100:g}%", in_order)


def providers(
    draft: drafts.Providers, bound: list[dict[str, Any]], settings: config.Settings
) -> dict[str, Any]:
    known = windows.load(settings)
    needed = windows_needed(known)
    # A row that repeats a name must stay free to be renamed or removed.
    named_once = {name for name, n in Counter(row.name for row in draft.rows).items() if n == 1}
    rows = [
        {
            "fields": fields,
            "open": row.open or has_error(fields) or row.name in needed,
            "built_in": row.name in config.BUILT_IN_PROVIDERS and row.name in named_once,
            "saved_as": row.name if row.name in settings.providers.keys() & named_once else "",
            "changed": row.name in settings.providers,
            "key_is_set": key_is_set(row.api_key_env or ""),
            "needs_window": row.name in needed,
            **models(row, known, needed),
        }
        for row, fields in zip(draft.rows, bound, strict=True)
    ]
    protocols = get_args(config.ProtocolName)
    return {"rows": rows, "protocols": protocols, "saved_names": list(settings.all_providers)}


def key_is_set(variable: str) -> bool:
    return variable.isidentifier() and bool(os.environ.get(variable))


def windows_needed(known: windows.Windows) -> dict[str, list[str]]:
    """By provider, the models that sessions run on with no tiers, for want of a window."""
    in_use = Session.objects.exclude(model="").values_list("provider", "model").distinct()
    needed: dict[str, list[str]] = {}
    for provider, model in sorted(in_use):
        if known.find(provider, model) is None:
            needed.setdefault(provider, []).append(model)
    return needed


def models(
    row: drafts.ProviderRow, known: windows.Windows, needed: dict[str, list[str]]
) -> dict[str, Any]:
    """The models to suggest, and the windows of those that the user has not set."""
    provider = known.settings.all_providers.get(row.name)
    if provider is None:
        return {"saved": False}
    names = list(dict.fromkeys([*needed.get(row.name, []), *known.models_of(row.name)]))
    own = {model.name for model in row.models} | set(provider.models)
    found = {model: known.find(row.name, model) for model in names if model not in own}
    learned = [
        {"model": model, "size": window and f"{window.size:,}", "window": window}
        for model, window in found.items()
    ]
    return {"saved": True, "name": row.name, "models": names, "learned": learned}


def has_error(bound: Any) -> bool:
    if isinstance(bound, dict):
        return has_error(list(bound.values()))
    return any(map(has_error, bound)) if isinstance(bound, list) else bool(bound.error)
