"""What a shell command did to files, as far as its words and its output tell."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ctxweb.agents.effects import Disturbed, Edited, Effect, Read, Removed, Wrote

LONGEST = 20_000  # characters of a command that are looked at, beside its here-documents
MOST_DOCUMENTS = 200
BARE = r"""[^\s'"|;&<>$*`(-][^\s|;&<>$*`]*"""
PATH = rf"""(?:'(?P<single>[^'\n]+)'|"(?P<double>[^"\n$]+)"|(?P<bare>{BARE}))"""
RANGE = r"""sed -n ['"]?(?P<start>\d{1,9}),(?P<stop>\d{1,9}|\$)p['"]?"""
READINGS = [
    re.compile(pattern)
    for pattern in (
        rf"{RANGE} {PATH}",
        rf"(?P<numbered>nl -ba|cat -n) {PATH}(?: *\| *sed -n \S+)?",
        rf"cat {PATH}(?: *\| *(?:{RANGE}|head -(?:n ?)?(?P<count>\d{{1,9}})))?",
        rf"head -(?:n ?)?(?P<count>\d{{1,9}}) {PATH}",
        rf"(?P<tail>tail) -(?:n ?)?\+?\d+ {PATH}",
    )
]
HERE_DOCUMENT = re.compile(
    r"^(?P<line>[^\n]{0,999}?<<-? ?['\"]?(?P<end>\w+)['\"]?[^\n]*)\n(?P<body>.*?)^(?P=end)$",
    re.DOTALL | re.MULTILINE,
)
REDIRECT = re.compile(rf"(?<![\d&>=-])>(?P<append>>)? ?{PATH}")
SEPARATOR = re.compile(r"&&|;|\n")
NUMBERED = re.compile(r"^ *(\d{1,9})\t(.*)$", re.MULTILINE)
CUT_SHORT = re.compile(
    r"^.*(?:…\d+ \w+ truncated…|\[\d+ \w+ truncated\]|\[truncated \d+ chars).*$", re.MULTILINE
)
SILENT = re.compile(r"(?:cd|export|set) ")
FILE_NAME = re.compile(r"[\w@-][\w.@-]*\.[A-Za-z]\w{0,7}\b")
REWRITING = re.compile(
    r"\b(?:sed|perl) (?:-\w+ )*-\w*i|--(?:write|fix|in-place)\b|\bgo(?:fmt|imports) (?:-\w+ )*-w"
    r"|\b(?:black|isort|rustfmt|patch|tee) |(?<![-.=/\"'])\b(?:fmt|format)(?= |$)(?!.*--check)"
    r"|\bgit (?:-C \S+ )?(?:checkout(?! -b)|restore|reset --hard|stash|pull|merge |rebase|apply"
    r"|switch(?! -c)|cherry-pick|revert)|\.write(?:_text)?\(|writeFile",
    re.MULTILINE,
)
PATCH = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
MOVED = re.compile(r"^\*\*\* Move to: (.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Reading:
    path: str
    first: int | None
    most: int | None  # lines; None: to the end
    numbered: bool


def path_in(found: re.Match[str]) -> str:
    return found["single"] or found["double"] or found["bare"]


def effects_of(command: str, output: str, folder: str) -> Iterator[Effect]:
    if "*** Begin Patch" in command:
        yield from patched(command, folder)
        return
    is_worth_searching = 0 < command.count("<<") <= MOST_DOCUMENTS  # each may scan the rest
    documents = list(HERE_DOCUMENT.finditer(command)) if is_worth_searching else []
    plain = HERE_DOCUMENT.sub(r"\g<line>", command) if documents else command
    bodies = {each["line"].strip(): each["body"] for each in documents}
    readings: list[Reading] = []
    only_reads = True
    for piece in filter(None, map(str.strip, SEPARATOR.split(plain[:LONGEST]))):
        if piece.startswith("cd "):
            folder = posixpath.join(folder, piece[3:].strip("'\" "))
        elif reading := reading_in(piece, folder):
            readings.append(reading)
        elif not SILENT.match(piece):
            only_reads = False
            body = next((text for line, text in bodies.items() if line.endswith(piece)), None)
            yield from changes_by(piece, body, folder)
    if only_reads:
        yield from read_from(readings, output)
    else:
        yield from (Read(reading.path) for reading in readings)


def reading_in(piece: str, folder: str) -> Reading | None:
    if not (found := next(filter(None, (form.fullmatch(piece) for form in READINGS)), None)):
        return None
    named = found.groupdict()
    first = None if named.get("tail") else max(int(named.get("start") or 1), 1)
    most = int(named["count"]) if named.get("count") else None
    if first and (named.get("stop") or "").isdigit():
        most = int(named["stop"]) - first + 1
    path = posixpath.join(folder, path_in(found))
    return Reading(path, first, most, bool(named.get("numbered")))


def read_from(readings: list[Reading], output: str) -> Iterator[Read]:
    """Parts the output of one or several readings, where their lengths allow it."""
    if len({(each.path, each.numbered) for each in readings}) == 1 and readings[0].numbered:
        yield from numbered_runs(readings[0].path, NUMBERED.findall(output))
        return
    before, *after = CUT_SHORT.split(output)
    lines = before.removesuffix("\n").split("\n")
    is_missing = "No such file or directory" in output[:500]
    lengths = [each.most or 0 for each in readings]
    can_part = len(readings) == 1 or (all(lengths) and sum(lengths) == len(lines))
    for each in readings:
        if is_missing or each.numbered or not can_part:
            yield Read(each.path)
            continue
        own, lines = lines[: each.most], lines[each.most :]
        to_the_end = not after and (each.most is None or len(own) < each.most)
        yield Read(each.path, "\n".join(own), each.first, each.first == 1 and to_the_end)
        yield from (Read(each.path, rest.lstrip("\n")) for rest in after if len(readings) == 1)


def numbered_runs(path: str, lines: list[tuple[str, str]], whole: bool = False) -> Iterator[Read]:
    start = 0
    for at in range(1, len(lines) + 1):
        if at == len(lines) or int(lines[at][0]) != int(lines[at - 1][0]) + 1:
            text = "\n".join(line for _, line in lines[start:at])
            yield Read(path, f"{text}\n", int(lines[start][0]), whole and at - start == len(lines))
            start = at


def changes_by(piece: str, document: str | None, folder: str) -> Iterator[Effect]:
    program, *words = (word.strip("'\"") for word in piece.removeprefix("git ").split())
    paths = [posixpath.join(folder, word) for word in words if word and not word.startswith("-")]
    target = REDIRECT.search(piece)
    if program == "rm":
        yield from map(Removed, paths)
    elif program in ("mv", "cp") and len(paths) == 2:
        yield from [Removed(paths[0])] if program == "mv" else []
        yield from [Wrote(paths[1], None)] if FILE_NAME.search(words[-1]) else []
    elif target and FILE_NAME.fullmatch(name := posixpath.basename(path_in(target))):
        if target["append"]:
            yield Disturbed(piece, frozenset([name]))
        else:
            yield Wrote(
                posixpath.join(folder, path_in(target)), document if program == "cat" else None
            )
    elif REWRITING.search(script := f"{piece}\n{document or ''}"):
        yield Disturbed(piece, frozenset(FILE_NAME.findall(script)))


def patched(patch: str, folder: str) -> Iterator[Effect]:
    """The format of `apply_patch`."""
    _, *pieces = PATCH.split(patch.partition("\n*** End Patch")[0])
    for verb, name, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        path = posixpath.join(folder, name.strip())
        moved = MOVED.search(body)
        if verb == "Delete" or moved:
            yield Removed(path)
        if verb == "Add":
            yield Wrote(path, side(body, "+"))
        elif verb == "Update":
            path = posixpath.join(folder, moved[1].strip()) if moved else path
            hunks = re.split(r"^@@.*$", body, flags=re.MULTILINE)
            sides = ((side(hunk, " -"), side(hunk, " +")) for hunk in hunks)
            yield from (Edited(path, old, new) for old, new in sides if old != new)


def side(hunk: str, marks: str) -> str:
    lines = hunk.strip("\n").split("\n")
    return "\n".join(line[1:] for line in lines if line[:1] in marks)
