"""Where a history is cut: the head is folded into a checkpoint, and the tail stays."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from ctxweb.core import prune
from ctxweb.core.edits import Checkpoint
from ctxweb.core.history import History
from ctxweb.core.messages import SERVER_SIDE, Kind, Role

CHECKPOINT_SHARE = 0.15  # of the room, set aside for the checkpoint when a request must fit
BARE_CHECKPOINT = 250  # tokens of preamble and headings
REQUEST_SHARE = 0.5  # of the room, for a request that came in several messages
HARDER_LIMITS = (prune.LIMIT, 2_048, 512)
# The agent words these results itself, and numbers the lines of any file in them.
ANSWERED_BY_AGENT = re.compile(
    r"(?i)read|write|(?:multi|notebook)?edit|skill|toolsearch|todowrite|(?:enter|exit)planmode"
)
MOST_CARRIED = 64  # instructions without a topic: the first 16 and the latest 48


@dataclass(frozen=True)
class Fold:
    """Messages before `cut` are folded. From there to `pruned`, long results are pruned."""

    cut: int = 0
    pruned: int = 0
    limit: int = prune.LIMIT
    spared: frozenset[str] = frozenset()  # but for the results of these calls

    @classmethod
    def of(cls, checkpoint: Checkpoint, history: History) -> "Fold":
        pruned = history.ends[min(checkpoint.prune_depth, history.end.depth)]
        limit = checkpoint.prune_limit or prune.LIMIT
        start = history.tail_start(checkpoint.cut.depth)
        return cls(start, pruned, limit, frozenset(checkpoint.spared))

    def prunes(self, position: int, call_id: str, characters: int) -> bool:
        in_reach = self.cut <= position < self.pruned
        return in_reach and characters > self.limit and call_id not in self.spared

    def pruned_parts(self, history: History) -> list[tuple[int, int]]:
        """As (message, part) positions. Results inside the model's own message stay whole."""
        return [
            (at, index)
            for at, entry in enumerate(history.entries[self.cut : self.pruned], self.cut)
            for index, part in enumerate(entry.parts)
            if entry.role is Role.USER and part.kind is Kind.RESULT
            if self.prunes(at, part.call_id, part.characters)
        ]

    def pruned_tokens(self, history: History) -> int:
        entries = history.entries[self.cut : self.pruned]
        return sum(prune.tokens_saved(entry, self.limit, self.spared) for entry in entries)

    def tail_tokens(self, history: History) -> int:
        return history.tokens_between(self.cut, len(history)) - self.pruned_tokens(history)

    def kept_tokens(self, history: History) -> int:
        """All that stays in the prompt beside the checkpoint."""
        standing = carried(history, self.cut)
        carried_tokens = sum(history.entries[at].parts[index].tokens for at, index in standing)
        return carried_tokens + self.tail_tokens(history)


