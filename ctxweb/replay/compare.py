"""Plays one script under every policy."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ctxweb.core.config import Settings
from ctxweb.replay import policies
from ctxweb.replay.managed import Managed
from ctxweb.replay.player import Player
from ctxweb.replay.report import Curves, Logged, Report
from ctxweb.replay.scene import Step, scene_of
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
    settings = options.settings
    scene = scene_of(script, settings, options.window)
    steps = [beat.step for beat in scene.beats if beat.step]
    variants = {name: policies.with_policy(settings, name) for name in policies.CHOICES}
    in_use = policies.name_of(settings)
    players: dict[str, Player] = {policies.STOCK: Stock(scene)}
    players |= {
        name: Managed(scene, each) for name, each in (variants | {in_use: settings}).items()
    }
    for player in players.values():
        for _ in player.play():
            advance(len(counted) / len(steps) / len(players))
    players[policies.CURRENT] = players[in_use]

    prompts = {name: player.prompts for name, player in players.items()}
    title = f"{script.title} ({script.part + 1})" if script.part else script.title
    used = {step.terms for step in steps if step.counts}
    return Report(
        conversations=int(not script.part or not steps[0].counts),
        steps=len(counted),
        scores={name: player.score for name, player in players.items()},
        logged=logged_in(script, steps),
        prices_assumed={terms.model for terms in used if terms.price_assumed},
        windows_assumed={terms.model for terms in used if terms.window_assumed},
        in_parts=int(script.part == 1),
        curves=[Curves(title, script.agent, steps[-1].terms.window, prompts)],
    )


def logged_in(script: Script, steps: list[Step]) -> Logged:
    logged = Logged()
    for turn, step in zip(script.steps, steps, strict=True):
        if turn.usage and turn.counts:
            for_input = step.terms.billed(replace(turn.usage, output=0, rounds=(), searches=0))
            logged.steps += 1
            logged.input_cost += for_input
            logged.output_cost += step.terms.billed(turn.usage) - for_input
    return logged
