"""What a provider's error means, and what of it may be shown."""

import json

import pytest

from ctxweb.protocols import errors
from ctxweb.upstream import keys
from tests.support.overflows import BULK, WORDINGS, said


@pytest.mark.parametrize("wording", WORDINGS)
def test_an_overflow_is_known_by_its_wording(wording):
    assert errors.overflow_in(400, said(wording)) == WORDINGS[wording]
    assert errors.overflow_in(400, {"error": wording}) == WORDINGS[wording]


@pytest.mark.parametrize(("status", "error"), BULK)
def test_a_limit_on_bytes_or_counts_says_nothing_of_the_window(status, error):
    assert errors.too_bulky(status, error) and errors.overflow_in(status, error) is None


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, "Request too large for gpt-5 on tokens per min"),
        (400, "Rate limit reached: reduce the length of the messages"),
        (400, "tools.3.name: String should have at most 64 characters"),
        (400, "A maximum of 4 blocks with cache_control may be provided"),
        (400, "max_tokens: 128000 > 64000, which is the maximum allowed number of output tokens"),
        (
            400,
            "max_tokens is too large: 99999. This model supports at most 16384 completion tokens",
        ),
        (400, "`max_tokens` must be greater than `thinking.budget_tokens`"),
        (400, "Invalid 'input[3].call_id': string too long. Expected at most 64 characters"),
        (400, "messages.3.content.0.image: image exceeds 5 MB maximum: 6291456 bytes"),
        (400, "The description of a tool exceeds 1024 tokens"),
        (400, "The prompt has 200 tokens, and a cached content needs at least 4096 tokens"),
        (400, "The input holds the special token <|endoftext|>, and more than one of them"),
        (400, "The context window of 1000000 tokens is not available to this account"),
        (400, "Your prompt of 9000 tokens exceeds what is left of your daily quota"),
        (400, "Input of 9000 tokens exceeds the limit of 6000 tokens per minute"),
        (402, "Prompt tokens limit exceeded: 50000 tokens > 20000"),
        (400, "Corrupted thought signature."),
        (500, "context deadline exceeded"),
    ],
)
def test_other_refusals_are_neither(status, message):
    assert not errors.too_bulky(status, said(message))
    assert not errors.overflow_in(status, said(message))


@pytest.mark.parametrize(
    ("headers", "query"),
    [
        ({"cookie": "a=SECRET; b=2"}, ""),
        ({"cookie": 'b=2;a="SECRET"'}, ""),
        ({"authorization": "AWS4 Credential=SECRET, Signature=other"}, ""),
        ({"authorization": "Bearer SECRET=="}, ""),
        ({"x-gateway-pass": "SECRET-of-a-proxy"}, ""),
        ({"x-api-key": "SECR", "x-proxy-key": "SECRET"}, ""),
        ({}, "key=SECRET%2Fmore&api-version=2"),
    ],
)
def test_an_echoed_secret_is_blanked_however_it_was_sent(headers, query):
    headers |= {"content-type": "application/json"}
    echo = said(f"Refused: {json.dumps(headers)} at /v1?{query}")
    shown = errors.message_of(echo, keys.secrets_in(headers, query))
    assert "ET" not in shown and "SECR" not in shown
    assert "Refused" in shown and "application/json" in shown
