"""Brings a backup back. What it replaces is kept, in a folder of the data folder."""

import shutil
import sqlite3
import tempfile
import zipfile
from contextlib import closing, suppress
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from ctxweb.core.errors import Refused
from ctxweb.store import backup, schema
from ctxweb.store.backup import Records

OPENINGS = {"sqlite": b"SQLite format 3\0", "postgresql": b"PGDMP"}
IN_USE = "the database is in use; stop each server and worker first (`ctxweb stop`)"


def holds_data() -> bool:
    """What cannot be read may be precious too. A database that was only ever opened is not."""
    if connection.vendor == "sqlite" and not live_file().exists():
        return False
    try:
        with connection.cursor() as cursor:
            for table in own_tables():
                if table.startswith("store_") and not table.startswith("store_search"):
                    cursor.execute(f'SELECT 1 FROM "{table}" LIMIT 1')
                    if cursor.fetchone():
                        return True
    except DatabaseError:
        if connection.vendor != "sqlite":
            raise
        return True
    finally:
        connection.close()
    return False


def check(source: Path) -> None:
    with source.open("rb") as file:
        opening = file.read(16)
    kind = next((name for name, start in OPENINGS.items() if opening.startswith(start)), None)
    if kind is None:
        raise Refused(f"{source} is not a backup of ctxweb's")
    if kind != connection.vendor:
        fix = "unset" if kind == "sqlite" else "set"
        raise Refused(f"{source} is a {kind} backup; {fix} CTXWEB_DATABASE_URL to restore it")


def restore(source: Path) -> Path | None:
    """Returns the folder with the data that was replaced, if there was any."""
    home = settings.CTXWEB_HOME
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    aside = home / f"replaced-{timezone.now():%Y%m%d-%H%M%S-%f}" if holds_data() else None
    with tempfile.TemporaryDirectory(prefix=".restore-", dir=home) as folder:
        way = restore_sqlite if connection.vendor == "sqlite" else restore_postgresql
        records = way(source, Path(folder) / "draft", aside)
    for name, data in records.items():
        # A record that is here already is the newer word on that agent's file.
        if not (path := backup.records_folder() / Path(name).name).exists():
            path.parent.mkdir(exist_ok=True)
            path.touch(0o600)
            path.write_bytes(data)
    schema.prepare()
    return aside


def live_file() -> Path:
    return Path(connection.settings_dict["NAME"])


def own_tables() -> list[str]:
    names = connection.introspection.table_names()
    return [name for name in names if name.startswith("store_") or name == "django_migrations"]


def require_known(source: Path, migrations: set[str]) -> None:
    known = {name for app, name in MigrationLoader(None).graph.nodes if app == "store"}
    if not migrations & known:
        raise Refused(f"{source} is not a backup of ctxweb's")
    if migrations - known:
        raise Refused(f"{source} was made by a newer ctxweb; upgrade this one first")


def restore_sqlite(source: Path, draft: Path, aside: Path | None) -> Records:
    shutil.copyfile(source, draft)
    try:
        with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
            records = unpack(source, copy)
    except sqlite3.DatabaseError as error:
        raise Refused(f"{source} cannot be read: {error}") from None
    live = live_file()
    if live.exists() and is_open_elsewhere(live):
        raise Refused(IN_USE)
    if aside:
        aside.mkdir()
    for path in sorted(live.parent.glob(f"{live.name}*")):
        if aside:
            path.rename(aside / path.name)
        else:
            path.unlink()
    draft.replace(live)
    return records


def unpack(source: Path, copy: sqlite3.Connection) -> Records:
    """Checks the copy, and takes the records out of it."""
    if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(verdict)
    tables = {name for (name,) in copy.execute("SELECT name FROM sqlite_master")}
    applied = "SELECT name FROM django_migrations WHERE app = 'store'"
    rows = copy.execute(applied) if "django_migrations" in tables else []
    require_known(source, {name for (name,) in rows})
    if backup.RECORDS_TABLE not in tables:
        return {}
    records = dict(copy.execute(f"SELECT name, data FROM {backup.RECORDS_TABLE}"))
    copy.execute(f"DROP TABLE {backup.RECORDS_TABLE}")
    return records


def is_open_elsewhere(path: Path) -> bool:
    """Only the last connection can leave WAL mode. That also merges the log."""
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path, timeout=1)) as live:
        try:
            live.execute("PRAGMA journal_mode=DELETE")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorname.startswith("SQLITE_BUSY")
    return False


def restore_postgresql(source: Path, draft: Path, aside: Path | None) -> Records:
    rows = backup.client("pg_restore", "--file=-", "-a", "--table=django_migrations", str(source))
    columns = (row.split("\t") for row in rows.splitlines())
    require_known(source, {row[2] for row in columns if row[1:2] == ["store"]})
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() "
            "AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
        )
        if cursor.fetchone():
            raise Refused(IN_USE)
    drops = [f'--command=DROP TABLE IF EXISTS "{name}" CASCADE' for name in own_tables()]
    options = ["--no-owner", "--no-privileges", "--no-comments", f"--file={draft}"]
    backup.client("pg_restore", *options, str(source))
    if aside:
        aside.mkdir()
        backup.write(aside / "ctxweb.backup")
    # In one transaction, so that a failure leaves the old tables in place.
    options = ["--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1"]
    backup.client("psql", *options, *drops, f"--file={draft}", connects=True)
    if not zipfile.is_zipfile(source):
        return {}
    with zipfile.ZipFile(source) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
