"""The three tabs of a session."""

import json
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from ctxweb.core.window import Source
from ctxweb.store import gates, windows
from ctxweb.store.models import Compaction, Session
from tests.support import seed
from tests.support.reading import read

pytestmark = pytest.mark.django_db

SMALL = {"provider": "example", "model": "small"}
LONG_RESULT = "\n".join(f"line {number} of src/构建/out.log" for number in range(1, 2001))


@pytest.fixture
def session(db):
    seed.configure(models=[SMALL | {"reasoningEffort": "low"}])
    return seed.session("s", tokens=118_400, tier_pointer=1, step_count=3)


@pytest.fixture
def parts(session):
    seed.checkpoint(session, folded=4, pruned=6, prune_limit=8192)
    said = [("standing", "Be brief."), ("typed", "Build it."), ("call", "make")]
    said += [("result", LONG_RESULT), ("call", "make again"), ("result", "x" * 9000)]
    said += [("call", "make once more"), ("result", "y" * 9000)]
    return seed.conversation(session, said)


def test_pressure_stands_against_the_ladder(client, session):
    page = read(client.get("/sessions/s"))

    assert page.texts("reading") == ["59% 118,400 of 200,000 tokens 22k to go until consolidating."]
    assert page.named("fill")[0]["width"] == "59.2%"
    assert "2 standard pointer 50% · 100k, keeps 20k 3 consolidating next" in page.text


def test_both_numbers_show_where_the_output_cap_counts(client, session):
    windows.learn("example", Source.OVERFLOW, {"large": 200_000}, counts_output=True)
    session.output_cap = 40_000
    session.save()
    [reading] = read(client.get("/sessions/s")).texts("reading")

    assert reading.startswith("74% 118,400 of 160,000 tokens")
    assert "The window is 200,000, less 40,000 set aside for output." in reading


def test_switched_off_the_ladder_is_the_stock_policy(client, session):
    seed.configure(enabled=False, models=[SMALL])
    page = read(client.get("/sessions/s"))

    assert page.texts("stair-key") == ["1 standard next 80% · 160k, keeps 32k"]
    assert page.texts("route") == ["example/large"]


def test_an_unknown_window_is_asked_for_and_the_chart_still_drawn(client, session):
    seed.steps(seed.session("unknown", model="mystery"), [(10, 10), (20, 20)])
    page = read(client.get("/sessions/unknown"))

    assert page.links["Set the window"] == "/settings#providers"
    assert (len(page.named("staircase")), len(page.tags("polyline"))) == (0, 2)


def test_the_chart_keeps_each_peak_and_links_each_checkpoint(client, session):
    sizes = [(190_000 if at == 1234 else 20_000, 100 * at) for at in range(3000)]
    seed.steps(session, sizes)
    made = seed.checkpoint(session, step_number=1236)
    page = read(client.get("/sessions/s"))

    points = [point.split(",") for point in page.tags("polyline")[1]["points"].split()]
    assert len(points) < 600
    assert len({y for _, y in points}) == 2
    link = page.links["Checkpoint at step 1236, gentle: 61k → 27k"]
    assert link == f"/sessions/s/checkpoints/{made.pk}"
    assert page.texts("legend") == ["Sent 20k Without ctxweb 300k Checkpoint"]


def test_the_makeup_the_reminder_and_notices_show(client, session):
    session.makeup = {"system": 5_000, "results": 15_000}
    session.reminder = "Context window: 20k / 200k tokens used (10%)"
    session.save()
    session.notices.create(text="A body was forwarded unread.")
    text = read(client.get("/sessions/s")).text

    assert (
        "System prompt 5k 25% Tools 0 0% Skills 0 0% Checkpoint 0 0% Tool results 15k 75%" in text
    )
    assert session.reminder in text
    assert "A body was forwarded unread." in text


def test_each_route_shows_its_health_from_any_session(client, session):
    attempts = seed.checkpoint(seed.session()).attempts
    attempts.create(**SMALL, error="429: slow down")
    assert "example/small failing" in read(client.get("/sessions/s")).text

    attempts.create(**SMALL, seconds=4)
    [routes] = read(client.get("/sessions/s")).texts("routes")
    assert (
        "example/small working Primary · effort low · 1 of 2 failed · last try took 4 s" in routes
    )
    assert "429: slow down example/large not tried" in routes


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"state": "queued", "needs_key": True}, "starts with the agent's next request"),
        ({"state": "running"}, "Compacting at the gentle law"),
        ({"state": "ready"}, "applies from the agent's next step"),
        ({"state": "failed", "error": "every route failed"}, "every route failed"),
    ],
)
def test_the_latest_job_is_told(client, session, fields, said):
    seed.checkpoint(session, **fields)

    assert said in read(client.get("/sessions/s")).texts("job")[0]


