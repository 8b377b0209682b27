"""`serve` and `worker` as processes: how they start, what they log, and how they end."""

import os
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

from ctxweb.settings import database
from ctxweb.store import originals, sessions
from ctxweb.store import settings as stored
from ctxweb.store.models import Compaction
from ctxweb.worker import jobs
from tests.support import commands
from tests.support.agent import KEY
from tests.support.provider import MODEL, Answer, completion, failure
from tests.support.servers import Process, opened, until

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals and resource limits")


@pytest.fixture
def node(transactional_db, provider, tmp_path):
    """Makes a `serve` process on the tests' database."""
    stored.replace_parts({"providers": {"test": {"baseUrl": provider.url}}})
    return lambda name="node": Process(tmp_path / name, **commands.environment())


def held_summaries(provider):
    released = threading.Event()
    provider.on_summary = lambda call: released.wait(60) and None
    return released


def reach_a_tier(agent):
    for _ in range(13):
        agent.step()


def refusal_of(*arguments):
    result = commands.ctxweb("serve", *arguments)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    return line


def test_a_port_in_use_and_an_open_host_are_one_line_each(transactional_db):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"{port}: Address already in use" in refusal_of("--port", port)
        assert "CTXWEB_TOKEN" in refusal_of("--host", "0.0.0.0", "--port", port)


def test_an_old_sqlite_is_named_and_does_not_matter_on_postgresql(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 33, 0))
    with pytest.raises(ImproperlyConfigured, match=r"3\.34 or newer"):
        database("")
    assert database("postgresql://127.0.0.1/ctxweb")["NAME"] == "ctxweb"


def test_a_bad_config_names_the_key_and_changes_nothing(transactional_db, tmp_path):
    file = tmp_path / "settings.yaml"
    assert "No such file" in refusal_of("--port", 0, "--config", file)
    file.write_text("context-window-reminder: {everySteps: 5}\nrich-indexing: {maxTokens: -1}\n")
    assert "rich-indexing.maxTokens" in refusal_of("--port", 0, "--config", file)
    assert stored.load().revision == 0


def test_a_summary_whose_process_is_killed_is_taken_over(node, provider):
    released = held_summaries(provider)
    with node() as server:
        agent = server.agent("messages")
        reach_a_tier(agent)
        until(lambda: provider.summaries)
        server.kill()
        job = Compaction.objects.get()
        assert (job.state, job.text) == ("running", "")

        released.set()
        server.start()
        agent.step()  # and with it comes the key that the summary needs
        assert server.settled()["tierPointer"] == 0
        agent.send()
    assert provider.steps[-1].checkpoint and provider.refusals == []
    assert Compaction.objects.get().claims >= 2


def test_sigterm_lets_a_stream_and_a_summary_finish(node, provider):
    released, ending = held_summaries(provider), threading.Event()

    def paused(call):
        *start, last = completion(call).chunks
        yield from start
        assert ending.wait(60)
        yield last

    def is_closed():
        with suppress(httpx.TransportError):
            return not server.get("/healthz")
        return True

    with node() as server:
        agent = server.agent()
        reach_a_tier(agent)
        until(lambda: provider.summaries)
        provider.on_step = lambda call: Answer(paused(call))
        with opened(agent) as response:
            server.process.terminate()
            until(is_closed)
            ending.set()
            assert response.read().endswith(b"[DONE]\n\n")
        time.sleep(1)
        released.set()
        assert server.process.wait(60) == 0

    job = Compaction.objects.get()
    assert job.state == "ready" and job.session.step_count == 14
    assert "Traceback" not in server.log.read_text()


def test_a_step_that_was_answered_outlasts_a_kill(node, provider):
    with node() as server:
        agent = server.agent()
        agent.step()
        with opened(agent) as response:
            next(line for line in response.iter_lines() if "[DONE]" in line)
            server.kill()

    session = sessions.find("s1")
    assert session.steps.filter(prompt_tokens__gt=0).count() == 2
    assert originals.last_reply(session.pk)[0].parts[0].text == "Noted."


def test_sigterm_waits_for_a_locked_database(node, provider):
    with node() as server:
        agent = server.agent()
        agent.step()
        with transaction.atomic():
            sessions.locked(sessions.find("s1").pk)
            agent.step(), agent.step()
            server.process.terminate()
            time.sleep(3)  # longer than a write waits for a lock
        assert server.process.wait(60) == 0

    assert sessions.find("s1").steps.filter(prompt_tokens__gt=0).count() == 3


@contextmanager
def worker(**variables):
    """Started as a service manager or a script's `&` does: with Ctrl-C ignored."""
    with subprocess.Popen(
        [*commands.CTXWEB, "worker"],
        env=commands.environment(**variables),
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),
    ) as process:
        try:
            assert b"running" in process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_a_worker_alone_uses_configured_keys_and_leaves_the_rest(node, provider):
    with node() as server:
        for name in ("s1", "s2"):
            agent = server.agent(session=name)
            for _ in range(6):
                agent.step()
        server.state()

    with worker(TEST_KEY="configured-key") as process:
        waiting = jobs.compact_now(sessions.find("s1"))
        until(lambda: waiting.refresh_from_db() or waiting.needs_key)
        assert provider.summaries == []

        stored.replace_parts(
            {"providers": {"test": {"baseUrl": provider.url, "apiKeyEnv": "TEST_KEY"}}}
        )
        job = jobs.compact_now(sessions.find("s2"))
        until(lambda: job.refresh_from_db() or job.state == "ready")
        assert provider.summaries[0].headers["authorization"] == "Bearer configured-key"

        process.terminate()
        assert process.wait(30) == 0


def test_logs_and_data_hold_no_key_and_logs_no_content(provider, tmp_path):
    keys = [KEY, "in-the-query-4711", "in-a-header-4711", "configured-4711", "the-token-4711"]
    providers = {
        "test": {"baseUrl": provider.url},
        "keyed": {"baseUrl": provider.url, "apiKeyEnv": "TEST_KEY"},
    }
    routes = [{"provider": "keyed", "model": MODEL}]

    def quoting(call):
        return failure(
            401, f"Bad key: {call.path} {' '.join(filter(has_key, call.headers.values()))}"
        )

    def has_key(text):
        return any(key in text for key in keys)

    provider.on_summary = provider.on_other = quoting
    settings = {"providers": providers, "rich-indexing": {"models": routes}}
    with (
        Process(tmp_path, settings, TEST_KEY=keys[3], CTXWEB_TOKEN=keys[4]) as server,
        httpx.Client(
            base_url=server.url, headers={"x-ctxweb-token": keys[4]}, trust_env=False
        ) as api,
    ):
        agent = server.agent(headers={"x-gateway-api-key": keys[2], "x-ctxweb-token": keys[4]})
        for _ in range(6):
            assert agent.post(path=f"?key={keys[1]}").status_code == 200
            agent.add_step()
        api.post("/api/rich-indexing/compact", json={"sessionId": "s1"})
        until(lambda: "compaction 1 manual" in server.log.read_text())
        page = api.get("/sessions/s1").text

    assert page.count("Bad key") >= 2 and not has_key(page)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert len(files) > 3 and not any(has_key(file.read_text("latin-1")) for file in files)
    assert (tmp_path / "data").stat().st_mode & 0o777 == 0o700
    _, *lines = server.log.read_text().splitlines()
    assert len(lines) == 7 and sum(" POST test chat 200 " in line for line in lines) == 6
    assert not any(word in "".join(lines) for word in ("invoice", "parse_field", "billing"))
