"""Plays one script under every policy."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ctxweb.core.config import Settings
from ctxweb.replay import policies
from ctxweb.replay.managed import Managed
from ctxweb.replay.player import Player
from ctxweb.replay.prepared import Step, prepare
from ctxweb.replay.report import Costs, Curves, Logged, Report
from ctxweb.replay.script import Script
from ctxweb.replay.stock import Stock

SMALLEST_WINDOW = 4_000


@dataclass(frozen=True)
class Options:
    settings: Settings
    window: int = 0  # for every model
    since: float = 0  # earlier steps are played, and not counted


def compare(script: Script, options: Options, advance: Callable[[float], None]) -> Report:
    """`advance` is told of progress, in counted steps."""
    if not (counted := [turn for turn in script.steps if turn.counts]):
        return Report()
    prepared = prepare(script, options.settings, options.window)
    steps = [turn.step for turn in prepared.turns if turn.step]
    variants = {name: policies.with_policy(options.settings, name) for name in policies.CHOICES}
    variants[policies.CURRENT] = options.settings
    share = len(counted) / len(policies.NAMES)

    def play(player: Player) -> None:
        for _ in player.play():
            advance(share / len(steps))

    play(stock := Stock(prepared))
    managed: dict[str, Managed] = {}
    # Those by price come first: where they have folded nothing, they may stand for a ladder.
    for name in sorted(variants, key=lambda name: not variants[name].rich_indexing.by_price):
        if same := next((p for p in managed.values() if p.stands_for(variants[name])), None):
            managed[name] = same
            advance(share)
        else:
            managed[name] = Managed(prepared, variants[name])
            play(managed[name])
    players = {policies.STOCK: stock} | {name: managed[name] for name in variants}

    prompts = {name: player.prompts for name, player in players.items()}
    costs = {name: player.score.cost for name, player in players.items()}
    title = f"{script.title} ({script.part + 1})" if script.part else script.title
    used, window = {step.model for step in steps if step.counts}, steps[-1].model.window
    return Report(
        costs={script.conversation: Costs(window, costs)},
        steps=len(counted),
        scores={name: player.score for name, player in players.items()},
        logged=logged_in(script, steps),
        prices_assumed={model.name for model in used if model.price_assumed},
        windows_assumed={model.name for model in used if model.window_assumed},
        curves=[Curves(title, script.agent, window, prompts)],
    )


def logged_in(script: Script, steps: list[Step]) -> Logged:
    logged = Logged()
    for turn, step in zip(script.steps, steps, strict=True):
        if turn.usage and turn.counts:
            for_input = step.model.billed(replace(turn.usage, output=0, rounds=(), searches=0))
            logged.steps += 1
            logged.input_cost += for_input
            logged.output_cost += step.model.billed(turn.usage) - for_input
    return logged