def test_a_checkpoint_is_rendered_with_its_routes_and_only_the_latest_can_be_redone(
    client, session
):
    first = seed.checkpoint(session, "## Files\n- **edited** `a.py`")
    first.attempts.create(**SMALL, error="timed out")
    seed.checkpoint(session, "Later.", law="standard")
    page = read(client.get(f"/sessions/s/checkpoints/{first.pk}"))

    assert [page.tags(tag)[-1]["words"] for tag in ("h3", "code")] == [["Files"], ["a.py"]]
    assert "timed out" in page.texts("attempts")[0]
    assert not page.named("redo")
    latest = read(client.get("/sessions/s/checkpoints"))
    assert (latest.texts("prose"), len(latest.named("redo"))) == (["Later."], 1)


def test_markdown_leaves_paths_and_code_as_written(client, session):
    words = r"src/__init__.py, src/*.py, docs/*.md, C:\_build\*, a &amp; b"
    seed.checkpoint(session, words)

    page = read(client.get("/sessions/s/checkpoints"))
    assert page.texts("prose")[0].replace(" ", "") == words.replace(" ", "")


def test_a_fork_has_the_checkpoints_that_it_shares_and_no_others(client, session):
    shared, later = seed.checkpoint(session, "Shared."), seed.checkpoint(session, "Later.")
    fork = seed.session("fork", parent=session)
    fork.edits.create(kind="checkpoint", depth=1, digest="d", compaction=shared)

    assert read(client.get("/sessions/fork/checkpoints")).texts("prose") == ["Shared."]
    assert client.get(f"/sessions/fork/checkpoints/{later.pk}").status_code == 404


def test_a_fork_redoes_a_shared_checkpoint_for_itself(client, session):
    shared = seed.checkpoint(session)
    fork = seed.session("fork", parent=session, checkpoint=shared)

    client.post(f"/sessions/fork/checkpoints/{shared.pk}/redo", {"law": "maximum"})
    assert (fork.compactions.get().replaces, session.compactions.get()) == (shared, shared)


def test_the_users_words_and_the_index_are_folded_below_the_summary(client, session):
    words = "Mind this:\n## Keyword Index\nis a heading of mine"
    seed.checkpoint(session, f"Summary.\n\n## User Messages\n{words}\n\n## Keyword Index\na.py")

    assert read(client.get("/sessions/s/checkpoints")).texts("prose") == [
        "Summary.",
        "Mind this: Keyword Index is a heading of mine",
        "a.py",
    ]


def test_a_session_downloads_as_a_hand_off_file(client, session):
    seed.conversation(session, [("typed", "Porting the parser.")])
    checkpoint = seed.checkpoint(session)
    response = client.get(read(client.get("/sessions/s/checkpoints")).links["Download hand-off"])

    assert response["Content-Disposition"].startswith("attachment; filename")
    assert "Porting the parser." in response.text
    assert client.get(f"/sessions/s/checkpoints/{checkpoint.pk}/handoff").text == response.text


def test_notes_are_pinned_as_typed_and_unpinned(client, session):
    assert client.post("/sessions/s/notes", {"text": " one\r\n  two\r\n"}).status_code == 204
    note = session.notes.get()
    assert note.text == " one\n  two"

    assert client.post(f"/sessions/s/notes/{note.pk}/unpin").status_code == 204
    assert not session.notes.exists()


@pytest.mark.parametrize(
    ("text", "cause"), [(" ", "required"), ("a\0b", "Null"), ("x" * 4001, "at most 4000")]
)
def test_a_bad_note_is_refused_with_the_cause(client, session, text, cause):
    assert cause in read(client.post("/sessions/s/notes", {"text": text}), 422).text
    assert not session.notes.exists()


def test_a_redo_with_a_bad_law_keeps_what_was_typed(client, session):
    url = f"/sessions/s/checkpoints/{seed.checkpoint(session).pk}/redo"
    page = read(client.post(url, {"law": "harsh", "guidance": "the ports"}), 422)

    assert "harsh is not one of the available choices" in page.texts("error")[0]
    assert page.texts("guidance") == ["the ports"]


def test_each_part_is_marked_with_its_fate(client, session, parts):
    seed.conversation(session, [("said", "A dead end.")], line="rewound")
    page = read(client.get("/sessions/s/conversation"))

    fates = [text.split()[-1] for text in page.texts("fate")]
    assert fates == ["sent", *["folded"] * 3, "sent", "pruned", "sent", "sent", "rewound"]
    pruned = read(client.get("/sessions/s/conversation" + page.links["pruned 1"]))
    assert pruned.texts("speaker") == ["6 Result"]


@pytest.mark.django_db(transaction=True)
def test_each_fate_is_what_the_provider_gets(server, provider):
    provider.window, agent = 100_000, server.agent()
    texts = [f"start{at} " + "word " * 1_200 + f"middle{at} " + "word " * 600 for at in range(22)]
    for at, text in enumerate(texts):
        call = ("read", {"path": f"file{at}.py"}) if at % 2 else ("bash", {"command": "make"})
        agent.step(text, *call)
        server.drain()
    agent.step()

    page = read(server.get("/sessions/s1/conversation", only="result"))
    shown = [text.split()[-1] for text in page.texts("fate")][: len(texts)]
    results = " ".join(
        str(each["content"])
        for each in provider.steps[-1].body["messages"]
        if each["role"] == "tool"
    )
    got = [
        "sent" if f"middle{at} " in results else "pruned" if f"start{at} " in results else "folded"
        for at in range(len(texts))
    ]
    assert shown == got and {"folded", "pruned"} < set(got)
    assert Compaction.objects.exclude(spared=[]).exists()


