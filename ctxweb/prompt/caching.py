"""How long a provider keeps a prompt in its cache, and what the cache costs."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from ctxweb.core import prices
from ctxweb.core.config import Provider
from ctxweb.core.prices import LONG_WRITE, Rates
from ctxweb.prompt.conversation import Conversation

MINUTE, HOUR = 60, 3_600
USUAL_SECONDS = 10 * MINUTE  # where nothing is known
MARKED_ITEMS = 2  # agents mark the end of the history
OPENAI = ("api.openai.com", "chatgpt.com")
OLDER_GPT = re.compile(r"(?:gpt-(?:[34]|5(?!\.[6-9]))|o\d)")


def lifetime(provider: Provider, model: str, asked: int | None = None) -> int | None:
    """In seconds. None: a local server keeps it for as long as the model is loaded."""
    if provider.cache_seconds or provider.private:
        return provider.cache_seconds
    host = urlsplit(provider.base_url).hostname
    if asked:
        return asked
    if host in OPENAI:
        return 24 * HOUR if OLDER_GPT.match(model) else 30 * MINUTE
    if host == "api.deepseek.com":
        return 6 * HOUR
    return 5 * MINUTE if "claude" in model else USUAL_SECONDS


def rates(provider: Provider, model: str, asked: int | None = None) -> Rates:
    listed = provider.models.get(model)
    if listed and (price := listed.price):
        read, write = (
            price.input if each is None else each for each in (price.cache_read, price.cache_write)
        )
        if not price.input:
            return Rates(read=0)
        return Rates(read / price.input, write / price.input, price.output / price.input)
    if provider.private:
        return Rates(read=0)
    known = prices.rates_of(provider.base_url, model)
    return replace(known, write=LONG_WRITE) if "claude" in model and asked == HOUR else known


def asked_in(conversation: Conversation) -> int | None:
    """The lifetime that a request asks for."""
    request = conversation.request
    last = request.items[max(len(request.items) - MARKED_ITEMS, 0) :]
    return request.protocol.cache_seconds(request.fields, last)
