"""What a shell command did to files. What is not known to be harmless casts doubt on all."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ctxweb.agents import patches, programs, results
from ctxweb.agents.effects import (
    Disturbed,
    Effect,
    Entered,
    Read,
    Removed,
    Replaced,
    Wrote,
    located,
    root_of,
)
from ctxweb.agents.shell_syntax import Command, Expanded, Unparsable, parse

CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd|popd)\b")
SILENT = ("cd", "mkdir", "set")
COMPLAINS_IF_IT_FAILS = (*SILENT, "cat", "chmod", "cp", "echo", "mv", "rm", "tee", "touch")
# A program that fails says so in a line that starts with its name.
COMPLAINT = re.compile(
    r"(?m)^(?:/[\w/]{1,40}/)?(?:(?:ba|da|k|z)?sh|\(eval\)|head|nl|sed|tail"
    rf"|{'|'.join(COMPLAINS_IF_IT_FAILS)}):[ \d]"
    r"|\A.{0,400}(?:Permission denied|No such file or directory|Is a directory)\n?\Z"
)
REWRITES_ITS_OPERANDS = re.compile(
    r"(?:sed|perl) (?:-\S+ )*-(?:[a-zA-Z]{0,9}i|-in-place)|git (?:checkout|restore) |patch "
)
PRINTS_LINES = re.compile(
    r"cat|(?P<numbered>cat -n|nl -ba)|(?P<tail>tail) -(?:n ?)?\+?\d+"
    r"|head -(?:n ?)?(?P<count>\d{1,9})|sed -n (?P<start>\d{1,9}),(?P<stop>\d{1,9}|\$)p"
)
TRIMMED = 3  # blank lines that an agent may have taken from the ends of an output


@dataclass(frozen=True)
class Reading:
    path: str
    first: int | None = 1
    most: int | None = None  # lines; None: to the end
    numbered: bool = False


def effects_of(text: str, output: str, folder: str | None, worked: bool) -> Iterator[Effect]:
    """`folder` is where it starts, if that is known."""
    try:
        script = parse(text)
    except Unparsable:
        yield Disturbed(f"`{text}`")
        yield from [Entered(None, False)] if CHANGES_FOLDER.search(text) else ()
        return
    is_sure = worked and script.straight and not COMPLAINT.search(output)
    left_in, readings, only_reads = folder, list[Reading](), is_sure
    for command in script.commands:
        name = command.words[0]
        if CHANGES_FOLDER.fullmatch(name):
            has_moved = (script.straight or not command.nested) and "cd:" not in output
            folder = entered(command, folder) if has_moved else None
            left_in = left_in if command.own_shell else folder
        elif name == "apply_patch" and folder is not None:
            patch = command.document or command.words[-1]
            yield from patches.effects_of(patch, folder, worked and results.shows_success(output))
        elif not programs.only_looks(command.words):
            yield from changes_by(command, folder, is_sure)
        yield from redirections_of(command, folder, is_sure)
        only_reads &= take_reading(command, folder, readings) or name in SILENT
        is_sure &= name in COMPLAINS_IF_IT_FAILS  # else it may have kept the next from running
    if only_reads and output.strip() and not results.REMARK.search(results.GAP.sub("", output, 1)):
        yield from read_from(readings, output)
    else:
        yield from (Read(each.path) for each in readings)
    for each in () if only_reads else readings:
        if f"{posixpath.basename(each.path)}: No such file" in output:
            yield Replaced(each.path)
    names = {command.words[0] for command in script.commands}
    if any(map(CHANGES_FOLDER.fullmatch, names)):
        yield Entered(left_in if worked else None, names <= {"cd", "pwd"})


def entered(command: Command, folder: str | None) -> str | None:
    is_plain = len(command.words) == 2 and not command.words[1].startswith("-")
    return path_of(command.words[1], folder) if is_plain and command.words[0] == "cd" else None


def path_of(word: str, folder: str | None) -> str | None:
    if isinstance(word, Expanded) or (folder is None and not root_of(word)):
        return None
    return located(folder or "", word)


def changes_by(command: Command, folder: str | None, is_sure: bool) -> Iterator[Effect]:
    words = command.words[1:] if command.words[1:2] in (["rm"], ["mv"]) else command.words
    name, line = words[0], " ".join(command.words)
    cause = f"`{line}`"
    operands = [word for word in words[1:] if not word.startswith("-")]
    paths = [path for word in operands if (path := path_of(word, folder))]
    is_plain = len(paths) == len(operands) and command.words[0] in (name, "git")
    is_plain &= not any(word.startswith(("-t", "--target")) for word in words)

    def overwritten(path: str) -> list[Effect]:
        return [Replaced(path), Disturbed(cause, path)]  # it may be a folder

    if name == "rm" and is_plain:
        for path in paths:
            yield from [Removed(path)] if is_sure and "--cached" not in words else overwritten(path)
    elif name in ("mv", "cp") and is_plain and paths:
        *sources, target = paths
        for path in sources:
            yield Replaced(posixpath.join(target, posixpath.basename(path)))
            yield from () if name == "cp" else [Removed(path)] if is_sure else overwritten(path)
        yield from overwritten(target)
    elif name == "tee" or REWRITES_ITS_OPERANDS.match(line):
        yield from map(Replaced, paths)
        yield from () if is_plain and name in ("sed", "tee") else [Disturbed(cause)]
    else:
        yield Disturbed(cause)


def redirections_of(command: Command, folder: str | None, is_sure: bool) -> Iterator[Effect]:
    for word in [*command.writes, *command.appends]:
        if not (written := path_of(word, folder)) or word in command.appends:
            yield Disturbed(f"`{' '.join(command.words)} > {word}`", written or "")
        elif is_sure and command.document and [*command.words, *command.writes] == ["cat", word]:
            yield Wrote(written, command.document)
        else:
            yield Replaced(written)


def take_reading(command: Command, folder: str | None, readings: list[Reading]) -> bool:
    """Adds what it prints of a file, or narrows the reading that is piped into it."""
    options = command.words if command.piped else command.words[:-1]
    found = PRINTS_LINES.fullmatch(" ".join(options))
    if not found or command.redirected:
        return False
    first = None if found["tail"] else max(int(found["start"] or 1), 1)
    most = int(found["count"]) if found["count"] else None
    if first and (found["stop"] or "").isdigit():
        most = max(int(found["stop"]) - first + 1, 1)
    if not command.piped:
        path = path_of(command.words[-1], folder)
        if path and not command.words[-1].startswith("-"):
            readings.append(Reading(path, first, most, bool(found["numbered"])))
            return True
    elif readings and (readings[-1].first, readings[-1].most) == (1, None):
        numbered = readings[-1].numbered or bool(found["numbered"])
        readings[-1] = replace(readings[-1], first=first, most=most, numbered=numbered)
        return True
    return False


def read_from(readings: list[Reading], output: str) -> Iterator[Read]:
    """Parts the output of one or several readings, where their lengths allow it."""
    before, *after = results.GAP.split(output)
    if after:  # which leaves no whole line at the gap
        before, after = before[: before.rfind("\n") + 1], [after[0].partition("\n")[2]]
    if len({(each.path, each.numbered) for each in readings}) == 1 and readings[0].numbered:
        numbered = results.NUMBERED.findall("".join([before, *after]))
        yield from results.numbered_runs(readings[0].path, numbered)
        return
    if after:
        ends = [(before, readings[0].first), (after[0], None)] if len(readings) == 1 else []
        yield from (Read(each.path) for each in readings)
        yield from (Read(readings[0].path, text, first) for text, first in ends if text)
        return
    lines = output.removesuffix("\n").split("\n")
    lengths = [each.most or 0 for each in readings]
    can_part = len(readings) == 1 or (all(lengths) and sum(lengths) == len(lines))
    lost, start = 0 if output.endswith("\n") else TRIMMED, 0
    for each in readings:
        own = lines[start : start + each.most] if each.most else lines
        start += len(own)
        if each.numbered or not can_part or len(lines) > sum(lengths) > 0:
            yield Read(each.path)
            continue
        is_placed = each.first == 1 or not lost or len(own) == each.most
        to_the_end = each.most is None or len(own) + lost < each.most
        yield Read(each.path, "\n".join(own) + "\n", each.first if is_placed else None, to_the_end)