def test_an_instruction_that_the_gate_shortens_is_not_called_sent(client, session):
    listing = "The following skills are available for use with the Skill tool:\n\n- {}: Does it.\n"
    seed.conversation(session, [("standing", listing.format(name)) for name in ("slides", "maps")])
    Session.objects.update(selections={"skill:slides": False})

    page = read(client.get("/sessions/s/conversation"))
    assert [text.split()[-1] for text in page.texts("fate")] == ["trimmed", "sent"]


def test_a_checkpoints_range_leads_to_its_own_messages(client, session, parts):
    older = seed.checkpoint(session, folded=2)
    seed.checkpoint(session, folded=7)
    link = read(client.get(f"/sessions/s/checkpoints/{older.pk}")).links["Up to message 2"]

    page = read(client.get(link))
    assert page.texts("speaker") == ["1 Instruction", "2 You"] and "checkpoint 2" in page.text


def test_a_ready_checkpoint_is_shown_while_it_is_redone_and_then_leads_on(client, session):
    old = seed.checkpoint(session, "Old.", state="ready")
    url = f"/sessions/s/checkpoints/{old.pk}"
    client.post(f"{url}/redo", {"law": "maximum"})
    assert read(client.get(url, {"reading": old.pk})).texts("prose") == ["Old."]

    session.compactions.filter(trigger="redo").delete()
    seed.checkpoint(session, "New.", state="ready", trigger="redo", replaces=old)
    for query in ({}, {"reading": old.pk}):
        assert read(client.get(url, query)).texts("prose") == ["New."]


def test_a_failed_redo_is_told_until_the_agent_goes_on_or_some_minutes_pass(client, session):
    def is_told(**headers):
        page = read(client.get("/sessions/s/checkpoints", headers=headers))
        assert "Checkpoint ready." in page.text
        return "The redo failed" in page.text

    open_page = {"x-opened": str(session.active_at.timestamp())}
    seed.checkpoint(session, state="ready")
    failed = seed.checkpoint(session, state="failed", trigger="redo", error="it timed out")
    assert is_told()

    Session.objects.update(active_at=timezone.now())
    assert not is_told() and is_told(**open_page)

    long_ago = timezone.now() - timedelta(hours=1)
    Session.objects.update(active_at=long_ago)
    Compaction.objects.filter(pk=failed.pk).update(finished_at=long_ago + timedelta(minutes=1))
    assert not is_told()


def save_default(client, language="en", **form):
    form = {name: json.dumps(dict.fromkeys(keys, False)) for name, keys in form.items()}
    form["base"] = "{}"
    return client.post("/sessions/s/inject/template", form, headers={"accept-language": language})


def test_save_as_default_keeps_the_names_that_the_list_cannot_show(client, session):
    Session.objects.update(catalog=seed.catalog())
    seen = ["tool:apply_patch", "tool:fetch"]
    gates.save_template("default", dict.fromkeys([*seen, "group:added meanwhile"], False), 0)

    save_default(client, selections=["skill:slides", "tool:long gone"], template_base=seen)

    saved = gates.template_of("default").selections
    assert set(saved) == {"skill:slides", "tool:apply_patch", "group:added meanwhile"}


def test_a_gates_conflict_names_kinds_and_groups_in_chinese(client, session):
    Session.objects.update(catalog=seed.catalog())
    gates.save_template("default", {"group:System prompt": False}, 0)
    text = read(save_default(client, "zh", selections=["tool:fetch"]), 409).text
    assert "工具：fetch" in text and set(re.findall("[A-Za-z]+", text)) == {"fetch", "Tone"}


def test_an_opened_result_shows_what_pruning_took(client, session, parts):
    url = f"/sessions/s/conversation/{parts[5].pk}/text"

    assert read(client.get(url, headers={"hx-request": "true"})).texts("gone") == ["x" * 3880]
    assert client.get(url).text == "x" * 9000


@pytest.mark.parametrize("query", ["LINE 1000 of", "1000 of src/构建/"])
def test_a_line_from_the_middle_of_a_folded_result_is_found(client, session, parts, query):
    page = read(client.get("/sessions/s/conversation", {"q": query}))

    assert [" ".join(mark["words"]).lower() for mark in page.tags("mark")] == [query.lower()]
    assert page.texts("fate")[0].endswith("folded")


def test_a_match_leads_to_its_place(client, session):
    seed.conversation(session, [("thinking", "")] * 5)
    parts = seed.conversation(session, [("said", f"word{at}.") for at in range(130)])
    link = read(client.get("/sessions/s/conversation", {"q": "word120."})).links["Show in place"]
    place = client.get(link)["Location"]

    assert place == f"/sessions/s/conversation?page=3#part-{parts[120].pk}"
    assert read(client.get(place)).texts("words")[0] == "word120."


def test_the_text_of_another_session_is_not_served(client, session, parts):
    seed.session("other")

    assert client.get(f"/sessions/other/conversation/{parts[1].pk}/text").status_code == 404
