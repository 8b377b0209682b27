"""The keyword index: the exact names of the folded history, ranked, and grouped by file.

A summary paraphrases, and an agent that has lost a path or a function's name must search for it
again. The index is rebuilt from the originals for each checkpoint, so it never decays.
"""

import math
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import combinations

from ctxweb.agents import results
from ctxweb.agents.effects import located
from ctxweb.checkpoint.keywords import MOST_READ, Shape, shape_of, terms_in
from ctxweb.core import calls, tokens
from ctxweb.core.messages import Kind, Message, Part
from ctxweb.core.secrets import MASK

# What the agent or the user wrote counts most; what merely passed by in a result, least.
WEIGHTS = {Kind.CALL: 9.0, Kind.TYPED: 9.0, Kind.SAID: 4.0, Kind.SUMMARY: 2.0, Kind.EVENT: 0.5}
RESULT_WEIGHT = 1.0
FOUND = 3.0  # a file that a search found is often the next to be opened
HALF_LIFE = 150  # messages
EDITED, READ = 3.0, 0.8  # how much a file lends to the names in it
RARE: dict[Shape | None, float] = {Shape.ERROR: 5, Shape.VERSION: 3, Shape.HASH: 2}  # and telling
STILL_VISIBLE = 0.02  # a name that the tail shows anyway comes last
COMMANDS_SHARE = 0.05
HEADING_TOKENS = 60
# Characters. What was last seen further back would find no room, so it is not read.
RESULTS_REACH, REACH = 1_500_000, 6_000_000
LONGEST_COMMAND = 140
SEARCH_HIT = re.compile(r"^([\w~./@-]{1,200}\.\w{1,8})[:-]\d+[:-](.*)", re.MULTILINE)
LOOKING_AROUND = re.compile(r"(?:cat|sed|nl|head|tail|ls|rg|grep|find|wc|pwd|echo|sleep)\b")
WORDS_OR = re.compile(r"[A-Za-z][A-Za-z-]*(?:/[A-Za-z-]+)+")  # "creates/updates", or a folder
QUOTED = re.compile(r"""[`"']([A-Za-z/-]*[A-Za-z])""")
HEX = re.compile(r"[0-9a-f]{6}")  # printed once, it is the number of some chunk of output
CHANGE_OF_FOLDER = re.compile(r"^cd \S+ && ")

INTRODUCTION = "Exact names from the folded history. After a file come the names seen in it."
GROUPS = {
    Shape.ERROR: "Error names",
    Shape.URL: "Addresses",
    Shape.VERSION: "Versions",
    Shape.HASH: "Hashes and ids",
    Shape.WORD: "Recurring words",
}
FORMS = {  # of the names that belong to no file
    "Options": r"--",
    "Constants and variables": r"[A-Z\d_]+$",
    "Types and exported names": r"[A-Z]\w+$",
    "Members": r"\w+\.\w",
    "Functions and fields": r"\w+$",
    "Other names": r"",
}
TITLES = [*GROUPS.values(), *FORMS]


@dataclass(slots=True)
class Sighting:
    weight: float = 0.0
    times: int = 0
    last: int = 0  # the position of a message
    homes: dict[str, int] = field(default_factory=dict)  # the files that it was seen in
    literal: bool = False  # it has stood in a call or in quotes

    def see_in(self, home: str, weight: int) -> None:
        self.homes[home] = self.homes.get(home, 0) + weight


