"""Which of the configured summary routes may serve a conversation."""

from ctxweb.core.config import Route, Settings
from ctxweb.upstream import keys


def allowed(settings: Settings, provider_name: str) -> list[Route]:
    """None for a private provider, nor for one that is gone and may have been private."""
    own, indexing = settings.all_providers.get(provider_name), settings.rich_indexing
    return indexing.models if own and not own.private and indexing.enabled else []


def without_callers_key(settings: Settings, provider_name: str) -> list[Route]:
    """Those with a configured key, and those of another provider that needs none."""
    return [
        route
        for route in allowed(settings, provider_name)
        if keys.configured_key(provider := settings.all_providers[route.provider])
        or not (provider.api_key_env or route.provider == provider_name)
    ]


def has_model(settings: Settings, provider: str, login: bool) -> bool:
    """ctxweb makes no call with a subscription's sign-in, so it needs a route with a key."""
    return not login or bool(without_callers_key(settings, provider))
