"""`ctxweb demo`, as someone with no key runs it."""

import os
import re
import signal
import socket
import subprocess

import psutil
import pytest

from tests.support import forked
from tests.support.agent import HTTP
from tests.support.reading import read
from tests.support.servers import Ctxweb, command, until


def as_in_a_terminal():
    """A suite that runs in the background would hand down an ignored Ctrl-C."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_it_shows_a_climb_a_fallback_a_checkpoint_and_a_gate_and_leaves_nothing(tmp_path):
    output, scratch = tmp_path / "output", tmp_path / "scratch"
    scratch.mkdir()
    with output.open("wb") as log:
        demo = command(tmp_path, "demo", "--port", 0, TMPDIR=str(scratch))
        process = subprocess.Popen(**demo, stdout=log, stderr=log, preexec_fn=as_in_a_terminal)

    def said(pattern):
        assert process.poll() is None, output.read_text()
        return re.search(pattern, output.read_text())

    def a_worker_is_importing():
        family = psutil.Process(process.pid).children(recursive=True)
        workers = [each for each in family if "--multiprocessing-fork" in each.cmdline()]
        return any(worker.cpu_times().user > 0.05 for worker in workers)

    try:
        server = Ctxweb(until(lambda: said(r"The demo is at (\S+)/"), 90)[1])
        until(lambda: said("The stories are over"), 180)

        page = read(server.get("/sessions/demo-money"))
        assert page.texts("demo")[0].startswith("Demo: scripted agents and a scripted provider")
        first = next(link for name, link in page.links.items() if name.startswith("Checkpoint at"))
        [attempts] = read(server.get(first)).texts("attempts")
        assert re.search("failed .*a scripted failure.* wrote the summary", attempts)
        assert server.state("demo-money")["engine"]["tierPointer"] == 3

        assert "Handed over from Move invoice totals" in server.text("/sessions/demo-handover")

        buttons = {button["aria-label"] for button in read(server.get("/")).named("inject")}
        assert {"Gate: 7 trimmed", "Gate: locked, 21 trimmed"} <= buttons
        assert not read(server.get("/")).texts("notices")[0]
        [replayed] = until(lambda: read(server.get("/replay")).texts("replay-policies"), 120)
        assert re.search(r"Stock .*\$[1-9]", replayed) and "too short" not in replayed

        makeup = server.get("/api/context-trim/catalog", sessionId="demo-money").json()
        assert sum(row["tokens"] for row in makeup["tools"]) > 8_000
        assert sum(row["tokens"] for row in makeup["sections"]) > 2_000
        assert len(read(server.get("/usage")).named("column")) > 15
        assert not server.get("/api/usage").json()["total"]["partial"]
        printed = output.read_text()
        assert len(printed.splitlines()) < 10

        HTTP.post(f"{server.url}/replay", data={"source": "stored"})
        until(a_worker_is_importing, 60)
    finally:
        os.killpg(process.pid, signal.SIGINT)
        status = process.wait(60)

    assert (status, output.read_text()) == (0, printed)  # Ctrl-C during a replay prints nothing
    assert not list(scratch.iterdir())
    assert not (tmp_path / "data").exists()
    with pytest.raises(ConnectionError):
        socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])))


def test_sigterm_leaves_nothing_either(tmp_path):
    output, scratch = tmp_path / "output", tmp_path / "scratch"
    scratch.mkdir()
    with output.open("wb") as log:
        demo = command(tmp_path, "demo", "--port", 0, TMPDIR=str(scratch))
        process = subprocess.Popen(**demo, stdout=log, stderr=log)
    try:
        until(lambda: "The demo is at" in output.read_text(), 90)
        assert list(scratch.iterdir())
    finally:
        process.terminate()

    assert process.wait(60) == 0 and not list(scratch.iterdir())


def test_a_port_in_use_is_told_in_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        demo = command(tmp_path, "demo", "--port", taken.getsockname()[1])
        ended = forked.run(**demo)

    assert ended.returncode == 1
    [line] = ended.stderr.splitlines()
    assert "choose another with --port" in line
