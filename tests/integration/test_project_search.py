"""Searching all sessions of a project: as a model, by the commands, the API and the first page."""

import json
import random
import re
import shutil
import subprocess
from datetime import datetime, timedelta
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from ctxweb.core import prune
from ctxweb.core.errors import Refused
from ctxweb.recall import project, tools, which_session
from ctxweb.store import projects, retention, vocabulary
from ctxweb.store.models import Session, Vocabulary
from tests.support.originals import add, session_with
from tests.support.reading import read

pytestmark = pytest.mark.django_db
PASSWORD = "vK3q9Zr7Lm2x"


def session(name, *texts, workspace="/srv/shop", provider="openai", **fields):
    yesterday = timezone.now() - timedelta(hours=20)
    fields = {"active_at": yesterday, "agent": "codex", "title": f"Title of {name}"} | fields
    return session_with(name, *texts, workspace=str(workspace), provider=provider, **fields)


def model_asks(own, query, scope="project", within="", skip=0):
    return tools.search(tools.recall_of(own), query, scope, within, skip)


def found(query):
    return [hit.text for hit in project.hits(Session.objects.all(), query)]


def index():
    for session_id in vocabulary.due():
        vocabulary.write(session_id)


@pytest.fixture
def ctxweb(capfd, monkeypatch):
    monkeypatch.setattr("ctxweb.store.schema.prepare", lambda: None)

    def command(*arguments):
        call_command(*arguments, stdout=(said := StringIO()))
        return said.getvalue() + capfd.readouterr().out

    return command


def test_words_and_conclusions_come_before_output_the_newest_first_and_each_text_once():
    old, new = session("old"), session("new")
    add(old, "use sqlite for the queue", kind="typed")
    add(old, "queue.sqlite: 3 rows")
    add(new, "the queue has left sqlite", kind="said")
    for each in (old, new):
        add(each, "README: sqlite queue")
    add(new, "sqlite\nand, much later, a queue")
    add(new, "ctxweb recall 'sqlite queue'", kind="call")

    assert found("sqlite queue") == [
        "the queue has left sqlite",
        "use sqlite for the queue",
        "README: sqlite queue",
        "sqlite\nand, much later, a queue",
        "queue.sqlite: 3 rows",
    ]


def test_a_model_is_told_of_its_projects_hits_and_reads_them():
    session("yesterday", "the toll is salt")
    own = session("today")
    add(own, '{"query": "toll"}', kind="call", name="recall_search")

    assert "scope=project" in model_asks(own, "toll", "session")
    assert "scope=project" not in model_asks(own, "tax", "session")
    answer = model_asks(own, "toll")
    assert f"{timezone.now():%Y-%m-%d}" in answer and "Codex, session yesterday" in answer
    assert model_asks(own, re.search(r"handle (\w+)", answer)[1]).endswith("1: the toll is salt")


@pytest.mark.parametrize(
    ("here", "there"),
    [
        ({}, {"workspace": "/srv/shop2"}),
        ({}, {"workspace": "/srv/shop/vendor"}),
        ({}, {"workspace": "/srv"}),
        ({"workspace": "/srv/sh%"}, {}),
        ({"workspace": "default"}, {"workspace": "default"}),
        ({"workspace": Path.home()}, {"workspace": Path.home()}),
        ({}, {"provider": "ollama"}),
        ({}, {"provider": "one that is gone"}),
    ],
    ids=str,
)
def test_no_call_of_a_model_reaches_another_project_or_a_private_session(here, there):
    text = "the toll is gold"
    session("foreign", text, **there)
    own, handle = session("own", "some toll", **here), prune.handle_of(text)
    add(session("neighbour", **here), f"[ctxweb recall] Texts 1-1 that match.\n1: {text}")

    for arguments in [("gold",), ("gold", "session"), (handle,), ("gold", "project", handle)]:
        try:
            answer = model_asks(own, *arguments)
        except Refused as refusal:
            answer = str(refusal)
        assert "gold" not in answer and "has hits" not in answer


def test_a_private_providers_model_finds_its_own_sessions_and_no_other_can_name_them(monkeypatch):
    session("local", "the toll is gold", provider="ollama", workspace="/")
    session("cloud", workspace="/", active_at=timezone.now())
    monkeypatch.chdir("/")
    with pytest.raises(Refused, match="private"):
        which_session.of_connected("local", "")

    session("earlier", "the toll is gold", provider="ollama")
    assert "gold" in model_asks(session("later", provider="ollama"), "toll")


@pytest.mark.parametrize("indexed", [False, True])
def test_another_sessions_secret_is_masked_even_without_its_name(indexed):
    source = session("source", f"DB_PASSWORD={PASSWORD}", bare := f"psql said: {PASSWORD} refused")
    own = session("own")
    if indexed:
        index()

    assert "psql said: [secret] refused" in model_asks(own, "psql")
    assert "psql said: [secret] refused" in model_asks(own, prune.handle_of(bare))
    assert "Nothing matches" in model_asks(own, PASSWORD[:6])
    assert bare in model_asks(source, "psql", "session")


