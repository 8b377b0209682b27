"""Imports point one way, and at libraries that are declared."""

import ast
import sys
import tomllib
from functools import cache
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import ctxweb

PACKAGE = Path(ctxweb.__file__).parent
ROOT, SOURCES = PACKAGE.parent, list(PACKAGE.rglob("*.py"))
# A package may import those of the layers before its own.
LAYERS = [
    {"core", "access", "settings"},
    {"protocols", "throwaway"},
    {"agents"},
    {"gate"},
    {"prompt"},
    {"checkpoint"},
    {"policy"},
    {"replay"},
    {"store"},
    {"upstream", "takeover", "recall"},
    {"worker"},
    {"proxy", "web"},
    {"server", "demo", "check"},
    {"management"},
    {"cli"},
    {"__main__", "__init__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}


def dotted(path):
    return path.relative_to(ROOT).with_suffix("").parts[: -1 if path.stem == "__init__" else None]


@cache
def imports_in(path):
    """Each name as a tuple, also those that are imported late or only for their types."""
    found = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
            found |= {(*source, *alias.name.split(".")) for alias in node.names}
    return found


def imports_of(part):
    return {name for path in SOURCES if dotted(path)[1:2] == (part,) for name in imports_in(path)}


@pytest.mark.parametrize("part", sorted({part for path in SOURCES for part in dotted(path)[1:2]}))
def test_a_package_imports_only_from_the_layers_below(part):
    used = {name[1] for name in imports_of(part) if name[0] == "ctxweb" and len(name) > 1}
    assert {name for name in used - {part} if LEVELS[name] >= LEVELS[part]} == set()


@pytest.mark.parametrize(
    "part", ["core", "protocols", "agents", "gate", "prompt", "checkpoint", "policy"]
)
def test_decisions_need_neither_django_nor_a_network(part):
    assert {name[0] for name in imports_of(part)}.isdisjoint(
        {"django", "httpx", "aiohttp", "socket"}
    )


def test_no_modules_import_each_other_in_a_circle():
    modules = {dotted(path): path for path in SOURCES}
    needs = {
        module: {name if name in modules else name[:-1] for name in imports_in(path)}
        for module, path in modules.items()
    }
    TopologicalSorter(needs).prepare()  # its error names the circle


@pytest.mark.parametrize(
    ("folders", "extras"),
    [(["ctxweb"], ["postgres"]), (["tests", "bench", "tools"], ["postgres", "dev"])],
)
def test_every_imported_library_is_declared_and_no_private_part_of_it_is_imported(folders, extras):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = [project["dependencies"], *map(project["optional-dependencies"].get, extras)]
    declared = {canonicalize_name(Requirement(each).name) for some in listed for each in some}
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    ours, providers = {"ctxweb", *folders}, packages_distributions()
    names = {name for path in paths for name in imports_in(path) if name[0] not in ours}

    assert [name for name in names if any(part.startswith("_") for part in name[1:])] == []
    assert [
        library
        for library in {name[0] for name in names} - sys.stdlib_module_names
        if declared.isdisjoint(map(canonicalize_name, providers.get(library, [library])))
    ] == []