@dataclass
class Survey:
    """Everything that could go into an index."""

    changing_calls: Container[str]  # an edit that is not among them has edited nothing
    terms: dict[str, Sighting] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)  # those the agent opened, by last use
    edited: set[str] = field(default_factory=set)
    commands: dict[str, Sighting] = field(default_factory=dict)
    _files_of_call: dict[str, list[str]] = field(default_factory=dict)

    def read(self, position: int, part: Part) -> None:
        if part.kind is Kind.CALL:
            self._read_call(position, part)
        elif part.kind is Kind.RESULT:
            text = results.without_accounts(part.text)
            hits = SEARCH_HIT.findall(text)
            files = self._files_of_call.get(part.call_id, [])
            self._see(position, text, RESULT_WEIGHT, files[0] if len(files) == 1 else "")
            for path in {path.removeprefix("./") for path, _ in hits} & self.terms.keys():
                self.terms[path].weight += FOUND
            for path, line in hits[:200]:
                for term in terms_in(line):
                    if term in self.terms:
                        self.terms[term].see_in(path.removeprefix("./"), 1)
        elif part.kind is Kind.EVENT:
            self._see(position, results.without_accounts(part.text), WEIGHTS[part.kind], "")
        elif part.kind in WEIGHTS:
            self._see(position, part.text, WEIGHTS[part.kind], "")

    def _read_call(self, position: int, part: Part) -> None:
        call = calls.understand(part)
        if call.edited and part.call_id not in self.changing_calls:
            self._see(position, "\n".join(call.files), WEIGHTS[Kind.CALL], "", literal=True)
            return
        self._files_of_call[part.call_id] = call.files
        self.edited.update(call.edited)
        self.files.update(dict.fromkeys(call.files, position))
        self._see(position, call.text, WEIGHTS[Kind.CALL], "".join(call.files[:1]), literal=True)
        command = CHANGE_OF_FOLDER.sub("", call.command.strip())
        worth_repeating = command.isprintable() and not LOOKING_AROUND.match(command)
        if worth_repeating and MASK not in command and 0 < len(command) <= LONGEST_COMMAND:
            note(self.commands, command, position, 1.0)

    def _see(
        self, position: int, text: str, weight: float, home: str, literal: bool = False
    ) -> None:
        in_quotes = None
        for term in terms_in(text):
            sighting = note(self.terms, term, position, weight)
            if "/" in term and not sighting.literal and WORDS_OR.fullmatch(term):
                in_quotes = set(QUOTED.findall(text)) if in_quotes is None else in_quotes
                sighting.literal = literal or term in in_quotes
            if home:
                sighting.see_in(home, round(2 * weight))


def note(sightings: dict[str, Sighting], key: str, position: int, weight: float) -> Sighting:
    sighting = sightings.get(key) or sightings.setdefault(key, Sighting())
    sighting.weight += weight
    sighting.times += 1
    sighting.last = position
    return sighting


def recency(age: int) -> float:
    return HALF_LIFE / (HALF_LIFE + max(age, 0))


@lru_cache(maxsize=20_000)
def parts_of(term: str) -> tuple[str, ...]:
    """The shorter names that a reader finds inside a path or a dotted name."""
    separators = (at for at, character in enumerate(term) if character in "/.")
    return tuple(part for at in separators for part in (term[:at], term[at + 1 :]))


def folders_of(path: str) -> Iterator[str]:
    """Each run of two or more of its folders."""
    names = path.split("/")[:-1][-12:]
    for first, last in combinations(range(len(names)), 2):
        yield "/".join(names[first : last + 1])


