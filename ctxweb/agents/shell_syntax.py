"""A shell script as the commands in it, in the order in which they are written."""

import re
import shlex
from dataclasses import dataclass, field
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

# Characters beside here-documents. The parser's time grows faster than its input.
LONGEST = 4_000
DOCUMENT = re.compile(
    r"""(?<!<)<<(?P<indented>-?) *+(?P<quoted>['"\\]?)(?P<end>\w{1,99}+)[^\n]*+\n?"""
)
IN_SEQUENCE = {"program", "list", "pipeline", "redirected_statement", "heredoc_redirect", "command"}
IN_ITS_OWN_SHELL = {"subshell", "command_substitution", "process_substitution"}
QUOTED = re.compile(r"""'[^']*+'|"(?:[^"\\$`]|\\.)*+"|\\\W""", re.DOTALL)
EXPANDING = re.compile(r"[$`*?\[{\\]")  # on Windows, a backslash before a letter parts folders
NO_FILE = re.compile(r"\d|-|/dev/\w+")


class Unparsable(Exception):
    pass


class Expanded(str):
    """A word as it is written, whose value only the shell knows."""


@dataclass
class Command:
    words: list[str]
    piped: bool = False  # it reads what the command before it prints
    nested: bool = False  # in a loop, a condition or a substitution
    own_shell: bool = False
    writes: list[str] = field(default_factory=list)
    appends: list[str] = field(default_factory=list)  # and the files that get its errors
    redirected: bool = False  # what it reads or prints, apart from its errors
    document: str | None = None  # its here-document, if no expansion changes that


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    straight: bool = True  # it has no `||`, `&` or nested command


@cache
def grammar() -> Language:
    return Language(tree_sitter_bash.language())


def parse(text: str) -> Script:
    bare, documents = without_documents(text)
    source = bare.encode(errors="replace")
    if len(bare) > LONGEST or (root := Parser(grammar()).parse(source).root_node).has_error:
        raise Unparsable
    script, piped, readers = Script(), False, list[Command]()
    waiting = [(root, False, False)]
    while waiting:
        node, nested, own_shell = waiting.pop()
        own_shell |= bool(waiting) and waiting[-1][0].type == "&"
        if node.type == "command":
            named = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            words = [word_of(each, source) for each in named]
            script.commands.append(Command(words, piped, nested, own_shell))
            script.straight &= not nested
            piped = False
        elif node.type.endswith("_redirect"):
            if not script.commands:
                script.commands.append(Command([":"]))
            redirect(script.commands[-1], node, source)
            readers += script.commands[-1:] if node.type == "heredoc_redirect" else []
        piped |= node.type in ("|", "|&")
        script.straight &= node.type not in ("||", "&")
        inside = nested or node.type not in IN_SEQUENCE, own_shell or node.type in IN_ITS_OWN_SHELL
        waiting += [(child, *inside) for child in reversed(node.children)]
    if len(readers) != len(documents):
        raise Unparsable
    for command, document in zip(readers, documents, strict=True):
        command.document = document
    return script


def without_documents(text: str) -> tuple[str, list[str | None]]:
    """The script with its here-documents emptied, and their texts."""
    pieces, documents, at = [], [], 0
    while opening := DOCUMENT.search(text, at):
        indent = "\t*+" if opening["indented"] else ""
        closing = re.compile(rf"(?m)^{indent}{opening['end']}$").search(text, opening.end())
        if not closing:
            break
        body = text[opening.end() : closing.start()]
        if not opening["quoted"] and ("$(" in body or "`" in body):
            raise Unparsable
        is_literal = opening["quoted"] or not ("$" in body or "\\" in body)
        documents.append(body if is_literal and not indent else None)
        pieces.append(text[at : opening.end()])
        at = closing.start()
    return "".join([*pieces, text[at:]]), documents


def word_of(node: Node, source: bytes) -> str:
    written = source[node.start_byte : node.end_byte].decode(errors="replace")
    if EXPANDING.search(QUOTED.sub("", written)):
        return Expanded(written)
    try:
        return "".join(shlex.split(written))
    except ValueError:
        raise Unparsable from None


def redirect(command: Command, node: Node, source: bytes) -> None:
    operator = next(child.type for child in node.children if not child.is_named)
    targets = [word_of(each, source) for each in node.children_by_field_name("destination")]
    command.words += targets[1:]  # the grammar takes later arguments for further targets
    is_errors = source.startswith(b"2>", node.start_byte)
    command.redirected |= not is_errors
    if ">" in operator and targets and not NO_FILE.fullmatch(targets[0]):
        (command.appends if ">>" in operator or is_errors else command.writes).append(targets[0])
