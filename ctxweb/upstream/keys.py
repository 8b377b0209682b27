"""Keys and sign-ins: where they stand in a request, which are configured, and what to blank."""

import os
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote_plus, unquote, urlsplit

from ctxweb.core.config import Provider
from ctxweb.core.history import digest_of
from ctxweb.core.phrases import phrase

ACCOUNT_DIGITS = 6
KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
KEY_NAME = re.compile(r"(auth|authorization|cookie|(?<!idempotency-)key|secret|(?<!ctxweb-)token)$")
LOGIN_TOKENS = ("sk-ant-oat",)
LOGIN_HOSTS = (".chatgpt.com", ".githubcopilot.com")
PUBLIC_NAME = re.compile(r"accept|content-|host$|user-agent|anthropic-|x-stainless-")
SEPARATORS = re.compile(r"""[\s;,"'\\]+""")
SCHEMES = ("bearer", "basic", "digest", "token")
SHORTEST_UNNAMED_SECRET = 8


def configured_key(provider: Provider) -> str:
    """A subscription's token is no key, even in the variable that names one."""
    value = configured_value(provider)
    return "" if is_login({"x-api-key": value}, provider.base_url) else value


def missing_key(provider: Provider) -> str:
    """Why the variable that the provider names is of no use, if so."""
    if not provider.api_key_env or configured_key(provider):
        return ""
    if configured_value(provider):
        return phrase(
            "{variable} holds a subscription's sign-in, and not an API key",
            variable=provider.api_key_env,
        )
    return phrase("{variable} is not set", variable=provider.api_key_env)


def configured_value(provider: Provider) -> str:
    name = provider.api_key_env or ""
    # Whoever may change the settings could otherwise have the database's password sent to them.
    return "" if name.upper() == "CTXWEB_DATABASE_URL" else os.environ.get(name, "").strip()


def keys_in(headers: Mapping[str, str], query: str = "") -> list[str]:
    """Proxies and local servers have names of their own for a key."""
    named = [*headers.items(), *parse_qsl(query)]
    return [value.split()[-1] for name, value in named if KEY_NAME.search(name) and value.strip()]


def is_login(headers: Mapping[str, str], url: str = "") -> bool:
    """A subscription's sign-in, not an API key. ctxweb relays it, and makes no call with it."""
    return (
        "chatgpt-account-id" in headers
        or "oauth-20" in headers.get("anthropic-beta", "")
        or any(key.startswith(LOGIN_TOKENS) for key in keys_in(headers))
        or f".{urlsplit(url).hostname}".endswith(LOGIN_HOSTS)
    )


def secrets_in(headers: Mapping[str, str], query: str = "") -> set[str]:
    """All that must be blanked where a provider's error quotes the request."""
    found = set()
    for name, value in [*headers.items(), *parse_qsl(query)]:
        if KEY_NAME.search(name.lower()):
            shortest = 1
        elif PUBLIC_NAME.match(name):
            continue
        else:  # a proxy's secret may go by any name
            shortest = SHORTEST_UNNAMED_SECRET
        # A cookie or a signature holds several, as `name=value` with separators between.
        words = [word for word in SEPARATORS.split(value) if word.lower() not in SCHEMES]
        words += [word.partition("=")[2] for word in words]
        spellings = (spell(word) for word in words for spell in (str, unquote, quote_plus))
        found |= {each for each in spellings if len(each) >= shortest}
    return found


def account_of(headers: Mapping[str, str]) -> str:
    """Tells callers apart, in too few bits to say anything of a key."""
    sent = [headers[name] for name in KEY_HEADERS if headers.get(name)]
    return digest_of(sent[0].split()[-1])[:ACCOUNT_DIGITS] if sent else ""
