import os
import shutil
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection

from ctxweb.core import config
from ctxweb.management import doctor as checks
from ctxweb.store import schema, settings
from ctxweb.store.models import SettingsDocument
from tests.support.commands import ctxweb, free_port
from tests.support.originals import session_with


def doctor(port=None, **changes):
    result = ctxweb("doctor", "--port", port or free_port(), **changes)
    problems = [line for line in result.stdout.splitlines() if line.startswith("problem")]
    assert result.returncode == bool(problems) and "Traceback" not in result.stderr
    return problems, result.stdout


@pytest.fixture
def apart(tmp_path):
    """A set-up of its own, which a test may break."""
    return {"CTXWEB_HOME": tmp_path / "data", "CTXWEB_DATABASE_URL": "", "HOME": tmp_path}


def test_a_fresh_install_is_sound_and_is_left_untouched(apart, tmp_path):
    assert doctor(**apart)[0] == []
    assert list(tmp_path.iterdir()) == []


def test_a_file_in_the_data_folders_place(apart):
    apart["CTXWEB_HOME"].touch()
    [problem], _ = doctor(**apart)
    assert "is not a folder" in problem


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_an_open_folder_and_a_damaged_database_are_both_named(apart):
    apart["CTXWEB_HOME"].mkdir()
    apart["CTXWEB_HOME"].chmod(0o755)
    (apart["CTXWEB_HOME"] / "ctxweb.sqlite3").write_text("not a database " * 100)
    [folder, database], report = doctor(**apart)
    assert "mode 755" in folder and "chmod 700" in report
    assert "not a database" in database and "restore a backup" in report


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DELETE FROM django_migrations WHERE name > '0002'", "of its migrations"),
        ("INSERT INTO django_migrations VALUES (99, 'store', '9999', '2030-01-01')", "newer"),
    ],
)
def test_a_database_of_another_version(apart, change, cause):
    assert ctxweb("settings", "export", **apart).returncode == 0
    with closing(sqlite3.connect(apart["CTXWEB_HOME"] / "ctxweb.sqlite3")) as database, database:
        database.execute(change)
    [problem], _ = doctor(**apart)
    assert cause in problem


def test_a_connected_agent_is_named_even_while_postgresql_is_down(apart):
    port = free_port()
    assert ctxweb("connect", "--offline", "--port", port, "claude", **apart).returncode == 0
    [agent], report = doctor(port, **apart)
    assert "Claude Code is connected" in agent and "ctxweb release claude" in report

    url = f"postgresql://someone:s3cret@127.0.0.1:{port}/data"
    [database, still], report = doctor(port, **apart | {"CTXWEB_DATABASE_URL": url})
    assert "cannot be read" in database and still == agent and "s3cret" not in report


def test_another_program_on_the_port(apart):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as other:
        Thread(target=other.handle_request, daemon=True).start()
        [problem], report = doctor(other.server_port, **apart)
    assert str(other.server_port) in problem and "another --port" in report


def test_a_disk_that_is_nearly_full(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=20 * 10**6))
    finding = checks.disk_space(tmp_path / "data")
    assert finding.level == "problem" and "20 MB" in finding.text


def test_an_sqlite_with_the_wal_reset_bug_is_named():
    for affected in [(3, 40, 1), (3, 44, 5), (3, 46, 0), (3, 50, 6), (3, 51, 2)]:
        [note] = checks.sqlite_build(affected)
        assert "WAL-reset bug" in note.text and "3.51.3" in note.remedy
    for mended in [(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 53, 0)]:
        assert not list(checks.sqlite_build(mended))


def test_a_command_names_a_full_disk(transactional_db, monkeypatch):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL has a disk of its own")
    monkeypatch.setattr(schema, "prepare", Mock(side_effect=OperationalError("disk I/O error")))
    with pytest.raises(CommandError, match=r"database: disk I/O error"):
        call_command("settings", "export")

    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    with pytest.raises(CommandError, match=r"the disk that holds .* is full"):
        call_command("settings", "export")
    monkeypatch.setattr(checks, "sqlite_damage", schema.prepare)
    assert checks.database().remedy.startswith("The disk is full")


def test_the_plain_ladder_gets_a_note_and_the_default_none():
    ladder = config.validate({"rich-indexing": {"byPrice": False}})
    [note] = checks.unweighed_folds(ladder)

    assert note.level == "note" and "ctxweb settings use by-price" in note.remedy
    assert not list(checks.unweighed_folds(config.Settings()))


def test_keys_windows_and_routes(transactional_db):
    models = {"known": {"contextWindow": 9000}}
    local = {"baseUrl": f"http://127.0.0.1:{free_port()}", "apiKeyEnv": "A_KEY", "models": models}
    chain = [{"provider": "local", "model": name} for name in ("failing", "mended")]
    settings.replace_parts({"providers": {"local": local}, "rich-indexing": {"models": chain}})
    session_with("fine", provider="local", model="known")
    job = session_with("s", provider="local", model="mystery").compactions.create(
        trigger="tier", law="gentle", retain_ratio=0.1, room=1, tier_pointer=0
    )
    for model, error in [("mended", "500"), ("mended", ""), ("failing", "bad\x1b[2J\nkey")]:
        job.attempts.create(provider="local", model=model, error=error)

    [window, route], report = doctor(A_KEY="made-up")
    assert "local/mystery" in window and "providers.local.models.mystery.contextWindow" in report
    assert route.endswith("local/failing failed: bad[2J key") and "made-up" not in report
    assert sum("A_KEY" in problem for problem in doctor()[0]) == 2


def test_stored_settings_that_are_invalid(transactional_db):
    SettingsDocument.objects.create(pk=1, document={"rich-indexing": {"maxTokens": 0}})
    [problem], _ = doctor()
    assert "rich-indexing.maxTokens" in problem
