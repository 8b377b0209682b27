"""A release's data folder and backup open whole, and its running sessions go on.

record.py says which sessions they hold, and __main__.py how to record another release.
"""

import json
import threading
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support import forked
from tests.support.lookalikes import SKILL_ABOUT
from tests.support.provider import Call
from tests.support.servers import Process
from tests.system.upgrade import restore
from tests.system.upgrade.folder import BACKUP, DATABASE, NEEDLE, NOTE, as_far_as, sent_upstream

# A release took more of these agents' text for typed, so their sessions need a fresh fold.
SORTED_OTHERWISE = {"0.1.0": ("QwenCode", "PosingQwenCode", "Cline", "Stranger"), "0.2.0": ()}
HIDDEN = ("# Manners", "The edit tool.", "The bash tool.", SKILL_ABOUT)  # in one story or another


@pytest.fixture
def recorded(files):
    return json.loads(files["recorded.json"])


@pytest.fixture
def summaries_released(provider):
    """As in the recording, no summary comes back while the requests are sent."""
    released = threading.Event()
    provider.window = 100_000
    provider.on_summary = lambda call: released.wait(120) and None
    yield released
    released.set()


@pytest.fixture
def upgrade(files, recorded, provider, summaries_released, tmp_path):
    """Serves the recorded database, with its provider moved to where that listens today."""

    def serve(source=DATABASE, just_stopped=False):
        database = tmp_path / "data" / DATABASE
        database.parent.mkdir()
        for name in (name for name in files if name.startswith(source)):
            database.with_name(name.replace(source, DATABASE)).write_bytes(files[name])
        restore.move_provider(database, recorded["provider"], provider.url)
        if just_stopped:
            restore.move_dates(database, time.time() - recorded["at"])
        url = running.enter_context(restore.on_the_tests_engine(database, tmp_path))
        return running.enter_context(Process(tmp_path, CTXWEB_DATABASE_URL=url))

    with ExitStack() as running:
        yield serve
    log = (tmp_path / "serve.log").read_text()
    assert "Traceback" not in log and "could not" not in log


def checkpoint_in(body):
    return Call("POST", "", {}, body.encode()).checkpoint


@pytest.mark.parametrize("source", [DATABASE, BACKUP])
def test_all_that_the_release_showed_is_there(upgrade, recorded, provider, source):
    upgraded = upgrade(source)

    assert as_far_as(recorded["sessions"], upgraded.sessions()) == recorded["sessions"]
    for path, answer in recorded["answers"].items():
        shown = json.loads(upgraded.get(path).text.replace(provider.url, recorded["provider"]))
        assert as_far_as(answer, shown) == answer, path

    for session in ("long-chat", "model-free-messages", "queued", "undone", "run-Codex"):
        for tab in ("", "/checkpoints", "/conversation", "/inject"):
            upgraded.get(f"/sessions/{session}{tab}")
    assert "Mend «queued»." in upgraded.text()
    assert NOTE in upgraded.text("/sessions/long-responses/checkpoints")
    assert "Reading its modules." in upgraded.text("/sessions/fork-chat/checkpoints")
    assert "金额" in upgraded.text("/sessions/pruned-chat/conversation", q=NEEDLE)
    recall = upgraded.command("recall", "--session", "pruned-messages", NEEDLE)
    assert f"{NEEDLE} 金额" in forked.run(**recall).stdout


def test_each_session_goes_on_with_its_checkpoint_and_its_gate_and_its_job_is_done(
    release, upgrade, recorded, provider, summaries_released
):
    upgraded = upgrade(just_stopped=True)
    assert upgraded.state("queued")["engine"]["pending"]["state"] == "queued"

    for story, request in recorded["next"].items():
        old, new = request["upstream"], sent_upstream(upgraded, provider, request)
        assert [text for text in HIDDEN if text in new and text not in old] == [], story
        if checkpoint_in(old) and not story.endswith(SORTED_OTHERWISE[release]):
            assert checkpoint_in(new) == checkpoint_in(old), story

    steps = {session["id"]: session["steps"] + 1 for session in recorded["sessions"]}
    stepped = {each["id"]: each["steps"] for each in upgraded.sessions()}
    anew = {name for name in steps if stepped[name] != steps[name]}
    assert len(anew) <= len(SORTED_OTHERWISE[release])
    assert not any(name.startswith("run-") for name in anew)  # only those without an id
    assert stepped["new"] == 1 and len(stepped) == len(steps) + len(anew) + 1
    summaries_released.set()
    upgraded.drain("queued")
    assert "Reading its modules." in sent_upstream(upgraded, provider, recorded["after the job"])


@pytest.mark.parametrize("release", ["0.1.0"])
def test_steps_without_a_time_count_under_their_sessions_last_day(upgrade):
    server = upgrade()
    sessions, usage = server.sessions(), server.get("/api/usage", tz="UTC").json()

    days = Counter()
    for session in sessions:
        days[session["activeAt"][:10]] += session["steps"]
    assert {row["key"]: row["undatedSteps"] for row in usage["rows"] if row["steps"]} == +days
    assert usage["total"]["partial"] and usage["total"]["promptTokens"]
    for name in ("promptTokens", "cacheReadTokens", "outputTokens", "savedTokens"):
        assert usage["total"][name] == sum(session["usage"][name] for session in sessions)
    assert "from an earlier release have no time" in server.text("/usage", range="all")
