import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from django.db import connection, transaction

from tests.support.commands import ctxweb, free_port
from tests.support.originals import session_with


def dump_of(file):
    if connection.vendor == "postgresql":
        return subprocess.check_output(["pg_restore", "--file=-", file], text=True)
    with closing(sqlite3.connect(file)) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return str(copy.execute("SELECT text FROM store_content").fetchall())


def test_a_backup_holds_what_was_committed_while_a_writer_is_busy(transactional_db, tmp_path):
    if connection.vendor == "postgresql" and not shutil.which("pg_dump"):
        pytest.skip("pg_dump is not on PATH")
    file = tmp_path / "my backup"
    session_with("done", "committed text")
    with transaction.atomic():
        session_with("busy", "half-written text")
        result = ctxweb("backup", file)

    assert result.returncode == 0, result.stderr
    assert "committed text" in dump_of(file) and "half-written" not in dump_of(file)
    assert list(tmp_path.iterdir()) == [file]
    assert os.name != "posix" or file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "cause"),
    [("taken", "exists already"), ("absent/copy", "cannot write"), ("new", "there is no database")],
)
def test_a_failure_is_one_line_and_leaves_nothing_behind(tmp_path, name, cause):
    (tmp_path / "taken").write_text("precious")
    result = ctxweb(
        "backup", tmp_path / name, CTXWEB_HOME=tmp_path / "data", CTXWEB_DATABASE_URL=""
    )
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and cause in line
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for pg_dump is a shell script")
def test_the_password_stays_off_the_command_line(tmp_path):
    program = tmp_path / "pg_dump"
    program.write_text('#!/bin/sh\necho "$* | $PGPASSWORD" >&2\nexit 1\n')
    program.chmod(0o700)
    url = f"postgresql://someone:s3%40cret@127.0.0.1:{free_port()}/data?sslmode=require"

    result = ctxweb("backup", tmp_path / "copy", PATH=tmp_path, CTXWEB_DATABASE_URL=url)

    arguments, password = result.stderr.strip().split(" | ")
    assert password == "s3@cret" and "cret" not in arguments
    assert "user=someone" in arguments and "sslmode=require" in arguments
    assert not (tmp_path / "copy").exists()
