"""How long a provider keeps a prompt in its cache, and what the cache costs."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from ctxweb.core import prices
from ctxweb.core.config import Provider
from ctxweb.core.prices import Rates
from ctxweb.prompt.conversation import Conversation

MINUTE, HOUR = 60, 3_600
USUAL_SECONDS = 10 * MINUTE  # where nothing is known
MARKED_ITEMS = 2  # agents mark the end of the history
OPENAI = ("api.openai.com", "chatgpt.com")
NEWER_GPT = re.compile(r"gpt-(?:5\.[6-9]|[6-9])")
OLDER_GPT = re.compile(r"(?:gpt-(?:[34]|5(?!\.[6-9]))|o\d)")


def lifetime(provider: Provider, model: str, asked: int | None = None) -> int | None:
    """In seconds. None: a local server keeps it for as long as the model is loaded."""
    if provider.cache_seconds or provider.local:
        return provider.cache_seconds
    host = urlsplit(provider.base_url).hostname
    if host == "api.deepseek.com":  # which ignores markers
        return 6 * HOUR
    if NEWER_GPT.search(model):  # wherever it is served, and at the least
        return max(asked or 0, 30 * MINUTE)
    if asked:
        return asked
    if host in OPENAI:
        return 24 * HOUR if OLDER_GPT.match(model) else 30 * MINUTE
    return 5 * MINUTE if "claude" in model else USUAL_SECONDS


def writes_long(model: str, asked: int | None) -> bool:
    """Whether the lifetime that a request asks for makes writing dearer."""
    return asked == (12 * HOUR if "gpt-" in model else HOUR)


def rates(provider: Provider, model: str, asked: int | None = None) -> Rates:
    tariff = prices.tariff(provider, model)
    if price := tariff.price:
        if not price.input:
            return Rates(read=0)
        read, write = (
            price.input if each is None else each for each in (price.cache_read, price.cache_write)
        )
        multiples = read / price.input, write / price.input, price.output / price.input
        known = Rates(*multiples, dollars=price.input / 1e6)
    else:
        known = prices.rates_of(provider.base_url, model)
    is_dearer = writes_long(model, asked) and ("claude" in model or NEWER_GPT.search(model))
    return replace(known, write=max(known.write, tariff.long_write)) if is_dearer else known


def asked_in(conversation: Conversation) -> int | None:
    """The lifetime that a request asks for."""
    request = conversation.request
    last = request.items[max(len(request.items) - MARKED_ITEMS, 0) :]
    return request.protocol.cache_seconds(request.fields, last)
