"""Events in, actions out."""

from dataclasses import replace

import pytest

from ctxweb.core.config import Reminder
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.policy.events import Failed, Ordered
from tests.unit.policy.play import NUMBERS, Play, called, said, typed, work


def status():
    return typed(f"Status {next(NUMBERS)}: 3 files are open.")


def test_each_tier_fires_once_and_applies_two_steps_later():
    play = Play()
    play.steps(36)

    assert play.log == [
        *("12 start tier gentle", "14 ready", "14 apply tier"),
        *("26 start tier standard", "28 ready", "28 apply tier"),
    ]


def test_failed_summaries_cool_down_for_longer_each_time():
    play = Play(tiers=[{"ratio": 0.3, "retainRatio": 0.1, "law": "gentle"}])
    for _ in range(34):
        play.steps(1)
        for _, job, _ in play.writing:
            play.happens(Failed(job, "down"))
        play.writing.clear()

    assert [int(line.split()[0]) for line in play.log if "start" in line] == [12, 15, 21, 33]


def test_a_passing_last_message_costs_no_summary():
    plain, passing = Play(), Play()
    plain.steps(40)
    last = passing.steps(40, passing=status)

    assert passing.actions == plain.actions
    assert "### Message 1\nMend the invoice parser." in last.checkpoint.text


def test_a_passing_last_message_is_no_new_turn_for_the_reminder():
    play = Play(10**6)
    settings = play.conditions.settings.model_copy(update={"reminder": Reminder(every_steps=10)})
    play.conditions = replace(play.conditions, settings=settings)
    last = play.steps(32, 2_000, passing=status)

    assert [line for line in play.log if int(line.split()[0]) > 1] == [
        f"{step} pin reminder" for step in (10, 20, 30)
    ]
    assert len(last.reminders) == 3


@pytest.mark.parametrize("when", ["while it is written", "once it has applied"])
def test_retyping_the_last_message_keeps_the_summary(when):
    play = Play()
    play.steps(12)
    play.messages += [said("Done.")]
    play.send(typed("Now teh totals"))
    if when == "once it has applied":
        play.finish_summaries()
        assert play.send(typed("Now the totls")).checkpoint.summary
    play.finish_summaries()

    assert play.send(typed("Now the totals")).checkpoint.summary
    assert play.paid == 1


def test_a_summary_serves_a_rewind_that_keeps_its_cut_and_forgets_what_was_rewound():
    play = Play()
    play.steps(11)
    kept = play.messages
    play.messages = kept + called("TaskCreate", {"subject": "Burn the ledger"}, "Task #1 created")
    play.steps(2)
    play.finish_summaries()
    assert "Burn the ledger" in play.state.jobs[0].checkpoint.text
    play.messages = [*kept, said("Done."), typed("Another way, please.")]
    sent = play.send()

    assert sent.checkpoint.summary and "Burn the ledger" not in sent.checkpoint.text


def test_a_summary_waits_for_its_line_of_history_to_come_back():
    play = Play()
    play.steps(12)
    play.finish_summaries()
    first, play.messages = play.messages, [typed("Something else.")]
    play.steps(2)
    assert play.state.pointer == -1
    play.messages = first

    assert play.send().checkpoint.summary
    assert play.actions == ["start tier gentle", "ready", "spare", "apply tier"]


def test_after_two_unused_summaries_none_is_paid_for_until_the_history_grows():
    play = Play()
    for _ in range(20):  # each request is a new history
        play.messages = [status(), *(message for _ in range(14) for message in work())]
        play.send()
        play.finish_summaries()
    assert (play.paid, play.actions.count("tell")) == (2, 1)

    assert play.steps(8).checkpoint.summary
    assert (play.paid, play.state.habits.unused) == (3, 0)


def test_a_summary_that_came_too_late_for_an_overflow_is_still_used():
    play = Play()
    play.summary_steps = 99
    play.steps(13)
    play.conditions = replace(play.conditions, has_model=False)
    play.messages += [message for _ in range(30) for message in work()]
    model_free = play.steps(1).checkpoint
    play.finish_summaries()
    mended = play.steps(1).checkpoint

    assert not model_free.summary and mended.summary
    assert mended.cut == model_free.cut and "## Steps Since the Summary" in mended.text


@pytest.mark.parametrize("event", ["tier", "by hand"])
def test_nothing_is_paid_for_a_fold_that_would_gain_nothing(event):
    play = Play()
    play.messages = [typed("A long opening. " * (2_000 if event == "tier" else 1))]
    play.steps(4, size=90)
    if event == "by hand":
        play.happens(Ordered())

    assert "drop: There was too little to fold." in play.actions
    assert play.paid == 0


def test_a_tier_waits_while_a_checkpoint_would_take_up_what_it_frees():
    play = Play(fixed=2_800)  # so that the first tier finds about 4% of the window to fold
    play.steps(28, size=90)
    assert "drop: There was too little to fold." in play.actions and play.paid == 0

    play.steps(12, size=90)
    assert play.paid == 1


def test_the_next_message_gets_past_a_paste_that_was_refused():
    play = Play(summaries=False)
    play.steps(3)
    play.messages += [said("Done."), typed("a line of the log\n" * 20_000)]
    play.send()
    assert play.size > 20_000
    play.messages += [typed("Ignore it and run the tests")]

    assert "Ignore it and run the tests" in play.send().checkpoint.text
    assert play.size < 10_000


def test_without_summaries_the_tiers_fold_at_once_and_call_no_model():
    play = Play(summaries=False)
    play.messages += [*work(), said("The parser drops the last row."), typed("Mend that.")]
    play.messages += called("bash", {"command": "pytest -x"}, "collecting\n1 failed, 7 passed")
    text = play.fold()

    assert play.paid == 0 and play.actions[:3] == ["start tier gentle", "ready", "apply tier"]
    assert "> The parser drops the last row." in text
    assert "- bash: pytest -x → 1 failed, 7 passed" in text
    assert "## Next Step" not in text


def test_an_agent_that_rebuilds_its_prompt_is_never_folded():
    play = Play(given={"foldable": False})
    play.steps(30)

    assert play.log == []


def test_after_the_agents_own_compaction_the_request_and_recall_are_there_at_once():
    play = Play()
    play.steps(5)
    play.earlier = play.messages
    play.messages = [Message(Role.USER, (Part(Kind.SUMMARY, "Some work was done."),))]
    text = play.steps(2).checkpoint.text

    assert "Mend the invoice parser." in text and "ctxweb recall --session" in text
    assert play.actions == ["apply handover"]
    assert play.steps(14).checkpoint.summary_depth > 1
