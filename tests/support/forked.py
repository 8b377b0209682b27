"""Starts `ctxweb` as a process of its own, forked from one that has done the slow imports.

It has its own environment, folder, streams and exit status, and starts in a fifth of the time.
"""

import multiprocessing
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from ctxweb.cli import main
from ctxweb.store import schema

CTXWEB = [sys.executable, "-m", "ctxweb"]
FORKS = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
FORKS.set_forkserver_preload(["tests.support.preloaded", __name__])


def migrate_once(kept, *arguments, **options):
    """The first new SQLite database is migrated, and every later one is a copy of it."""
    is_new = connection.vendor == "sqlite" and not connection.introspection.table_names()
    if is_new and kept.exists():
        with closing(sqlite3.connect(kept)) as migrated:
            migrated.backup(connection.connection)
        return
    call_command(*arguments, **options)
    if is_new:
        draft = kept.with_name(str(os.getpid()))
        with closing(sqlite3.connect(draft)) as copy:
            connection.connection.backup(copy)
        draft.replace(kept)


def become(arguments, env, cwd, streams, shared):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    for number, (path, mode) in enumerate(zip(streams, "raa", strict=True)):
        with Path(path).open(mode) as file:
            os.dup2(file.fileno(), number)
    sys.stdin, sys.stdout = os.fdopen(0, encoding="utf-8"), os.fdopen(1, "w", encoding="utf-8")
    sys.argv[1:] = arguments
    multiprocessing.set_start_method(None, force=True)
    schema.call_command = partial(migrate_once, Path(shared, "migrated"))
    try:
        main()
    finally:
        if settings.configured:
            connection.close()  # as the interpreter's own end would


class Fork:
    """As subprocess.Popen, for `python -m ctxweb ...`. A stream is a named file, or DEVNULL."""

    shared = None

    def __init__(self, args, env, stdout, stderr, stdin=None, cwd="."):
        Fork.shared = Fork.shared or TemporaryDirectory(prefix="ctxweb-forks-")
        streams = [getattr(each, "name", os.devnull) for each in (stdin, stdout, stderr)]
        given = [args[args.index("ctxweb") + 1 :], env, cwd, streams, self.shared.name]
        self._process = FORKS.Process(target=become, args=given)
        self._process.start()
        self.args, self.pid = args, self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def send_signal(self, number):
        os.kill(self.pid, number)

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            self.kill()
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()


def start(args, env, **options):
    """Only a new interpreter heeds variables such as PYTHONPATH."""
    needs_its_own = any(name.startswith("PYTHON") for name in env)
    return (subprocess.Popen if needs_its_own else Fork)(args, env=env, **options)


def run(args, env, cwd=".", input=""):
    """Its output is text."""
    text = {"mode": "w+", "encoding": "utf-8"}
    with (
        NamedTemporaryFile(**text) as stdin,
        NamedTemporaryFile(**text) as stdout,
        NamedTemporaryFile(**text) as stderr,
    ):
        stdin.write(input)
        stdin.seek(0)
        status = start(args, env, stdin=stdin, stdout=stdout, stderr=stderr, cwd=cwd).wait(120)
        printed = (Path(each.name).read_text("utf-8") for each in (stdout, stderr))
        return subprocess.CompletedProcess(args, status, *printed)
