"""Replays for the page to show, without waiting for one."""

from ctxweb.core.config import Settings
from ctxweb.replay.compare import Options
from ctxweb.replay.policies import NAMES
from ctxweb.replay.report import Costs, Curves, Logged, Report
from ctxweb.replay.score import Score, Share
from ctxweb.web.replay import runs


def show(run):
    runs.latest = run


def under_way():
    return runs.Run(runs.STORED, Options(Settings()), {}, share=0.4)


def report(costs=(100, 90, 80, 70, 60, 90), in_use="ladder", **fields):
    scores = {
        name: Score(cost, 4, 30 if name == "stock" else 9, Share(9, 10))
        for name, cost in zip(NAMES, costs, strict=True)
    }
    each = Costs(200_000, {name: score.cost / 2 for name, score in scores.items()})
    return Report(in_use, {"one": each, "two": each}, 60, scores, Logged(60, 95, 8), **fields)


def finished(title="Mend the sluice"):
    curves = [
        Curves(title, "claude", 200_000, {name: [size, 90_000, 40_000] for name in NAMES})
        for size in (20_000, 50_000)
    ]
    run = under_way()
    run.report = report(curves=curves, prices_assumed={title}, windows_assumed={title})
    run.report.skipped[title] = "it is not a regular file"
    return run
