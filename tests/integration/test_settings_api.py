import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import httpx
import pytest


@pytest.fixture
def api(server):
    with httpx.Client(base_url=f"{server.url}/api", trust_env=False, timeout=30) as client:
        yield client


def put(api, revision, settings):
    return api.put("/settings", content=json.dumps({"revision": revision, "settings": settings}))


def test_what_is_read_can_be_changed_and_put_back(api):
    revision, settings = api.get("/settings").json().values()
    assert settings["rich-indexing"]["tiers"][0] == {
        "ratio": 0.3,
        "retainRatio": 0.12,
        "law": "gentle",
    }
    settings["context-window-reminder"]["everySteps"] = 5

    saved = put(api, revision, settings).json()

    assert saved == {"revision": revision + 1, "settings": settings}
    assert api.get("/settings").json() == saved


def test_top_level_keys_that_are_left_out_stay(api):
    revision = api.get("/settings").json()["revision"]
    put(api, revision, {"sessions": {"expireIdleDays": 30}})
    saved = put(api, revision + 1, {"rich-indexing": {"enabled": False}}).json()
    assert saved["settings"]["sessions"] == {"expireIdleDays": 30}


@pytest.mark.parametrize("off_by", [-1, 1, 10**30])
def test_a_stale_revision_is_refused_with_the_current_settings(api, off_by):
    revision = api.get("/settings").json()["revision"]
    current = put(api, revision, {"sessions": {"expireIdleDays": 30}}).json()

    answer = put(api, current["revision"] + off_by, {"sessions": {"expireIdleDays": 1}})

    assert answer.status_code == 409
    assert answer.json()["settings"] == current["settings"]
    assert api.get("/settings").json() == current


def test_of_twenty_racing_saves_exactly_one_wins(api):
    revision = api.get("/settings").json()["revision"]
    start = Barrier(20, timeout=30)

    def race(days):
        start.wait()
        return put(api, revision, {"sessions": {"expireIdleDays": days}})

    with ThreadPoolExecutor(20) as pool:
        answers = sorted(pool.map(race, range(1, 21)), key=lambda answer: answer.status_code)

    assert [answer.status_code for answer in answers] == [200] + [409] * 19
    assert api.get("/settings").json() == answers[0].json()


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"rich-indexing": {"maxTokens": 0}}, "rich-indexing.maxTokens"),
        ({"rich-indexng": {}}, "rich-indexng"),
        ({"rich_indexing": {}}, "rich_indexing"),
        ({"providers": {"x": {"baseUrl": "http://\ud800"}}}, "providers.x.baseUrl"),
        ({"sessions": {"\ud800": 1}}, "sessions"),
        (None, "settings"),
    ],
)
def test_a_bad_value_is_422_and_saves_nothing(api, settings, field):
    before = api.get("/settings").json()
    answer = put(api, before["revision"], settings)
    assert answer.status_code == 422
    assert list(answer.json()["problems"]) == [field]
    assert api.get("/settings").json() == before


def test_a_save_needs_its_revision(api):
    answer = api.put("/settings", json={"settings": {}})
    assert answer.status_code == 422
    assert "revision" in answer.text


def test_openapi_describes_the_document(api):
    schemas = api.get("/openapi.json").json()["components"]["schemas"]
    assert "rich-indexing" in schemas["RevisionedSettings"]["properties"]["settings"]["properties"]
    assert "retainRatio" in schemas["Tier"]["properties"]
