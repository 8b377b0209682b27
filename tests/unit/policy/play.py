"""A session played against the policy alone: no HTTP, no database and no clock."""

import json
from dataclasses import replace
from itertools import count

from ctxweb import agents
from ctxweb.core.config import Reminder, RichIndexing, Settings
from ctxweb.core.edits import in_force
from ctxweb.core.gate import Gate
from ctxweb.core.history import History
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.size import Size
from ctxweb.core.usage import Usage
from ctxweb.core.window import Source, Window
from ctxweb.policy import decide
from ctxweb.policy.actions import Drop, Keep, Pin, Start, Summarise, Tell, Wait
from ctxweb.policy.events import Asked, Claimed, Served, Written
from ctxweb.policy.state import Conditions, Stage, State
from ctxweb.policy.view import Originals, View

SUMMARY = "## Primary Request and Intent\nMend the parser.\n## Current Work\nThe totals."
NUMBERS = count(1)


def typed(text):
    return Message(Role.USER, (Part(Kind.TYPED, text),))


def said(text):
    return Message(Role.ASSISTANT, (Part(Kind.SAID, text),))


def called(tool, arguments, result="Done.", *after):
    """A call and its result. `after` are further parts of the result's message."""
    call_id = f"call_{next(NUMBERS)}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return [
        Message(Role.ASSISTANT, (Part(Kind.CALL, text, call_id, tool),)),
        Message(Role.USER, (Part(Kind.RESULT, result, call_id), *after)),
    ]


def work(size=500):
    """A step of about so many tokens, which leaves nothing that a checkpoint would keep."""
    return called("bash", {"command": "make"}, "it went well " * (size // 3))


class Play:
    """`log` has a line for each action, after the number of the step at which it came."""

    def __init__(self, window=20_000, fixed=500, agent=agents.UNKNOWN, given=None, **indexing):
        settings = Settings(
            rich_indexing=RichIndexing(**indexing), reminder=Reminder(enabled=False)
        )
        self.conditions = Conditions(settings, Window(window, Source.SETTINGS), **given or {})
        self.messages = [typed("Mend the invoice parser.")]
        self.agent, self.fixed, self.notes, self.earlier, self.cleared = agent, fixed, [], [], {}
        self.state, self.now, self.size = State(), 0.0, 0
        self.caches = True
        self.edits, self.checkpoints, self.served = [], {}, set()
        self.log, self.writing, self.paid = [], [], 0
        self.summary_steps = 2  # that a summary takes
        self.last_sent, self.gate = self.messages, Gate()
        self._history, self._read = History(), []

    def view(self, messages):
        kept = next(
            (at for at, (a, b) in enumerate(zip(messages, self._read, strict=False)) if a is not b),
            None,
        )
        kept = min(len(messages), len(self._read)) if kept is None else kept
        self._history = self._history.continued(kept, History.of(messages[kept:]).entries)
        self._read = list(messages)
        text = Originals(self._read, self.earlier, self.cleared, "/srv")
        return View(self._history, Size(self.fixed), self.agent, text, self.notes)

    def happens(self, event, messages=None):
        view = self.view(messages or self.last_sent)
        along = in_force(
            view.history, self.edits, lambda edit: self.checkpoints[edit.checkpoint_id]
        )
        before = replace(self.state, in_force=along)
        self.state, actions = decide(before, view, self.conditions, event, self.now)
        for action in actions:
            self.carry_out(action)
        return actions

    def carry_out(self, action):
        match action:
            case Start(job):
                job = replace(job, id=next(NUMBERS))
                self.state = replace(self.state, jobs=(*self.state.jobs[:-1], job))
                self.note(f"start {job.trigger} {job.law}")
                self.happens(Claimed(job))
            case Summarise(job):
                self.paid += 1
                self.writing.append((self.state.steps + self.summary_steps, job, self.last_sent))
            case Keep(job):
                self.note("spare" if job.stage is Stage.SPARE else "ready")
            case Drop(_, reason):
                self.note(f"drop: {reason}")
            case Pin(edit, job):
                if job:
                    made = replace(job.checkpoint, id=job.id or next(NUMBERS))
                    self.checkpoints[made.id], edit = made, replace(edit, checkpoint_id=made.id)
                    self.state = replace(self.state, latest=made)
                self.edits.append(edit)
                self.note(f"apply {job.trigger}" if job else f"pin {edit.kind}")
            case Wait():
                self.note("wait")
            case Tell():
                self.note("tell")

    def note(self, line):
        self.log.append(f"{self.state.steps} {line}")

    def finish_summaries(self, everything=True):
        for entry in list(self.writing):
            due, job, begun = entry
            if everything or due <= self.state.steps:
                self.writing.remove(entry)
                goes_on = job.checkpoint.cut in self.view(self.last_sent).history
                self.happens(Written(job, SUMMARY, "model"), self.last_sent if goes_on else begun)

    def send(self, *passing):
        """Returns the edits that the request was sent with."""
        self.finish_summaries(everything=False)
        messages = [*self.messages, *passing]
        view = self.view(messages)
        served = view.history.end in self.served
        is_latest = messages != self.last_sent[: len(messages)] or messages == self.last_sent
        if is_latest:
            self.last_sent = messages
        if Wait() in self.happens(Asked(served, self.gate), messages):
            self.finish_summaries()
            self.happens(Asked(True, self.gate, may_wait=False), messages)
        sent = in_force(view.history, self.edits, lambda edit: self.checkpoints[edit.checkpoint_id])
        before, self.size = self.size, view.size(sent).total
        read = min(before, self.size) if self.caches else 0
        usage = Usage(self.size, read, (self.size - read) * self.caches)
        self.served.add(view.history.end)
        self.happens(Served(usage, not served, is_latest), messages)
        self.now += 1
        return sent

    def steps(self, number, size=500, passing=None):
        for _ in range(number):
            sent = self.send(*[passing()] if passing else [])
            self.messages = [*self.messages, *work(size)]
        return sent

    def pause(self, seconds):
        self.finish_summaries()
        self.now += seconds

    def fold(self, *messages):
        """The checkpoint that a history has once these messages have been folded."""
        self.messages = [*self.messages, *messages]
        cut = len(self.messages)
        for _ in range(200):
            made = self.steps(1).checkpoint
            if self._history.tail_start(made.cut.depth) >= cut:
                return made.text
        raise AssertionError("no checkpoint came")

    @property
    def actions(self):
        return [line.partition(" ")[2] for line in self.log]
