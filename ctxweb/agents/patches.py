"""The format of `apply_patch`."""

import re
from collections.abc import Iterator

from ctxweb.agents.effects import Disturbed, Edited, Effect, Removed, Replaced, Wrote, located
from ctxweb.core.calls import PATCHED_FILE

OPENING = "*** Begin Patch"
MOVED = re.compile(r"^\*\*\* Move to: (.+)$", re.MULTILINE)
HUNK = re.compile(r"^@@.*$", re.MULTILINE)


def effects_of(patch: str, folder: str, worked: bool) -> Iterator[Effect]:
    """One that did not plainly work may have stopped half way."""
    _, *pieces = PATCHED_FILE.split(patch.partition("\n*** End Patch")[0])
    if not pieces:
        yield Disturbed("a patch")
    for verb, name, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        path = target = located(folder, name.strip())
        if moved := MOVED.search(body):
            target = located(folder, moved[1].strip())
        if not worked:
            yield from (Disturbed("a patch", each) for each in dict.fromkeys([path, target]))
        elif verb == "Add":
            yield Wrote(path, side(body, "+"))
        elif verb == "Delete":
            yield Removed(path)
        else:
            yield from (Removed(path), Replaced(target)) if moved else ()
            sides = ((side(hunk, " -"), side(hunk, " +")) for hunk in HUNK.split(body))
            yield from (Edited(target, old, new) for old, new in sides if old != new)


def side(hunk: str, marks: str) -> str:
    lines = hunk.strip("\n").split("\n")
    return "".join(f"{line[1:]}\n" for line in lines if line[:1] in marks)
