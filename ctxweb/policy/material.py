"""All that a checkpoint is made from, but for the summary."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ctxweb.agents.toolkit import Toolkit
from ctxweb.core import checkpoint, cut
from ctxweb.core.cut import Fold
from ctxweb.core.deeds import Done, Loaded, Read
from ctxweb.core.files import File, files_of
from ctxweb.core.gate import Gate
from ctxweb.core.messages import Kind, Message, Part
from ctxweb.gate import rows, skills
from ctxweb.policy import budgets
from ctxweb.policy.decision import Decision

JUST_READ_STEPS = 3


@dataclass(frozen=True)
class Material(checkpoint.Material):
    toolkit: Toolkit = field(default_factory=Toolkit)
    gate: Gate = field(default_factory=Gate)
    passing: bool = False  # the typed text after the model's last step is a status

    @classmethod
    def of(cls, decision: Decision, room: int, cut: int) -> "Material":
        """Results before `cut` that the agent has cleared count as they first were."""
        view, in_force = decision.view, decision.state.in_force
        originals = view.originals()
        head = [restored(message, originals.cleared) for message in originals.messages[:cut]]
        messages = [*head, *originals.messages[cut:]]
        return cls(
            decision.conditions.session_id,
            skills.as_shown(messages, view.history, in_force.gates),
            view.history,
            room,
            originals.earlier,
            view.notes(),
            view.agent.toolkit,
            in_force.gate,
            decision.state.habits.passing,
        )

    @cached_property
    def deeds(self) -> list[Done]:
        """Those of `earlier` have positions below zero."""
        before = [
            Done(done.deed, done.position - len(self.earlier), done.call_id)
            for done in self.toolkit.follow(self.earlier)
        ]
        return [
            done
            for done in (*before, *self.toolkit.follow(self.messages))
            if not (isinstance(done.deed, Loaded) and self.is_hidden(done.deed))
        ]

    @cached_property
    def files(self) -> list[File]:
        return files_of(self.deeds)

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
            done.call_id for file in self.files if file.edited is not None for done in file.deeds
        }
        just_now = self.history.tallies[-1].steps - JUST_READ_STEPS
        for done in reversed(self.deeds if long else ()):
            is_in_hand = done.call_id in edited or self.step_of(done.position) >= just_now
            is_file = isinstance(done.deed, Read) and is_in_hand and used < budgets.SPARED_FILES
            is_needed = is_file or isinstance(done.deed, Loaded)
            if is_needed and 0 < long.get(done.call_id, 0) <= most - used:
                spared.add(done.call_id)
                used += long.pop(done.call_id)
        return frozenset(spared)


def restored(message: Message, cleared: Mapping[str, str]) -> Message:
    def whole(part: Part) -> Part:
        text = cleared.get(part.call_id, "") if part.kind is Kind.RESULT else ""
        return Part(part.kind, text, part.call_id) if len(text) > len(part.text) else part

    return Message(message.role, tuple(map(whole, message.parts))) if cleared else message
