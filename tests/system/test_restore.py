"""`ctxweb restore`, as a process."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection

from ctxweb.store.models import Session
from tests.support.commands import ctxweb, free_port
from tests.support.originals import session_with
from tests.system.upgrade.folder import BACKUP, NEEDLE

OWN = json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9/"}, "theme": "dark"})

on_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="it restores a file")


def run(*arguments, status=0, **env):
    done = ctxweb(*arguments, **env)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def backup(transactional_db, tmp_path):
    """Of one session, and of a connected Claude Code whose home is `tmp_path`."""
    if connection.vendor == "postgresql" and not shutil.which("pg_dump"):
        pytest.skip("pg_dump is not on PATH")
    session_with("kept", "the toll is paid in salt")
    settings = tmp_path / ".claude/settings.json"
    settings.parent.mkdir()
    settings.write_text(OWN)
    run("connect", "--offline", "--port", free_port(), "claude", HOME=tmp_path)
    connected = settings.read_text()
    run("backup", tmp_path / "backup")
    run("release", "claude", HOME=tmp_path)
    settings.write_text(connected)
    return tmp_path / "backup"


def test_a_new_folder_gets_the_sessions_and_the_records_of_agents(backup, tmp_path):
    new = {"CTXWEB_HOME": tmp_path / "new", "HOME": tmp_path}
    if connection.vendor == "postgresql":  # there, the tests' own database is replaced
        Session.objects.all().delete()
        connection.close()

    said = run("restore", "--replace", backup, **new)

    assert "1 session." in said and "Claude Code is connected" in said
    assert "paid in salt" in run("recall", "--session", "kept", "toll", **new)
    run("release", "claude", **new)
    assert (tmp_path / ".claude/settings.json").read_text() == OWN


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_releases_backup_is_restored_and_migrated(tmp_path, release):
    with tarfile.open(Path(__file__).parent / f"upgrade/{release}.tar.xz") as packed:
        (tmp_path / "backup").write_bytes(packed.extractfile(BACKUP).read())
    new = {"CTXWEB_HOME": tmp_path / "new", "CTXWEB_DATABASE_URL": ""}

    run("restore", tmp_path / "backup", **new)

    assert f"{NEEDLE} 金额" in run("recall", "--session", "pruned-messages", NEEDLE, **new)


@on_sqlite
def test_data_is_replaced_only_when_asked_and_is_then_set_aside(transactional_db, tmp_path):
    session_with("kept", "the toll is paid in salt")
    backup, data = tmp_path / "backup", tmp_path / "data"
    run("backup", backup)
    run("restore", backup, CTXWEB_HOME=data)
    with closing(sqlite3.connect(data / "ctxweb.sqlite3")) as open_elsewhere:
        with open_elsewhere:
            open_elsewhere.execute("UPDATE store_session SET public_id = 'newer'")
        assert "in use" in run("restore", "--replace", backup, status=1, CTXWEB_HOME=data)

    assert "--replace sets that aside" in run("restore", backup, status=1, CTXWEB_HOME=data)
    run("restore", "--replace", backup, CTXWEB_HOME=data)

    [aside] = data.glob("replaced-*")
    for folder, name in ((data, "kept"), (aside, "newer")):
        with closing(sqlite3.connect(folder / "ctxweb.sqlite3")) as database:
            assert database.execute("SELECT public_id FROM store_session").fetchall() == [(name,)]


@on_sqlite
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("text", "not a backup"), ("cut short", "cannot be read"), ("newer", "a newer ctxweb")],
)
def test_a_file_that_cannot_be_restored_changes_nothing(transactional_db, tmp_path, fault, cause):
    backup, data = tmp_path / "backup", tmp_path / "data"
    with closing(sqlite3.connect(backup)) as copy:
        connection.ensure_connection()
        connection.connection.backup(copy)
        copy.execute("PRAGMA journal_mode=DELETE")
        with copy:
            copy.execute("INSERT INTO django_migrations VALUES (99, 'store', '9999', '2030-01-01')")
    damaged = {"text": b"Dear diary", "cut short": backup.read_bytes()[:50_000]}
    backup.write_bytes(damaged.get(fault) or backup.read_bytes())
    data.mkdir()
    (data / "ctxweb.sqlite3").write_text("damaged, but precious")

    assert cause in run("restore", "--replace", backup, status=1, CTXWEB_HOME=data)

    assert [path.read_text() for path in data.iterdir()] == ["damaged, but precious"]
