"""What a tool call does, as far as its name and arguments tell, whichever agent made it."""

import re
from dataclasses import dataclass

import msgspec

from ctxweb.core.messages import Part

PATH_KEYS = ("file_path", "filePath", "path", "filename", "file", "notebook_path", "target_file")
PATH_LISTS = ("files", "paths", "file_paths", "filePaths", "absolute_path")
COMMAND_KEYS = ("command", "cmd", "script")
COMMAND_LIST = "commands"
EDITING = re.compile(r"edit|write|patch|create|replace|insert|delete|move", re.IGNORECASE)
PATCHED_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
READING_COMMAND = re.compile(r"\b(?:cat|sed|nl|head|tail|less|bat) [^|;&>\n]{1,400}")
FILE_ARGUMENT = re.compile(r"(?<!\S)['\"]?([\w~./@-]{1,300}\.[A-Za-z]\w{0,7})['\"]?(?!\S)")
LONGEST_PATH = 300


@dataclass(frozen=True)
class Call:
    text: str  # every string among the arguments, unescaped
    command: str
    edited: list[str]
    read: list[str]

    @property
    def files(self) -> list[str]:
        return self.edited + self.read


def strings_in(value: object) -> list[str]:
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return [text for member in members for text in strings_in(member)]
    return [value] if isinstance(value, str) else []


def entries_of(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def paths_in(arguments: dict[str, object]) -> list[str]:
    """Of a call on several files: a list of paths, or of objects that have one."""
    entries = [entry for key in PATH_LISTS for entry in entries_of(arguments.get(key))]
    return strings_in([[*map(e.get, PATH_KEYS)] if isinstance(e, dict) else e for e in entries])


def commands_in(arguments: dict[str, object]) -> list[str]:
    entries = entries_of(arguments.get(COMMAND_LIST))
    return list(filter(None, (" ".join(strings_in(entry)) for entry in entries)))


def understand(call: Part) -> Call:
    try:
        arguments = msgspec.json.decode(call.text)
        text = "\n".join(strings_in(arguments))
    except (ValueError, RecursionError):
        arguments, text = {}, call.text  # a free-form tool's input
    named = arguments if isinstance(arguments, dict) else {}
    command = " ".join(strings_in([named.get(key) for key in COMMAND_KEYS]))
    command = command or "; ".join(commands_in(named))
    given = strings_in([named.get(key) for key in PATH_KEYS]) or paths_in(named)
    paths = [path for path in given if 1 < len(path) <= LONGEST_PATH and path.isprintable()]
    if patched := PATCHED_FILE.findall(text):
        return Call(text, "", [path.strip()[:LONGEST_PATH] for _, path in patched], [])
    if paths and EDITING.search(call.name) and command != "view":
        return Call(text, "", paths, [])
    for reading in READING_COMMAND.findall(command):
        paths += FILE_ARGUMENT.findall(reading)
    return Call(text, command, [], paths)


def one_line(call: Part, width: int) -> str:
    """The call as a reader would name it: its tool, and its file or command."""
    meaning = understand(call)
    subject = " ".join((meaning.command or ", ".join(meaning.files) or meaning.text)[:999].split())
    return f"{call.name}: {subject[:width]}{'…' * (len(subject) > width)}"
