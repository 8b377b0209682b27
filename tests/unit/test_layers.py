"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import ctxweb

PACKAGE = Path(ctxweb.__file__).parent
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


def imports_of(part):
    for path in (
        PACKAGE.glob(f"{part}/**/*.py") if (PACKAGE / part).is_dir() else [PACKAGE / f"{part}.py"]
    ):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize(
    "part",
    sorted(
        {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    ),
)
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
