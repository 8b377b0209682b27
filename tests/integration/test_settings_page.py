"""The page's forms over plain HTTP. tests/system/browser/test_settings.py drives them as a user."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from ctxweb.store import settings as store

NEVER_EXPIRE = json.dumps({"expireIdleDays": None})


@pytest.fixture
def site(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=30) as client:
        yield client


def test_of_twenty_tabs_saving_one_card_exactly_one_wins(site):
    revision = store.load().revision

    def save(days):
        form = {"base": NEVER_EXPIRE, "expireIdleDays": days}
        return site.post("/settings/cards/retention", data=form).status_code

    with ThreadPoolExecutor(20) as pool:
        statuses = list(pool.map(save, range(1, 21)))

    assert sorted(statuses) == [200] + [409] * 19
    assert store.load().revision == revision + 1
    assert store.load().settings.sessions.expire_idle_days == statuses.index(200) + 1


def test_keeping_both_is_fenced_too(site):
    store.replace_parts({"sessions": {"expireIdleDays": 3}})
    shown = json.dumps({"expireIdleDays": 2})
    form = {"base": NEVER_EXPIRE, "theirs": shown, "action": "both", "expireIdleDays": 9}
    assert site.post("/settings/cards/retention", data=form).status_code == 409
    assert store.load().settings.sessions.expire_idle_days == 3


@pytest.mark.parametrize(
    ("path", "form"),
    [
        ("cards/retention", {"expireIdleDays": "1"}),
        ("cards/retention", {"base": "[1]"}),
        ("cards/compaction", {"base": "{}", "tiers": "none"}),
        ("cards/compaction", {"base": "{}", "action": "remove-tier 7"}),
        ("cards/providers", {"base": "{}", "action": "dance"}),
        ("routes/3/test", {}),
        ("providers/3/models", {}),
    ],
)
def test_a_form_that_the_page_cannot_have_sent_is_a_400(site, path, form):
    assert site.post(f"/settings/{path}", data=form).status_code == 400
