"""The difference between two texts, kept so that it can be undone without quoting either.

A line that ctxweb changes may also hold a key. So a hunk knows its lines by their digest, and
holds only the characters that were taken out of them.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from os.path import commonprefix

from msgspec import Struct

from ctxweb.core.history import digest_of

TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*+"|\s+|[^\s",:={}\[\]]+|.""")

Splice = tuple[int, int, str]  # a span of the lines as written, and what stood there


class Hunk(Struct, omit_defaults=True):
    line: int  # in the text as written
    count: int = 0
    digest: str = ""
    splices: list[Splice] = []
    # Records of version 0.1 hold the lines themselves.
    before: list[str] = []
    after: list[str] = []

    def __post_init__(self) -> None:
        if not self.digest:
            old, new = "".join(self.before), "".join(self.after)
            self.count, self.digest = len(self.after), digest_of(new)
            self.splices, self.before, self.after = list(splices(old, new)), [], []

    def place_in(self, lines: list[str]) -> int:
        for at in sorted(range(len(lines) + 1), key=lambda at: abs(at - self.line)):
            if digest_of("".join(lines[at : at + self.count])) == self.digest:
                return at
        raise LookupError


def between(original: str, text: str) -> list[Hunk]:
    old, new = original.splitlines(keepends=True), text.splitlines(keepends=True)
    return [Hunk(c, before=old[a:b], after=new[c:d]) for a, b, c, d in differences(old, new)]


def undo(text: str, hunks: list[Hunk]) -> str:
    """Raises LookupError where a hunk's lines have been edited since."""
    lines = text.splitlines(keepends=True)
    for hunk in reversed(hunks):
        at = hunk.place_in(lines)
        piece = "".join(lines[at : at + hunk.count])
        for start, end, before in reversed(hunk.splices):
            piece = piece[:start] + before + piece[end:]
        lines[at : at + hunk.count] = [piece]
    return "".join(lines)


def splices(original: str, text: str) -> Iterator[Splice]:
    old, new = TOKEN.findall(original), TOKEN.findall(text)
    for a, b, c, d in differences(old, new):
        before, after, at = "".join(old[a:b]), "".join(new[c:d]), len("".join(new[:c]))
        kept = len(commonprefix([before, after]))  # noqa: RUF071 (these are no paths)
        yield at + kept, at + len(after), before[kept:]


def differences(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int, int]]:
    # The matcher is quadratic, and Claude Code's state file is long.
    head = alike(old, new)
    tail = alike(old[head:][::-1], new[head:][::-1])
    middles = old[head : len(old) - tail], new[head : len(new) - tail]
    for tag, a, b, c, d in SequenceMatcher(None, *middles, autojunk=False).get_opcodes():
        if tag != "equal":
            yield head + a, head + b, head + c, head + d


def alike(old: list[str], new: list[str]) -> int:
    shorter = min(len(old), len(new))
    return next((at for at in range(shorter) if old[at] != new[at]), shorter)
