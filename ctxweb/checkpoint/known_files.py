"""Which files the agent has had in hand, their last known text, and what may have changed it."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from ctxweb.agents.effects import (
    Disturbed,
    Edited,
    FileEffect,
    Outcome,
    Read,
    Removed,
    Replaced,
    Wrote,
    located,
    root_of,
)
from ctxweb.checkpoint.passages import Known, Passage, after_edit, after_read, lines_of

MOST_FOLLOWED = 200  # of a file's latest reads and edits
DEEPEST = 40  # folders


@dataclass
class File:
    path: str  # as the agent names it
    location: str  # in full, if the working directory is known
    effects: list[Outcome] = field(default_factory=list)
    touched: int = -1  # a position
    edited: int | None = None

    @cached_property
    def known(self) -> Known:
        known = Known()
        for done in self.effects[-MOST_FOLLOWED:]:
            match effect := done.effect:
                case Read(text=str(text)):
                    known = after_read(known, effect, plain(text), done.position)
                case Wrote():
                    lines = lines_of(plain(effect.text), done.position, own=True)
                    known = Known((Passage(lines, 1),), whole=True)
                case Edited():
                    edit = replace(effect, old=plain(effect.old), new=plain(effect.new))
                    known = after_edit(known, edit, done.position)
        return known


def plain(text: str) -> str:
    """Tools for editing take either kind of line end for the other."""
    return text.replace("\r\n", "\n")


class Files:
    """Two paths are one file only if they lead to the same place from the working directory."""

    def __init__(self, history: Iterable[Outcome], directory: str) -> None:
        self._by_location: dict[str, File] = {}
        self._removed: dict[str, int] = {}  # the position at which a file or a folder last was
        self._anywhere: list[tuple[int, str]] = []  # positions and causes
        self._changes: dict[str, list[tuple[str, Outcome]]] = defaultdict(list)  # by `name_of`
        for done in history:
            effect = done.effect
            if isinstance(effect, Disturbed) and not effect.path:
                self._anywhere.append((done.position, effect.cause))
            elif isinstance(effect, FileEffect | Removed | Disturbed):
                self._note(located(directory, effect.path), effect.path, done)

    def _note(self, location: str, path: str, done: Outcome) -> None:
        effect = done.effect
        if not isinstance(effect, Read):
            self._changes[name_of(location)].append((location, done))
        file = self._by_location.get(location)
        if isinstance(effect, Removed):
            self._removed[location] = done.position
            self._by_location.pop(location, None)
        elif isinstance(effect, Read | Wrote | Edited) or (file and isinstance(effect, FileEffect)):
            if not (file and self._exists(file)):
                file = self._by_location[location] = File(path, location)
            file.path, file.touched = max(file.path, path, key=len), done.position
            file.edited = file.edited if isinstance(effect, Read) else done.position
            if isinstance(effect, Wrote | Replaced):
                file.effects.clear()
            file.effects.append(done)

    def _exists(self, file: File) -> bool:
        folders = list(with_its_folders(file.location))[1:] if self._removed else []
        return all(self._removed.get(each, file.touched - 1) < file.touched for each in folders)

    def __iter__(self) -> Iterator[File]:
        return filter(self._exists, self._by_location.values())

    def doubts(self, file: File, since: int) -> list[str]:
        """What may have changed it from that position on, in order."""
        found = [each for each in self._anywhere if each[0] >= since]
        for place in with_its_folders(file.location):
            for location, done in self._changes.get(name_of(place), ()):
                if done.position < since:
                    continue
                if location == place and isinstance(done.effect, Disturbed):
                    found.append((done.position, done.effect.cause))
                elif location != place and may_be_one(location, place):
                    found.append((done.position, f"a change to {location}"))
        return list(dict.fromkeys(cause for _, cause in sorted(found)))


def name_of(location: str) -> str:
    return posixpath.basename(location).lower()


def may_be_one(location: str, namesake: str) -> bool:
    """Where one of them starts is unknown, or a file system ignores case."""
    return root_of(location) != root_of(namesake) or location.lower() == namesake.lower()


def with_its_folders(location: str) -> Iterator[str]:
    for _ in range(DEEPEST):
        yield location
        folder = posixpath.dirname(location) or "."
        if folder == location:
            return
        location = folder
