"""Keeps a change of the settings from cutting off an agent whose file names a provider."""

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


def keeping_connected(parts: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """An import's parts with the providers in use put back, and a line on each."""
    current, given = stored.load().settings, parts.get("providers")
    if not isinstance(given, dict) or not (needed := lost(current, given)):
        return parts, []
    kept = dumped({provider: current.providers[provider] for provider in needed})
    lines = [
        phrase(
            "Kept the provider {provider}: {agent} is connected through it.",
            provider=provider,
            agent=agents.named(agent).label,
        )
        for provider, agent in needed.items()
    ]
    return parts | {"providers": given | kept}, lines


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
