"""The page's forms over plain HTTP. tests/system/browser/test_settings.py drives them as a user."""

import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from ctxweb.management.commands import serve
from ctxweb.store import settings as store
from ctxweb.web.settings import drafts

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


def test_keeping_both_follows_a_provider_that_was_renamed_and_put_into_the_chain(site, provider):
    def shown():
        return json.dumps(drafts.Providers.shown(store.load().settings))

    form = {"base": shown(), "rows.0.name": "test", "rows.0.baseUrl": provider.url}
    form["rows.0.cacheSeconds"] = "60"
    chain = {"models": [{"provider": "office", "model": "m"}]}
    store.replace_parts(
        {"providers": {"office": {"baseUrl": provider.url}}, "rich-indexing": chain}
    )

    assert site.post("/settings/cards/providers", data=form).status_code == 409
    site.post("/settings/cards/providers", data=form | {"theirs": shown(), "action": "both"})

    saved = store.load().settings.providers
    assert {name: each.cache_seconds for name, each in saved.items()} == {"office": 60}


def test_an_edited_config_file_leaves_the_pages_provider_and_chain_alone(server, tmp_path):
    def start_with(every_steps, port):
        own = {"own": {"baseUrl": f"http://127.0.0.1:{port}"}}
        parts = {"providers": own, "context-window-reminder": {"everySteps": every_steps}}
        (tmp_path / "settings.yaml").write_text(json.dumps(parts))
        serve.Command(stdout=(said := io.StringIO())).configure(tmp_path / "settings.yaml")
        return said.getvalue(), store.load().settings

    start_with(5, port=1)
    added = {"baseUrl": "http://127.0.0.1:2"}
    server.configure("providers", chained=added, spare=added)
    server.configure("rich_indexing", models=[{"provider": "chained", "model": "m"}])

    _, settings = start_with(6, port=1)
    assert settings.reminder.every_steps == 6 and {"chained", "spare"} < settings.providers.keys()
    said, settings = start_with(6, port=3)
    assert settings.providers.keys() == {"own", "chained"}
    assert "removed the provider spare" in said and "the model chain names it" in said
    assert "unchanged" in start_with(6, port=3)[0]


def test_testing_a_route_that_hangs_gives_up_soon(site, monkeypatch):
    monkeypatch.setattr("ctxweb.worker.probe.SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        store.replace_parts({"providers": {"silent": {"baseUrl": url}}})
        form = {"models.0.provider": "silent", "models.0.model": "m"}
        assert "no answer within 0.2 s" in site.post("/settings/routes/0/test", data=form).text
