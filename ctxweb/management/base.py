"""What every ctxweb command shares."""

from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from ctxweb.store import schema


class Command(BaseCommand):
    """Migrates first, so that any command may be the first that a user runs."""

    requires_system_checks = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            schema.prepare()
        except (OSError, DatabaseError, ImproperlyConfigured) as error:
            raise CommandError(f"cannot open the database: {error}") from error
        return super().execute(*args, **options)
