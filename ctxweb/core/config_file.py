"""The settings as a YAML file: ctxweb's own, or a DeepSeek Harness settings.yaml."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import yaml

from ctxweb.core.config import BUILT_IN_PROVIDERS, InvalidSettings, Settings, amend
from ctxweb.core.phrases import joined, phrase

MAX_BYTES = 256 * 1024
MAX_VALUES = 50_000  # with every alias written out
MAX_DEPTH = 20

SHARED_PARTS = ("rich-indexing", "context-window-reminder")
OWN_PARTS = ("providers", "sessions")
PARTS = (*SHARED_PARTS, *OWN_PARTS)
INNER_KEYS = {key for part in SHARED_PARTS for key in Settings().model_dump()[part]}
FILE = phrase("file")
NULL = "tag:yaml.org,2002:null"
MERGE = "tag:yaml.org,2002:merge"

# By words of PyYAML's own message, which is English and speaks of its parser.
OPEN_QUOTE = phrase("opens a quote that is not closed")
NO_COLON = phrase("needs a colon and a space after its name")
INDENT = phrase("is not indented like the lines that it belongs with")
SLIPS_AT_THE_START = {
    "scanning a quoted scalar": OPEN_QUOTE,
    "scanning a simple key": NO_COLON,
    "parsing a flow mapping": phrase("opens a bracket that is not closed, or that lacks a comma"),
    "parsing a flow sequence": phrase("opens a bracket that is not closed, or that lacks a comma"),
}
SLIPS = {
    r"'\t'": phrase("holds a tab; indent with spaces"),
    "<block mapping start>": INDENT,
    "<block sequence start>": INDENT,
    "block collection": INDENT,
    "mapping values": phrase("holds a second colon; put the value in quotes"),
    "cannot start any token": phrase("has a value that must be put in quotes"),
    "double-quoted": phrase("holds a backslash between double quotes; use single ones"),
    "alias": phrase("refers with * to an anchor that is not defined above it"),
    "single document": phrase("starts a second document, and only one is read"),
}


@dataclass(frozen=True)
class Imported:
    parts: dict[str, Any]  # as written: their values are checked when they are saved
    skipped: list[str]
    lines: dict[str, int] = field(default_factory=dict, compare=False)  # by a setting's path

    def __str__(self) -> str:
        return " ".join(self.report([]))

    def report(self, removed: list[str]) -> list[str]:
        sentences = {
            phrase("Imported {things}.", things=joined(list(self.parts))): self.parts,
            phrase("Removed {things}.", things=joined(removed)): removed,
            phrase("Skipped {things}.", things=joined(self.skipped)): self.skipped,
        }
        return [sentence for sentence, things in sentences.items() if things]

    def laid_over(self, settings: Settings) -> Settings:
        """The settings with this file's parts in place. A problem names its line."""
        try:
            return amend(settings, self.parts)
        except InvalidSettings as error:
            raise InvalidSettings(as_on_cards(with_lines(error.problems, self.lines))) from None


def read(data: bytes) -> Imported:
    root = parse(data)
    lines: dict[str, int] = {}
    try:
        nodes = entries(root, (), lines) if isinstance(root, yaml.MappingNode) else {}
        skipped = [key for key in nodes if key not in PARTS]
        refuse_slips(skipped, own_file=is_own_file(list(nodes)))
        budget = iter(range(MAX_VALUES))
        parts = {key: plain(nodes[key], (key,), budget, lines) for key in nodes if key in PARTS}
    except InvalidSettings as error:
        raise InvalidSettings(as_on_cards(with_lines(error.problems, lines))) from None
    if not parts:
        rule = phrase("holds none of {parts}", parts=", ".join(PARTS))
        if skipped:
            rule = phrase("{rule}, only {skipped}", rule=rule, skipped=", ".join(skipped))
        raise InvalidSettings({FILE: rule})
    parts = {key: {} if part is None else part for key, part in parts.items()}
    return Imported(parts, skipped, lines)


