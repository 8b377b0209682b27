"""What Windows and macOS need, as far as it can be shown on another system."""

import os
import shutil
import signal
import socket
import sys
import threading

import pytest

from ctxweb import server
from ctxweb.takeover import processes, programs

NPM_SHIM = (
    '@ECHO off\r\nIF EXIST "%dp0%\\node.exe" (\r\n  SET "_prog=%dp0%\\node.exe"\r\n)\r\n'
    'endLocal & goto #_undefined_# 2>NUL || title %COMSPEC% & "%_prog%"  "%dp0%\\{}" %*\r\n'
)


@pytest.fixture(autouse=True)
def data_folder(tmp_path, settings):
    settings.CTXWEB_HOME = tmp_path
    yield
    processes.this_machine.cache_clear()


@pytest.mark.parametrize(("target", "before"), [("codex.js", ["node"]), ("claude.exe", [])])
def test_what_npms_batch_file_starts_is_started_directly(tmp_path, monkeypatch, target, before):
    shim = tmp_path / "agent.CMD"
    shim.write_bytes(NPM_SHIM.format(f"node_modules\\bin\\{target}").encode())
    monkeypatch.setattr(shutil, "which", lambda name, path=None: name == "agent" and str(shim))

    assert programs.command_for("agent") == [*before, str(tmp_path / "node_modules/bin" / target)]


def test_without_signals_a_server_is_asked_to_stop_through_a_file(monkeypatch):
    monkeypatch.setattr(processes, "TAKES_SIGNALS", False)
    monkeypatch.setattr(processes, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(os, "kill", lambda *_: pytest.fail("that would cut its streams"))
    asked = threading.Event()
    monkeypatch.setattr(signal, "raise_signal", lambda sent: sent == signal.SIGTERM and asked.set())

    with processes.announced(1, "", False):
        [running] = processes.running()
        running.stop()
        assert asked.wait(30)
    assert list(processes.folder().iterdir()) == []


def test_a_mac_finds_its_server_under_a_new_host_name(monkeypatch):
    processes.this_machine.cache_clear()
    with monkeypatch.context() as mac:
        mac.setattr(sys, "platform", "darwin")
        mac.setattr(processes, "output_of", lambda _: "0A1B-2C3D\n")
        assert processes.this_machine() == "0A1B-2C3D"

    with processes.announced(1, "", False):
        monkeypatch.setattr(socket, "gethostname", lambda: "at-the-cafe.local")
        assert [each.pid for each in processes.running()] == [os.getpid()]


def test_a_low_limit_of_open_files_is_raised():
    resource = pytest.importorskip("resource")
    _, hard = before = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
        server.allow_open_files()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= 1_024
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
