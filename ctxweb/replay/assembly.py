"""Makes scripts of a log's records: joins split replies, drops repeats and follows branches."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import count

from msgspec.structs import replace

from ctxweb.agents.base import Agent
from ctxweb.agents.logs import Record
from ctxweb.core.history import digest_of
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.usage import Usage
from ctxweb.replay.script import Model, Script, Turn

# A checkpoint is rebuilt from all that came before it, so time and memory grow with the length
# of a conversation. One that is several windows long is therefore played in parts.
USUAL_WINDOW = 200_000
PART_CHARACTERS = 12  # for each token of the window
MESSAGE_CHARACTERS = 200  # what even an empty message weighs


def scripts_of(
    agent: Agent, records: Iterable[Record], window: int = 0, source: str = ""
) -> Iterator[Script]:
    threads: dict[str, Thread] = {}
    for record in records:
        if record.thread not in threads:
            threads[record.thread] = Thread(agent, window, f"{source} {record.thread}")
        if full := threads[record.thread].take(record):
            yield full
    yield from (thread.script for thread in threads.values() if thread.script.steps)


def has(message: Message, kind: Kind) -> bool:
    return any(part.kind is kind for part in message.parts)


class Thread:
    """One conversation of a log, up to the record that is being read."""

    def __init__(self, agent: Agent, window: int, conversation: str) -> None:
        self.agent, self.window = agent, window
        self.script = Script(agent.name, conversation=conversation)
        self.line: list[Turn] = []  # the history as it stands
        self.positions: dict[str, int] = {}  # the length of the line after a record, by its id
        self.seen: dict[str, int] = {}
        self.characters = self.cache_seconds = 0
        self.step: Turn | None = None  # the latest
        self.reply = ""
        self.is_open = False  # nothing has come after that step
        self.early_usage: Usage | None = None
        self.calls = Calls()

    def take(self, record: Record) -> Script | None:
        """Returns the script so far if this record begins a new part."""
        full, message = None, record.message
        self.script.directory = self.script.directory or record.directory
        if record.undone_turns:
            typed = [at for at, turn in enumerate(self.line) if has(turn.message, Kind.TYPED)]
            self.go_back(min(typed[-record.undone_turns :], default=0))
        if message is None or not (message.parts or (record.usage and record.usage.prompt)):
            self.bill(record.usage)
            after = self.positions.get(record.parent, len(self.line))
        elif self.is_repeat(record):
            return None
        else:
            if message.role is Role.ASSISTANT:
                full = self.add_reply(record, message)
            else:
                self.add_other(record, self.agent.sorted(message))
            after = len(self.line)
        self.positions.setdefault(record.id, after)
        self.positions.pop("", None)
        return full

    def is_repeat(self, record: Record) -> bool:
        """An id alone does not tell: those of a redacted log are all the same."""
        before, self.seen[record.id] = self.seen.get(record.id), hash(record.message)
        if before not in (None, self.seen[record.id]):
            self.positions.pop(record.id, None)
        return bool(record.id) and before == self.seen[record.id]

    def bill(self, usage: Usage | None) -> None:
        if not (usage and usage.prompt):
            return
        if self.step and not self.step.usage:
            self.step.usage, self.is_open = usage, False
        else:
            self.early_usage = usage

    def add_reply(self, record: Record, message: Message) -> Script | None:
        usage = record.usage if record.usage and record.usage.prompt else None
        self.cache_seconds = record.cache_seconds or self.cache_seconds
        self.script.subagent = record.subagent
        full = None
        if not (self.step and self.goes_on(self.step, record.reply, usage)):
            full = self.end_part(record.window, usage)
            model = Model(record.model, record.provider, record.window, self.cache_seconds)
            self.step = self.append(Message(Role.ASSISTANT, ()), record)
            self.step.model, self.step.usage, self.early_usage = model, self.early_usage, None
            self.reply, self.is_open = record.reply, True
            self.calls.begin_step()
        parts = (*self.step.message.parts, *map(self.calls.made, self.weighed(message.parts)))
        self.step.message = Message(Role.ASSISTANT, parts or (Part(Kind.OTHER, ""),))
        self.step.usage = usage or self.step.usage
        if early := self.calls.answered_early():
            self.append(Message(Role.USER, early), record)
        return full

    def goes_on(self, step: Turn, reply: str, usage: Usage | None) -> bool:
        """Results may stand between the lines of one reply, which all state the same prompt."""
        if reply != self.reply:
            return False
        return usage.prompt == step.usage.prompt if reply and usage and step.usage else self.is_open

    def add_other(self, record: Record, message: Message) -> None:
        if has(message, Kind.SUMMARY) and self.step:
            return  # the agent's own compaction is undone, since each policy makes its own
        if not has(message, Kind.RESULT) and record.parent in self.positions:
            self.branch_at(self.positions[record.parent], message)
        self.is_open = False
        if parts := tuple(filter(None, map(self.calls.answered, self.weighed(message.parts)))):
            self.append(Message(message.role, parts), record)

    def branch_at(self, position: int, message: Message) -> None:
        """Only the person goes back. The results of parallel calls merely look like branches."""
        while position < len(self.line) and has(self.line[position].message, Kind.RESULT):
            position += 1
        left = (turn.message for turn in self.line[position:])
        if has(message, Kind.TYPED) and any(has(each, Kind.TYPED) for each in left):
            self.go_back(position)

    def go_back(self, position: int) -> None:
        del self.line[position:]
        self.positions = {id: after for id, after in self.positions.items() if after <= position}
        self.reply, self.is_open = "", False

    def weighed(self, parts: Iterable[Part]) -> Iterator[Part]:
        """Of an image, only its size is needed."""
        for part in parts:
            light = replace(part, text=digest_of(part.text)) if part.kind is Kind.MEDIA else part
            self.characters += len(light.text) + MESSAGE_CHARACTERS
            yield light

    def append(self, message: Message, record: Record) -> Turn:
        turn = Turn(message, len(self.line), record.time, id=record.id)
        self.line.append(turn)
        self.script.turns.append(turn)
        return turn

    def end_part(self, window: int, usage: Usage | None) -> Script | None:
        """The next part opens with what the person typed last."""
        self.window = max(self.window, window, usage.prompt if usage else 0, USUAL_WINDOW)
        if self.characters < self.window * PART_CHARACTERS or not self.step:
            return None
        typed = (p for turn in reversed(self.line) for p in turn.message.parts)
        request = next((p for p in typed if p.kind is Kind.TYPED), Part(Kind.TYPED, "Go on."))
        full = self.script
        self.script = Script(
            full.agent, [], full.conversation, full.subagent, full.part + 1, full.opening
        )
        self.line, self.positions, self.characters = [], {}, 0
        self.append(Message(Role.USER, (request,)), Record())
        return full


class Calls:
    """Gives each call an id of its own, and each result the id of its call."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        self.numbers = count()
        self.waiting: defaultdict[str, deque[str]] = defaultdict(deque)
        self.stale: set[str] = set()
        self.early: dict[str, Part] = {}  # results that stand before their calls

    def begin_step(self) -> None:
        """A call that was never answered must not take the result of a later one with its id."""
        self.stale = set(self.waiting)

    def made(self, part: Part) -> Part:
        if part.kind is Kind.RESULT:  # of a tool that the provider runs
            return self.answered(part) or part
        if part.kind is not Kind.CALL:
            return part
        given = part.call_id
        if given in self.stale:
            self.stale.remove(given)
            self.waiting.pop(given, None)
        unique = f"{given}-{next(self.numbers)}" if given in self.used or not given else given
        self.used.add(given)
        self.waiting[given].append(unique)
        return replace(part, call_id=unique)

    def answered(self, part: Part) -> Part | None:
        if part.kind is not Kind.RESULT:
            return part
        if not (ids := self.waiting.get(part.call_id)):
            self.early[part.call_id] = part
            return None
        unique = ids.popleft()
        if not ids:
            del self.waiting[part.call_id]
        return replace(part, call_id=unique)

    def answered_early(self) -> tuple[Part, ...]:
        due = [self.early.pop(id) for id in self.waiting if id in self.early]
        return tuple(filter(None, map(self.answered, due)))
