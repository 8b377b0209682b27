"""Copies the database as it stands at one moment, while others go on writing to it.

A backup is one file that the database's own tools read. The records of connected agents ride
along where those tools ignore them: in a table of their own, or in a zip after pg_dump's archive.
"""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from django.conf import settings
from django.db import connection

from ctxweb.core.errors import Refused

RECORDS_TABLE = "backup_takeover"

Records = dict[str, bytes]  # by file name


def write(target: Path) -> None:
    """The target appears whole or not at all, and only its owner can read it."""
    if os.path.lexists(target):
        raise Refused(f"{target} exists already; give the name of a new file")
    with tempfile.TemporaryDirectory(prefix=".ctxweb-backup-", dir=target.parent) as folder:
        draft = Path(folder) / "draft"
        draft.touch(mode=0o600)
        records = {path.name: path.read_bytes() for path in records_folder().glob("*.json")}
        (copy_sqlite if connection.vendor == "sqlite" else dump_postgresql)(draft, records)
        draft.replace(target)


def records_folder() -> Path:
    return settings.CTXWEB_HOME / "takeover"


def copy_sqlite(target: Path, records: Records) -> None:
    source = Path(connection.settings_dict["NAME"])
    if not source.exists():
        raise Refused(f"there is no database at {source}")
    connection.ensure_connection()
    with connection.wrap_database_errors, closing(sqlite3.connect(target)) as copy:
        connection.connection.backup(copy)
        copy.execute("PRAGMA journal_mode=DELETE")  # one file, readable on read-only media
        with copy:
            copy.execute(f"DROP TABLE IF EXISTS {RECORDS_TABLE}")  # from a restore by hand
            copy.execute(f"CREATE TABLE {RECORDS_TABLE} (name TEXT, data BLOB)")
            copy.executemany(f"INSERT INTO {RECORDS_TABLE} VALUES (?, ?)", records.items())


def dump_postgresql(target: Path, records: Records) -> None:
    client("pg_dump", "--format=custom", f"--file={target}", connects=True)
    if records:
        with zipfile.ZipFile(target, "a") as archive:
            for name, data in records.items():
                archive.writestr(name, data)


def client(name: str, *arguments: str, connects: bool = False) -> str:
    """Runs one of PostgreSQL's programs, and returns its output."""
    from psycopg.conninfo import make_conninfo

    program = shutil.which(name)
    if not program:
        raise Refused(f"{name} is not on PATH; it comes with PostgreSQL's client programs")
    given = connection.settings_dict
    fields = {name.lower(): given[name] for name in ("USER", "PASSWORD", "HOST", "PORT")}
    fields |= {"dbname": given["NAME"], **given["OPTIONS"]}
    # Any user of the machine can read a command line.
    password = fields.pop("password")
    address = make_conninfo(**{name: value for name, value in fields.items() if value})
    done = subprocess.run(
        [program, *arguments, *(["--no-password", f"--dbname={address}"] if connects else [])],
        env=os.environ | ({"PGPASSWORD": str(password)} if password else {}),
        capture_output=True,
        errors="replace",
    )
    if done.returncode:
        raise Refused(" ".join(done.stderr.split()))
    return done.stdout
