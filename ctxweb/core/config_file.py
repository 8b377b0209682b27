"""The settings as a YAML file: ctxweb's own, or a DeepSeek Harness settings.yaml."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import yaml

from ctxweb.core.config import InvalidSettings, Settings

MAX_BYTES = 256 * 1024
MAX_VALUES = 50_000  # with every alias written out
MAX_DEPTH = 20

SHARED_PARTS = ("rich-indexing", "context-window-reminder")
OWN_PARTS = ("providers", "sessions")
PARTS = (*SHARED_PARTS, *OWN_PARTS)
INNER_KEYS = {"enabled", "tiers", "models", "maxTokens", "everySteps", "includeSubagents"}
NULL = "tag:yaml.org,2002:null"
MERGE = "tag:yaml.org,2002:merge"


@dataclass(frozen=True)
class Imported:
    parts: dict[str, Any]  # as written: their values are checked when they are saved
    skipped: list[str]

    def __str__(self) -> str:
        skipped = f" Skipped {', '.join(self.skipped)}." if self.skipped else ""
        return f"Imported {', '.join(self.parts)}.{skipped}"


def read(data: bytes) -> Imported:
    root = parse(data)
    nodes = entries(root, ()) if isinstance(root, yaml.MappingNode) else {}
    skipped = [key for key in nodes if key not in PARTS]
    refuse_slips(skipped, own_file=is_own_file(list(nodes)))
    budget = iter(range(MAX_VALUES))
    parts = {key: plain(nodes[key], (key,), budget) for key in nodes if key in PARTS}
    if not parts:
        found = f", only {', '.join(skipped)}" if skipped else ""
        raise InvalidSettings({"file": f"holds none of {', '.join(PARTS)}{found}"})
    return Imported({key: {} if part is None else part for key, part in parts.items()}, skipped)


def write(settings: Settings) -> str:
    return yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def parse(data: bytes) -> yaml.Node | None:
    """Builds no values, so the parts that are skipped may use any tag."""
    if len(data) > MAX_BYTES:
        raise InvalidSettings({"file": f"must be at most {MAX_BYTES // 1024} KB"})
    try:
        return yaml.compose(data, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise InvalidSettings(syntax_problem(error)) from None
    except yaml.YAMLError:
        raise InvalidSettings({"file": "must be text, saved as UTF-8"}) from None
    except RecursionError:
        raise InvalidSettings({"file": "is nested too deeply"}) from None
    except (ValueError, OverflowError):
        raise InvalidSettings({"file": "holds an escape or a number out of range"}) from None


def syntax_problem(error: yaml.MarkedYAMLError) -> dict[str, str]:
    """Never quotes the line: a Harness file may hold a key."""
    where = f"line {error.problem_mark.line + 1}" if error.problem_mark else "file"
    if "'\\t'" in str(error.problem):
        return {where: "holds a tab, where YAML takes only spaces"}
    text = (error.problem_mark and error.problem_mark.buffer) or ""
    if stray := re.search(r"[:-]\xa0|^ *\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, stray.start()) + 1
        return {f"line {line}": "holds a no-break space, where YAML takes only plain ones"}
    start = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
    context = f" ({error.context}{start})" if error.context else ""
    return {where: f"is not valid YAML: {error.problem}{context}"}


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


def entries(node: yaml.MappingNode, path: tuple[str, ...]) -> dict[str, yaml.Node]:
    found: dict[str, yaml.Node] = {}
    for key, value in node.value:
        line = f"line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode) or not key.value.strip().isprintable():
            raise InvalidSettings({line: "must start with a plain name"})
        name = key.value.strip()
        if name in found:
            raise InvalidSettings({".".join((*path, name)): f"is given a second time on {line}"})
        found[name] = value
    return found


def plain(node: yaml.Node, path: tuple[str, ...], budget: Iterator[int]) -> Any:
    """Scalars stay text, as in a form: YAML would read `010` as 8 and the model `3.10` as 3.1."""
    if next(budget, None) is None or len(path) > MAX_DEPTH:
        raise InvalidSettings({path[0]: "is too large or too deep with its aliases written out"})
    if not node.tag.startswith("tag:yaml.org,2002:") or node.tag.endswith(":js"):
        raise InvalidSettings({".".join(path): "must be a plain value, without a tag"})
    if isinstance(node, yaml.SequenceNode):
        return [plain(item, (*path, str(row)), budget) for row, item in enumerate(node.value)]
    if not isinstance(node, yaml.MappingNode):
        return None if node.tag == NULL else node.value
    own = {key: plain(value, (*path, key), budget) for key, value in entries(node, path).items()}
    merged = own.pop("<<", []) if any(key.tag == MERGE for key, _ in node.value) else []
    for defaults in merged if isinstance(merged, list) else [merged]:
        if not isinstance(defaults, dict):
            raise InvalidSettings({".".join((*path, "<<")): "must refer to a mapping"})
        own = defaults | own
    return own