def test_the_vocabulary_never_changes_what_is_found():
    dice, alphabet = random.Random(1), 'abnu0 É_é库Ж"\\/\n.ß😀'
    sessions, queries = [session(f"s{number}") for number in range(6)], ["zebra"]
    for each in sessions * 2:
        text = "".join(dice.choices(alphabet, k=14))
        add(each, dice.choice([str, json.dumps])(text), kind=dice.choice(["said", "result"]))
        queries += [text[start : start + dice.randint(1, 5)] for start in (0, 4, 9)]
    plain = list(map(found, queries))

    index()

    assert list(map(found, queries)) == plain and sum(map(len, plain)) > len(queries)
    assert len(vocabulary.ruled_out([each.pk for each in sessions], True, "zebra")) == 6
    assert vocabulary.due() == []
    add(sessions[0], "a zebra, said since")
    assert found("zebra") == ["a zebra, said since"] and vocabulary.due() == [sessions[0].pk]


def test_a_deleted_session_leaves_nothing_to_find():
    gone = session("gone", "the toll is salt")
    index()
    retention.delete(gone)
    assert found("toll") == [] and not Vocabulary.objects.exists()


def test_the_commands_cover_a_repositorys_folders_and_worktrees(tmp_path, monkeypatch, ctxweb):
    shop, tree = tmp_path / "shop", tmp_path / "tree"
    git = ["git", "-c", "user.name=n", "-c", "user.email=n@example.com", "-C", shop]
    (shop / "vendor").mkdir(parents=True)
    for arguments in ["init", "commit --allow-empty -m n", "worktree add ../tree", "init vendor"]:
        subprocess.run([*git, *arguments.split()], check=True, capture_output=True, env={})
    folders = {"main": shop, "docs": shop / "docs", "tree": tree, "vendor": shop / "vendor"}
    for name, folder in folders.items():
        session(name, f"toll of {name}", workspace=folder, active_at=timezone.now(), cost=1.5)
    projects.remember(str(tree))
    monkeypatch.chdir(shop)

    def tolls(*options):
        return re.findall(r"toll of (\w+)", ctxweb("recall", *options, "toll"))

    assert tolls() == tolls("--workspace", "../tree/") == ["tree", "docs", "main"]
    assert tolls("--all") == ["vendor", "tree", "docs", "main"]
    shutil.rmtree(tree)
    assert re.match(r"tree +0 minutes +codex +0 +\$1.50 +Title", ctxweb("sessions").split("\n")[1])
    listed = json.loads(ctxweb("sessions", "--json"))
    assert [each["id"] for each in listed["sessions"]] == ["tree", "docs", "main"]

    monkeypatch.setenv("HOME", str(shop))
    with pytest.raises(CommandError, match="is no project"):
        tolls()


def test_in_the_shell_of_a_run_the_command_reads_what_the_model_may(monkeypatch, ctxweb):
    session("run-1")
    session("local", "toll of gold", provider="ollama")
    session("cloud", "toll of salt")
    monkeypatch.setenv("CTXWEB_RUN", "run-1")

    assert re.findall(r"toll of (\w+)", ctxweb("recall", "toll")) == ["salt"]
    with pytest.raises(CommandError, match="its own project"):
        ctxweb("recall", "--all", "toll")


def test_the_api_and_the_tools_page_through_every_hit(client):
    texts = [f"needle {number} " + "hay " * 100 for number in range(25)]
    own = session("s", *texts)
    session("other", "needle elsewhere", workspace="/srv/other")
    asked = {"q": "needle", "workspace": "/srv/shop"}

    first = client.get("/api/search", asked).json()
    second = client.get("/api/search", asked | {"offset": first["nextOffset"]}).json()

    handles = [hit["handle"] for hit in first["hits"] + second["hits"]]
    assert handles == [prune.handle_of(text) for text in reversed(texts)]
    assert second["nextOffset"] is None and second["hits"][-1]["text"].startswith("needle 0 hay")
    assert client.get("/api/search", {"q": "needle"}).json()["hits"][0]["sessionId"] == "other"
    assert client.get("/api/search", {"q": " "}).status_code == 422
    skip = int(re.search(r"skip=(\d+)", model_asks(own, "needle"))[1])
    assert re.findall(r"handle (\w{12})", model_asks(own, "needle", skip=skip)) == handles[skip:]


def test_a_hit_on_the_first_page_opens_its_message(client):
    said = add(session("s"), "<b>the toll</b> is salt", kind="said")

    page = client.get("/", {"q": "toll"})

    assert "&lt;b&gt;the <mark>toll</mark>" in page.text and "No session matches" not in page.text
    assert client.get(read(page).links["Title of s"]).url.endswith(f"#part-{said.pk}")
    assert "No session matches" in client.get("/", {"q": "tax"}).text


def test_a_hit_is_dated_by_its_message_and_not_by_its_session(server):
    server.agent(opening="the toll is salt").send()
    Session.objects.update(active_at=timezone.now() - timedelta(days=3))

    [hit] = server.get("/api/search", q="toll").json()["hits"]

    assert abs(datetime.fromisoformat(hit["at"]) - timezone.now()) < timedelta(minutes=5)
