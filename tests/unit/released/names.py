"""Prints the public names of the ctxweb that this Python imports, each with its parameters.

RELEASE/.venv/bin/python tests/unit/released/names.py > tests/unit/released/VERSION.txt
"""

import enum
import importlib
import inspect
import pkgutil
from contextlib import suppress

PUBLIC = ("ctxweb.core", "ctxweb.protocols", "ctxweb.agents")


def parameters_of(value):
    """As in a definition, without types and with 0 for any default. Empty if it takes no call."""
    if isinstance(value, enum.EnumType):
        return ""
    with suppress(TypeError, ValueError):
        bare = [
            each.replace(annotation=each.empty, default=each.empty if is_required(each) else 0)
            for each in inspect.signature(value).parameters.values()
        ]
        return str(inspect.Signature(bare))
    return ""


def is_required(parameter):
    return parameter.default is parameter.empty


def members_of(cls):
    """Methods, properties and enum members, with those inherited from ctxweb's own classes."""
    kinds = (classmethod, staticmethod, cls)
    for base in cls.__mro__:
        for name, value in vars(base).items() if base.__module__.startswith("ctxweb") else ():
            described = inspect.isfunction(value) or "property" in type(value).__name__
            if not name.startswith("_") and (described or isinstance(value, kinds)):
                yield name
    if isinstance(cls, enum.EnumType):
        yield from cls.__members__


def names_in(module):
    for name, value in vars(module).items():
        home = getattr(value, "__module__", "")
        offered = home == module.__name__ or (module.__name__ in PUBLIC and home.startswith(PUBLIC))
        if name.startswith("_") or not offered or not callable(value):
            continue
        yield f"{module.__name__}:{name}{parameters_of(value)}"
        for member in set(members_of(value)) if inspect.isclass(value) else ():
            yield f"{module.__name__}:{name}.{member}{parameters_of(getattr(value, member))}"


def modules():
    for package in map(importlib.import_module, PUBLIC):
        yield package
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            yield importlib.import_module(found.name)


if __name__ == "__main__":
    print(*sorted(name for module in modules() for name in names_in(module)), sep="\n")
