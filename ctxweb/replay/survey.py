"""A first, quick pass over the logs: how much there is to play, and what they share."""

from array import array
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
    path: Path
    skipped: str = ""  # why
    scripts: int = 0
    # Of each step that is recent enough: a digest of it and of the steps before it, or 0.
    marks: "array[int]" = field(default_factory=lambda: array("Q"))
    unbilled: set[int] = field(default_factory=set)  # the marks of steps without usage figures
    copied: frozenset[int] = frozenset()  # the marks that another log answers for

    @property
    def steps(self) -> int:
        return sum(mark not in self.copied for mark in self.marks)


def survey(path: Path, options: Options) -> Survey:
    found = Survey(path)
    try:
        if path.exists() and path.stat().st_mtime < options.since:
            return found
        for script in files.scripts_in(path, options.window):
            found.scripts += 1
            recent = [(step, mark) for step, mark in marked(script) if is_recent(step, options)]
            found.marks.extend(mark for _, mark in recent)
            found.unbilled.update(mark for step, mark in recent if not step.usage)
    except files.NoLog as refusal:
        return Survey(path, refusal.args[0])
    return found if found.scripts else Survey(path, phrase("it holds no reply of a model"))


def marked(script: Script) -> Iterator[tuple[Turn, int]]:
    """A fork or a resumed session opens with a copy of another log. A bare body is no copy."""
    digest, is_body = xxhash.xxh64(), not any(step.usage for step in script.steps)
    for step in script.steps:
        digest.update(repr((step.id, step.message)).encode(errors="replace"))
        yield step, 0 if is_body else digest.intdigest()


def is_recent(step: Turn, options: Options) -> bool:
    """Where a log has no dates, that of its file has decided."""
    return not step.is_dated or (step.time or 0) >= options.since


def mark_copies(surveys: Sequence[Survey]) -> None:
    """Each step counts once: in the shortest log that holds its usage, or else holds the step."""
    billed = {mark for each in surveys for mark in each.marks if mark not in each.unbilled}
    seen: set[int] = set()
    for each in sorted(surveys, key=lambda each: (len(each.marks), each.path)):
        each.copied = frozenset(seen.intersection(each.marks) | (each.unbilled & billed))
        seen.update(mark for mark in each.marks if mark and mark not in each.copied)
        if each.marks and not each.steps:
            each.skipped = phrase("it only repeats another log")


def counted(script: Script, copied: frozenset[int], options: Options) -> Script:
    for step, mark in marked(script):
        step.counts = is_recent(step, options) and mark not in copied
    return script
