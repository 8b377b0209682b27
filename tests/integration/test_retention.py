import json
import os
import subprocess
import time
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.utils import timezone

from ctxweb.store import gates, handoff, retention
from ctxweb.store.export import document
from ctxweb.store.models import Catalog, Compaction, Content, Session
from ctxweb.store.packing import pack
from ctxweb.store.search import matching
from tests.support.originals import add, long_result, session_with
from tests.support.secrets import ten_kinds


def checkpoint(session, text, state="applied"):
    return session.compactions.create(
        state=state,
        trigger="tier",
        law="gentle",
        retain_ratio=0.1,
        room=1,
        tier_pointer=0,
        text=text,
    )


def pin(session, compaction):
    session.edits.create(kind="checkpoint", depth=1, digest="d", compaction=compaction)


def exported(session):
    return json.loads("".join(document(session)))


def remaining():
    return set(Session.objects.values_list("public_id", flat=True))


def test_an_export_is_one_document_with_everything(db):
    texts = [f'"quoted" 文本\n{number}' for number in range(250)]
    session = session_with("s", *texts, title="A title")
    session_with("sub", "delegated", parent=session, subagent=True)
    session_with("other", "foreign")
    checkpoint(session, "the summary")
    checkpoint(session, "", state="failed")
    session.notes.create(text="keep this")

    document = exported(session)

    assert (document["session"]["id"], document["session"]["title"]) == ("s", "A title")
    assert [row["text"] for row in document["originals"]] == texts
    assert [row["text"] for row in document["checkpoints"]] == ["the summary"]
    assert [row["text"] for row in document["notes"]] == ["keep this"]
    assert [sub["originals"][0]["text"] for sub in document["subagents"]] == ["delegated"]


def test_an_export_masks_in_every_member_what_one_of_them_has_set(db):
    value, text = ten_kinds()["password"]
    session = session_with("s", f"I used {value}.", title=f"Try {value}")
    session_with("sub", text, parent=session, subagent=True)
    checkpoint(session, value)
    session.notes.create(text=value)

    assert value not in "".join(document(session)) and exported(session)["maskedSecrets"] == 1
    assert "".join(document(session, whole=True)).count(value) == 5


def test_the_tools_that_a_deleted_session_used_still_count_as_used(db):
    for name in ("a", "b", "c"):
        session_with(name, "text", workspace="/shop").uses.create(key="tool:draw", count=2)
    for session in Session.objects.exclude(public_id="c"):
        retention.delete(session)
    assert (gates.uses_in("/shop"), gates.uses_in("/other")) == ({"tool:draw": 6}, {})


def test_deleting_takes_subagents_and_spares_what_is_shared(db):
    own, shared = (Catalog.objects.create(digest=name, rows=[]) for name in ("own", "shared"))
    session = session_with("s", "private text", "shared text", catalog=own)
    child = session_with("child", "child text", parent=session, subagent=True, catalog=shared)
    session_with("grandchild", "deep text", parent=child, subagent=True)
    other = session_with("other", "shared text", catalog=shared)

    retention.delete(session)

    assert remaining() == {"other"}
    assert [content.text for content in Content.objects.all()] == ["shared text"]
    assert list(Catalog.objects.all()) == [shared]
    assert matching(other, "shared").count() == 1


def test_a_checkpoint_lives_as_long_as_a_fork_uses_it(db):
    session, first, second = (session_with(name) for name in ("s", "first", "second"))
    shared = checkpoint(session, "before the fork")
    pin(session, checkpoint(session, "after the fork"))
    for holder in (session, first, second):
        pin(holder, shared)

    retention.delete(session)
    assert [row.text for row in Compaction.objects.all()] == ["before the fork"]
    retention.delete(second)
    assert [row["text"] for row in exported(first)["checkpoints"]] == ["before the fork"]
    retention.delete(first)
    assert not Compaction.objects.exists()


def test_deleted_text_leaves_the_data_folder(transactional_db):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL keeps its own files")
    kept = session_with("kept", *(f"kept line {number}" for number in range(100)))
    session = session_with("s", title="secret-title")
    result = long_result()
    add(session, result)
    checkpoint(session, "secret-summary")

    def on_disk():
        # By another process: closing one of the files here would drop this one's locks on it.
        return subprocess.check_output(["cat", *settings.CTXWEB_HOME.glob("*.sqlite3*")])

    packed = pack(result)[100:120]
    assert packed in on_disk() and b"secret-summary" in on_disk()
    retention.delete(session)
    assert (settings.CTXWEB_HOME / "ctxweb.sqlite3-wal").stat().st_size == 0
    assert packed not in on_disk() and b"secret-" not in on_disk()
    assert matching(kept, "kept line").count() == 100


def test_a_deletion_that_was_cut_short_is_finished_within_a_day(transactional_db):
    retention.remove([session_with("s", "left behind").pk])
    os.utime(retention.purge_due(), (0, time.time() - 24 * 3600))
    retention.upkeep(None)
    assert not Content.objects.exists() and not retention.purge_due().exists()


def test_a_deletion_costs_no_more_among_many_sessions_than_among_few(transactional_db):
    if connection.vendor != "sqlite":
        pytest.skip("it counts SQLite's instructions")

    def work(name, others):
        for number in range(others):
            session_with(f"{name}-{number}", *(f"{name} {number} {at}" for at in range(5)))
        session, ticks = session_with(name, f"a short text of {name}"), []
        connection.connection.set_progress_handler(lambda: ticks.append(1), 1)
        retention.delete(session)
        connection.connection.set_progress_handler(None, 0)
        return len(ticks)

    assert 1.2 * work("few", 2) > work("many", 100)


def test_a_hand_off_file_goes_with_its_session(db):
    session, other = session_with("s", title="Same"), session_with("other", title="Same")
    folder = settings.CTXWEB_HOME / "hand-off"
    folder.mkdir(exist_ok=True)
    gone, kept = (
        folder / handoff.filename(each, checkpoint(each, "text").pk) for each in (session, other)
    )
    gone.touch()
    kept.touch()
    retention.delete(session)
    assert kept.exists() and not gone.exists()
    kept.unlink()


def test_a_session_expires_only_with_all_its_subagents(db):
    long_ago = timezone.now() - timedelta(days=31)
    idle = session_with("idle", "old text", active_at=long_ago)
    session_with("idle child", parent=idle, subagent=True, active_at=long_ago)
    waiting = session_with("waiting", active_at=long_ago)
    session_with("busy child", parent=waiting, subagent=True)
    busy = session_with("busy")
    session_with("finished child", parent=busy, subagent=True, active_at=long_ago)

    assert retention.expire(60) == 0
    assert retention.expire(30) == 2

    assert remaining() == {"waiting", "busy child", "busy", "finished child"}
    assert not Content.objects.exists()
