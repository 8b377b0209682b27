"""What every ctxweb command shares."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from ctxweb.agents.setup import CannotConnect
from ctxweb.core.config import InvalidSettings
from ctxweb.store import schema


@contextmanager
def settings_file(name: object) -> Iterator[None]:
    """What goes wrong with the file becomes one line that names it."""
    try:
        yield
    except OSError as error:
        raise CommandError(f"{name}: {error.strerror}") from None
    except InvalidSettings as error:
        raise CommandError(f"{name}: {error}. Nothing was changed.") from None


class Command(BaseCommand):
    """Migrates first, so that any command may be the first that a user runs."""

    migrates = True
    requires_system_checks = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.migrates:
                schema.prepare()
        except (OSError, DatabaseError, ImproperlyConfigured) as error:
            raise CommandError(f"cannot open the database: {schema.cause_of(error)}") from error
        try:
            return super().execute(*args, **options)
        except CannotConnect as error:
            raise CommandError(error) from None
        except DatabaseError as error:
            raise CommandError(f"the database failed: {schema.cause_of(error)}") from error
        except OSError as error:
            if error.errno not in schema.NO_SPACE:
                raise
            raise CommandError(schema.cause_of(error)) from error

    def agrees(self, given: bool | None, question: str, otherwise: str = "") -> bool:
        """What an option said; else what the user answers; else no, with a word on the option."""
        if given is not None:
            return given
        if sys.stdin.isatty() and self.stdout.isatty():
            with suppress(EOFError):
                return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
        self.tell([otherwise] if otherwise else [])
        return False

    def tell(self, lines: list[str]) -> None:
        for line in lines:
            self.stdout.write(line)
