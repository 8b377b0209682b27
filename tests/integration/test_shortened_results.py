"""Gemini CLI cuts its older results at each step, and the provider must not see that."""

import pytest

from tests.support.climbing import cache_breaks, climb_to_checkpoint

COLLAPSED = "\n... [Tool output collapsed from previous turn: {} bytes omitted] ..."


@pytest.fixture
def gemini(server):
    return server.agent("gemini", headers={"user-agent": "GeminiCLI/0.72.0"})


def shorten(agent, form=COLLAPSED):
    """All but the latest result, and also those that were cut before."""
    for turn in agent.history[:-1]:
        if "result" in turn:
            turn["result"] = turn["result"][:100] + form.format(len(agent.history))


@pytest.mark.parametrize("form", [COLLAPSED, "<tool_output_masked>{}</tool_output_masked>"])
def test_each_prompt_extends_the_one_before_up_to_a_fold(server, provider, gemini, form):
    plain = gemini.step
    gemini.step = lambda: (plain(), shorten(gemini, form))
    climb_to_checkpoint(server, gemini, provider)
    gemini.step()

    assert cache_breaks(provider.steps) == [len(provider.steps) - 2] and provider.refusals == []
    assert not any(form[:15].strip() in each.text for each in provider.steps)


def test_any_other_change_of_the_history_reaches_the_provider(provider, gemini):
    for _ in range(4):
        gemini.step()
    shorten(gemini)
    gemini.history[4]["result"] = "Quite another result."
    gemini.send()

    results = [each["parts"][0] for each in provider.steps[-1].body["contents"][2::2]]
    assert ["omitted]" in str(each) for each in results] == [False, False, True, False]
    assert "Quite another result." in str(results[1])
