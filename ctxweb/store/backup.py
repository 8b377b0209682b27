"""Copies the database as it stands at one moment, while others go on writing to it."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from django.db import connection


class BackupFailed(Exception):
    pass


def write(target: Path) -> None:
    """The target appears whole or not at all, and only its owner can read it."""
    if os.path.lexists(target):
        raise BackupFailed(f"{target} exists already; give the name of a new file")
    with tempfile.TemporaryDirectory(prefix=".ctxweb-backup-", dir=target.parent) as folder:
        draft = Path(folder) / "draft"
        draft.touch(mode=0o600)
        (copy_sqlite if connection.vendor == "sqlite" else dump_postgresql)(draft)
        draft.replace(target)


def copy_sqlite(target: Path) -> None:
    source = Path(connection.settings_dict["NAME"])
    if not source.exists():
        raise BackupFailed(f"there is no database at {source}")
    connection.ensure_connection()
    with connection.wrap_database_errors, closing(sqlite3.connect(target)) as copy:
        connection.connection.backup(copy)
        copy.execute("PRAGMA journal_mode=DELETE")  # one file, readable on read-only media


def dump_postgresql(target: Path) -> None:
    from psycopg.conninfo import make_conninfo

    program = shutil.which("pg_dump")
    if not program:
        raise BackupFailed("pg_dump is not on PATH; it comes with PostgreSQL's client programs")
    given = connection.settings_dict
    fields = {name.lower(): given[name] for name in ("USER", "PASSWORD", "HOST", "PORT")}
    fields |= {"dbname": given["NAME"], **given["OPTIONS"]}
    # Any user of the machine can read a command line.
    password = fields.pop("password")
    address = make_conninfo(**{name: value for name, value in fields.items() if value})
    dump = subprocess.run(
        [program, "--format=custom", "--no-password", f"--file={target}", f"--dbname={address}"],
        env=os.environ | ({"PGPASSWORD": str(password)} if password else {}),
        capture_output=True,
        errors="replace",
    )
    if dump.returncode:
        raise BackupFailed(" ".join(dump.stderr.split()))
