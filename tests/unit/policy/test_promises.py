"""Over random mixes of growth, retries, rewinds, passing text and interleaving."""

import random
from dataclasses import replace

import pytest

from ctxweb.core.config import Reminder
from ctxweb.core.edits import in_force
from tests.unit.policy.play import NUMBERS, Play, said, typed, work

WINDOW = 12_000
MOVES = {"grow": 30, "turn": 5, "retry": 3, "old retry": 2, "rewind": 2, "retype": 2, "switch": 2}


def words():
    return typed(f"Message {next(NUMBERS)}.")


@pytest.mark.parametrize("seed", range(20))
def test_the_first_three_promises_and_the_sixth(seed):
    dice = random.Random(seed)
    play = Play(WINDOW, by_price=seed % 4 == 1, summaries=seed % 5 != 0)
    settings = play.conditions.settings.model_copy(update={"reminder": Reminder(every_steps=3)})
    play.conditions = replace(play.conditions, settings=settings)
    play.summary_steps, has_status = dice.randint(1, 8), seed % 3 == 0
    other, sent, before = [words()], [], None

    for move in ["retry", *dice.choices(list(MOVES), list(MOVES.values()), k=90)]:
        passing = [words()] if has_status else []
        if move == "grow":
            play.messages = [*play.messages, *work(dice.choice([60, 400, 400, 1_500]))]
        elif move == "turn":
            play.messages = [*play.messages, said(f"Done {next(NUMBERS)}."), words()]
        elif move == "rewind":
            steps = [at for at, each in enumerate(play.messages) if each.role == "assistant"]
            play.messages = [*play.messages[: dice.choice(steps or [None])], *work(60)]
        elif move == "retype":
            passing = [words()]
        elif move == "switch":
            play.messages, other = [*other, *work(60)], play.messages
        elif sent:
            messages, edits = sent[-1] if move == "retry" else dice.choice(sent)
            line, play.messages = play.messages, messages
            assert play.send() == edits  # 1: a retry gets the same prompt
            play.messages, before = line, None
            continue

        history = play.view([*play.messages, *passing]).history
        stored = in_force(history, play.edits, lambda edit: play.checkpoints[edit.checkpoint_id])
        fitted = play.state.meter.fits(
            play.view([*play.messages, *passing]).size(stored).total, WINDOW
        )
        logged, paid = len(play.log), play.paid
        was_paused = play.state.habits.unused >= 2 and play.state.habits.trial not in history
        edits = play.send(*passing)
        sent.append(([*play.messages, *passing], edits))
        happened = play.actions[logged:]

        if before and move in ("grow", "turn") and not any("apply" in each for each in happened):
            # 2: without a compaction, what was sent before stays as it was
            assert edits.checkpoint == before.checkpoint
            assert has_status or edits.reminders[: len(before.reminders)] == before.reminders
        assert play.size <= WINDOW  # 3: never stuck...
        assert not (fitted and "wait" in happened)  # ...and no wait while the request fits
        assert not (was_paused and play.paid > paid)  # 6: no third unused summary
        before = edits if move != "retype" else None

    play.finish_summaries()
    play.messages = [*play.messages, *work(60)]
    play.send()
    history = play.view(play.messages).history
    usable = [job for job in play.state.jobs if job.route and job.checkpoint.cut in history]
    assert usable == []  # 6: a summary that the history can use has been used
