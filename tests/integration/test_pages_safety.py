"""What holds for every page: any input, any stored text, a fixed number of queries."""

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from tests.support import seed
from tests.support.reading import read

pytestmark = pytest.mark.django_db

MARKUP = '"><script>alert(1)</script><img src=x> ![a](/a.png) [b](javascript:c) {{ 7 }}'
TABS = ["/sessions/s", "/sessions/s/checkpoints", "/sessions/s/conversation"]
DIALOGS = ["/sessions/s/inject", "/sessions/s/delete"]
ODD = [
    "\0",
    "a\0b",
    "-1",
    "9" * 30,
    "9" * 5000,
    "%",
    "\\",
    '"',
    "(",
    "a* OR",
    "²",
    "😀",
    "w " * 3000,
]


def fill(public_id, size, text="text"):
    about = dict.fromkeys(["title", "workspace", "reminder"], text)
    rows = [seed.row(f"tool:{text}{at}", text, note=text, namespace=text) for at in range(size)]
    gate = {"catalog": seed.catalog(rows), "selections": {text: False}}
    session = seed.session(public_id, **about | gate)
    seed.steps(session, [(50_000, 150_000 * at) for at in range(size + 2)])
    for at in range(size):
        seed.session(parent=session, subagent=True, **about | {"model": text})
        body = f"{text}\n\n|a|\n|-:|\n|{text}|\n\n```{text}\n```"
        made = seed.checkpoint(session, body, step_number=at + 1, guidance=text, route=text)
        made.attempts.create(provider="example", model="large", error=text)
        session.notes.create(text=text)
        session.notices.create(text=text)
    seed.conversation(session, [("typed", text), ("call", text), ("result", text)] * size)
    return session


@pytest.fixture(autouse=True)
def configured(db):
    seed.configure()


@pytest.mark.parametrize(
    "url", ["/", *TABS, "/sessions/s/conversation?q=script", "/release", *DIALOGS]
)
def test_stored_text_stays_text(client, url):
    fill("s", 1, MARKUP)
    response = client.get(url)
    page = read(response)

    assert "alert(1)" in page.text
    assert all(
        script["src"].startswith(("/static/", "/translations.js")) for script in page.tags("script")
    )
    assert not page.tags("img")
    assert not [link for link in page.links.values() if not link.startswith(("/", "?", "#"))]
    assert not [element for element in page.elements if "style" in element]
    assert "default-src 'none'; script-src 'self';" in response["Content-Security-Policy"]


@pytest.mark.parametrize(
    "public_id", ["a/b", "../a", "a/checkpoints", "50%25 ?#", "会话 1", MARKUP]
)
def test_any_id_has_its_pages(client, public_id):
    seed.session(public_id, title="Mine")
    tab = read(client.get(read(client.get("/")).links["Mine"]))

    assert tab.tags("code")[-1]["words"] == public_id.split()
    assert "No checkpoint yet" in read(client.get(tab.links["Checkpoints"])).text
    url = reverse("delete", args=[public_id])
    assert client.post(read(client.get(url)).named("dialog-form")[0]["hx-post"]).status_code == 200
    assert client.get(tab.links["Checkpoints"]).status_code == 404


@pytest.mark.parametrize("value", ODD, ids=range(len(ODD)))
def test_any_query_is_only_a_string(client, value):
    fill("s", 1)
    names = ("q", "page", "agent", "workspace", "under", "only", "checkpoint", "reading", "skip")
    for url in ["/", "/new-session", *TABS]:
        assert client.get(url, dict.fromkeys(names, value)).status_code == 200
    for url, some in [("/", names[:5]), ("/sessions/s/conversation", ("q", "page", "only"))]:
        for name in some:
            assert client.get(url, {name: value}).status_code == 200


@pytest.mark.parametrize("value", ODD, ids=range(len(ODD)))
def test_any_field_of_the_gate_is_taken_or_refused(client, value):
    fill("s", 1)
    good = {"selections": "{}", "base": "{}", "revision": 0, "template_revision": 0}
    good |= {"workspace": "/a", "agent": "pi"}
    for url in ["/sessions/s/inject", "/sessions/s/inject/template", "/new-session"]:
        for name in good:
            assert client.post(url, good | {name: value}).status_code in (200, 409, 422, 423)


@pytest.mark.parametrize(
    "url",
    [
        "/sessions/nobody",
        "/sessions/a%00b",
        "/sessions/%25ff",
        f"/sessions/s/checkpoints/{'9' * 30}",
        f"/sessions/s/conversation/{'9' * 30}",
        f"/sessions/s/conversation/{'9' * 30}/text",
        "/release?agent=nobody",
        "/static/../pyproject.toml",
        "/static/vendor",
        "/static/a%00.css",
    ],
)
def test_what_is_not_there_is_not_found(client, url):
    seed.session("s")

    assert "Not found" in read(client.get(url), 404).text


def test_the_number_of_queries_does_not_grow_with_the_data(client):
    urls = ["/", "/?q=text", *TABS, "/sessions/s/conversation?q=text", "/sessions/s/inject"]
    urls += ["/release", "/api/sessions", "/api/rich-indexing/state?sessionId=s"]

    def queries_for(url):
        with CaptureQueriesContext(connection) as queries:
            assert client.get(url).status_code == 200
        return len(queries)

    def queries_with(size):
        with transaction.atomic():
            for public_id in ["s", *map(str, range(size))]:
                fill(public_id, size)
            counts = {url: queries_for(url) for url in urls}
            transaction.set_rollback(True)
        return counts

    few = queries_with(1)
    assert queries_with(12) == few and max(few.values()) <= 30


def test_an_unchanged_stylesheet_is_not_sent_twice(client):
    first = client.get("/static/ctxweb.css")
    again = client.get("/static/ctxweb.css", headers={"if-none-match": first["ETag"]})

    assert first["Content-Type"].startswith("text/css")
    assert again.status_code == 304
