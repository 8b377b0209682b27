"""The text of the files that the agent is working on."""

from dataclasses import dataclass
from functools import cached_property

from ctxweb.core import tokens
from ctxweb.core.cut import Fold
from ctxweb.core.deeds import Read
from ctxweb.core.files import File, Line, Passage, files_of
from ctxweb.policy.material import Material
from ctxweb.policy.parts import fenced

MOST_FILES = 40  # whose text is worked out
MOST_NAMED = 30
PIECE = 25  # lines that are kept or left out together
HEADING_TOKENS, PIECE_TOKENS = 25, 6
HALF_LIFE = 40  # messages
EDITED = 4.0  # how much likelier the next edit is in a file that has had one
NEAR_AN_EDIT = 2.0
SMALL_FILE = 100  # lines; each line of a larger one is less likely to be needed
LONGEST_COMMAND = 60

INTRODUCTION = (
    "The last known text of files, with the agent's own edits applied. Read a file again before "
    "you change or rewrite any part of it that is shown neither here nor below this checkpoint."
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


def working_files(material: Material, fold: Fold, budget: int) -> str:
    now = len(material.messages)
    files = sorted(files_of(material.deeds), key=lambda file: heat(file, now), reverse=True)
    known = {file.path: file.known() for file in files[:MOST_FILES]}
    pruned = {
        done.position
        for done in material.deeds
        if isinstance(done.deed, Read)
        and fold.prunes(done.position, done.call_id, len(done.deed.text or ""))
    }

    def is_in_tail(line: Line) -> bool:
        return line.seen >= fold.cut and line.seen not in pruned

    pieces = [
        piece
        for file in files[:MOST_FILES]
        for piece in pieces_of(file, known[file.path][0], now)
        if not all(map(is_in_tail, piece.passage.lines))
    ]
    folded = {piece.file.path for piece in pieces}
    missing = [
        file.path
        for file in files
        if file.path in folded or file.touched < fold.cut or file.path not in known
    ]
    named = within_budget(missing[:MOST_NAMED], budget // 5)
    chosen = choose(pieces, budget - tokens.count(INTRODUCTION + ", ".join(named)))
    blocks = [
        block(material, file, chosen[file.path], *known[file.path])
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


def recency(age: int) -> float:
    return HALF_LIFE / (HALF_LIFE + age)


def heat(file: File, now: int) -> float:
    edited = EDITED * recency(now - file.edited) if file.edited is not None else 0
    return recency(now - file.touched) + edited


def pieces_of(file: File, passages: list[Passage], now: int) -> list[Piece]:
    size = sum(len(each.lines) for each in passages)
    of_the_file = heat(file, now) * (SMALL_FILE / max(size, SMALL_FILE)) ** 0.5
    pieces = []
    for number, passage in enumerate(passages):
        for start in range(0, len(passage.lines), PIECE):
            part = passage.part(start, start + PIECE)
            around = passage.lines[max(start - PIECE // 2, 0) : start + PIECE * 3 // 2]
            written = max(line.written for line in around)
            near = NEAR_AN_EDIT * recency(now - written) ** 0.5 if written >= 0 else 0
            seen = recency(now - max(line.seen for line in part.lines))
            pieces.append(Piece(file, (number, start), part, of_the_file * (0.5 + seen + near)))
    return pieces


def choose(pieces: list[Piece], budget: int) -> dict[str, list[Piece]]:
    chosen: dict[str, list[Piece]] = {}
    for piece in sorted(pieces, key=lambda piece: piece.worth, reverse=True):
        if budget < PIECE_TOKENS + HEADING_TOKENS:
            break
        path = piece.file.path
        heading = 0 if path in chosen else HEADING_TOKENS + tokens.count(path)
        if piece.tokens + heading <= budget:
            chosen.setdefault(path, []).append(piece)
            budget -= piece.tokens + heading
        else:
            budget -= PIECE_TOKENS  # so that a full budget ends the search
    return chosen


def block(
    material: Material, file: File, pieces: list[Piece], passages: list[Passage], whole: bool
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
    step = material.step_of(file.touched)
    facts = [
        "whole" if whole else "in part",
        f"as of step {step}" if step else "as of earlier work",
    ]
    if doubt := next((each.doubt for each in shown if each.doubt), ""):
        facts.append(f"may have been changed since by `{doubt[:LONGEST_COMMAND]}`")
    texts = [fenced(each.text) if whole else f"{span(each)}\n{fenced(each.text)}" for each in shown]
    return "\n".join([f"### {file.path} ({'; '.join(facts)})", *texts])


def span(passage: Passage) -> str:
    if passage.first is None:
        return "Elsewhere:"
    return f"About lines {passage.first}-{passage.first + len(passage.lines) - 1}:"
