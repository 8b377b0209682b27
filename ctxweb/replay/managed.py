"""The agent behind ctxweb. This plays the gateway and the worker; the policy is the real one."""

from dataclasses import dataclass, field, replace
from itertools import count

from ctxweb import policy
from ctxweb.checkpoint import frame, laws
from ctxweb.core import cut, edits
from ctxweb.core.config import Settings
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint, Edit, InForce
from ctxweb.core.savings import SUMMARY_TOKENS
from ctxweb.core.size import Size
from ctxweb.core.usage import Usage
from ctxweb.core.window import Source, Window
from ctxweb.policy import actions, events
from ctxweb.policy.state import Conditions, Job, State
from ctxweb.policy.view import Originals, View
from ctxweb.replay.player import Player
from ctxweb.replay.prepared import Line, Prepared

# A summary is ready after this many steps, or after this long, whichever comes first.
SUMMARY_STEPS, SUMMARY_SECONDS = 5, 60
INSTRUCTION_TOKENS = 450
BESIDE_A_TRANSCRIPT = (frame.SUMMARY, frame.INDEX)
# It has a real one's size and no facts, so that all that survives is ctxweb's own doing.
FILLER = "- Nothing to see.\n" * (SUMMARY_TOKENS // len(laws.SECTIONS) // 5 - 1)
SUMMARY = "\n".join(f"## {heading}\n{FILLER}" for heading in laws.SECTIONS)


@dataclass
class Played(View):
    lines: list[Line] = field(default_factory=list)
    measured: tuple[InForce, Size] | None = None  # the policy asks for the same one many times
    directory: str = ""

    def originals(self) -> Originals:
        messages = [line.message for line in self.lines[: len(self.history)]]
        return Originals(messages, directory=self.directory)

    def size(self, in_force: InForce) -> Size:
        if self.measured is None or self.measured[0] is not in_force:
            self.measured = in_force, super().size(in_force)
        return self.measured[1]


@dataclass(frozen=True)
class Writing:
    job: Job
    ready_at_step: int
    ready_at: float


class Managed(Player):
    def __init__(self, script: Prepared, settings: Settings) -> None:
        super().__init__(script)
        self.settings, self.state = settings, State()
        self.now = self.step.time
        self.job_ids = count(1)
        self.pinned: list[Edit] = []
        self.checkpoints: dict[int | None, Checkpoint] = {}
        self.writing: list[Writing] = []
        self.cached = 0  # the tokens of the last prompt that the next will start with
        self.must_wait = False
        self.was_idle = True  # the policy has neither begun a fold nor made one
        self.highest_pressure = 0.0
        self.look()

    def stands_for(self, settings: Settings) -> bool:
        """Whether a play under these settings would be the same as this one, which has ended."""
        mine, other = self.settings.rich_indexing, settings.rich_indexing
        if mine == other or not self.was_idle:
            return mine == other
        # Summaries have no part in when the first fold comes.
        if other.model_copy(update={"summaries": mine.summaries}) == mine:
            return True
        return not other.by_price and self.highest_pressure < other.ladder[0].ratio

    def look(self) -> None:
        script, model = self.script, self.step.model
        preamble = Size(system=round(script.prefix / script.scale))
        self.view = Played(
            self.history, preamble, script.agent, lines=self.lines, directory=script.directory
        )
        self.conditions = Conditions(
            self.settings,
            Window(model.window, Source.SETTINGS),
            rates=model.rates,
            cache_seconds=model.cache_seconds,
            subagent=script.subagent,
            foldable=script.agent.foldable,
        )

    def send(self) -> int:
        self.look()
        self.cached *= self.is_warm
        self.must_wait = False
        self.tell(events.Asked())
        if self.must_wait:
            self.finish(self.writing)
            self.tell(events.Asked(served=True, may_wait=False))
        prompt = self.scaled(self.view.size(self.state.in_force).total)
        read = min(self.cached, prompt)
        self.pay(usage := Usage(prompt, read, prompt - read))
        self.cached = prompt
        self.highest_pressure = max(self.highest_pressure, prompt / self.step.model.window)
        self.finish([each for each in self.writing if each.ready_at_step <= self.state.steps + 1])
        self.tell(events.Served(usage))
        return prompt

    def wait(self, until: float) -> None:
        self.finish([each for each in self.writing if each.ready_at <= until])
        self.now = until

    def went_back(self) -> None:
        before = self.state.in_force.checkpoint
        in_force = edits.in_force(
            self.history, self.pinned, lambda edit: self.checkpoints[edit.checkpoint_id]
        )
        self.state = replace(self.state, in_force=in_force)
        self.look()
        shared = self.scaled(self.view.size(in_force).total)
        self.cached = min(
            self.cached, shared if in_force.checkpoint == before else self.script.prefix
        )
        self.show_checkpoint()

    def go_back(self, position: int) -> None:
        self.finish(self.writing)  # while the history that they cover is still there
        super().go_back(position)

    def tell(self, event: events.Event) -> None:
        self.state, decided = policy.decide(self.state, self.view, self.conditions, event, self.now)
        for action in decided:
            match action:
                case actions.Start(job):
                    self.start(job)
                case actions.Summarise(job, base):
                    self.summarise(job, base)
                case actions.Pin(edit, job):
                    self.pin(edit, job)
                case actions.Wait():
                    self.must_wait = True

    def start(self, job: Job) -> None:
        self.was_idle = False
        queued = replace(job, id=next(self.job_ids))
        jobs = tuple(queued if each is job else each for each in self.state.jobs)
        self.state = replace(self.state, jobs=jobs)
        self.tell(events.Claimed(queued))

    def summarise(self, job: Job, base: Checkpoint) -> None:
        """On the conversation's own route, where the head is read from the cache.

        After a checkpoint without a summary, the worker sends a transcript of the originals.
        """
        history, end = self.history, max(job.fold.cut, self.fold.cut)
        if base.summarised < base.cut.depth:
            start = history.tail_start(base.summarised)
            thinking = history.tallies[end].thinking_tokens - history.tallies[start].thinking_tokens
            left_out = Fold(start, end).pruned_tokens(history) + thinking
            beside = sum(size for title, size in base.part_tokens if title in BESIDE_A_TRANSCRIPT)
            source = history.tokens_between(start, end) - left_out + beside
            head, cached = self.scaled(source), 0
        else:
            tail = replace(self.fold, cut=end).tail_tokens(history)
            head, cached = (
                self.scaled(self.view.size(self.state.in_force).total - tail),
                self.cached,
            )
        self.pay(Usage(head + INSTRUCTION_TOKENS, min(head, cached), 0, SUMMARY_TOKENS))
        ready = self.state.steps + SUMMARY_STEPS, self.now + SUMMARY_SECONDS
        self.writing.append(Writing(job, *ready))

    def finish(self, ready: list[Writing]) -> None:
        self.writing = [each for each in self.writing if each not in ready]
        for each in ready:
            self.tell(events.Written(each.job, SUMMARY, self.step.model.name or "model"))

    def pin(self, edit: Edit, job: Job | None) -> None:
        if edit.kind is edits.EditKind.CHECKPOINT:
            # One made on the spot has no id yet, and a rewind must find it by one.
            made, self.was_idle = self.state.in_force.checkpoint, False
            made = replace(made, id=made.id or next(self.job_ids))
            edit, self.checkpoints[made.id] = replace(edit, checkpoint_id=made.id), made
            in_force = replace(self.state.in_force, checkpoint=made)
            self.state = replace(self.state, in_force=in_force, latest=made)
            self.score.folds += bool(job and self.step.counts)
            self.cached = min(self.cached, self.script.prefix)
            self.show_checkpoint()
        self.pinned.append(edit)

    def show_checkpoint(self) -> None:
        checkpoint = self.state.in_force.checkpoint
        fold = Fold.of(checkpoint, self.history)
        carried = cut.carried(self.history, fold.cut)
        texts = [self.lines[at].message.parts[index].text for at, index in carried]
        self.now_shows(fold, "\n".join([*texts, checkpoint.text]))
