"""Undo, Redo and notes act on what they name, once. The model's next prompt shows it."""

import pytest
from django.core.management import call_command

from ctxweb.store import retention
from ctxweb.store.models import Compaction, Session
from tests.support.agent import HTTP
from tests.support.climbing import cache_breaks, climb
from tests.support.provider import completion, failure

NOTE = "    indented: never touch <prod>\nsecond line"


class Steered:
    """A session whose summaries say what the test tells them to."""

    def __init__(self, server, provider, agent=None, name="s1"):
        self.server, self.provider, self.name = server, provider, name
        self.agent = agent or server.agent()

    def post(self, path, **form):
        response = HTTP.post(f"{self.server.url}/sessions/{self.name}/{path}", data=form)
        self.server.drain(self.name)
        return response

    def say(self, words):
        summary = f"## Current Work\n{words}\n## Next Step\nGo on."
        self.provider.on_summary = lambda call: completion(call, summary)

    def newest(self):
        return Compaction.objects.latest("pk").pk

    def compact(self, words):
        """Leaves the checkpoint ready, and returns its id."""
        climb(self.server, self.agent, 6, self.name)
        self.say(words)
        assert self.post("compact").status_code == 204
        return self.newest()

    def redo(self, checkpoint, words):
        self.say(words)
        assert self.post(f"checkpoints/{checkpoint}/redo", law="maximum").status_code == 204
        return self.newest()

    def undo(self, checkpoint):
        return self.post("undo", checkpoint=checkpoint)

    def step(self):
        climb(self.server, self.agent, 1, self.name)
        return self.provider.steps[-1]


@pytest.fixture
def steered(server, provider):
    provider.window = 200_000
    return Steered(server, provider)


def test_an_undo_that_is_sent_twice_happens_once(steered):
    steered.compact("First.")
    second = steered.compact("Second.")
    steered.step()
    assert [steered.undo(second).status_code for _ in range(2)] == [204, 204]
    assert "First." in steered.step().checkpoint
    assert steered.undo(second).status_code == 204
    assert "First." in steered.step().checkpoint


def test_a_ready_checkpoint_that_is_undone_twice_takes_no_other_along(steered):
    steered.compact("First.")
    ready = steered.compact("Second.")
    assert [steered.undo(ready).status_code for _ in range(2)] == [204, 204]
    assert "First." in steered.step().checkpoint


def test_undo_leaves_a_checkpoint_that_came_after_the_question(steered):
    first = steered.compact("First.")
    steered.compact("Second.")
    refused = steered.undo(first)
    assert (refused.status_code, "newer checkpoint" in refused.text) == (409, True)
    assert "Second." in steered.step().checkpoint


def test_undo_goes_back_through_each_redo(steered):
    steered.compact("First.")
    latest = steered.compact("Second.")
    for words in ("Again.", "Once more."):
        steered.step()
        latest = steered.redo(latest, words)
    assert "Once more." in steered.step().checkpoint

    for words in ("Again.", "Second.", "First."):
        steered.undo(steered.newest())
        assert words in steered.step().checkpoint


@pytest.mark.parametrize("ends", ["fails", "is undone"])
def test_a_ready_checkpoint_outlives_a_redo_that_comes_to_nothing(steered, provider, ends):
    ready = steered.compact("First.")
    if ends == "fails":
        provider.on_summary = lambda call: failure(400, "No.")
        steered.post(f"checkpoints/{ready}/redo", law="maximum")
    else:
        steered.undo(steered.redo(ready, "Again."))
    assert f"checkpoints/{ready}/redo" in steered.server.get("/sessions/s1/checkpoints").text
    assert "First." in steered.step().checkpoint


def test_the_redo_of_a_ready_checkpoint_is_what_the_model_gets(steered):
    steered.redo(steered.compact("First."), "Again.")
    assert ["Again." in steered.step().checkpoint for _ in range(2)] == [True, True]


def test_after_a_rewind_the_checkpoint_in_force_is_the_one_offered(steered):
    first = steered.compact("First.")
    steered.step()
    earlier = steered.agent.fork()
    second = steered.compact("Second.")
    steered.step()
    steered.agent = earlier
    earlier.history[-1]["result"] = "Another way."
    earlier.add_step()
    assert "First." in steered.step().checkpoint

    assert f"checkpoints/{first}/redo" in steered.server.get("/sessions/s1/checkpoints").text
    assert 'id="undo"' not in steered.server.get(f"/sessions/s1/checkpoints/{second}").text
    assert steered.undo(first).status_code == 204
    assert steered.step().checkpoint is None


def test_a_note_is_in_a_checkpoint_that_was_ready_with_its_indent(steered):
    steered.compact("First.")
    steered.post("notes", text=f"\r\n{NOTE}\n\n".replace("\nsecond", "\r\nsecond"))
    assert f"\n{NOTE}\n" in steered.step().checkpoint


def test_a_note_reaches_the_model_at_once_without_breaking_the_cache(steered, provider):
    steered.compact("First.")
    calls = [steered.step()]
    steered.post("notes", text=NOTE)
    calls += [steered.step(), steered.step()]
    assert [call.text.count("never touch <prod>") for call in calls] == [0, 1, 1]
    assert cache_breaks(calls) == []
    assert "prod" not in Session.objects.get().reminder

    second = steered.compact("Second.")
    assert NOTE in steered.step().checkpoint
    steered.undo(second)
    undone = steered.step().checkpoint
    assert "First." in undone
    assert NOTE in undone


def test_a_note_outlasts_an_undo_back_to_no_checkpoint(steered):
    first = steered.compact("First.")
    steered.post("notes", text=NOTE)
    steered.step()
    steered.undo(first)
    undone = steered.step()
    assert not undone.checkpoint and "never touch <prod>" in undone.text


def test_a_note_is_sent_although_its_words_occur_in_the_checkpoint(steered):
    steered.compact("The user once said: use tabs.")
    steered.step()
    steered.post("notes", text="use tabs")
    assert "holds from here on:\\nuse tabs" in steered.step().text


def test_a_note_that_is_unpinned_is_taken_back(steered):
    steered.step()
    for text in ("Use tabs.", "Use pence."):
        steered.post("notes", text=text)
    steered.compact("First.")
    tabs, pence = Session.objects.get().notes.order_by("pk")
    steered.post(f"notes/{tabs.pk}/unpin")
    assert "Use tabs." not in steered.step().text

    steered.post(f"notes/{pence.pk}/unpin")
    assert "no longer holds:\\nUse pence." in steered.step().text


def test_a_fork_keeps_the_notes_and_its_recall_when_its_parent_is_deleted(
    steered, server, provider, capfd
):
    steered.step()
    steered.post("notes", text=NOTE)
    steered.compact("First.")
    steered.step()
    fork = Steered(server, provider, steered.agent.fork(base_url=f"{server.url}/p/test/s/f"), "f")
    assert "--session s1" in fork.step().checkpoint
    retention.delete(Session.objects.get(public_id="s1"))

    call_command("recall", "--session", "s1", "parse_field_1_3")
    assert "def parse_field_1_3(row)" in capfd.readouterr().out
    assert HTTP.get(f"{server.url}/sessions/s1").status_code == 404
    fork.compact("Of the fork.")
    assert NOTE in fork.step().checkpoint
