"""A program written against a release's core, protocols or agents still finds what it calls."""

import inspect
import pkgutil
from pathlib import Path

import pytest

from tests.unit.released.names import is_required

Kind = inspect.Parameter


def signature(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def accepts_every_call(new, old):
    """Tries the shortest call and the longest, by position and by name."""
    named = [
        each
        for each in old.parameters.values()
        if each.kind not in (Kind.VAR_POSITIONAL, Kind.VAR_KEYWORD)
    ]
    for given in (named, list(filter(is_required, named))):
        for by_position in (
            [Kind.POSITIONAL_ONLY],
            [Kind.POSITIONAL_ONLY, Kind.POSITIONAL_OR_KEYWORD],
        ):
            arguments = [each.name for each in given if each.kind in by_position]
            keywords = {each.name: each.name for each in given if each.kind not in by_position}
            try:
                bound = new.bind(*arguments, **keywords).arguments
            except TypeError:
                return False
            if any(isinstance(value, str) and name != value for name, value in bound.items()):
                return False
    open_ends = {each.kind for each in old.parameters.values() if each not in named}
    return open_ends <= {each.kind for each in new.parameters.values()}


def still_holds(line):
    name, called, parameters = line.removesuffix(")").partition("(")
    try:
        value = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    if not called:
        return True
    return callable(value) and accepts_every_call(inspect.signature(value), signature(parameters))


@pytest.mark.parametrize("release", ["0.1.0"])
def test_every_public_name_and_parameter_of_a_release_is_still_there(release):
    lines = Path(__file__).with_name(f"{release}.txt").read_text().splitlines()
    broken = [line for line in lines if not still_holds(line)]
    assert lines
    assert broken == []


@pytest.mark.parametrize(
    ("new", "holds"),
    [
        ("a, b=0, d=0, *, c=0, e=0", True),
        ("a, b=0, c=0", True),
        ("a, b, *, c=0", False),
        ("a, d=0, b=0, *, c=0", False),
        ("a, *, b=0, c=0", False),
        ("z, b=0, *, c=0", False),
        ("a, b=0", False),
        ("a, b=0, *, c=0, d", False),
    ],
)
def test_only_an_optional_parameter_at_the_end_is_no_break(new, holds):
    assert accepts_every_call(signature(new), signature("a, b=0, *, c=0")) is holds