def carried(history: History, cut: int, trusting: bool = False) -> list[tuple[int, int]]:
    """The standing instructions of the head that still hold, as (message, part) positions.

    Unless `trusting`, not those at the end of a result that may have imitated them.
    """
    by_topic: dict[str, tuple[int, int]] = {}
    by_text: dict[object, tuple[int, int]] = {}
    records = []
    for at in history.standing:
        if at >= cut:
            break
        for index, part in enumerate(history.entries[at].parts):
            if part.kind not in (Kind.STANDING, Kind.RECORD):
                continue
            if part.within and not (trusting or is_answered_by_agent(history, at, part.within)):
                continue
            if part.name:
                by_topic[part.name] = at, index
            elif part.kind is Kind.RECORD:
                records.append((at, index))
            else:
                by_text[part.digest] = at, index
    loose = sorted(by_text.values())
    del loose[MOST_CARRIED // 4 : -3 * MOST_CARRIED // 4]
    return sorted([*by_topic.values(), *records, *loose])


def is_answered_by_agent(history: History, position: int, call_id: str) -> bool:
    """Whether the result holds no line that a command, a page or a server could have begun."""
    parts = (part for at in reversed(range(position)) for part in history.entries[at].parts)
    call = next((p for p in parts if p.kind is Kind.CALL and p.call_id == call_id), None)
    return bool(call and ANSWERED_BY_AGENT.fullmatch(call.name))


def kept_media(history: History, checkpoint: Checkpoint) -> list[tuple[int, int]]:
    """The images of the head that stay beside its checkpoint, as (message, part) positions."""
    found: dict[str, tuple[int, int]] = {}
    for at in reversed(range(history.tail_start(checkpoint.cut.depth))):
        if len(found) == len(checkpoint.media):
            break
        for index, part in enumerate(history.entries[at].parts):
            if part.kind is Kind.MEDIA and part.digest in checkpoint.media:
                found.setdefault(part.digest, (at, index))
    return sorted(found.values())


def request_parts(history: History, room: int, end: int | None = None) -> list[tuple[int, int]]:
    """The typed parts of the current request that must stay whole, as (message, part) positions.

    A paste that the provider refused stays in the history, unanswered, in front of whatever the
    person types next. So the last part always counts, and those before it only while they fit.
    """
    typed = [
        (at, index)
        for at in history.request_before(len(history) if end is None else end)
        for index, part in enumerate(history.entries[at].parts)
        if part.kind is Kind.TYPED
    ]
    sizes = (history.entries[at].parts[index].tokens for at, index in reversed(typed))
    fitting = sum(total <= room * REQUEST_SHARE for total in accumulate(sizes))
    return typed[-max(fitting, 1) :]


def foldable(history: History, start: int, stop: int) -> int:
    """The tokens of a stretch that a checkpoint would not repeat word for word."""
    stays = (Kind.STANDING, Kind.RECORD)
    current = set(history.current_request)
    return sum(
        part.tokens
        for at in range(start, stop)
        for part in history.entries[at].parts
        if part.kind not in stays and not (part.kind is Kind.TYPED and at in current)
    )


def boundaries(history: History, after: int = 0) -> list[int]:
    """Where a tail may start: at a step of the model, with no call parted from its results."""
    last_result: dict[int, int] = {}  # by the position of the call
    calls: dict[str, int] = {}
    unanswered_on_server: dict[str, int] = {}
    for at in range(after, len(history)):
        for part in history.entries[at].parts:
            if part.kind is Kind.CALL:
                calls[part.call_id] = at
                if part.name.startswith(SERVER_SIDE):
                    unanswered_on_server[part.call_id] = at
            elif part.kind is Kind.RESULT and part.call_id in calls:
                last_result[calls[part.call_id]] = at
                unanswered_on_server.pop(part.call_id, None)
            elif part.kind is Kind.TYPED:
                unanswered_on_server.clear()
    last_result |= dict.fromkeys(unanswered_on_server.values(), len(history))

    found, open_until = [], after
    for at in range(after, len(history)):
        starts_step = (
            at > open_until
            and history.entries[at].role is Role.ASSISTANT
            and history.entries[at - 1].role is not Role.ASSISTANT
        )
        # A cut is stored as the place before it, which must lead back to this position.
        if starts_step and history.tail_start(history.tallies[at].depth) == at:
            found.append(at)
        open_until = max(open_until, last_result.get(at, 0))
    return found


def plan(history: History, base: Fold, keep: int) -> Fold | None:
    """The cut that keeps at most `keep` tokens, or else the newest step. None: nothing to fold."""
    starts = boundaries(history, base.cut)
    if not starts or history.tokens_between(base.cut, len(history)) <= keep:
        return None
    cut = next(
        (at for at in starts if history.tokens_between(at, len(history)) <= keep), starts[-1]
    )
    return Fold(cut, max(history.newest_step, base.pruned))


def squeeze(history: History, base: Fold, keep: int, budget: int, room: int) -> Fold | None:
    """The mildest fold that leaves space for its checkpoint within `budget` tokens."""
    request = [
        (at, history.entries[at].parts[index].tokens) for at, index in request_parts(history, room)
    ]
    reserve = min(round(room * CHECKPOINT_SHARE), budget // 2)
    for fold in ever_harder(history, base, keep):
        folded_request = sum(tokens for at, tokens in request if at < fold.cut)
        needed = fold.kept_tokens(history) + folded_request + (reserve if fold.cut else 0)
        if needed <= budget:
            return fold
    # With nothing to spare, the checkpoint will shrink to what is left.
    everything = Fold(len(history), len(history))
    whole_request = sum(tokens for _, tokens in request)
    least = everything.kept_tokens(history) + whole_request + BARE_CHECKPOINT
    return everything if least <= budget and base.cut < len(history) else None


def ever_harder(history: History, base: Fold, keep: int) -> Iterator[Fold]:
    usual = plan(history, base, keep)
    latest = max(boundaries(history, base.cut), default=base.cut)
    if usual:
        yield usual
    if latest > base.cut:
        yield Fold(latest, max(history.newest_step, base.pruned))
    # The newest step does not fit whole. Pruning alone needs no summary, so it comes first.
    for limit in HARDER_LIMITS:
        for cut in (base.cut, latest):
            fold = Fold(cut, len(history), limit)
            if fold.tail_tokens(history) < base.tail_tokens(history):
                yield fold
