import json
import re

import pytest

from ctxweb.core import counts, reminder
from tests.support.climbing import cache_breaks, climb, climb_to_checkpoint
from tests.support.provider import completion

LINE = r"Context window: \d[\d.kM]* / \d[\d.kM]* tokens used \(\d+%\)"


def lines_in(call):
    return re.findall(LINE, call.text)


def steps_with_a_new_line(calls):
    counts = [0, *(len(lines_in(call)) for call in calls)]
    return [step for step in range(1, len(counts)) if counts[step] > counts[step - 1]]


def without_lines(call):
    in_a_string, as_a_block = rf"\\n\\n{LINE}", rf', {{(?:"type": "\w*text", )?"text": "{LINE}"}}'
    return json.loads(re.sub(f"{in_a_string}|{as_a_block}", "", call.text))


@pytest.mark.parametrize(
    ("count", "shown"),
    [
        *[(0, "0"), (999, "999"), (1_000, "1k"), (1_500, "2k"), (2_500, "3k"), (24_636, "25k")],
        *[(999_499, "999k"), (999_999, "1M"), (1_050_000, "1.1M"), (1_500_000, "1.5M")],
    ],
)
def test_counts_are_short_and_halves_round_up(count, shown):
    assert counts.short(count) == shown


def test_the_line_gives_no_advice_and_may_pass_a_hundred_percent():
    assert reminder.line(392_000, 1_000_000) == "Context window: 392k / 1M tokens used (39%)"
    assert reminder.line(205_000, 200_000) == "Context window: 205k / 200k tokens used (103%)"


def test_a_turn_of_42_steps_gets_three_lines_and_nothing_else(server, provider, protocol):
    provider.window = 1_000_000
    server.configure("rich_indexing", byPrice=False)
    agent = server.agent(protocol)
    agent.reply("Go on.")
    sent = [json.loads(agent.step().request.content) for _ in range(42)]

    first, *turn = provider.steps
    assert lines_in(first) == []
    assert steps_with_a_new_line(turn) == [1, 21, 41]
    assert list(map(without_lines, turn)) == sent
    assert (cache_breaks(provider.steps), provider.refusals, provider.summaries) == ([], [], [])
    assert server.state()["reminder"] == lines_in(turn[-1])[-1]


def test_a_new_sessions_first_step_gets_none_and_a_retry_adds_none(server, provider):
    server.configure("context_window_reminder", everySteps=2)
    agent = server.agent()
    for _ in range(5):
        agent.send()
        agent.step()

    assert steps_with_a_new_line(provider.steps[::2]) == [3, 5]
    assert [call.raw for call in provider.steps[::2]] == [c.raw for c in provider.steps[1::2]]


def test_the_figure_is_the_providers_and_is_not_said_twice(server, provider):
    provider.window = 1_000_000
    provider.on_step = lambda call: completion(call, prompt=1_900)
    server.configure("context_window_reminder", everySteps=1)
    agent = server.agent()
    for _ in range(5):
        agent.step("Fine.")

    assert lines_in(provider.calls[-1]) == ["Context window: 2k / 1M tokens used (0%)"]


@pytest.mark.parametrize("lacking", ["the setting", "a window", "usage"])
def test_there_is_no_line_without(server, provider, lacking):
    server.configure("context_window_reminder", everySteps=1, enabled=lacking != "the setting")
    provider.lists_window = lacking != "a window"
    provider.on_step = lambda call: completion(call, prompt=0) if lacking == "usage" else None
    climb(server, server.agent(), 4)

    assert lines_in(provider.calls[-1]) == []


@pytest.mark.parametrize("included", [True, False])
def test_subagents_get_lines_unless_they_are_left_out(server, provider, included):
    server.configure("context_window_reminder", everySteps=1, includeSubagents=included)
    thread = {"x-claude-code-session-id": "main", "x-claude-code-agent-id": "helper"}
    agent = server.agent("messages", session=None, headers=thread)
    for _ in range(3):
        agent.step()

    assert bool(lines_in(provider.steps[-1])) == included


def test_lines_stay_when_switched_off_until_a_checkpoint_makes_them_untrue(server, provider):
    server.configure("context_window_reminder", everySteps=1)
    agent = server.agent()
    climb(server, agent, 9)
    said = lines_in(provider.steps[-1])
    server.configure("context_window_reminder", enabled=False)

    assert lines_in(climb_to_checkpoint(server, agent, provider)) == []
    assert lines_in(provider.steps[-2]) == said != []
