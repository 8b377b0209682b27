"""An agent that follows a script, and takes one more step for whatever its prompt lacks."""

from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from ctxweb.core import prune
from ctxweb.core.cut import Fold
from ctxweb.core.history import History
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.usage import Usage
from ctxweb.replay import needs
from ctxweb.replay.needs import Need, Needs
from ctxweb.replay.prepared import Line, Prepared, Step
from ctxweb.replay.score import Score

LOOK_UP_OUTPUT = 100  # tokens


class Player:
    """A subclass is a policy: it says what is sent, and what has been folded."""

    def __init__(self, script: Prepared) -> None:
        self.script = script
        self.step = next(turn.step for turn in script.turns if turn.step)
        self.score = Score()
        self.prompts: list[int] = []  # the size of each step's
        self.lines: list[Line] = []  # the script's, with the look-ups between them
        self.positions: list[int] = []  # of the script's lines among those
        self.history = History()  # of the lines, as far as they have been sent
        self.fold = Fold()
        self.kept_beside = ""  # what the prompt holds of the folded lines
        self.typed: list[Need] = []
        self.words_lost = 0
        self.is_warm = False
        self.call_ids = (f"look-up-{number}" for number in count())

    def send(self) -> int:
        """Bills a request for the history as it stands, and returns the size of its prompt."""
        raise NotImplementedError

    def wait(self, until: float) -> None:
        """Time passes before the next step."""

    def went_back(self) -> None:
        """The history has become shorter."""

    def play(self) -> Iterator[None]:
        """Yields after each step."""
        for turn in self.script.turns:
            if turn.position < len(self.positions):
                self.go_back(turn.position)
            if turn.step:
                self.take(turn.step)
                yield
            self.typed += (Need(t, turn.position) for t in needs.typed_lines(turn.line.message))
            self.positions.append(len(self.lines))
            self.lines.append(turn.line)

    def go_back(self, position: int) -> None:
        kept = self.positions[position]
        del self.lines[kept:], self.positions[position:]
        self.typed = [each for each in self.typed if each.seen_at < position]
        self.history = self.history.continued(min(kept, len(self.history)), [])
        self.went_back()

    def take(self, step: Step) -> None:
        before, lifetime = self.step, self.step.model.cache_seconds
        self.wait(step.time)
        self.step = step
        lapsed = lifetime is not None and step.time - before.time > lifetime
        self.is_warm &= not lapsed and step.model.name == before.model.name
        self.prompts.append(self.request())
        wanted = step.needs
        lacking = Needs(
            [each for each in wanted.details if not self.sees(each)],
            [each for each in wanted.targets if not self.sees(each)],
        )
        if step.counts:
            self.mark(wanted, lacking)
        if lacking.details or lacking.targets:
            self.look_up(lacking)

    def request(self) -> int:
        sent = len(self.history)
        self.history = self.history.continued(sent, [line.entry for line in self.lines[sent:]])
        size = self.send()
        self.is_warm = True
        return size

    def mark(self, wanted: Needs, lacking: Needs) -> None:
        score = self.score
        score.details.add(len(wanted.details) - len(lacking.details), len(wanted.details))
        score.edit_targets.add(len(wanted.targets) - len(lacking.targets), len(wanted.targets))
        score.user_words.add(len(self.typed) - self.words_lost, len(self.typed))

    def look_up(self, lacking: Needs) -> None:
        fetched = {target.result: target.call for target in lacking.targets}
        names = [d.text for d in lacking.details if not any(d.text in text for text in fetched)]
        if names:
            fetched["\n".join(names)] = needs.shell_call("rg --only-matching NAME")
        made = [replace(call, call_id=next(self.call_ids)) for call in fetched.values()]
        results = (Part(Kind.RESULT, t, c.call_id) for t, c in zip(fetched, made, strict=True))
        self.lines.append(Line.of(Message(Role.ASSISTANT, tuple(made))))
        self.lines.append(Line.of(Message(Role.USER, tuple(results))))
        self.score.look_ups += self.step.counts
        self.pay(Usage(output=LOOK_UP_OUTPUT))
        self.request()

    def pay(self, usage: Usage) -> None:
        if self.step.counts:
            self.score.cost += self.step.model.cost(usage)

    def now_shows(self, fold: Fold, kept_beside: str) -> None:
        self.fold, self.kept_beside = fold, kept_beside
        self.words_lost = sum(not self.sees(each) for each in self.typed)

    def sees(self, need: Need) -> bool:
        source = self.positions[need.seen_at]
        if source >= self.fold.cut and need.text in self.shown(source):
            return True
        if need.text in self.kept_beside or need.text in self.script.system:
            return True
        return any(need.text in self.shown(at) for at in range(self.fold.cut, len(self.lines)))

    def shown(self, position: int) -> str:
        line, fold = self.lines[position], self.fold
        if position >= fold.pruned or len(line.text) <= fold.limit:
            return line.text

        def pruned(part: Part) -> Part:
            is_cut = part.kind is Kind.RESULT and fold.prunes(
                position, part.call_id, len(part.text)
            )
            return replace(part, text=prune.shorten(part.text, fold.limit)) if is_cut else part

        return needs.readable(Message(line.message.role, tuple(map(pruned, line.message.parts))))

    def scaled(self, own_count: int) -> int:
        return round(own_count * self.script.scale)
