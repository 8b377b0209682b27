"""All that a checkpoint is made from, but for the summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from ctxweb.agents.effects import Edited, Loaded, Outcome, Read, Removed, Wrote
from ctxweb.agents.toolkit import Toolkit
from ctxweb.checkpoint import budgets
from ctxweb.checkpoint.known_files import Files
from ctxweb.core import cut
from ctxweb.core.cut import Fold
from ctxweb.core.gate import Gate
from ctxweb.core.history import History
from ctxweb.core.messages import Kind, Message, Part
from ctxweb.core.secrets import Secrets
from ctxweb.gate import rows, skills

JUST_READ_STEPS = 3


@dataclass(frozen=True)
class Sources:
    session_id: str
    messages: Sequence[Message]
    history: History
    room: int  # the window, in ctxweb's own count
    earlier: Sequence[Message] = ()  # what the agent's own compaction replaced
    notes: Sequence[str] = ()
    toolkit: Toolkit = field(default_factory=Toolkit)
    gate: Gate = field(default_factory=Gate)
    passing: bool = False  # the typed text after the model's last step is a status
    directory: str = ""  # in which the conversation began, if that is known

    @cached_property
    def effects(self) -> list[Outcome]:
        """Those of `earlier` have positions below zero."""
        now = list(self.toolkit.follow(self.messages, self.directory))
        # An agent may keep its latest steps over its own compaction.
        again = {(done.call_id, done.effect) for done in now} if self.earlier else set()
        before = [
            Outcome(done.effect, done.position - len(self.earlier), done.call_id)
            for done in self.toolkit.follow(self.earlier, self.directory)
            if (done.call_id, done.effect) not in again
        ]
        return [
            done
            for done in (*before, *now)
            if not (isinstance(done.effect, Loaded) and self.is_hidden(done.effect))
        ]

    @cached_property
    def files(self) -> Files:
        return Files(self.effects, self.directory)

    @cached_property
    def changing_calls(self) -> frozenset[str]:
        """Those that are known to have changed a file as they asked to."""
        changes = Wrote | Edited | Removed
        return frozenset(done.call_id for done in self.effects if isinstance(done.effect, changes))

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets.of([*self.earlier, *self.messages], self.notes)

    def masked(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Of some of its messages, for what is only told of them. Mask first, and then shorten."""
        return [*map(self.secrets.masked, messages)] if self.secrets.exist else messages

    def result_of(self, done: Outcome) -> str:
        message = (self.earlier if done.position < 0 else self.messages)[done.position]
        return next((part.text for part in message.parts if part.call_id == done.call_id), "")

    def is_hidden(self, loaded: Loaded) -> bool:
        was_refused = loaded.body == skills.refusal(loaded.skill)
        return was_refused or self.gate.hides(rows.skill(loaded.skill, ""))

    @cached_property
    def request(self) -> list[tuple[int, int]]:
        """The typed parts of the current request, as (message, part) positions."""
        history = self.history
        end = history.newest_step if self.passing and history.newest_step else None
        return cut.request_parts(history, self.room, end)

    def step_of(self, position: int) -> int:
        return self.history.tallies[max(position + 1, 0)].steps

    def date_of(self, position: int) -> str:
        return f"as of step {step}" if (step := self.step_of(position)) else "as of earlier work"

    def worth_sparing(self, fold: Fold) -> frozenset[str]:
        """The calls whose long results in the tail are a skill, or a file in hand."""
        long = {
            part.call_id: part.tokens
            for entry in self.history.entries[fold.cut : fold.pruned]
            for part in entry.parts
            if part.kind is Kind.RESULT and part.characters > fold.limit
        }
        spared, used, most = set(), 0, budgets.of(budgets.SPARED, self.room)
        edited = {
            done.call_id for file in self.files if file.edited is not None for done in file.effects
        }
        just_now = self.history.tallies[-1].steps - JUST_READ_STEPS
        for done in reversed(self.effects if long else ()):
            is_in_hand = done.call_id in edited or self.step_of(done.position) >= just_now
            is_file = isinstance(done.effect, Read) and is_in_hand and used < budgets.SPARED_FILES
            is_needed = is_file or isinstance(done.effect, Loaded)
            if is_needed and 0 < long.get(done.call_id, 0) <= most - used:
                spared.add(done.call_id)
                used += long.pop(done.call_id)
        return frozenset(spared)


def restored(message: Message, cleared: Mapping[str, str]) -> Message:
    def whole(part: Part) -> Part:
        text = cleared.get(part.call_id, "") if part.kind is Kind.RESULT else ""
        return replace(part, text=text, tokens=None) if len(text) > len(part.text) else part

    return Message(message.role, tuple(map(whole, message.parts))) if cleared else message


def texts_of(messages: Sequence[Message], kind: Kind) -> list[str]:
    return [part.text for message in messages for part in message.parts if part.kind is kind]
