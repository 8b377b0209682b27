"""Keeps a change of the settings from cutting off an agent whose file names a provider."""

from typing import Any

from ctxweb import agents
from ctxweb.core import config
from ctxweb.store import settings as stored
from ctxweb.takeover import status
from ctxweb.takeover.settings import dumped


def lost(current: config.Settings, parts: dict[str, Any]) -> dict[str, str]:
    """The providers in use that `parts` would take away, each with an agent that uses it."""
    given = parts.get("providers")
    if not isinstance(given, dict):
        return {}
    going = current.providers.keys() - given.keys() - config.BUILT_IN_PROVIDERS.keys()
    return {
        provider: agent.name
        for agent in agents.KNOWN
        if going and (written := status.record_in_force(agent.name))
        for provider in sorted(status.local_providers(written) & going)
    }


def keeping_connected(parts: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """An import's parts with the providers in use put back, and a line on each."""
    current = stored.load().settings
    if not (needed := lost(current, parts)):
        return parts, []
    kept = dumped({provider: current.providers[provider] for provider in needed})
    lines = [
        f"Kept the provider {provider}: {agents.named(agent).label} is connected through it."
        for provider, agent in needed.items()
    ]
    return parts | {"providers": parts["providers"] | kept}, lines


def refuse_cut_off(current: config.Settings, parts: dict[str, Any]) -> None:
    for provider, agent in lost(current, parts).items():
        rule = (
            f"must keep {provider}: {agents.named(agent).label} is connected through it. "
            f"First run `ctxweb connect --provider NAME {agent}` or `ctxweb release {agent}`"
        )
        raise config.InvalidSettings({"providers": rule})