def with_lines(problems: Mapping[str, str], lines: Mapping[str, int]) -> dict[str, str]:
    """A setting that is missing gets the line of the row or the part that lacks it."""

    def located(path: str, rule: str) -> str:
        while path and path not in lines:
            path = path.rpartition(".")[0]
        return phrase("{rule} (line {number})", rule=rule, number=lines[path]) if path else rule

    return {path: located(path, rule) for path, rule in problems.items()}


def line_at(mark: yaml.Mark) -> str:
    return phrase("line {number}", number=mark.line + 1)


def row_name(table: str, at: int) -> str:
    """What the settings page calls a row of `tiers` or of `models`."""
    if table == "tiers":
        return phrase("tier {number}", number=at + 1)
    return phrase("fallback {number}", number=at) if at else phrase("primary")


def as_on_cards(problems: Mapping[str, str]) -> dict[str, str]:
    """Paths count rows from 0, which people do not."""

    def renamed(path: str) -> str:
        match path.split("."):
            case ["rich-indexing", "tiers" | "models" as table, row, *inner] if row.isdecimal():
                name = row_name(table, int(row))
                return phrase("{row} › {key}", row=name, key=".".join(inner)) if inner else name
        return path

    return {renamed(path): rule for path, rule in problems.items()}


def removed(before: Settings, after: Settings) -> list[str]:
    """The providers, models and routes that `after` no longer has, and any tiers fewer."""

    def things(settings: Settings) -> Iterator[str]:
        tiers, providers = settings.rich_indexing.tiers, settings.all_providers
        yield from (row_name("tiers", at) for at in range(len(tiers)))
        yield from (
            phrase("the route {route}", route=route) for route in settings.rich_indexing.models
        )
        for name, provider in providers.items():
            yield phrase("the provider {name}", name=name)
            if name in BUILT_IN_PROVIDERS and provider != BUILT_IN_PROVIDERS[name]:
                yield phrase("the changes to {name}", name=name)
            elif name not in after.all_providers:
                continue
            for model, limits in provider.models.items():
                route = f"{name}/{model}"
                if limits.context_window:
                    yield phrase("the window of {model}", model=route)
                if limits.price:
                    yield phrase("the price of {model}", model=route)

    staying = set(things(after))
    return [thing for thing in dict.fromkeys(things(before)) if thing not in staying]


