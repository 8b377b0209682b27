"""What an agent's module is given to point its agent at ctxweb. `ctxweb.takeover` does the I/O."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from ctxweb.core.config import ProtocolName
from ctxweb.core.errors import Refused

Document = dict[str, Any]  # a configuration file, parsed
Key = tuple[str, ...]  # a place in a document; an item of a list is named by its `id`
Values = dict[Key, Any]

RECALL_SERVER = "ctxweb"


class Item(str):
    """The end of a key, where it names a text in a list that the user adds to as well."""


class CannotConnect(Refused):
    """The message names the cause, for the user."""


@dataclass(frozen=True)
class Setup:
    """The agent as the user has set it up."""

    env: Mapping[str, str]
    home: Path
    read: Callable[[Path], Document]  # empty where the file is missing
    exists: Callable[[Path], bool]
    project: Sequence[Path] = ()  # for one run: the project's root, down to the working directory
    arguments: Sequence[str] = ()
    ask: Callable[[Sequence[str]], str] = field(default=lambda command: "")  # what it prints

    def folder(self, variable: str, default: str) -> Path:
        return Path(self.env.get(variable) or self.home / default)


@dataclass(frozen=True)
class Gateway:
    through: Callable[[str, ProtocolName], str]  # ctxweb's address for an upstream base URL
    provider_named: bool  # the user said where requests go, whatever the agent's base URL
    headers: dict[str, str]  # secret


class McpServer(TypedDict):
    command: str
    args: list[str]


@dataclass(frozen=True)
class Run:
    scratch: Path  # a private folder that lasts as long as the run
    recall: McpServer
    status_line: str = ""  # a shell command, if the user wants ctxweb's status line


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    env: dict[str, str] = field(default_factory=dict)
    files: dict[Path, str] = field(default_factory=dict)  # in the scratch folder
    note: str = ""


def lookup(document: Any, *key: str) -> Any:
    for name in key:
        is_item = isinstance(document, list) and name in document
        document = str(name) if is_item else members(document).get(name)
    return document


def members(value: Any) -> Document:
    if isinstance(value, list):
        return {str(item["id"]): item for item in value if isinstance(item, dict) and "id" in item}
    return value if isinstance(value, dict) else {}


def text_at(document: Any, *key: str) -> str:
    value = lookup(document, *key)
    return value if isinstance(value, str) else ""


def nested(key: Key, value: Any) -> Any:
    if not key:
        return value
    return [value] if isinstance(key[0], Item) else {key[0]: nested(key[1:], value)}


def merged(layers: Iterable[Document]) -> Document:
    """Later layers win, key by key."""
    result: Document = {}
    for layer in layers:
        for name, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(name), dict)
            result[name] = merged([result[name], value]) if both else value
    return result


def as_document(values: Values) -> Document:
    return merged(nested(key, value) for key, value in values.items())


def with_value(holder: Any, key: Key, value: Any) -> Any:
    """A copy, changed in one place."""
    if not key:
        return value
    if isinstance(holder, list) and key[0] in holder:
        return holder if value else [item for item in holder if item != key[0]]
    if isinstance(key[0], Item):
        if not isinstance(holder, list | None):
            raise ValueError(f"the setting that should hold {key[0]} is not a list")
        return [value, *(holder or [])]
    old = members(holder).get(key[0])
    new = with_value(old, key[1:], value)
    if isinstance(holder, list) and old is not None:
        return [new if item is old else item for item in holder]
    if not isinstance(holder, dict | None):
        raise ValueError(f"the setting that should hold {key[0]} is not a mapping")
    return (holder or {}) | {key[0]: new}


def with_values(document: Document, values: Values) -> Document:
    for key, value in values.items():
        document = with_value(document, key, value)
    return document


def inline_json(text: str, source: str) -> Document:
    try:
        return members(json.loads(text))
    except ValueError as error:
        raise CannotConnect(f"{source} is not valid JSON: {error}") from None


def take_option(arguments: Sequence[str], *names: str) -> tuple[list[str], list[str]]:
    """An option's values, and the arguments without it."""
    values: list[str] = []
    rest: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if argument == "--":
            rest += [argument, *remaining]
        elif name in names:
            values.append(value if equals else next(remaining, ""))
        else:
            rest.append(argument)
    return values, rest


def last_option(arguments: Sequence[str], *names: str) -> str:
    return ["", *take_option(arguments, *names)[0]][-1]


def only_provider(chosen: str, configured: Iterable[str]) -> str:
    """Which of an agent's providers `--provider` stands in for. The others keep their keys."""
    names = [chosen] if chosen else list(configured)
    if len(names) != 1:
        raise CannotConnect("with --provider, the agent needs a model set, as PROVIDER/MODEL")
    return names[0]
