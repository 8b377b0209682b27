"""The keyword index: the exact names of the folded history, ranked, and grouped by file.

A summary paraphrases, and an agent that has lost a path or a function's name must search for it
again. The index is rebuilt from the originals for each checkpoint, so it never decays.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ctxweb.core import calls, tokens
from ctxweb.core.messages import Kind, Message, Part
from ctxweb.core.terms import Shape, shape_of, terms_in

# What the agent or the user wrote counts most; what merely passed by in a result, least.
WEIGHTS = {Kind.CALL: 4.0, Kind.TYPED: 4.0, Kind.SAID: 3.0, Kind.SUMMARY: 2.0, Kind.EVENT: 0.5}
RESULT_WEIGHT = 1.0
HALF_LIFE = 150  # messages
EDITED, READ = 3.0, 1.5  # how much a file lends to the names in it
STILL_VISIBLE = 0.02  # a name that the tail shows anyway comes last
COMMANDS_SHARE = 0.05
LONGEST_COMMAND = 140
SEARCH_HIT = re.compile(r"^([\w~./@-]{1,200}\.\w{1,8})[:-]\d+[:-](.*)", re.MULTILINE)
LOOKING_AROUND = re.compile(r"(?:cat|sed|nl|head|tail|ls|rg|grep|find|wc|pwd|echo|sleep)\b")
CHANGE_OF_FOLDER = re.compile(r"^cd \S+ && ")

INTRODUCTION = "Exact names from the folded history. After a file come the names seen in it."
GROUPS = {
    Shape.ERROR: "Error names",
    Shape.PATH: "Other paths",
    Shape.URL: "Addresses",
    Shape.VERSION: "Versions",
    Shape.HASH: "Hashes and ids",
    Shape.NAME: "Other names",
    Shape.WORD: "Recurring words",
}


@dataclass
class Sighting:
    weight: float = 0.0
    times: int = 0
    last: int = 0  # the position of a message
    homes: Counter[str] = field(default_factory=Counter)  # the files that it was seen in


@dataclass
class Survey:
    """Everything that could go into an index."""

    terms: dict[str, Sighting] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)  # those the agent opened, by last use
    edited: set[str] = field(default_factory=set)
    commands: dict[str, Sighting] = field(default_factory=dict)
    _files_of_call: dict[str, list[str]] = field(default_factory=dict)

    def read(self, position: int, part: Part) -> None:
        if part.kind is Kind.CALL:
            self._read_call(position, part)
        elif part.kind is Kind.RESULT:
            hits = SEARCH_HIT.findall(part.text)
            files = self._files_of_call.get(part.call_id, [])
            self._see(position, part.text, RESULT_WEIGHT, files[0] if len(files) == 1 else "")
            for path, line in hits[:200]:
                for term in terms_in(line):
                    if term in self.terms:
                        self.terms[term].homes[path.removeprefix("./")] += 1
        elif part.kind in WEIGHTS:
            self._see(position, part.text, WEIGHTS[part.kind], "")

    def _read_call(self, position: int, part: Part) -> None:
        call = calls.understand(part)
        self._files_of_call[part.call_id] = call.files
        self.edited.update(call.edited)
        self.files.update(dict.fromkeys(call.files, position))
        self._see(position, call.text, WEIGHTS[Kind.CALL], "".join(call.files[:1]))
        command = CHANGE_OF_FOLDER.sub("", call.command.strip())
        worth_repeating = command.isprintable() and not LOOKING_AROUND.match(command)
        if worth_repeating and 0 < len(command) <= LONGEST_COMMAND:
            note(self.commands, command, position, 1.0)

    def _see(self, position: int, text: str, weight: float, home: str) -> None:
        for term in terms_in(text):
            sighting = note(self.terms, term, position, weight)
            if home:
                sighting.homes[home] += round(2 * weight)


def note(sightings: dict[str, Sighting], key: str, position: int, weight: float) -> Sighting:
    sighting = sightings.get(key) or sightings.setdefault(key, Sighting())
    sighting.weight += weight
    sighting.times += 1
    sighting.last = position
    return sighting


def recency(age: int) -> float:
    return HALF_LIFE / (HALF_LIFE + max(age, 0))


def parts_of(term: str) -> Iterator[str]:
    """The shorter names that a reader finds inside a path or a dotted name."""
    for separator in re.finditer(r"[/.]", term):
        yield term[: separator.start()]
        yield term[separator.end() :]


class Index:
    """Fills a budget, best first, and lays the result out."""

    def __init__(self, survey: Survey, now: int) -> None:
        self.survey, self.now = survey, now
        self.files: dict[str, list[str]] = {}
        self.groups: dict[Shape, list[str]] = {shape: [] for shape in GROUPS}
        self.commands: list[str] = []
        self.shown: set[str] = set()
        # A file may be named in full by one call and from the project's folder by the next.
        self.full_path = {
            part: path
            for path in sorted(survey.files, key=len)
            for part in (path, *(path[at + 1 :] for at, char in enumerate(path) if char == "/"))
            if "/" in part or part == path
        }
        self.edited = {self.full_path[path] for path in survey.edited}
        self.last_opened = {
            self.full_path[path]: at
            for path, at in sorted(survey.files.items(), key=lambda f: f[1])
        }

    def home_of(self, term: str) -> str:
        homes = self.survey.terms[term].homes
        if not homes or shape_of(term) is not Shape.NAME:
            return ""
        home = max(homes, key=homes.__getitem__)
        return self.full_path.get(home, home)

    def pull_of(self, path: str) -> float:
        if path not in self.last_opened:
            return 0.0
        return (EDITED if path in self.edited else READ) * recency(
            self.now - self.last_opened[path]
        )

    def worth(self, term: str) -> float:
        seen = self.survey.terms[term]
        shape = shape_of(term)
        if shape is Shape.WORD and seen.times < 2:
            return 0.0
        pull = max((self.pull_of(self.full_path.get(home, home)) for home in seen.homes), default=0)
        worth = math.sqrt(seen.weight) * recency(self.now - seen.last) * (1 + pull)
        return worth * (2 if shape in (Shape.ERROR, Shape.VERSION) else 1) / cost_of(term) ** 0.7

    def fill(self, budget: int, visible: set[str]) -> None:
        left = budget - tokens.count(INTRODUCTION) - 6 * (len(GROUPS) + 4)
        for path in sorted(self.last_opened, key=self.pull_of, reverse=True):
            if left - cost_of(path) > budget * 0.5:
                left -= self.add_file(path)

        def habit(command: str) -> float:
            seen = self.survey.commands[command]
            return seen.times * recency(self.now - seen.last)

        floor = left - max(budget * COMMANDS_SHARE, min(left // 4, 100))
        for command in sorted(self.survey.commands, key=habit, reverse=True):
            if left - (cost := tokens.count(command) + 4) >= floor:
                self.commands.append(command)
                left -= cost

        worths = {
            term: self.worth(term) * (STILL_VISIBLE if term in visible else 1)
            for term in self.survey.terms
        }
        for term in sorted(worths, key=worths.__getitem__, reverse=True):
            if left < 4 or not worths[term]:
                break
            if term not in self.shown:
                left -= self.add_term(term, left)

    def add_file(self, path: str) -> int:
        self.files[path] = []
        self.shown.update([path], parts_of(path))
        return tokens.count(path) + 3

    def add_term(self, term: str, left: int) -> int:
        cost = tokens.count(f", {term}")
        shape = shape_of(term)
        if cost > left or shape is None:
            return 0
        self.files.get(self.home_of(term), self.groups[shape]).append(term)
        self.shown.update([term], parts_of(term))
        return cost

    def text(self) -> str:
        def files(edited: bool) -> list[str]:
            return [
                f"- {path}: {', '.join(names)}" if names else f"- {path}"
                for path, names in self.files.items()
                if (path in self.edited) == edited
            ]

        sections = {
            "Files edited": files(edited=True),
            "Files read": files(edited=False),
            "Commands run": [f"- `{command}`" for command in self.commands],
            **{GROUPS[shape]: lines_of(shape, terms) for shape, terms in self.groups.items()},
        }
        blocks = [f"### {title}\n" + "\n".join(lines) for title, lines in sections.items() if lines]
        return "\n".join([INTRODUCTION, *blocks]) if blocks else ""


def cost_of(term: str) -> float:
    return 1 + len(term) / 4


def lines_of(shape: Shape, terms: list[str]) -> list[str]:
    """Paths stand by folder, so that they read as a tree; the rest stay in order of rank."""
    if shape is not Shape.PATH:
        return [", ".join(terms)] if terms else []
    folders: dict[str, list[str]] = {}
    for path in sorted(terms):
        top, slash, _ = path.lstrip("/.").partition("/")
        folders.setdefault(top if slash else "", []).append(path)
    alone = [paths[0] for paths in folders.values() if len(paths) == 1]
    rows = [*(paths for paths in folders.values() if len(paths) > 1), alone]
    return [f"- {', '.join(paths)}" for paths in rows if paths]


def build(folded: Sequence[Message], visible: Iterable[str], budget: int) -> str:
    """`visible` are the texts that stay in the prompt beside the index."""
    survey = Survey()
    for position, message in enumerate(folded):
        for part in message.parts:
            survey.read(position, part)
    index = Index(survey, now=len(folded))
    index.fill(budget, {term for text in visible for term in terms_in(text)})
    return index.text()
