"""The settings as a YAML file: ctxweb's own, or a DeepSeek Harness settings.yaml."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import yaml

from ctxweb.core.config import BUILT_IN_PROVIDERS, InvalidSettings, Settings, amend

MAX_BYTES = 256 * 1024
MAX_VALUES = 50_000  # with every alias written out
MAX_DEPTH = 20

SHARED_PARTS = ("rich-indexing", "context-window-reminder")
OWN_PARTS = ("providers", "sessions")
PARTS = (*SHARED_PARTS, *OWN_PARTS)
INNER_KEYS = {key for part in SHARED_PARTS for key in Settings().model_dump()[part]}
NULL = "tag:yaml.org,2002:null"
MERGE = "tag:yaml.org,2002:merge"


@dataclass(frozen=True)
class Imported:
    parts: dict[str, Any]  # as written: their values are checked when they are saved
    skipped: list[str]
    lines: dict[str, int] = field(default_factory=dict, compare=False)  # by a setting's path

    def __str__(self) -> str:
        return self.report([])

    def report(self, removed: Sequence[str]) -> str:
        done = {"Imported": self.parts, "Removed": removed, "Skipped": self.skipped}
        return " ".join(f"{verb} {', '.join(things)}." for verb, things in done.items() if things)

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
        found = f", only {', '.join(skipped)}" if skipped else ""
        raise InvalidSettings({"file": f"holds none of {', '.join(PARTS)}{found}"})
    parts = {key: {} if part is None else part for key, part in parts.items()}
    return Imported(parts, skipped, lines)


def with_lines(problems: Mapping[str, str], lines: Mapping[str, int]) -> dict[str, str]:
    """A setting that is missing gets the line of the row or the part that lacks it."""

    def where(path: str) -> str:
        while path and path not in lines:
            path = path.rpartition(".")[0]
        return f" (line {lines[path]})" if path else ""

    return {path: rule + where(path) for path, rule in problems.items()}


def row_name(table: str, at: int) -> str:
    """What the settings page calls a row of `tiers` or of `models`."""
    if table == "tiers":
        return f"tier {at + 1}"
    return f"fallback {at}" if at else "primary"


def as_on_cards(problems: Mapping[str, str]) -> dict[str, str]:
    """Paths count rows from 0, which people do not."""

    def name(path: str) -> str:
        match path.split("."):
            case ["rich-indexing", "tiers" | "models" as table, row, *inner] if row.isdecimal():
                return " › ".join([row_name(table, int(row)), *inner])
        return path

    return {name(path): rule for path, rule in problems.items()}


def removed(before: Settings, after: Settings) -> list[str]:
    """The providers, models and routes that `after` no longer has, and any tiers fewer."""

    def things(settings: Settings) -> Iterator[str]:
        tiers, providers = settings.rich_indexing.tiers, settings.all_providers
        yield from (row_name("tiers", at) for at in range(len(tiers)))
        yield from (f"the route {route}" for route in settings.rich_indexing.models)
        for name, provider in providers.items():
            yield f"the provider {name}"
            if name in BUILT_IN_PROVIDERS and provider != BUILT_IN_PROVIDERS[name]:
                yield f"the changes to {name}"
            elif name not in after.all_providers:
                continue
            for model, limits in provider.models.items():
                given = {"window": limits.context_window, "price": limits.price}
                yield from (f"the {fact} of {name}/{model}" for fact in given if given[fact])

    staying = set(things(after))
    return [thing for thing in dict.fromkeys(things(before)) if thing not in staying]


def write(settings: Settings) -> str:
    return yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def parse(data: bytes) -> yaml.Node | None:
    """Builds no values, so the parts that are skipped may use any tag."""
    if len(data) > MAX_BYTES:
        raise InvalidSettings({"file": f"must be at most {MAX_BYTES // 1024} KB"})
    try:
        # Text that is copied from a web page has no-break spaces, which no setting may hold.
        text = data.decode(json.detect_encoding(data)).replace("\xa0", " ")
        return yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise InvalidSettings(syntax_problem(error, text)) from None
    except (UnicodeError, yaml.YAMLError):
        raise InvalidSettings({"file": "must be text, saved as UTF-8"}) from None
    except RecursionError:
        raise InvalidSettings({"file": "is nested too deeply"}) from None
    except (ValueError, OverflowError):
        raise InvalidSettings({"file": "holds an escape or a number out of range"}) from None


def syntax_problem(error: yaml.MarkedYAMLError, text: str = "") -> dict[str, str]:
    """Never quotes the line: a Harness file may hold a key."""
    if start := name_without_colon(error, text):
        return {f"line {start.line + 1}": "needs a colon and a space after its name"}
    where = f"line {error.problem_mark.line + 1}" if error.problem_mark else "file"
    since = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
    context = f" ({error.context}{since})" if error.context else ""
    return {where: f"is not valid YAML: {error.problem}{context}. Indent with spaces, not tabs"}


def name_without_colon(error: yaml.MarkedYAMLError, text: str) -> yaml.Mark | None:
    """YAML reads such a name as a text that runs on, and only stumbles on a later line."""
    if error.context == "while scanning a simple key":
        return error.context_mark
    tokens: list[Any] = []
    with suppress(yaml.YAMLError):
        tokens.extend(yaml.scan(text))
    if error.problem != "mapping values are not allowed here" or not tokens:
        return None
    start, end = tokens[-1].start_mark, tokens[-1].end_mark
    follows_colon = (
        isinstance(tokens[-2], yaml.ValueToken) and tokens[-2].end_mark.line == start.line
    )
    return start if start.line < end.line and not follows_colon else None


def is_own_file(keys: list[str]) -> bool:
    configures_harness = any(key.startswith("llm-") for key in keys)
    return any(key in OWN_PARTS for key in keys) and not configures_harness


def refuse_slips(unknown: list[str], own_file: bool) -> None:
    """Another program's key is skipped; a slip in one of ours must not be."""
    problems = {}
    for key in unknown:
        if meant := get_close_matches(key.lower(), PARTS, n=1, cutoff=0.75):
            problems[key] = f"is not a setting; did you mean {meant[0]}?"
        elif key in INNER_KEYS:
            problems[key] = "must be indented under the part that it belongs to"
        elif own_file:
            problems[key] = f"is not a setting; the top-level keys are {', '.join(PARTS)}"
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
            raise InvalidSettings({f"line {line}": "must start with a plain name"})
        name = key.value.strip()
        setting = ".".join((*path, name))
        # A text below its name is mostly a setting that has lost its colon.
        is_text = isinstance(value, yaml.ScalarNode) and value.value
        lines[setting] = max(line, value.start_mark.line + 1) if is_text else line
        if name in found:
            raise InvalidSettings({setting: "is given a second time"})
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
        raise InvalidSettings({path[0]: "is too large or too deep with its aliases written out"})
    if not node.tag.startswith("tag:yaml.org,2002:") or node.tag.endswith(":js"):
        raise InvalidSettings({".".join(path): "must be a plain value, without a tag"})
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
            raise InvalidSettings({".".join((*path, "<<")): "must refer to a mapping"})
        own = defaults | own
    return own
