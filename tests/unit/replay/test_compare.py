"""What a replay makes of a conversation."""

import os

import pytest

from ctxweb import agents
from ctxweb.core import config, savings
from ctxweb.core.usage import Usage
from ctxweb.replay import files, policies, prepared, survey, wording
from ctxweb.replay.compare import Options, compare
from ctxweb.replay.managed import Managed
from ctxweb.replay.model_facts import facts_of
from ctxweb.replay.report import Costs, Report, Spread
from ctxweb.replay.score import Share
from ctxweb.replay.script import Model
from tests.support import logs, replays
from tests.support.logs import ClaudeLog, CodexLog

WINDOW = 30_000
PRICE = {"input": 2, "output": 10, "cacheRead": 0.2, "cacheWrite": 2.5}


def priced(**provider):
    listed = {"baseUrl": "http://127.0.0.1:9", "models": {"own": {"price": PRICE}}} | provider
    return config.validate({"providers": {"example": listed}})


@pytest.fixture
def script(tmp_path):
    return lambda log: next(files.scripts_in(log.save(tmp_path / "log")))


@pytest.fixture
def replay(script):
    def played(log, settings=None, window=WINDOW):
        return compare(script(log), Options(settings or config.Settings(), window), lambda _: None)

    return played


@pytest.mark.parametrize(("pause", "lifetime"), [(10, 300), (400, 300), (400, 900)])
def test_a_step_pays_for_what_the_cache_no_longer_holds(replay, pause, lifetime):
    log = ClaudeLog(model="own")
    log.user("Mend the sluice")
    log.call("Bash", {"command": "ls"}, "water " * 500, prompt=5_000)
    log.time += pause
    log.reply("Done.", prompt=5_600, cached=5_000)

    report = replay(log, priced(cacheSeconds=lifetime))
    first, second = report.curves[0].prompts["stock"]
    read = first * (pause < lifetime)
    by_hand = ((first + second - read) * 2.5 + read * 0.2) / 1e6
    assert first == 5_000 and 5_500 < second < 5_750
    assert [each.cost for each in report.scores.values()] == pytest.approx([by_hand] * 6, rel=0.01)
    assert report.logged.input_cost == pytest.approx((5_600 * 2.5 + 5_000 * 0.2) / 1e6)
    assert report.logged.output_cost == pytest.approx(80 * 10 / 1e6)
    assert "too short to fold" in wording.verdict(report)


def test_stock_forgets_and_looks_things_up_while_ctxweb_keeps_the_users_words(replay):
    report = replay(logs.work(60))

    stock, ladder = report.scores["stock"], report.scores["ladder"]
    assert stock.folds >= 2 and stock.look_ups >= 2
    assert stock.user_words.value < 0.7 and stock.edit_targets == Share(0, 4)
    assert ladder.folds > stock.folds and ladder.user_words.value == 1
    assert report.scores["current"] == report.scores["by-price"]
    assert all(max(sizes) <= WINDOW for sizes in report.curves[0].prompts.values())


def test_stock_is_the_estimate_behind_the_dashboards_savings(replay):
    log = logs.work(28, model="own")
    unfolded = replay(log, priced(), window=10**6).curves[0].prompts["stock"]
    folded, calls = 0, []
    for before, prompt in zip([0, *unfolded], unfolded, strict=False):
        sizes = savings.Sizes(prompt, unfolded[0], prompt - before, WINDOW)
        found = savings.Found(0, prompt - before if before else None, writes=True)
        made, folded = savings.stock_calls(Usage(1, 0, 1), sizes, found, folded)
        calls += made
    by_the_dashboard = sum(u.cache_read * 0.2 + u.cache_write * 2.5 + u.output * 10 for u in calls)

    stock = replay(log, priced()).scores["stock"]
    assert (stock.folds, stock.look_ups) == (1, 0)
    assert stock.cost == pytest.approx(by_the_dashboard / 1e6, rel=0.01)


def test_by_price_folds_in_pauses_where_the_ladder_is_out_of_reach(replay):
    report = replay(logs.work(45, lines=150, pause_every=15), window=10**6)

    folds = {name: score.folds for name, score in report.scores.items()}
    assert folds["stock"] == folds["ladder"] == 0
    assert folds["by-price"] >= 2 and folds["no-model"] >= 2
    assert report.ratio("no-model") <= report.ratio("by-price") < 1


def test_going_back_before_a_fold_takes_the_fold_back(replay):
    log = logs.work(40)
    log.tip = log.lines[2]["uuid"]
    log.user("Start again")
    log.reply("Very well.", prompt=4_200)

    for sizes in replay(log).curves[0].prompts.values():
        assert sizes[-1] == pytest.approx(sizes[1], abs=100)


def test_settings_of_ones_own_are_played_as_the_current_ones(replay):
    late = {"tiers": [{"ratio": 0.95, "retainRatio": 0.1, "law": "maximum"}]}
    report = replay(logs.work(20), config.validate({"rich-indexing": late}))

    assert report.scores["current"].folds == 0 < report.scores["ladder"].folds


def test_terms_come_from_the_logs_model_and_what_is_assumed_is_said(script, replay):
    codex = CodexLog()
    codex.say("user", "Mend the sluice")
    codex.say("assistant", "Done.")
    codex.count(9_000)
    claude = logs.work(2)
    claude.lines[1]["message"]["usage"]["cache_creation"] = {"ephemeral_1h_input_tokens": 3_000}

    def terms(log):
        found = prepared.prepare(script(log), config.Settings()).turns[1].step.model
        return found.window, found.cache_seconds, round(found.rates.write, 2)

    assert terms(codex) == (258_400, 86_400, 1)
    assert terms(logs.work(2)) == (200_000, 300, 1.25)
    assert terms(claude) == (200_000, 3_600, 2)
    said = " ".join(wording.caveats(replay(logs.work(2, model="unheard-of"), window=0)))
    assert "No price is known for unheard-of" in said and "No window is known" in said


