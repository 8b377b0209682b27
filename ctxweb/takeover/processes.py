"""The servers that run on this data folder.

Each holds a lock for as long as it lives, so a file that a killed one left behind never leads to
a signal for whichever process has its id by now.
"""

import os
import re
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec
from django.conf import settings
from filelock import FileLock, Timeout

from ctxweb.takeover.files import PRIVATE, write_atomically
from ctxweb.takeover.programs import output_of

# On Windows any signal from outside ends a process on the spot, so it is asked through a file.
TAKES_SIGNALS = sys.platform != "win32"
POLL_SECONDS = 0.5


class Process(msgspec.Struct):
    pid: int
    machine: str
    port: int
    url: str
    stand_in: bool  # `run` or `connect` started it, for want of another

    @property
    def path(self) -> Path:
        return folder() / f"{self.machine}-{self.pid}.json"

    @property
    def stop_file(self) -> Path:
        return self.path.with_suffix(".stop")

    def lock(self) -> FileLock:
        return FileLock(self.path.with_suffix(".lock"), mode=PRIVATE)

    def ends_within(self, seconds: float) -> bool:
        try:
            with self.lock().acquire(timeout=seconds):
                self.forget()
        except Timeout:
            return False
        return True

    def forget(self) -> None:
        with suppress(OSError):
            self.path.unlink(missing_ok=True)
            self.stop_file.unlink(missing_ok=True)
            self.path.with_suffix(".lock").unlink()

    def stop(self) -> None:
        if not TAKES_SIGNALS:
            self.stop_file.touch()
            return
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)

    def watch_stop_file(self, ended: threading.Event) -> None:
        while not ended.wait(POLL_SECONDS):
            if self.stop_file.exists():
                signal.raise_signal(signal.SIGTERM)
                return


@cache
def this_machine() -> str:
    """Several may share a data folder. A Mac's name changes with the network that it is on."""
    is_mac = sys.platform == "darwin"
    boot = output_of(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]) if is_mac else ""
    return boot.strip() if re.fullmatch(r"[\w-]+\s*", boot) else socket.gethostname()


def folder() -> Path:
    return settings.CTXWEB_HOME / "servers"


@contextmanager
def announced(port: int, url: str, stand_in: bool) -> Iterator[None]:
    process = Process(os.getpid(), this_machine(), port, url, stand_in)
    ended = threading.Event()
    folder().mkdir(exist_ok=True)
    with process.lock():
        process.stop_file.unlink(missing_ok=True)  # of a killed one that had the same id
        write_atomically(process.path, msgspec.json.encode(process))
        threading.Thread(target=process.watch_stop_file, args=[ended], daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            process.forget()


def running(port: int | None = None) -> list[Process]:
    found = []
    for path in sorted(folder().glob("*.json")):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            found.append(msgspec.json.decode(path.read_bytes(), type=Process))
    here = (each for each in found if each.machine in (this_machine(), socket.gethostname()))
    return [each for each in here if port in (None, each.port) and not each.ends_within(0)]


def make_way(port: int) -> None:
    """Stops a stand-in on the port. It lets go of the port at once, and finishes its streams."""
    for process in running(port):
        if process.stand_in:
            process.stop()
            deadline = time.monotonic() + 10
            while listens(process) and time.monotonic() < deadline:
                time.sleep(0.05)


def listens(process: Process) -> bool:
    with suppress(OSError), socket.create_connection(("localhost", process.port), timeout=1):
        return True
    return False