class Index:
    """Fills a budget, best first, and lays the result out."""

    def __init__(self, survey: Survey, now: int, directory: str) -> None:
        self.survey, self.now = survey, now
        self.files: list[str] = []
        self.terms: dict[str, int] = {}  # in order of rank, with what each costs
        self.commands: list[str] = []
        self.shown: set[str] = set()
        # A file may be named in full by one call and from the project's folder by the next.
        by_location = {located(directory, path): path for path in sorted(survey.files, key=len)}
        self.full_path = {path: by_location[located(directory, path)] for path in survey.files}
        if directory:
            inside = f"{located('', directory)}/"
            self.full_path |= {key.removeprefix(inside): path for key, path in by_location.items()}
        self.edited = {self.full_path[path] for path in survey.edited}
        self.last_opened = {
            self.full_path[path]: at
            for path, at in sorted(survey.files.items(), key=lambda f: f[1])
        }
        self.pulls = {name: self.pull_of(path) for name, path in self.full_path.items()}

    @cached_property
    def folders(self) -> set[str]:
        real = (term for term in self.survey.terms if "/" in term and not WORDS_OR.fullmatch(term))
        return {folder for path in real for folder in folders_of(path)}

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
        is_chance = shape is Shape.WORD or (seen.weight <= RESULT_WEIGHT and HEX.fullmatch(term))
        if is_chance and seen.times < 2:
            return 0.0
        if not seen.literal and WORDS_OR.fullmatch(term) and term not in self.folders:
            return 0.0
        pull = max([self.pulls.get(home, 0) for home in seen.homes], default=0)
        worth = math.sqrt(seen.weight) * recency(self.now - seen.last) * (1 + pull)
        return worth * RARE.get(shape, 1) / cost_of(term)

    def fill(self, budget: int, visible: set[str]) -> None:
        left = budget - tokens.count(INTRODUCTION) - HEADING_TOKENS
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
            if left < 3 or not worths[term]:
                break
            if term not in self.shown:
                left -= self.add_term(term, left)

    def add_file(self, path: str) -> int:
        self.files.append(path)
        self.shown.update([path], parts_of(path))
        return tokens.count(path) + 3

    def add_term(self, term: str, left: int) -> int:
        cost = tokens.count(f" {term}")
        if cost > left:
            return 0
        self.terms[term] = cost
        self.shown.update([term], parts_of(term))
        return cost - sum(self.terms.pop(part, 0) for part in parts_of(term))

    def text(self) -> str:
        paths = [term for term in self.terms if shape_of(term) is Shape.PATH]
        names: dict[str, list[str]] = {path: [] for path in [*self.files, *paths]}
        groups: dict[str, list[str]] = {title: [] for title in TITLES}
        for term in self.terms:
            if (home := self.home_of(term)) in names:
                names[home].append(term)
            elif shape_of(term) is not Shape.PATH:
                groups[title_of(term)].append(term)

        def lines(files: Iterable[str]) -> list[str]:
            return [f"- {path}: {' '.join(names[path])}".removesuffix(": ") for path in files]

        sections = {
            "Files edited": lines(path for path in self.files if path in self.edited),
            "Files read or searched": lines(path for path in self.files if path not in self.edited),
            "Files found by searches": lines(path for path in paths if names[path]),
            "Commands run": [f"- `{command}`" for command in self.commands],
            "Other paths": by_folder([path for path in paths if not names[path]]),
            **{title: [" ".join(sorted(terms))] for title, terms in groups.items() if terms},
        }
        blocks = [f"### {title}\n" + "\n".join(rows) for title, rows in sections.items() if rows]
        return "\n".join([INTRODUCTION, *blocks]) if blocks else ""


def cost_of(term: str) -> float:
    return 1 + len(term) / 4


def title_of(term: str) -> str:
    shape = shape_of(term) or Shape.NAME
    return GROUPS.get(shape) or next(title for title, form in FORMS.items() if re.match(form, term))


def by_folder(paths: list[str]) -> list[str]:
    """So that they read as a tree."""
    folders: dict[str, list[str]] = {}
    for path in sorted(paths):
        top, slash, _ = path.lstrip("/.").partition("/")
        folders.setdefault(top if slash else "", []).append(path)
    alone = [inside[0] for inside in folders.values() if len(inside) == 1]
    rows = [*(inside for inside in folders.values() if len(inside) > 1), alone]
    return [f"- {' '.join(row)}" for row in rows if row]


def reach(messages: Sequence[Message], characters: int) -> int:
    """The position from which the messages hold so many characters."""
    for position in reversed(range(len(messages))):
        characters -= sum(min(len(part.text), MOST_READ) for part in messages[position].parts)
        if characters < 0:
            return position
    return 0


def build(
    folded: Sequence[Message],
    visible: Iterable[str],
    budget: int,
    directory: str,
    changing_calls: Container[str],
) -> str:
    """`visible` are the texts that stay in the prompt beside the index."""
    survey = Survey(changing_calls)
    results_from, start = (reach(folded, each) for each in (RESULTS_REACH, REACH))
    for position in range(len(folded)):
        for part in folded[position].parts:
            first = results_from if part.kind is Kind.RESULT else start
            if position >= first or part.kind is Kind.TYPED:
                survey.read(position, part)
    index = Index(survey, len(folded), directory)
    index.fill(budget, {term for text in visible for term in terms_in(text)})
    return index.text()
