"""Gets the data folder and the database ready for any command."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

MIGRATION_LOCK = 0x637478776562  # "ctxweb"
NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
FULL = 5 * 10**6  # bytes free


def prepare() -> None:
    settings.CTXWEB_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    settings.CTXWEB_HOME.chmod(0o700)
    # Processes that start together take turns: on one machine by a file, else by PostgreSQL.
    with FileLock(settings.CTXWEB_HOME / "migrate.lock", mode=0o600), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET lock_timeout = 0")
            cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)
        # SQLite gives each new write-ahead log the mode of the database.
        for path in settings.CTXWEB_HOME.glob("ctxweb.sqlite3*"):
            with suppress(FileNotFoundError):
                path.chmod(0o600)
    connection.close()  # and with it the advisory lock


def close() -> None:
    """Leaves everything in the database's main file, even while other processes have it open."""
    if connection.vendor == "sqlite":
        with suppress(DatabaseError), connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    connection.close()


def free_space(home: Path) -> int:
    """In bytes, also where the folder does not exist yet."""
    folder = next(each for each in (home, *home.parents) if os.access(each, os.R_OK))
    return shutil.disk_usage(folder).free


def is_full() -> bool:
    return free_space(settings.CTXWEB_HOME) < FULL


def cause_of(error: Exception) -> str:
    """SQLite often calls a full disk an I/O error."""
    by_sqlite = isinstance(error, DatabaseError) and connection.vendor == "sqlite"
    if getattr(error, "errno", None) in NO_SPACE or (by_sqlite and is_full()):
        return (
            f"the disk that holds {settings.CTXWEB_HOME} is full. Free some space, or move that "
            f"folder and set CTXWEB_HOME. The error was: {error}"
        )
    return str(error)
