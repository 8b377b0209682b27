"""The text of the files that the agent is working on."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ctxweb.agents.effects import Read
from ctxweb.checkpoint.frame import fenced
from ctxweb.checkpoint.known_files import File, Line, Passage
from ctxweb.checkpoint.sources import Sources
from ctxweb.core import tokens
from ctxweb.core.cut import Fold

MOST_FILES = 60  # whose text is worked out
MOST_NAMED = 30
PIECE = 8  # lines that are kept or left out together
HEADING_TOKENS, PIECE_TOKENS = 22, 3
# How often a later edit quotes a line, in proportion. Measured on recorded conversations.
BY_DISTANCE = {0: 12, 8: 10, 60: 3.5}  # lines from an edit of the agent's
EDITED, READ = 3.3, 4.5  # anywhere else in a file
TOP, TOP_LINES = 8, 24  # the imports change with any other part
HALF_LIFE, READ_HALF_LIFE = 500, 115  # messages
LARGE_FILE, LARGE_READ = 700, 260  # lines; each line of a larger one is less likely to be needed
UNLIKELY = 3.1
# A tail of so many tokens holds the latest reads, and its checkpoint is carried for longer.
LONG_TAIL, READ_BEFORE_IT = 12_000, 0.45
FEW = 2_500  # tokens, up to which even unlikely lines are kept
LONGEST_COMMAND = 60

INTRODUCTION = (
    "The last known text of files, with the agent's own edits applied. ⋮ stands for lines that "
    "are left out, with the approximate number of the next line. Read a file again before you "
    "rewrite it, or change a part that is shown neither here nor after this checkpoint."
)


@dataclass
class Piece:
    file: File
    order: tuple[int, int]  # the number of its passage, and its first line in that
    passage: Passage
    worth: float

    @cached_property
    def tokens(self) -> int:
        return tokens.count(self.passage.text) + PIECE_TOKENS


def working_files(sources: Sources, fold: Fold, budget: int) -> str:
    now = len(sources.messages)
    files = sorted(sources.files, key=lambda file: heat(file, now), reverse=True)
    known = {file.path: file.known() for file in files[:MOST_FILES]}
    pruned = {
        done.position
        for done in sources.effects
        if isinstance(done.effect, Read)
        and fold.prunes(done.position, done.call_id, len(done.effect.text or ""))
    }

    def is_in_tail(line: Line) -> bool:
        return line.seen >= fold.cut and line.seen not in pruned

    pieces = [
        piece
        for file in files[:MOST_FILES]
        for piece in pieces_of(file, known[file.path][0], now)
        if not all(map(is_in_tail, piece.passage.lines))
    ]
    if fold.tail_tokens(sources.history) > LONG_TAIL:
        for piece in pieces:
            piece.worth *= READ_BEFORE_IT if piece.file.edited is None else 1
    folded = {piece.file.path for piece in pieces}
    missing = [
        file.path
        for file in files
        if file.path in folded or file.touched < fold.cut or file.path not in known
    ]
    named = within_budget(missing[:MOST_NAMED], budget // 5)
    chosen = choose(pieces, budget - tokens.count(INTRODUCTION + ", ".join(named)))
    blocks = [
        block(sources, file, chosen[file.path], *known[file.path])
        for file in files
        if file.path in chosen
    ]
    if absent := [path for path in named if path not in chosen]:
        more = len(missing) - len(absent) - len(chosen)
        others = f", and {more} more" if more > 0 else ""
        blocks.append(f"### Read or edited earlier, and not shown\n{', '.join(absent)}{others}")
    return "\n\n".join([INTRODUCTION, *blocks]) if blocks else ""


def within_budget(paths: list[str], budget: int) -> list[str]:
    while paths and tokens.count(", ".join(paths)) > budget:
        paths = paths[: len(paths) * 2 // 3]
    return paths


def recency(age: int, half_life: int) -> float:
    return 1 / (1 + (age / half_life) ** 2)


def heat(file: File, now: int) -> float:
    if file.edited is None:
        return READ * recency(now - file.touched, READ_HALF_LIFE)
    return BY_DISTANCE[0] * recency(now - file.touched, HALF_LIFE)


def pieces_of(file: File, passages: list[Passage], now: int) -> Iterator[Piece]:
    size = sum(len(each.lines) for each in passages)
    usual, half_life, large = EDITED, HALF_LIFE, LARGE_FILE
    if file.edited is None:
        usual, half_life, large = READ, READ_HALF_LIFE, LARGE_READ
    for number, passage in enumerate(passages):
        written = [at for at, line in enumerate(passage.lines) if line.written >= 0]
        for start in range(0, len(passage.lines), PIECE):
            part = passage.part(start, start + PIECE)
            near = (
                worth
                for reach, worth in BY_DISTANCE.items()
                if bisect_left(written, start - reach) < bisect_left(written, start + PIECE + reach)
            )
            worth = next(near, usual)
            if part.first and part.first <= TOP_LINES and file.edited is not None:
                worth = max(worth, TOP)
            worth *= recency(now - max(line.seen for line in part.lines), half_life)
            yield Piece(file, (number, start), part, worth * min(large / size, 1) ** 0.7)


def choose(pieces: list[Piece], budget: int) -> dict[str, list[Piece]]:
    chosen: dict[str, list[Piece]] = {}
    used = 0
    for piece in sorted(pieces, key=lambda piece: piece.worth, reverse=True):
        most = budget if piece.worth >= UNLIKELY else min(budget, FEW)
        if used >= most:
            break
        path = piece.file.path
        cost = piece.tokens + (0 if path in chosen else HEADING_TOKENS + tokens.count(path))
        if used + cost <= most:
            chosen.setdefault(path, []).append(piece)
        used += cost if used + cost <= most else PIECE_TOKENS  # so that the search ends
    return chosen


def block(
    sources: Sources, file: File, pieces: list[Piece], passages: list[Passage], whole: bool
) -> str:
    shown: list[Passage] = []
    last = (-1, 0)
    for piece in sorted(pieces, key=lambda piece: piece.order):
        if piece.order == (last[0], last[1] + PIECE):
            shown[-1].lines.extend(piece.passage.lines)
        else:
            shown.append(piece.passage)
        last = piece.order
    whole &= len(shown[0].lines) == len(passages[0].lines)
    step = sources.step_of(file.touched)
    facts = [
        "whole" if whole else "in part",
        f"as of step {step}" if step else "as of earlier work",
    ]
    if doubt := next((each.doubt for each in shown if each.doubt), ""):
        facts.append(f"may have been changed since by `{doubt[:LONGEST_COMMAND]}`")
    text = "\n".join(each.text if whole else f"{span(each)}\n{each.text}" for each in shown)
    return f"### {file.path} ({'; '.join(facts)})\n{fenced(text)}"


def span(passage: Passage) -> str:
    return "⋮" if passage.first is None else f"⋮ {passage.first}"
