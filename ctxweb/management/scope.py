"""Which sessions a command is about: this project's, another's, or all."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db.models import QuerySet

from ctxweb.store import projects
from ctxweb.store.models import Session


def add_to(parser: ArgumentParser) -> Any:
    """Returns the group of options, of which one may be given."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--workspace", metavar="W", help="its project (default: this folder's)")
    group.add_argument("--all", action="store_true", help="every project")
    return group


def sessions_in(options: dict[str, Any]) -> QuerySet[Session]:
    given = options["workspace"]
    if options["all"]:
        return Session.objects.all()
    if not given and not projects.is_project(str(Path.cwd())):
        raise CommandError(f"{Path.cwd()} is no project; go to one, or give --workspace or --all")
    is_known = given and Session.objects.filter(workspace=given).exists()
    return projects.sessions_of(given if is_known else str(Path(given or ".").resolve()))
