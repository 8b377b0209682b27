"""The default policy, and a change of the tiers, through a running gateway."""

import re
from importlib import import_module

import pytest
from django.apps import apps

from ctxweb.store import settings
from ctxweb.store.models import SettingsDocument
from tests.support.climbing import climb, climb_to_checkpoint
from tests.support.provider import MODEL, completion

PRICE = {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}


def tiers(*ratios):
    return [{"ratio": ratio, "retainRatio": 0.05, "law": "standard"} for ratio in ratios]


def test_a_tier_waits_for_its_price_and_the_page_says_so(server, provider):
    listed = {"baseUrl": provider.url, "models": {MODEL: {"price": PRICE}}}
    server.configure("providers", test=listed)
    provider.on_step = lambda call: completion(call, cached=call.size * 3 // 4)
    agent = server.agent()
    climb(server, agent, 14)

    page = server.text("/sessions/s1")
    assert not provider.summaries and provider.calls[-1].size > provider.window * 0.35
    assert "The gentle tier waits until its fold is worth it, or at the latest until 70%" in page
    assert re.search(r"would cost about \$0\.0[4-6]\d, and save \$0\.001\d a step", page)

    while not provider.summaries:
        assert provider.calls[-1].size < provider.window * 0.7
        climb(server, agent, 1)
    assert server.state()["engine"]["tierPointer"] == 2


def test_a_session_that_has_folded_fires_newly_saved_tiers_and_no_old_one_twice(server, provider):
    agent = server.agent()
    climb_to_checkpoint(server, agent, provider)
    server.configure("rich_indexing", tiers=tiers(0.3, 0.8))
    assert server.state()["engine"]["tierPointer"] == 0

    server.configure("rich_indexing", tiers=tiers(0.4, 0.9))
    assert server.state()["engine"]["tierPointer"] == -1
    climb_to_checkpoint(server, agent, provider)
    assert max(step.size for step in provider.steps) < provider.window * 0.5


@pytest.mark.parametrize(
    ("document", "by_price"),
    [({}, True), ({"rich-indexing": {"maxTokens": 900}}, False), ({"providers": {}}, False)],
)
def test_settings_that_were_stored_without_the_key_keep_the_ladder(db, document, by_price):
    SettingsDocument.objects.create(pk=1, document=document)
    import_module("ctxweb.store.migrations.0019_weighed_folds").keep_the_ladder(apps, None)

    assert settings.load().settings.rich_indexing.by_price == by_price
