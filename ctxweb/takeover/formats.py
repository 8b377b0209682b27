"""Reads an agent's configuration, and changes one value in it without moving the rest.

tomlkit does that for TOML. For JSON and YAML, the text is spliced at the parser's offsets.
"""

import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import Any

import tomlkit
import yaml
from dotenv.parser import parse_stream

from ctxweb.agents.setup import Document, Item, Key, nested
from ctxweb.core.errors import Invalid

MARK = "managed:rich-indexing"
MARK_COMMENT = re.compile(rf"[ \t]*(?:#|//) {MARK}")
JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"'
JSON_COMMENT = re.compile(rf"({JSON_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
JSON_TRAILING_COMMA = re.compile(rf"({JSON_STRING})|,(?=\s*+[}}\]])")
JSON_GAP = re.compile(r"[\s,:]*")


class BadSyntax(Invalid):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


@dataclass
class Node:
    """Where a value stands in the text."""

    start: int
    end: int
    key_start: int = 0
    members: dict[str, "Node"] = field(default_factory=dict)  # a list's by their `id` or text
    scalar: str = ""
    mapping: bool = False
    braces: bool = True


class Format:
    empty = ""

    def load(self, text: str) -> Document:
        raise NotImplementedError

    def put(self, text: str, key: Key, value: Any, marked: bool) -> str:
        raise NotImplementedError

    def drop(self, text: str, key: Key) -> str:
        raise NotImplementedError


class Toml(Format):
    def load(self, text: str) -> Document:
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            reason, _, where = str(error).rpartition(" (at ")
            line = re.match(r"line (\d+)", where)
            raise BadSyntax(int(line[1]) if line else len(text.splitlines()), reason) from None

    def put(self, text: str, key: Key, value: Any, marked: bool) -> str:
        document = tomlkit.parse(text)
        table: Any = document
        inline = False
        for name in key[:-1]:
            table = table.setdefault(name, tomlkit.inline_table() if inline else {})
            inline = inline or isinstance(table, tomlkit.items.InlineTable)
        item = tomlkit.item(value)
        if marked and not inline:
            theirs = getattr(getattr(table.get(key[-1]), "trivia", None), "comment", "")
            item.trivia.comment = f"{theirs}  # {MARK}".lstrip()
            item.trivia.comment_ws = "  "
        table[key[-1]] = item
        return document.as_string()

    def drop(self, text: str, key: Key) -> str:
        document = tomlkit.parse(text)
        table: Any = document
        for name in key[:-1]:
            table = table[name]
        del table[key[-1]]
        return document.as_string()


@dataclass
class Spliced(Format):
    parse: Callable[[str], Any]
    outline: Callable[[str], Node]
    comment: str = ""
    empty: str = ""

    def load(self, text: str) -> Document:
        document = self.parse(text)
        if not isinstance(document, dict | None):
            raise BadSyntax(1, "the settings must be a mapping of names to values")
        return document or {}

    def put(self, text: str, key: Key, value: Any, marked: bool) -> str:
        root = node = self.outline(text)
        while key and key[0] in node.members:
            node, key = node.members[key[0]], key[1:]
        value = nested(key, value)
        if node is root and not (node.mapping and node.braces):
            start = end = len(text)
            new = "\n" * (text[-1:] not in ("", "\n")) + self.whole(value)
        elif not (key and (node.mapping or opens_list(text, node, key))):
            start, end = node.start, node.end
            new = " " * (start == end or not node.braces) + json.dumps(value)
        elif node.braces:
            start, end, new = first_in_braces(text, node, value)
        else:
            start = end = node.start
            indent = " " * (start - text.rfind("\n", 0, start) - 1)
            new = block(value).replace("\n", "\n" + indent)
        text = text[:start] + new + text[end:]
        if not (marked and self.comment):
            return text
        at = line_end(text, start + len(new) - len(new.lstrip()))
        return f"{text[:at]}  {self.comment} {MARK}{text[at:]}"

    def whole(self, document: Document) -> str:
        return json.dumps(document, indent=2) + "\n" if self.empty else block(document)

    def drop(self, text: str, key: Key) -> str:
        holder = self.outline(text)
        for name in key[:-1]:
            holder = holder.members[name]
        node = holder.members[key[-1]]
        before, after = text[: node.key_start], text[node.end :]
        if holder.braces and after.lstrip().startswith(","):
            after = after.lstrip()[1:]
        elif holder.braces:
            others = [other.end for other in holder.members.values() if other.end <= len(before)]
            last = max(others, default=len(before))
            before = before[:last] + re.sub(r"\A(\s*),", r"\1", before[last:])
        head, rest_of_line = before.rstrip(" \t"), line_end(after, 0)
        if head[-1:] in ("", "\n") and not after[:rest_of_line].strip():
            return head + after[rest_of_line + 1 :]
        return before + after


class Dotenv(Format):
    def load(self, text: str) -> Document:
        return {each.key: each.value for each in parse_stream(StringIO(text)) if each.key}

    def put(self, text: str, key: Key, value: Any, marked: bool) -> str:
        line = f"{key[0]}={json.dumps(value)}" + f"  # {MARK}" * marked + "\n"
        if key[0] in self.load(text):
            return self.with_line(text, key[0], line)
        return text + "\n" * (text[-1:] not in ("", "\n")) + line

    def drop(self, text: str, key: Key) -> str:
        return self.with_line(text, key[0], "")

    def with_line(self, text: str, name: str, line: str) -> str:
        """The parser counts the blank lines before a variable as its own, and they stay."""
        pieces = ((each.key, each.original.string) for each in parse_stream(StringIO(text)))
        return "".join(
            piece.removesuffix(piece.lstrip()) + line if key == name else piece
            for key, piece in pieces
        )


def opens_list(text: str, node: Node, key: Key) -> bool:
    return isinstance(key[0], Item) and text.startswith("[", node.start)


def line_end(text: str, position: int) -> int:
    return re.compile(r"[^\r\n]*").match(text, position).end()  # type: ignore[union-attr]


def block(document: Document) -> str:
    return yaml.safe_dump(document, sort_keys=False)


def first_in_braces(text: str, node: Node, member: Document) -> tuple[int, int, str]:
    """A new member goes first, where it needs no comma on a line of the user's."""
    inside = node.start + 1
    line = text[text.rfind("\n", 0, node.start) + 1 : node.start]
    outer = line[: len(line) - len(line.lstrip())]
    first = min((other.key_start for other in node.members.values()), default=inside)
    if node.members and "\n" not in text[inside:first]:
        return first, first, json.dumps(member)[1:-1] + ", "
    indent = text[text.rfind("\n", 0, first) + 1 : first] if node.members else outer + "  "
    indent = indent[: len(indent) - len(indent.lstrip())]
    step = indent.removeprefix(outer) or "  "
    lines = json.dumps(member, indent=step).splitlines()[1:-1]
    new = "".join(f"\n{indent}{line.removeprefix(step)}" for line in lines)
    return inside, inside, new + ("," if node.members else f"\n{outer}")


def plain_json(text: str) -> str:
    """JSONC as JSON, with every character where it was."""
    for extra in (JSON_COMMENT, JSON_TRAILING_COMMA):
        text = extra.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    return text


def parse_json(text: str) -> Any:
    text = plain_json(text)
    try:
        return json.loads(text) if text.strip() else None
    except json.JSONDecodeError as error:
        raise BadSyntax(error.lineno, error.msg) from None


def outline_json(text: str) -> Node:
    text = plain_json(text)
    decode = json.JSONDecoder().raw_decode

    def skip(position: int) -> int:
        return JSON_GAP.match(text, position).end()  # type: ignore[union-attr]

    def outline(start: int) -> Node:
        value, end = decode(text, start)
        node = Node(start, end, mapping=isinstance(value, dict))
        if not isinstance(value, dict | list):
            node.scalar = str(value)
            return node
        position = skip(start + 1)
        while position < end - 1:
            name, after = decode(text, position) if node.mapping else (None, position)
            member = outline(skip(after))
            add_member(node, name, position, member)
            position = skip(member.end)
        return node

    return outline(skip(0)) if text.strip() else Node(0, 0)


def parse_yaml(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        raise BadSyntax(line + 1, error.problem or "not YAML") from None
    except yaml.reader.ReaderError as error:
        raise BadSyntax(text.count("\n", 0, error.position) + 1, error.reason) from None


def outline_yaml(text: str) -> Node:
    def outline(source: yaml.Node) -> Node:
        node = Node(source.start_mark.index, source.end_mark.index)
        if not isinstance(source, yaml.CollectionNode):
            node.scalar = source.value
            return node
        node.mapping, node.braces = isinstance(source, yaml.MappingNode), bool(source.flow_style)
        for name, value in (
            source.value if node.mapping else ((None, item) for item in source.value)
        ):
            member = outline(value)
            add_member(node, name and name.value, (name or value).start_mark.index, member)
            if not node.braces:  # the parser's own end takes in the comments that follow
                node.end = member.end
        return node

    root = yaml.compose(text, yaml.SafeLoader)
    return outline(root) if root else Node(0, 0)


def add_member(node: Node, name: object, key_start: int, member: Node) -> None:
    member.key_start = key_start
    if node.mapping:
        node.members[str(name)] = member
    elif "id" in member.members:
        node.members[member.members["id"].scalar] = member
    elif member.scalar:
        node.members.setdefault(member.scalar, member)


FORMATS: dict[str, Format] = {
    ".toml": Toml(),
    ".yaml": Spliced(parse_yaml, outline_yaml, comment="#"),
    ".yml": Spliced(parse_yaml, outline_yaml, comment="#"),
    ".env": Dotenv(),
    ".jsonc": Spliced(parse_json, outline_json, comment="//", empty="{}\n"),
    ".json": Spliced(parse_json, outline_json, empty="{}\n"),
}


def format_of(path: Path) -> Format:
    return FORMATS.get(path.suffix or path.name, FORMATS[".json"])
