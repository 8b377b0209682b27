"""When a fold is worth its price."""

import random

import pytest

from ctxweb import agents
from ctxweb.core.config import Settings
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.prices import Rates
from ctxweb.replay.compare import Options, compare
from ctxweb.replay.script import Model, Script, Turn
from tests.unit.policy.play import Play, typed, work

PRICED = Rates(dollars=3e-6)


def priced(window=200_000, fixed=35_000, rates=PRICED, **indexing):
    return Play(window, fixed, given={"cache_seconds": 300, "rates": rates}, **indexing)


def sizes_of(play, steps, size):
    return [play.steps(1, size) and play.size for _ in range(steps)]


def starts(play):
    return [action for action in play.actions if action.startswith("start")]


def test_a_short_session_passes_two_tiers_unfolded():
    play = priced()
    play.steps(20, 4_000)

    assert play.size > 100_000 and play.log == []


def test_a_tier_that_has_waited_fires_once_its_fold_is_worth_it():
    play = priced()
    sizes = sizes_of(play, 68, 1_000)

    assert (starts(play), play.state.pointer) == (["start tier gentle"], 0)
    assert 80_000 < max(sizes) < 110_000 and sizes[-1] < 60_000


def test_no_tier_waits_beyond_70_percent():
    play = priced()
    sizes = sizes_of(play, 12, 10_000)

    assert sizes[-2] < 140_000 < sizes[-1]
    assert play.log == ["12 start tier consolidating"]


@pytest.mark.parametrize("lack", ["price", "cache", "cheap reads", "charge", "setting"])
def test_tiers_fire_at_their_ratios_where_nothing_is_weighed(lack):
    rates = {"price": Rates(), "cheap reads": Rates(1, 1, 5, 3e-6), "charge": Rates(read=0)}
    play = priced(100_000, 2_000, rates.get(lack, PRICED), by_price=lack != "setting")
    play.caches = lack != "cache"
    sizes = sizes_of(play, 11, 3_000)

    assert sizes[-2] < 30_000 < sizes[-1]
    assert play.log == ["11 start tier gentle"]


def test_a_large_window_is_folded_long_before_its_first_tier():
    play = priced(1_000_000, 20_000)
    sizes = sizes_of(play, 130, 1_200)

    assert set(starts(play)) == {"start growth standard"}
    assert 80_000 < max(sizes) < 120_000
    assert play.state.pointer == -1


def test_cheaper_reads_make_folds_rarer_and_free_ones_stop_them():
    plays = [priced(1_000_000, 20_000, Rates(read)) for read in (0.1, 0.02, 0)]
    for play in plays:
        play.steps(100, 1_500)

    usual, cheap, free = (play.paid for play in plays)
    assert usual > cheap >= free == 0


@pytest.mark.parametrize(
    ("steps", "seconds", "actions"), [(30, 999, ["apply idle"]), (30, 200, []), (6, 999, [])]
)
def test_a_pause_buys_no_summary_and_a_cold_request_is_folded_if_that_pays(steps, seconds, actions):
    play = priced()
    play.steps(steps, 1_000)
    play.pause(seconds)
    assert play.log == []
    play.steps(1)

    assert (play.actions, play.paid) == (actions, 0)


@pytest.mark.parametrize("size", [5_000, 30_000])
def test_no_request_passes_a_step_to_five_times_the_price(size):
    flat, stepped = Rates(dollars=1e-7), Rates(dollars=1e-7, step=100_000, above_step=5)
    steps = 130_000 // size

    assert max(sizes_of(priced(10**6, 20_000, flat), steps, size)) > 100_000
    assert max(sizes_of(priced(10**6, 20_000, stepped), steps, size)) <= 100_000


@pytest.mark.parametrize("by_price", [True, False])
def test_no_summary_is_bought_where_the_system_prompt_nearly_fills_the_window(by_price):
    play = Play(8_000, 6_900, by_price=by_price)

    assert max(sizes_of(play, 20, 150)) <= 8_000
    assert play.paid == 0 and "apply overflow" in play.actions


@pytest.mark.parametrize("seed", range(4))
def test_a_session_that_ends_straight_after_its_first_fold_has_lost_a_twelfth_at_most(seed):
    rng = random.Random(seed)
    size, model = rng.randrange(800, 2_400), Model("claude-sonnet-4-5", cache_seconds=300)
    messages = [Message(Role.SYSTEM, (Part(Kind.STANDING, "Be brief. " * 9_000),)), typed("Go.")]
    messages += [message for _ in range(70) for message in work(rng.randrange(2 * size))]

    def replayed(count):
        turns = [Turn(message, at, at, model) for at, message in enumerate(messages[:count])]
        script = Script(agents.UNKNOWN.name, turns)
        return compare(script, Options(Settings(), 10**6), lambda _: None)

    sizes = replayed(len(messages)).curves[0].prompts["current"]
    folded_at = next(at for at in range(1, len(sizes)) if sizes[at] < sizes[at - 1])

    assert 1 < replayed(2 + 2 * (folded_at + 1)).ratio("current") < 1 + 1 / 12
