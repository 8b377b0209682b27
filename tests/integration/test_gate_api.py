"""The context-trim routes."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxweb.store import gates
from tests.support import seed
from tests.support.agent import HTTP

pytestmark = pytest.mark.django_db


def get(client, route, query="sessionId=s"):
    response = client.get(f"/api/context-trim/{route}?{query}")
    assert response.status_code == 200, response.text
    return response.json()


def put(client, route, query="sessionId=s", **body):
    url = f"/api/context-trim/{route}?{query}"
    return client.put(url, json.dumps({"revision": 0} | body), "application/json")


def off(*keys):
    return dict.fromkeys(keys, False)


def test_the_catalog_is_listed_by_channel(client):
    seed.session("s", catalog=seed.catalog())
    seed.session("bare")
    catalog = get(client, "catalog")

    assert [item["name"] for item in catalog["tools"]] == ["shell", "fetch", "click", "scroll"]
    assert [item["locked"] for item in catalog["sections"]] == [False, True]
    assert catalog["skills"] == [
        {
            "key": "skill:slides",
            "name": "slides",
            "group": "office",
            "critical": False,
            "locked": False,
            "characters": 200,
            "tokens": 50,
            "note": "Its file can still be read with the shell.",
        }
    ]
    assert get(client, "catalog", "sessionId=bare") == {"tools": [], "skills": [], "sections": []}


def test_only_what_the_catalog_holds_and_is_not_locked_counts(client):
    seed.session("s", step_count=0, catalog=seed.catalog())
    assert get(client, "status") == {"locked": False, "gatedCount": 0, "dot": "green"}

    idle = off("tool:later", "nonsense", "section:Other text")
    saved = put(client, "selection", selections=idle | {"tool:fetch": True}).json()
    assert saved == {"revision": 1, "selections": idle, "forced": False} == get(client, "selection")
    assert get(client, "status")["dot"] == "green"

    put(client, "selection", revision=1, selections=off("group:browser", "tool:click"))
    assert get(client, "status") == {"locked": False, "gatedCount": 2, "dot": "orange"}


@pytest.mark.parametrize("started", [{"step_count": 1}, {"step_count": 0, "root": "digest"}])
def test_a_session_that_has_started_is_locked_until_it_is_forced(client, started):
    seed.session("s", catalog=seed.catalog(), selections=off("tool:fetch"), **started)

    assert put(client, "selection", selections={}).status_code == 423
    assert put(client, "selection", revision=7, selections={}, forced=True).status_code == 409
    assert get(client, "status") == {"locked": True, "gatedCount": 1, "dot": "gray"}

    assert put(client, "selection", selections={}, forced=True).json()["forced"]
    assert put(client, "selection", revision=1, selections={}, forced=False).json()["forced"]
    assert get(client, "status") == {"locked": False, "gatedCount": 0, "dot": "green"}


@pytest.mark.parametrize(
    ("route", "query"), [("selection", "sessionId=s"), ("defaults", "workspace=/a")]
)
def test_of_racing_saves_one_wins_and_the_others_learn_of_it(server, route, query):
    seed.session("s", step_count=0)
    url = f"{server.url}/api/context-trim/{route}?{query}"

    def save(number):
        return HTTP.put(url, json={"revision": 0, "selections": off(f"tool:{number}")})

    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(save, range(20)))

    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 19
    saved = HTTP.get(url).json()
    assert saved["revision"] == 1
    assert all(answer.json()["selections"] == saved["selections"] for answer in answers)


def test_a_subagent_follows_its_parent_until_it_has_its_own(client):
    root, own = seed.session(selections=off("x")), off("group:browser")
    between = seed.session(parent=root, subagent=True, selections=own, gate_revision=1)
    below = seed.session(parent=between, subagent=True)
    seed.session("s", parent=below, subagent=True, catalog=seed.catalog())
    assert get(client, "selection")["selections"] == off("group:browser")
    assert get(client, "status")["gatedCount"] == 2

    put(client, "selection", selections=off("tool:fetch"), forced=True)
    assert get(client, "status")["gatedCount"] == 1


def test_each_workspace_has_its_own_template(client):
    empty = {"revision": 0, "selections": {}}
    assert put(client, "defaults", "workspace=/a", revision=1, selections={}).status_code == 409
    assert get(client, "defaults", "workspace=/a") == empty

    saved = put(client, "defaults", "workspace=/a", selections=off("tool:fetch")).json()
    assert saved == {"revision": 1, "selections": off("tool:fetch")}
    assert get(client, "defaults", "workspace=/a") == saved
    assert get(client, "defaults", "workspace=/b") == empty


BAD = [
    {"selections": ["tool:fetch"]},
    {"selections": {"tool:fetch": "no"}},
    {"selections": off("a\0b")},
    {"selections": off("\ud800")},
    {"selections": off("x" * (gates.LONGEST_NAME + 1))},
    {"selections": off(*map(str, range(gates.MOST_NAMES + 1)))},
    {"selections": {}, "revision": "1"},
]


@pytest.mark.parametrize("body", BAD, ids=range(len(BAD)))
@pytest.mark.parametrize("route", ["selection", "defaults"])
def test_a_bad_value_is_refused_by_its_field(client, route, body):
    seed.session("s", step_count=0)
    refused = put(client, route, **body)

    assert refused.status_code == 422
    assert refused.json()["detail"].startswith(list(body)[-1])
    assert get(client, route)["revision"] == 0


@pytest.mark.parametrize("route", ["catalog", "selection", "status"])
def test_an_unknown_session_is_not_found(client, route):
    assert client.get(f"/api/context-trim/{route}?sessionId=nobody").status_code == 404


@pytest.mark.parametrize(
    ("body", "status"), [("{", 400), ("[" * 100_000, 400), (" " * 3_000_000, 413)], ids=range(3)
)
def test_a_body_that_cannot_be_read_is_refused(client, body, status):
    refused = client.put("/api/context-trim/defaults", body, "application/json")

    assert (refused.status_code, refused.json()["ok"]) == (status, False)
