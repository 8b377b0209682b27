import pytest

from ctxweb.core import config


def tier(ratio, keep=0.05, law="gentle"):
    return {"ratio": ratio, "retainRatio": keep, "law": law}


def compaction(**fields):
    return {"rich-indexing": fields}


def provider(**fields):
    return {"providers": {"local": {"baseUrl": "http://127.0.0.1:1"} | fields}}


ROUTE = {"provider": "ollama", "model": "m"}


@pytest.mark.parametrize(
    ("document", "field", "rule"),
    [
        (compaction(tiers=[tier(0.5), tier(0.5)]), "tiers.1.ratio", "above the tier before it"),
        (compaction(tiers=[tier(30)]), "tiers.0.ratio", "at most 1"),
        (compaction(tiers=[tier("nan")]), "tiers.0.ratio", "at most 1"),
        (compaction(tiers=[tier("0,3")]), "tiers.0.ratio", "such as 0.3 or 30%"),
        (compaction(tiers=[tier("many%")]), "tiers.0.ratio", "such as 0.3 or 30%"),
        (compaction(tiers=[tier(True)]), "tiers.0.ratio", "a number"),
        (compaction(tiers=[tier(0.3, 0)]), "tiers.0.retainRatio", "above 0"),
        (compaction(tiers=[tier(0.3, 0.3)]), "tiers.0.retainRatio", "below the tier's ratio"),
        (compaction(tiers=[tier(0.3, law="mild")]), "tiers.0.law", "'gentle', 'standard'"),
        (compaction(tiers=[]), "tiers", "at least 1"),
        (compaction(models=[ROUTE] * 5), "models", "at most 4"),
        (compaction(models=[ROUTE | {"provider": "nowhere"}]), "models.0.provider", "not nowhere"),
        (compaction(models=[ROUTE | {"model": " "}]), "models.0.model", "not be empty"),
        (compaction(models=[ROUTE | {"model": "a\0b"}]), "models.0.model", "control characters"),
        (compaction(maxTokens=0), "maxTokens", "at least 1"),
        (compaction(maxTokens=10**30), "maxTokens", "at most 2,000,000,000"),
        (compaction(maxTokens=True), "maxTokens", "a number"),
        (compaction(maxTokens="8.000"), "maxTokens", "without a point"),
        (compaction(maxTokenz=1), "maxTokenz", "is not a setting"),
        (compaction(enabled="perhaps"), "enabled", "true or false"),
        ({"context-window-reminder": {"everySteps": 2.5}}, "everySteps", "whole number"),
        ({"sessions": {"expireIdleDays": 0}}, "expireIdleDays", "at least 1"),
        ({"sessions": {"expireIdleDays": 10**6}}, "expireIdleDays", "at most 36,500"),
        ({"providers": {"a/b": {"baseUrl": "http://x"}}}, "providers.a/b", "letters, digits"),
        ({"providers": {"local": {}}}, "local.baseUrl", "is required"),
        (provider(baseUrl="localhost:8000"), "local.baseUrl", "http:// or https://"),
        (provider(baseUrl="http://me:secret@host"), "local.baseUrl", "no user name"),
        (provider(baseUrl="http://host/#"), "local.baseUrl", "fragment"),
        (provider(apiKeyEnv="sk-made-up"), "local.apiKeyEnv", "not hold the key"),
        (provider(apiKeyEnv="key_" + "aB3" * 12), "local.apiKeyEnv", "not hold the key"),
        (provider(models={"m": {"contextWindow": -1}}), "m.contextWindow", "at least 1"),
        ([], "settings", "a mapping"),
    ],
)
def test_a_bad_value_is_named_with_its_rule(document, field, rule):
    with pytest.raises(config.InvalidSettings) as refusal:
        config.validate(document)
    [(path, message)] = refusal.value.problems.items()
    assert path.endswith(field)
    assert rule in message


def test_values_are_taken_as_people_write_them():
    written = compaction(tiers=[tier(" 35 % ", "7%", " Gentle")], maxTokens="16,000", enabled="No")
    clean = compaction(tiers=[tier(0.35, 0.07)], maxTokens=16000, enabled=False)
    assert config.validate(written) == config.validate(clean)


def test_a_pasted_v1_is_taken_off_the_base_url():
    settings = config.validate(provider(baseUrl="http://127.0.0.1:1/api/v1/"))
    assert settings.providers["local"].base_url == "http://127.0.0.1:1/api"


def test_a_built_in_provider_keeps_the_fields_that_are_not_given():
    settings = config.validate({"providers": {"ollama": {"baseUrl": "http://127.0.0.1:1"}}})
    assert settings.all_providers["ollama"].base_url == "http://127.0.0.1:1"
    assert settings.all_providers["ollama"].private