@pytest.mark.parametrize("prompt", [900, 200_000, 200_001, 272_000, 272_001, 700_000])
@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "gpt-5.4", "gemini-2.5-pro"])
def test_a_simulated_call_costs_what_the_catalog_says_at_any_size(model, prompt):
    terms = facts_of(Model(model), agents.UNKNOWN, config.Settings(), 0, 0)
    usage = Usage(prompt, prompt // 2, prompt // 4, 300)
    assert terms.cost(usage) == pytest.approx(terms.tariff.cost(usage))


def test_what_a_fork_copied_counts_once_and_old_steps_not_at_all(tmp_path):
    log = logs.work(5)
    paths = [log.save(tmp_path / name) for name in ("first", "twin")]
    log.time += 86_400
    log.reply("Done.", prompt=9_000)
    paths += [log.save(tmp_path / "fork"), logs.work(3, "b").save(tmp_path / "other")]

    def steps(since):
        found = [survey.survey(path, Options(config.Settings(), since=since)) for path in paths]
        survey.mark_copies(found)
        return [each.skipped or each.steps for each in found]

    assert steps(0) == [5, "it only repeats another log", 1, 3]
    assert steps(log.time - 60) == [0, 0, 1, 0]


def counted_steps(paths, since=0):
    found = [survey.survey(path, Options(config.Settings(), since=since)) for path in paths]
    survey.mark_copies(found)
    return [each.steps for each in found]


def test_a_fork_that_dates_its_copies_anew_does_not_make_them_recent(tmp_path):
    first, fork = CodexLog("first"), CodexLog("fork")
    fork.time += 86_400
    for log, turns in (first, 3), (fork, 5):
        for number in range(turns):
            log.say("user", f"Task {number}")
            log.say("assistant", f"Done {number}")
            log.count(1_000 + number)
    paths = [log.save(tmp_path / log.name) for log in (first, fork)]
    os.utime(paths[0], (first.time, first.time))

    assert counted_steps(paths, since=first.time + 60) == [0, 2]


def test_a_side_question_that_begins_in_mid_history_adds_only_its_own_step(tmp_path):
    log = logs.work(8)
    main = log.save(tmp_path / "main")
    log.user("By the way, which canal is this?")
    log.reply("Canal a.", prompt=12_000)
    log.lines = [line | {"isSidechain": True, "agentId": "aside"} for line in log.lines[9:]]

    assert counted_steps([main, log.save(tmp_path / "aside")]) == [8, 1]


def test_a_step_counts_where_its_usage_is_and_not_in_a_subagents_shorter_copy(tmp_path):
    parent, child = CodexLog("parent"), CodexLog("child")
    for number in range(4):
        for log in (parent, child) if number < 2 else (parent,):
            log.say("user", f"Task {number}")
            log.say("assistant", f"Done {number}")
        parent.count(1_000 + number)
    child.say("user", "Count the barges")
    child.say("assistant", "Four")
    child.count(2_000)

    paths = [log.save(tmp_path / log.name) for log in (parent, child)]

    assert counted_steps(paths) == [4, 1]


@pytest.mark.parametrize(
    ("costs", "forgetful", "recommended"),
    [
        ((100, 90, 80, 70, 60, 90), [], "by-price"),
        ((100, 90, 80, 70, 60, 90), ["by-price"], "economy"),
        ((100, 90, 89, 89, 60, 90), [], "current"),
        ((100, 90, 89, 89, 60, 50), ["current"], "economy"),
        ((100, 130, 157, 101, 100, 130), [], "stock"),
        ((100, 130, 157, 80, 70, 130), ["by-price"], "by-price"),
        ((100, 100.4, 157, 98.5, 90, 100.4), [], "by-price"),
    ],
)
def test_the_cheapest_policy_that_keeps_enough_is_recommended(costs, forgetful, recommended):
    report = replays.report(costs)
    for name in forgetful:
        report.scores[name].details = Share(5, 10)
    assert report.recommended == recommended
    assert ("would not have helped" in wording.verdict(report)) == (recommended == "stock")


def test_the_spread_is_over_whole_conversations():
    report = Report()
    for name, stock, cost in ("a", 10, 5), ("b", 10, 10.4), ("c", 5, 10), ("c", 5, 2), ("d", 0, 0):
        report.add(Report(costs={name: Costs(WINDOW, {"stock": stock, "ladder": cost})}))

    assert report.spread("ladder") == Spread(median=1.02, worst=1.2, cheaper=1, dearer=1)


@pytest.mark.parametrize("steps", [3, 12])
def test_a_play_that_stands_for_another_policy_gives_what_that_would(replay, monkeypatch, steps):
    shared = replay(logs.work(steps))
    monkeypatch.setattr(Managed, "stands_for", lambda *_: False)

    assert shared.scores == replay(logs.work(steps)).scores
    assert (len({id(score) for score in shared.scores.values()}) == 2) == (steps == 3)


def test_a_policy_leaves_the_summary_models_alone():
    route = {"provider": "openai", "model": "small"}
    mine = config.validate({"rich-indexing": {"enabled": False, "models": [route]}})
    changed = policies.with_policy(mine, "no-model")

    assert changed.rich_indexing.models == mine.rich_indexing.models
    assert (policies.name_of(mine), policies.name_of(changed)) == ("current", "no-model")