def write(settings: Settings) -> str:
    return yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def parse(data: bytes) -> yaml.Node | None:
    """Builds no values, so the parts that are skipped may use any tag."""
    if len(data) > MAX_BYTES:
        raise InvalidSettings({FILE: phrase("must be at most {size} KB", size=MAX_BYTES // 1024)})
    try:
        # Text that is copied from a web page has no-break spaces, which no setting may hold.
        text = data.decode(json.detect_encoding(data)).replace("\xa0", " ")
        return yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise InvalidSettings(syntax_problem(error, text)) from None
    except (UnicodeError, yaml.YAMLError):
        raise InvalidSettings({FILE: phrase("must be text, saved as UTF-8")}) from None
    except RecursionError:
        raise InvalidSettings({FILE: phrase("is nested too deeply")}) from None
    except (ValueError, OverflowError):
        raise InvalidSettings({FILE: phrase("holds an escape or a number out of range")}) from None


def syntax_problem(error: yaml.MarkedYAMLError, text: str) -> dict[str, str]:
    """Names the slip's line, since YAML may stumble much later. It quotes nothing."""
    tokens: list[Any] = [None, None]
    with suppress(yaml.YAMLError):
        tokens.extend(yaml.scan(text))
    stumbled = error.problem_mark or error.context_mark
    said = f"{error.context} {error.problem}"
    # A quote that is left open runs on to the next one.
    quoted = (each for each in tokens if getattr(each, "style", None) in ("'", '"'))
    for start, end in ((each.start_mark, each.end_mark) for each in quoted):
        if stumbled and start.line < end.line == stumbled.line:
            return {line_at(start): OPEN_QUOTE}
    for sign, rule in SLIPS_AT_THE_START.items():
        if sign in said and error.context_mark:
            return {line_at(error.context_mark): rule}
    if "mapping values" in said and isinstance(last := tokens[-1], yaml.ScalarToken):
        # A name without its colon is read as a text that runs on.
        start, before = last.start_mark, tokens[-2]
        is_value = isinstance(before, yaml.ValueToken) and before.end_mark.line == start.line
        if start.line < last.end_mark.line:
            return {line_at(last.end_mark): INDENT} if is_value else {line_at(start): NO_COLON}
    rule = next((rule for sign, rule in SLIPS.items() if sign in said), phrase("is not valid YAML"))
    return {line_at(stumbled) if stumbled else FILE: rule}


def is_own_file(keys: list[str]) -> bool:
    configures_harness = any(key.startswith("llm-") for key in keys)
    return any(key in OWN_PARTS for key in keys) and not configures_harness


def refuse_slips(unknown: list[str], own_file: bool) -> None:
    """Another program's key is skipped; a slip in one of ours must not be."""
    problems = {}
    for key in unknown:
        if meant := get_close_matches(key.lower(), PARTS, n=1, cutoff=0.75):
            problems[key] = phrase("is not a setting; did you mean {key}?", key=meant[0])
        elif key in INNER_KEYS:
            problems[key] = phrase("must be indented under the part that it belongs to")
        elif own_file:
            problems[key] = phrase(
                "is not a setting; the top-level keys are {keys}", keys=", ".join(PARTS)
            )
    if problems:
        raise InvalidSettings(problems)


def entries(
    node: yaml.MappingNode, path: tuple[str, ...], lines: dict[str, int] | None = None
) -> dict[str, yaml.Node]:
    lines = {} if lines is None else lines
    found: dict[str, yaml.Node] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode) or not key.value.strip().isprintable():
            raise InvalidSettings({line_at(key.start_mark): phrase("must start with a plain name")})
        name = key.value.strip()
        setting = ".".join((*path, name))
        # A text below its name is mostly a setting that has lost its colon.
        is_text = isinstance(value, yaml.ScalarNode) and value.value
        lines[setting] = max(line, value.start_mark.line + 1) if is_text else line
        if name in found:
            raise InvalidSettings({setting: phrase("is given a second time")})
        found[name] = value
    return found


def plain(
    node: yaml.Node,
    path: tuple[str, ...],
    budget: Iterator[int],
    lines: dict[str, int] | None = None,
) -> Any:
    """Scalars stay text, as in a form: YAML would read `010` as 8 and the model `3.10` as 3.1."""
    lines = {} if lines is None else lines
    lines.setdefault(".".join(path), node.start_mark.line + 1)
    if next(budget, None) is None or len(path) > MAX_DEPTH:
        raise InvalidSettings(
            {path[0]: phrase("is too large or too deep with its aliases written out")}
        )
    if not node.tag.startswith("tag:yaml.org,2002:") or node.tag.endswith(":js"):
        raise InvalidSettings({".".join(path): phrase("must be a plain value, without a tag")})
    if isinstance(node, yaml.SequenceNode):
        items = enumerate(node.value)
        return [plain(item, (*path, str(row)), budget, lines) for row, item in items]
    if not isinstance(node, yaml.MappingNode):
        return None if node.tag == NULL else node.value
    named = entries(node, path, lines).items()
    own = {key: plain(value, (*path, key), budget, lines) for key, value in named}
    merged = own.pop("<<", []) if any(key.tag == MERGE for key, _ in node.value) else []
    for defaults in merged if isinstance(merged, list) else [merged]:
        if not isinstance(defaults, dict):
            raise InvalidSettings({".".join((*path, "<<")): phrase("must refer to a mapping")})
        own = defaults | own
    return own
