from datetime import timedelta

import pytest
from django.utils import timezone

from ctxweb.store.models import Notice
from tests.support import seed
from tests.support.reading import read

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def configured(db):
    seed.configure()


def titles(client, **query):
    return read(client.get("/", query)).texts("title")


def test_with_no_session_the_first_page_is_a_guide(client):
    page = read(client.get("/", headers={"host": "127.0.0.1:4000"}))

    assert "ctxweb run --url http://127.0.0.1:4000 codex" in page.text
    assert "http://127.0.0.1:4000/p/openai/v1" in page.text


def test_a_row_says_what_the_session_is_and_how_full(client):
    seed.session(title="Port it", agent="codex", workspace="C:\\dev\\shop\\", cost=3, stock_cost=5)

    assert (
        "Port it shop 1 step Codex large 25% 50k of 200k Saved, est. $2.00 just now"
        in read(client.get("/")).text
    )


def test_an_unknown_window_is_asked_for(client):
    seed.session(model="mystery")

    assert read(client.get("/")).links["Set the window"] == "/settings#providers"


def test_savings_may_be_negative_and_are_tokens_where_no_price_is_known(client):
    seed.session(cost=3, stock_cost=2.5, prompt_tokens=1_000_000, cache_read_tokens=900_000)
    seed.session(prompt_tokens=1_000_000, stock_prompt_tokens=1_400_000, unpriced=4)
    page = read(client.get("/"))

    assert page.texts("saved")[1:] == ["Saved, est. 400k tokens", "Saved, est. −$0.50"]
    assert "2M 45% read from cache Cost at least $3.00 Without 4 calls" in page.text
    assert "Saved, estimated −$0.50" in page.text


def test_the_latest_subagents_stand_under_their_parent_and_a_link_leads_to_all(client):
    parent = seed.session("a/b", title="parent", active_at=timezone.now() - timedelta(hours=1))
    for number in range(5):
        seed.session(title=f"sub {number}", parent=parent, subagent=True)
    seed.session(title="fork", parent=parent)
    seed.session(title="orphan", subagent=True)

    assert titles(client) == ["orphan", "fork", "parent", "sub 4", "sub 3", "sub 2"]
    everyone = read(client.get(read(client.get("/")).links["5 subagents"]))
    assert everyone.texts("title") == [f"sub {number}" for number in (4, 3, 2, 1, 0)]


def test_search_and_filters_narrow_the_rows_and_the_totals(client):
    parent = seed.session(title="Übersetzung prüfen", agent="pi", workspace="/a", step_count=7)
    seed.session(title="100% of (the) 解析器", agent="pi", parent=parent, subagent=True)
    seed.session(title="Other work", agent="codex", workspace="/b", step_count=11)

    assert titles(client, q="PRÜFEN übersetzung") == ["Übersetzung prüfen"]
    assert titles(client, q="% (the 解析") == ["100% of (the) 解析器"]
    assert titles(client, q=".*") == []
    assert titles(client, agent="codex") == titles(client, workspace="/b") == ["Other work"]
    assert "11 steps in all" in read(client.get("/", {"agent": "codex"})).text


def test_paging_reaches_every_session_and_keeps_the_search(client):
    for number in range(30):
        seed.session(title=f"job {number}")
    seed.session(title="something else")
    first = read(client.get("/", {"q": "job"}))
    second = read(client.get("/" + first.links["Next page"]))

    assert first.texts("title") + second.texts("title") == [f"job {n}" for n in range(29, -1, -1)]


@pytest.mark.parametrize("sessions", [0, 1])
def test_recent_notices_are_shown(client, sessions):
    for _ in range(sessions):
        seed.session()
    Notice.objects.create(text="A body was not JSON.", count=3)
    Notice.objects.create(text="Long ago.", seen_at=timezone.now() - timedelta(days=2))

    assert read(client.get("/")).texts("warn") == ["A body was not JSON. 3 times, last just now"]
