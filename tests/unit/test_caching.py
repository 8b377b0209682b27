"""A cache's lifetime and prices, by provider and by what a request asks for."""

import json

import pytest

from ctxweb.core.config import Provider, Settings
from ctxweb.core.prices import Rates
from ctxweb.prompt import caching
from ctxweb.prompt.conversation import Origin
from ctxweb.protocols import PROTOCOLS
from ctxweb.protocols.request import Request
from ctxweb.proxy.histories import Histories

BUILT_IN = Settings().all_providers


def marked(**marker):
    block = {"type": "text", "text": "Go.", "cache_control": {"type": "ephemeral", **marker}}
    return {"messages": [{"role": "user", "content": [block]}]}


@pytest.mark.parametrize(
    ("provider", "model", "body", "seconds"),
    [
        ("anthropic", "claude-sonnet-4-5", marked(), 300),
        ("anthropic", "claude-sonnet-4-5", marked(ttl="1h"), 3_600),
        ("openrouter", "anthropic/claude-sonnet-4.5", marked(ttl="1h"), 3_600),
        ("openai", "gpt-5.6", {}, 1_800),
        ("openai", "gpt-5.6", {"prompt_cache_options": {"ttl": "12h"}}, 43_200),
        ("openai", "gpt-5.2", {}, 86_400),
        ("openai", "gpt-5.2", {"prompt_cache_retention": "in_memory"}, 600),
        ("deepseek-official", "deepseek-chat", {}, 21_600),
        ("deepseek-official", "deepseek-chat", marked(), 21_600),
        ("openrouter", "openai/gpt-5.6", {}, 1_800),
        ("openrouter", "openai/gpt-6.1-sol", marked(), 1_800),
        ("openrouter", "openai/gpt-5.2", {}, 600),
        ("ollama", "qwen3", {}, None),
    ],
)
def test_the_lifetime(provider, model, body, seconds):
    body = {"model": model, "messages": [{"role": "user", "content": 'Say "ttl":"9h".'}]} | body
    request = Request.split(PROTOCOLS["chat"], json.dumps(body).encode())
    asked = caching.asked_in(Histories().read(request, Origin(provider)))

    assert caching.lifetime(BUILT_IN[provider], model, asked) == seconds


def test_the_settings_outrank_the_request_and_the_catalog():
    price = {"input": 2, "output": 8, "cacheRead": 0.04}
    models = {"claude-sonnet-4-5": {"price": price}}
    provider = Provider(baseUrl="http://127.0.0.1:1", cacheSeconds=7, models=models)

    assert caching.lifetime(provider, "claude-sonnet-4-5", 3_600) == 7
    assert caching.rates(provider, "claude-sonnet-4-5") == Rates(0.02, 1, 4, dollars=2e-6)
    assert caching.rates(provider, "unheard-of") == Rates(0.1, 1.25, 5)
    assert caching.rates(BUILT_IN["anthropic"], "claude-sonnet-4-5", 3_600).write == 2
    assert caching.rates(BUILT_IN["ollama"], "qwen3").read == 0


def test_a_write_is_weighed_at_what_it_costs():
    def write(provider, model, asked=None):
        return caching.rates(BUILT_IN[provider], model, asked).write

    assert write("openai", "gpt-5.6", 1_800) == pytest.approx(1.25)
    assert write("openai", "gpt-5.6", 43_200) == 2.5
    assert write("deepseek-official", "deepseek-chat", 3_600) == pytest.approx(1)
    assert 1 < write("openrouter", "google/gemini-3.7-flash") < 1.1  # the input, and its storage
