"""The upstream prompt: a pure function of the agent's request and the edits in force.

Items that no edit touches keep their bytes.
"""

from collections import ChainMap
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile

from ctxweb.core import cut, prune, tokens
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Edit, InForce
from ctxweb.core.messages import Kind, Part, Role
from ctxweb.core.size import Size, measure
from ctxweb.gate import skills, texts, tools
from ctxweb.prompt import gating, rereads
from ctxweb.prompt.conversation import Conversation
from ctxweb.protocols.request import Request
from ctxweb.protocols.wire import Json, Raw, encode


@dataclass(frozen=True)
class Prompt:
    request: Request
    items: list[Raw] | None  # in stretches; None: the agent's own
    item_count: int
    changed_fields: Json
    size: Size
    removed: tuple[int, ...]  # messages of the tail that were left out

    @property
    def tokens(self) -> int:
        return self.size.total

    @property
    def edited(self) -> bool:
        return self.items is not None or bool(self.changed_fields) or self.request.is_restored

    @cached_property
    def body(self) -> bytes:
        if not self.edited:
            return self.request.body
        own = self.request.items
        return self.request.rewritten(self.items or own.stretch(0, len(own)), self.changed_fields)


class Draft:
    """A prompt while the edits are applied to it, one kind after the other."""

    def __init__(self, conversation: Conversation, in_force: InForce) -> None:
        self.conversation, self.in_force = conversation, in_force
        self.protocol, self.history = conversation.protocol, conversation.history
        self.gate = in_force.gate
        self.tools = tools.filter_of(self.gate)
        self.lead = list(conversation.request.items[: conversation.lead])
        self.fold = Fold.of(in_force.checkpoint, self.history)
        self.head: list[Json] = []
        self.opened: dict[int, Json] = {}
        self.removed: set[int] = set()
        self.changed_fields: Json = {}
        self.fields = ChainMap(self.changed_fields, conversation.request.fields)  # type: ignore[arg-type]

        self.thinking_from = self.thinking_kept_from()
        preamble = Size(conversation.preamble.system_tokens, conversation.preamble.tool_tokens)
        # Corrected below for what only the text can tell, such as the gate's share.
        self.size = measure(self.history, in_force, preamble, self.thinking_from)

    def thinking_kept_from(self) -> int:
        in_force = self.in_force
        if not self.protocol.signs_thinking or not in_force.rewritten_depth:
            return 0
        bound = self.protocol.binds_thinking(self.fields, self.conversation.model)
        return self.history.ends[in_force.rewritten_depth if bound else in_force.repaired_depth]

    def open(self, position: int) -> Json:
        if position not in self.opened:
            self.opened[position] = self.conversation.item(position)
        return self.opened[position]

    def trim_preamble(self) -> None:
        trimmed = gating.trim_preamble(self.conversation, self.gate)
        self.lead = trimmed.lead
        self.changed_fields |= trimmed.changed_fields
        self.size = self.size.plus(system=-trimmed.system_tokens, tools=-trimmed.tool_tokens)

    @cached_property
    def servers(self) -> frozenset[str]:
        return gating.offer_of(self.conversation).servers

    def gated(self, role: Role, part: Part) -> Part:
        if not self.gate or part.kind is not Kind.STANDING:
            return part
        text, saved = texts.hide(
            part.text, texts.is_section(role, part.text), self.gate, self.servers
        )
        self.size = self.size.plus(rest=-saved)
        return Part(part.kind, text, name=part.name)

    def trim_instructions(self) -> None:
        for at in (at for at in self.history.standing if at >= self.fold.cut):
            message, item = self.conversation.message(at), self.conversation.item(at)
            of_use = self.protocol.hide_tools_in(item, self.tools)
            for part in message.parts:
                if (text := self.gated(message.role, part).text) != part.text:
                    of_use &= texts.replace_in(self.protocol, item, part.text, text)
            if item != self.conversation.item(at):
                self.opened[at] = item
            if not of_use:
                self.removed.add(at)

    def refuse_skills(self) -> None:
        read, gates = self.conversation.message, self.in_force.gates
        for (at, index), text in skills.refused(self.history, read, gates, self.fold.cut).items():
            part, entry = read(at).parts[index], self.history.entries[at]
            gone = entry.parts[index].tokens - tokens.count(text)
            if part.kind is Kind.RESULT:
                self.protocol.edit_results(self.open(at), {part.call_id: text}.get)
                if at < self.fold.pruned:
                    gone -= prune.tokens_saved(entry, self.fold.limit, self.fold.spared)
                self.size = self.size.plus(results=-gone)
            else:
                texts.replace_in(self.protocol, self.open(at), part.text, text)
                self.size = self.size.plus(rest=-gone)

    def fold_head(self) -> None:
        checkpoint, handover = self.in_force.checkpoint, self.in_force.handover.text
        if not self.fold.cut:
            if handover:
                self.add_to_opening(handover)
            if checkpoint.text:
                self.add_to_own_summary(checkpoint.text)
            return
        standing = cut.carried(self.history, self.fold.cut)
        standing += cut.kept_media(self.history, checkpoint)
        messages = {at: self.conversation.message(at) for at in {at for at, _ in standing}}
        parts = [(messages[at].role, messages[at].parts[index]) for at, index in standing]
        parts = [(role, self.gated(role, part)) for role, part in parts]
        carried = [(role, part) for role, part in parts if part.text.strip()]
        ends = sorted({0, max(self.fold.cut - 2, 0), self.fold.cut - 1})
        text = f"{handover}\n\n{checkpoint.text}" if handover else checkpoint.text
        self.head = self.protocol.fold(text, carried, map(self.conversation.item, ends))
        if self.gate:
            self.head = [
                item for item in self.head if self.protocol.hide_tools_in(item, self.tools)
            ]
        self.changed_fields |= self.protocol.fields_after_fold(self.fields, carried)

    def add_to_opening(self, text: str) -> None:
        for at, entry in enumerate(self.history.entries):
            if entry.role is Role.USER and self.protocol.add_text(self.open(at), text):
                return

    def add_to_own_summary(self, text: str) -> None:
        """A checkpoint that folds nothing goes with what the agent's own compaction left."""
        entries = self.history.entries[: self.history.ends[self.in_force.checkpoint.summary_depth]]
        candidates = [*reversed(range(len(entries))), *range(len(entries), len(self.history))]
        for at in candidates:
            if self.protocol.add_text(self.open(at), text):
                return

    def restore_rereads(self) -> None:
        for at, restored in rereads.to_restore(self.conversation, self.fold).items():
            shown = {call_id: self.pruned(at, call_id, text) for call_id, text in restored.items()}
            self.protocol.edit_results(self.open(at), shown.get)
            self.size = self.size.plus(results=sum(map(tokens.count, shown.values())))

    def restore_skills(self) -> None:
        for at, stub, body in rereads.skills_to_restore(
            self.conversation, self.fold, self.in_force
        ):
            if stub.kind is Kind.RESULT:
                self.protocol.edit_results(self.open(at), {stub.call_id: body}.get)
            else:
                self.protocol.edit_texts(self.open(at), partial(replaced, stub.text, body))
            self.size = self.size.plus(results=tokens.count(body))

    def pruned(self, position: int, call_id: str, text: str) -> str:
        if not self.fold.prunes(position, call_id, len(text)):
            return text
        return prune.prune(text, self.fold.limit, self.in_force.session_id)

    def prune_results(self) -> None:
        for at in {at for at, _ in self.fold.pruned_parts(self.history)}:
            self.protocol.edit_results(self.open(at), partial(self.pruned, at))

    def spell_out_late_results(self) -> None:
        """A result may come long after its call, which has been folded by then."""
        called = set()
        for at in range(self.fold.cut, len(self.history)) if self.fold.cut else ():
            late = []
            for part in self.history.entries[at].parts:
                if part.kind is Kind.CALL:
                    called.add(part.call_id)
                elif part.kind is Kind.RESULT and part.call_id not in called:
                    late.append(part.call_id)
            if late:
                self.protocol.results_to_text(self.open(at), late)

    def drop_stale_thinking(self) -> None:
        in_force, history = self.in_force, self.history
        for at in range(self.fold.cut, self.thinking_from):
            thinks = history.entries[at].has(Kind.THINKING)
            if thinks and not self.protocol.drop_thinking(self.open(at)):
                self.removed.add(at)
        if self.protocol.signs_thinking and in_force.repaired_depth:
            typed = max(history.current_request, default=0)
            first = max(history.next_step(history.tallies[typed + 1].depth), self.fold.cut)
            if first < len(history):
                self.changed_fields |= self.protocol.fields_after_repair(
                    self.fields, self.open(first)
                )

    def add_reminder(self, reminder: Edit) -> None:
        # After a model switch, the messages that follow a place may be other ones.
        marked = self.history.ends[reminder.pin.depth] - 1
        last = min(
            marked + reminder.details["offset"], self.history.next_step(reminder.pin.depth) - 1
        )
        for at in range(last, max(marked, self.fold.cut) - 1, -1):
            if self.protocol.add_line(self.open(at), reminder.details["text"]):
                return

    def shorten_largest(self, excess: int) -> None:
        """For a history that an agent has flattened into one message, which no cut can part."""
        tail = range(self.fold.cut, len(self.history))
        at = max(tail, key=lambda at: self.history.entries[at].tokens, default=None)
        if at is None or (left := self.history.entries[at].tokens - excess) <= 0:
            return
        if self.protocol.edit_user_text(self.open(at), lambda text: tokens.within(text, left)):
            self.size = self.size.plus(rest=-excess)

    def system_waits_for(self) -> int | None:
        """No user message may follow a system message, and the person may type after a fold."""
        if not self.head or self.protocol.speaker(self.head[-1]) is not Role.SYSTEM:
            return None
        tail, entries = range(self.fold.cut, len(self.history)), self.history.entries
        return max(takewhile(lambda at: entries[at].role is Role.USER, tail), default=None)

    def finish(self) -> Prompt:
        request, lead = self.conversation.request, self.conversation.lead
        head, position = [Raw(encode(item)) for item in self.head], self.fold.cut
        late = {at: [head.pop()]} if (at := self.system_waits_for()) is not None else {}
        items = [*self.lead, *head]
        for at in sorted(self.opened.keys() | self.removed | late.keys()):
            items += request.items.stretch(lead + position, lead + at)
            items += [] if at in self.removed else [Raw(encode(self.open(at)))]
            items += late.get(at, [])
            position = at + 1
        items += request.items.stretch(lead + position, len(request.items))
        tail = len(self.history) - self.fold.cut - len(self.removed)
        edited = self.head or self.opened or self.lead != list(request.items[:lead])
        return Prompt(
            request,
            items if edited else None,
            len(self.lead) + len(self.head) + tail,
            self.changed_fields,
            self.size,
            tuple(self.removed),
        )


def replaced(old: str, new: str, text: str) -> str:
    return text.replace(old, new)


def render(conversation: Conversation, in_force: InForce, excess: int = 0) -> Prompt:
    """`excess` tokens are taken from the largest message: only for an agent's own compaction."""
    draft = Draft(conversation, in_force)
    if draft.gate:
        draft.trim_preamble()
        draft.trim_instructions()
    if in_force.gates:
        draft.refuse_skills()
    draft.fold_head()
    draft.prune_results()
    draft.restore_rereads()
    draft.restore_skills()
    draft.spell_out_late_results()
    draft.drop_stale_thinking()
    for reminder in in_force.reminders:
        draft.add_reminder(reminder)
    if excess > 0:
        draft.shorten_largest(excess)
    return draft.finish()
