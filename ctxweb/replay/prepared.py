"""A script with all that is the same under every policy worked out once."""

from dataclasses import dataclass
from itertools import pairwise, takewhile

from ctxweb import agents
from ctxweb.agents.base import Agent
from ctxweb.core import meter
from ctxweb.core.config import Settings
from ctxweb.core.history import Entry
from ctxweb.core.messages import Message, Role
from ctxweb.replay import needs
from ctxweb.replay.model_facts import ModelFacts, facts_of
from ctxweb.replay.needs import Needs, Past
from ctxweb.replay.script import Script, Turn

USUAL_PREFIX = 20_000  # tokens of an agent's system prompt and tools
USUAL_SCALE = 1.2  # a provider's tokens for one of ctxweb's own count
ENOUGH_TO_SCALE = 2_000  # tokens


@dataclass(frozen=True)
class Line:
    """A message, with its outline and the text in which things are looked for."""

    message: Message
    entry: Entry
    text: str

    @classmethod
    def of(cls, message: Message) -> "Line":
        return cls(message, Entry.of(message), needs.readable(message))


@dataclass(frozen=True)
class Step:
    needs: Needs
    model: ModelFacts
    time: float
    counts: bool


@dataclass(frozen=True)
class PreparedTurn:
    line: Line
    position: int
    step: Step | None  # the call that this line answers


@dataclass(frozen=True)
class Prepared:
    agent: Agent
    subagent: bool
    turns: list[PreparedTurn]
    system: str  # as much of the system prompt as the log holds
    prefix: int  # the provider's tokens of system prompt and tools
    scale: float
    directory: str


def prepare(script: Script, settings: Settings, window: int = 0) -> Prepared:
    agent = agents.named(script.agent)
    lead = list(takewhile(is_system, script.opening))
    skipped = 0 if script.part else len(lead)
    turns = script.turns[skipped:]
    prompts = [(step.model, step.usage.prompt if step.usage else 0) for step in script.steps]
    facts = {
        model: facts_of(model, agent, settings, window, largest)
        for model, largest in dict(sorted(prompts, key=lambda each: each[1])).items()
    }
    past, prepared, clock = Past(agent.toolkit), [], 0.0
    for turn in turns:
        line, position, step = Line.of(turn.message), max(turn.position - skipped, 0), None
        past.go_back(position)
        if turn.is_step:
            clock = max(clock, turn.time or 0)
            step = Step(past.needed_by(turn.message), facts[turn.model], clock, turn.counts)
        past.add(turn.message, line.text)
        prepared.append(PreparedTurn(line, position, step))
    scale = scale_of(turns, prepared)
    # A log that begins in the middle of a conversation would make all before it a prefix.
    prefix = min(prefix_of(script.opening, scale), min(f.window for f in facts.values()) // 2)
    system = "\n".join(needs.readable(turn.message) for turn in lead)
    return Prepared(agent, script.subagent, prepared, system, prefix, scale, script.directory)


def is_system(turn: Turn) -> bool:
    return turn.message.role is Role.SYSTEM


def scale_of(turns: list[Turn], prepared: list[PreparedTurn]) -> float:
    """From how the logged prompts grew, wherever nothing was folded or cleared between two."""
    counted, marks = 0, []
    for turn, each in zip(turns, prepared, strict=True):
        if turn.usage:
            marks.append((counted, turn.usage.prompt))
        counted += each.line.entry.tokens
    growths = [
        (own, theirs)
        for before, after in pairwise(marks)
        for own, theirs in [(after[0] - before[0], after[1] - before[1])]
        if own * meter.LOWEST_RATIO <= theirs <= own * meter.HIGHEST_RATIO
    ]
    own, theirs = map(sum, zip((0, 0), *growths, strict=True))
    return theirs / own if own >= ENOUGH_TO_SCALE else USUAL_SCALE


def prefix_of(opening: list[Turn], scale: float) -> int:
    """No log holds the tools, but the first step's usage tells their size."""
    *before, first = opening
    sizes = [round(Entry.of(turn.message).tokens * scale) for turn in before]
    lead = len(list(takewhile(is_system, before)))
    if first.usage:
        return max(first.usage.prompt - sum(sizes[lead:]), 0)
    return max(sum(sizes[:lead]), USUAL_PREFIX)
