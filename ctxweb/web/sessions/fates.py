"""What the model gets of each stored text, by the rules that render the prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from threading import Lock

from cachetools import LRUCache, cached
from django.db.models import Case, F, Max, Q, QuerySet, TextField, Value, When

from ctxweb.core import cut
from ctxweb.core.gate import Gate
from ctxweb.core.history import Entry, History, Outline
from ctxweb.core.messages import Kind, Role
from ctxweb.gate import texts
from ctxweb.store import gates
from ctxweb.store.models import Compaction, Original, Session

Line = Original.Line


@dataclass(frozen=True)
class Reach:
    """What one checkpoint does to a session's current line."""

    fold: cut.Fold
    fits: bool = True  # the line still passes through its cut
    carried: tuple[int, ...] = ()  # the originals that stay although they are before the cut
    pruned: tuple[int, ...] = ()

    def fate(self, trimmed: Sequence[int]) -> Case:
        return Case(
            When(pk__in=trimmed, then=Value("trimmed")),
            When(Q(line=Line.REPLY) | Q(pk__in=self.carried), then=Value("sent")),
            When(~Q(line=Line.CURRENT), then=F("line")),
            When(position__lt=self.fold.cut, then=Value("folded")),
            When(pk__in=self.pruned, then=Value("pruned")),
            default=Value("sent"),
            output_field=TextField(),
        )

    def folded(self) -> Q:
        """The originals that it stands for."""
        line = Q(line=Line.CURRENT) if self.fits else Q(line__in=[Line.EARLIER, Line.REWOUND])
        return line & Q(position__lt=self.fold.cut)


def fates_of(session: Session) -> Case:
    """The fate of each of its originals."""
    reach = reach_of(session, session.checkpoint)
    if not (gate := Gate.of(gates.selections_of(session))):
        return reach.fate(trimmed=())
    servers = {row.group for row in gates.rows_of(session) if row.mcp}
    in_prompt = Q(position__gte=reach.fold.cut) | Q(pk__in=reach.carried)
    standing = session.originals.filter(in_prompt, line=Line.CURRENT, kind=Kind.STANDING)
    trimmed = [
        pk
        for pk, role, text in standing.values_list("pk", "role", "content__text")
        if texts.hide(text, texts.is_section(Role(role), text), gate, servers)[0] != text
    ]
    return reach.fate(trimmed)


def reach_of(session: Session, checkpoint: Compaction | None) -> Reach:
    if checkpoint is None:
        return Reach(cut.Fold())
    end = max(checkpoint.folded, checkpoint.pruned)
    rows = session.originals.filter(line=Line.CURRENT, position__lt=end)
    return reach_over(rows, checkpoint, rows.aggregate(last=Max("pk"))["last"])


# An open page asks every 5 seconds. Rows only change by being written anew, with a higher id.
@cached(LRUCache(32), key=lambda _, made, last: (made.pk, made.created_at, last), lock=Lock())
def reach_over(originals: QuerySet[Original], made: Compaction, last: int | None) -> Reach:
    sizes = ("kind", "call_id", "name", "characters", "tokens", "content__digest")
    rows = originals.order_by("pk").values_list("position", "role", "pk", *sizes)
    messages = [list(parts) for _, parts in groupby(rows, itemgetter(0))]
    entries = [
        Entry(Role(parts[0][1]), tuple(Outline(Kind(row[3]), *row[4:]) for row in parts))
        for parts in messages
    ]
    history, checkpoint = History().continued(0, entries), made.as_checkpoint()
    fold = cut.Fold(made.folded, made.pruned, made.prune_limit, frozenset(made.spared))
    if checkpoint.cut not in history:
        return Reach(fold, fits=False)
    staying = cut.carried(history, fold.cut) + cut.kept_media(history, checkpoint)
    carried, pruned = (
        tuple(messages[at][index][2] for at, index in places)
        for places in (staying, fold.pruned_parts(history))
    )
    return Reach(fold, True, carried, pruned)
