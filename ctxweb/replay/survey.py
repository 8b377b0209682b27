"""A first, quick pass over the logs: how much there is to play, and what they share."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from ctxweb.core.phrases import phrase
from ctxweb.replay import files
from ctxweb.replay.compare import Options
from ctxweb.replay.script import Script, Turn


@dataclass
class Survey:
    """A step is known by its mark, which a copy of it in another log has too. 0 is no mark."""

    path: Path
    skipped: str = ""  # why
    scripts: int = 0
    recent: "array[int]" = field(default_factory=lambda: array("Q"))
    old: "array[int]" = field(default_factory=lambda: array("Q"))
    unbilled: set[int] = field(default_factory=set)  # steps without usage figures
    openings: set[int] = field(default_factory=set)  # the first step of each conversation
    left_out: frozenset[int] = frozenset()  # too old, or another log answers for them

    @property
    def steps(self) -> int:
        return sum(mark not in self.left_out for mark in self.recent)


def survey(path: Path, options: Options) -> Survey:
    """An old log is read too, since a fork may have given new dates to what it copied from it."""
    found = Survey(path)
    try:
        is_old = path.exists() and path.stat().st_mtime < options.since
        for script in files.scripts_in(path, options.window):
            found.scripts += 1
            for number, (step, mark) in enumerate(marked(script)):
                (found.old if is_old or not is_recent(step, options) else found.recent).append(mark)
                if not step.usage:
                    found.unbilled.add(mark)
                if not (number or script.part):
                    found.openings.add(mark)
    except files.NoLog as refusal:
        return Survey(path, refusal.args[0])
    return found if found.scripts else Survey(path, phrase("it holds no reply of a model"))


def marked(script: Script) -> Iterator[tuple[Turn, int]]:
    """A digest of the steps since the last that has an id, for a copy may begin anywhere.

    A bare body is no copy.
    """
    digest, is_body = xxhash.xxh64(), not any(step.usage for step in script.steps)
    ids = Counter(step.id for step in script.steps)  # those of a redacted log are all the same
    for step in script.steps:
        if (step.id and ids[step.id] == 1) or any(part.call_id for part in step.message.parts):
            digest.reset()
        digest.update(repr((step.id, step.message)).encode(errors="replace"))
        yield step, 0 if is_body else digest.intdigest()


def is_recent(step: Turn, options: Options) -> bool:
    """Where a log has no dates, that of its file has decided."""
    return not step.is_dated or (step.time or 0) >= options.since


def mark_copies(surveys: Sequence[Survey]) -> None:
    """Each step counts once: in the shortest log that holds its usage and all that led up to it."""
    billed = {mark for each in surveys for mark in each.recent if mark not in each.unbilled}
    inner = {
        mark for each in surveys for mark in (*each.old, *each.recent) if mark not in each.openings
    }
    seen = {mark for each in surveys for mark in each.old if mark}

    def rank(each: Survey) -> tuple[bool, int, Path]:
        return not inner.isdisjoint(each.openings), len(each.recent), each.path

    for each in sorted(surveys, key=rank):
        each.left_out = frozenset(seen.intersection(each.recent) | (each.unbilled & billed))
        seen.update(mark for mark in each.recent if mark and mark not in each.left_out)
        if each.recent and not each.steps:
            each.skipped = phrase("it only repeats another log")


def counted(script: Script, left_out: frozenset[int], options: Options) -> Script:
    for step, mark in marked(script):
        step.counts = is_recent(step, options) and mark not in left_out
    return script
