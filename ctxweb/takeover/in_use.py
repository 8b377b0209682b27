"""Keeps a change of the settings from taking away a provider that is in use."""

from collections.abc import Iterable
from typing import Any

from ctxweb import agents
from ctxweb.core import config
from ctxweb.core.phrases import phrase
from ctxweb.store import settings as stored
from ctxweb.takeover import status
from ctxweb.takeover.settings import dumped


def lost(current: config.Settings, kept: Iterable[str]) -> dict[str, str]:
    """The providers in use that are not among `kept`, each with an agent that uses it."""
    going = current.providers.keys() - set(kept) - config.BUILT_IN_PROVIDERS.keys()
    return {
        provider: agent.name
        for agent in agents.KNOWN
        if going and (written := status.record_in_force(agent.name))
        for provider in sorted(status.local_providers(written) & going)
    }


def keeping_in_use(parts: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """An import's parts with the providers in use put back, and a line on each."""
    current, given = stored.load().settings, parts.get("providers")
    if not isinstance(given, dict):
        return parts, []
    chain = [] if "rich-indexing" in parts else current.rich_indexing.models
    going = current.providers.keys() - given.keys() - config.BUILT_IN_PROVIDERS.keys()
    lines = {
        name: phrase("Kept the provider {provider}: the model chain names it.", provider=name)
        for route in chain
        if (name := route.provider) in going
    } | {
        name: phrase(
            "Kept the provider {provider}: {agent} is connected through it.",
            provider=name,
            agent=agents.named(agent).label,
        )
        for name, agent in lost(current, given).items()
    }
    kept = dumped({name: current.providers[name] for name in lines})
    return parts | {"providers": given | kept}, list(lines.values())


def cut_offs(current: config.Settings, kept: Iterable[str]) -> dict[str, str]:
    """A problem for each provider in use that is not among `kept`."""
    return {
        f"providers.{provider}": phrase(
            "must stay, because {label} is connected through it: first "
            "run `ctxweb connect --provider NAME {agent}` or `ctxweb release {agent}`",
            label=agents.named(agent).label,
            agent=agent,
        )
        for provider, agent in lost(current, kept).items()
    }
