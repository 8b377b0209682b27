"""Each expected sum is in millionths of a dollar: tokens times the price of a million."""

import pytest

from ctxweb.core import config, prices
from ctxweb.core.usage import Usage

ANTHROPIC, OPENAI, OPENROUTER, OLLAMA = (
    config.BUILT_IN_PROVIDERS[name] for name in ("anthropic", "openai", "openrouter", "ollama")
)


def with_price(provider, model, **price):
    return provider.model_copy(update={"models": {model: config.ModelLimits(price=price)}})


@pytest.mark.parametrize(
    ("provider", "model", "usage", "millionths"),
    [
        (ANTHROPIC, "claude-opus-5-6", Usage(1_000, output=10), 4_000 + 200),
        (ANTHROPIC, "claude-sonnet-4-5", Usage(1_000, 0, 1_000), 3_750),
        (ANTHROPIC, "claude-sonnet-4-5", Usage(1_000, 0, 1_000, long_write=400), 2_250 + 2_400),
        (
            OPENROUTER,
            "anthropic/claude-sonnet-4.5",
            Usage(1_000, 0, 1_000, long_write=1_000),
            6_000,
        ),
        (ANTHROPIC, "claude-opus-5-6", Usage(1_000, output=10, tier="fast"), 8_000 + 400),
        (ANTHROPIC, "claude-opus-5-6", Usage(1_000, searches=2), 4_000 + 20_000),
        (OPENAI, "gpt-5.4", Usage(270_000, output=100), 675_000 + 1_500),
        (OPENAI, "gpt-5.4", Usage(280_000, output=100), 1_400_000 + 2_250),
        (OPENAI, "gpt-5.4", Usage(1_000, output=100, tier="priority"), 5_000 + 3_000),
        (OPENAI, "gpt-5.4", Usage(1_000, output=100, tier="flex"), 1_250 + 750),
        (OPENAI, "gpt-6.1-sol", Usage(1_000, 0, 1_000, long_write=1_000), 5_000),
        (OPENAI, "gpt-6.1-sol", Usage(300_000, 299_000, 1_000, long_write=1_000), 59_800 + 10_000),
        (OPENROUTER, "google/gemini-3.1-pro-preview", Usage(1_000, 0, 1_000), 2_000 + 375),
        # Neither round is long, although their sum is.
        (OPENAI, "gpt-5.4", Usage(150_000, rounds=(Usage(150_000),) * 2), 750_000),
        (
            ANTHROPIC,
            "claude-sonnet-5-6",
            Usage(1_000, rounds=(Usage(500, model="claude-opus-5-6"), Usage(1_000))),
            2_000 + 2_000,
        ),
        (OLLAMA, "deepseek-v3.2", Usage(1_000, output=100), 0),
        (with_price(OLLAMA, "m", input=1, output=2), "m", Usage(1_000, 500, 0, 100), 1_200),
        (
            with_price(OPENAI, "gpt-5.4", input=1, output=5, cacheRead=0.1, cacheWrite=1.25),
            "gpt-5.4",
            Usage(1_000, 500, 300, 10, long_write=100),
            200 + 50 + 250 + 250 + 50,
        ),
    ],
)
def test_a_call_costs_what_its_provider_charges(provider, model, usage, millionths):
    assert prices.tariff(provider, model).cost(usage) == pytest.approx(millionths / 1e6)


def test_an_unknown_model_and_impossible_counts_have_no_price():
    assert prices.tariff(OPENAI, "made-up").cost(Usage(1_000)) is None
    assert prices.tariff(OPENAI, "gpt-5.4").cost(Usage(1_000, cache_read=2_000)) is None


def test_a_tier_without_a_rate_of_its_own_is_known_to_be_a_guess():
    assert prices.tariff(OPENAI, "gpt-5.4").knows_tier("priority")
    assert not prices.tariff(ANTHROPIC, "claude-sonnet-4-5").knows_tier("fast")
    assert not prices.tariff(with_price(OPENAI, "m", input=1, output=1), "m").knows_tier("flex")


def test_the_sum_of_many_short_calls_is_not_taken_for_a_long_one():
    many = Usage(1_000_000, cache_read=400_000, output=1_000)
    price = prices.tariff(OPENAI, "gpt-5.4").for_short_prompts
    assert prices.Tariff("", "gpt-5.4", price).cost(many) == pytest.approx(1.5 + 0.1 + 0.015)


@pytest.mark.parametrize(
    ("url", "name", "plain", "premium"),
    [
        ("bedrock-mantle.eu-west-1.api.aws", "anthropic.claude-opus-5-6", "claude-opus-5-6", 1.1),
        ("bedrock-mantle.eu-west-1.api.aws", "openai.gpt-5.5", "gpt-5.5", 1.1),
        ("gateway.example", "global.anthropic.claude-opus-5-6", "claude-opus-5-6", 1),
        ("gateway.example", "arn:a/eu.anthropic.claude-opus-4-6-v1", "claude-opus-4-6", 1.1),
        ("gateway.example", "claude-opus-4-5@20251101", "claude-opus-4-5", 1),
    ],
)
def test_a_clouds_name_for_a_model_has_its_window_and_the_clouds_price(url, name, plain, premium):
    url, usage = f"https://{url}", Usage(10_000)
    assert prices.window_of(url, name) == prices.window_of("", plain) > 0
    expected = premium * prices.cost_of("", plain, usage)
    assert prices.cost_of(url, name, usage) == pytest.approx(expected)
