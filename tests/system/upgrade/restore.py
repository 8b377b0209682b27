"""Puts a recorded database where today's server finds it, still in the release's schema."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import psycopg
import zstandard

from tests.support.servers import command

TABLES = r"""SELECT name FROM sqlite_master
    WHERE type = 'table' AND name LIKE 'store%' AND name NOT LIKE 'store\_search%' ESCAPE '\'"""


@contextmanager
def opened(file):
    with closing(sqlite3.connect(file)) as database, database:
        yield database


def columns_in(database):
    """Each table's columns, with their types."""
    query = "SELECT name, type FROM pragma_table_info(?)"
    return {table: dict(database.execute(query, [table])) for [table] in database.execute(TABLES)}


def move_provider(file, old, new):
    with opened(file) as database:
        database.execute(
            "UPDATE store_settingsdocument SET document = replace(document, ?, ?)", [old, new]
        )


def move_dates(file, seconds):
    with opened(file) as database:
        for table, columns in columns_in(database).items():
            for name in (name for name, kind in columns.items() if kind == "datetime"):
                later = f"strftime('%Y-%m-%d %H:%M:%f', {name}, '{seconds:+f} seconds')"
                database.execute(f"UPDATE {table} SET {name} = {later}")


@contextmanager
def on_the_tests_engine(file, home):
    """The CTXWEB_DATABASE_URL to serve from. On PostgreSQL, the rows go into a new database."""
    server, name = os.environ["CTXWEB_DATABASE_URL"], f"ctxweb_upgrade_{os.getpid()}"
    if not server:
        yield ""
        return
    url = urlsplit(server)._replace(path=f"/{name}").geturl()
    with psycopg.connect(server, autocommit=True) as owner:
        owner.execute(f"CREATE DATABASE {name}")
        try:
            with opened(file) as source:
                migrate_as_far_as(source, home, url)
                copy_rows(source, url)
            file.unlink()
            yield url
        finally:
            owner.execute(f"DROP DATABASE {name} WITH (FORCE)")


def migrate_as_far_as(source, home, url):
    [[last]] = source.execute("SELECT max(name) FROM django_migrations WHERE app = 'store'")
    migrate = [sys.executable, "-m", "django", "migrate", "store", last, "--skip-checks"]
    usual = command(home, CTXWEB_DATABASE_URL=url, DJANGO_SETTINGS_MODULE="ctxweb.settings")
    subprocess.run(migrate, env=usual["env"], check=True, timeout=120)


def unpacked(value, kind):
    """ctxweb compresses long texts on SQLite only."""
    is_packed = isinstance(value, bytes) and kind.lower() == "text"
    return zstandard.decompress(value).decode() if is_packed else value


def copy_rows(source, url):
    with psycopg.connect(url, options="-c timezone=UTC") as target:
        for table, columns in columns_in(source).items():
            names = ", ".join(f'"{name}"' for name in columns)
            target.execute(f"DELETE FROM {table}")
            with target.cursor().copy(f"COPY {table} ({names}) FROM STDIN") as copy:
                for row in source.execute(f"SELECT {names} FROM {table}"):
                    copy.write_row(list(map(unpacked, row, columns.values())))
        for table, last in source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
            target.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last])
