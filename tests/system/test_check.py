"""`ctxweb check` against the scripted provider."""

import re
import signal
import subprocess
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command

from ctxweb import throwaway
from ctxweb.store import settings as stored
from tests.support import commands, forked, rules
from tests.support.agent import KEY
from tests.support.clouds import PLACE, TOKEN, StandIn
from tests.support.provider import MODEL, SUMMARY, completion, failure


@pytest.fixture
def ctxweb(transactional_db, monkeypatch, capsys):
    """In this process, so that the command's own gateway can be forked."""
    forking = SimpleNamespace(Popen=forked.Fork, DEVNULL=subprocess.DEVNULL)
    monkeypatch.setattr(throwaway, "subprocess", forking)
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)

    def run(*arguments, MY_KEY):
        monkeypatch.setenv("MY_KEY", MY_KEY)
        try:
            call_command(*arguments)
        except CommandError as error:
            return subprocess.CompletedProcess(arguments, 1, capsys.readouterr().out, str(error))
        return subprocess.CompletedProcess(arguments, 0, *capsys.readouterr())

    return run


@pytest.fixture
def check(ctxweb, provider):
    mine = {"baseUrl": provider.url, "apiKeyEnv": "MY_KEY"}
    mine["models"] = {MODEL: {"price": {"input": 4, "output": 20}}}
    stored.replace_parts({"providers": {"mine": mine}})
    return lambda *options, key=KEY: ctxweb("check", "mine", MODEL, *options, MY_KEY=key)


def verdicts(output):
    lines = re.findall(r"^(ok|note|failed) +(.+?)  ", output, re.MULTILINE)
    return {topic: verdict for verdict, topic in lines}


def calls_tools_and_caches(provider):
    """It keeps to all of its rules, and reads from cache what an earlier call began with."""

    def answer(call):
        if rules.refusal(call.protocol, call.body):
            return None
        earlier = [each.units for each in provider.calls[:-1] if each.protocol]
        same = [n for units in earlier for n in range(len(units)) if call.units[:n] == units[:n]]
        cached = sum(map(len, call.units[: max(same, default=0)])) // 4
        text, finish = (SUMMARY, "stop") if call.is_summary else ("Next.", "tool")
        return completion(call, text, cached=cached, finish=finish)

    provider.on_step = provider.on_summary = answer


def test_each_edit_is_tried_and_reported(check, provider, protocol):
    calls_tools_and_caches(provider)
    done = check("--yes", "--protocol", protocol)

    assert done.returncode == 0, done.stdout + done.stderr
    tried = ["request", "window", "tool calls", "reminder", "cache", "gate", "summary", "fold"]
    tried += [
        "summary's cache",
        "cache after",
        *["thinking"] * (protocol in ("messages", "gemini")),
    ]
    assert verdicts(done.stdout).items() >= dict.fromkeys(tried, "ok").items(), done.stdout
    first, *_, last = [call for call in provider.calls if call.protocol]
    assert "ring_bell" in first.text and "ring_bell" not in last.text and last.checkpoint
    assert any("Context window:" in call.text for call in provider.calls[2:])
    assert all(KEY in str(call.headers) for call in provider.calls) and provider.refusals == []
    report = done.stdout.partition("\n\n")[2]
    assert KEY not in done.stdout and provider.url not in report


def test_a_refusal_is_reported_in_the_providers_words(check, provider):
    provider.on_step = lambda call: (
        "Context window:" in call.text and failure(400, f"No remarks, please, {KEY}")
    )
    done = commands.ctxweb("check", "mine", MODEL, "--yes", MY_KEY=KEY)
    assert done.returncode == 1 and verdicts(done.stdout)["reminder"] == "failed"
    assert "No remarks, please, [key]" in done.stdout


def test_a_model_that_calls_no_tool_and_writes_no_summary_still_gets_a_fold(check, provider):
    provider.on_summary = lambda call: completion(call, "Hello!")
    found = verdicts(check("--yes").stdout)
    assert (found["tool calls"], found["summary"], found["fold"]) == ("note", "failed", "ok")


def test_nothing_is_sent_without_a_yes_or_without_an_api_key(check, provider):
    unasked = check()
    assert "$0.26" in unasked.stdout and "--yes" in unasked.stderr
    assert "MY_KEY is not set" in check("--yes", key="").stderr
    assert "subscription" in check("--yes", key="sk-ant-oat01-made-up").stderr
    assert provider.calls == []


@pytest.mark.parametrize(("name", "place"), [("vertex", f"/v1{PLACE}"), ("bedrock", "")])
def test_a_cloud_is_tried_in_its_envelope(ctxweb, provider, name, place):
    calls_tools_and_caches(provider)
    with StandIn(name, provider.url) as cloud:
        mine = {"baseUrl": cloud.url + place, "protocol": name, "apiKeyEnv": "MY_KEY"}
        stored.replace_parts({"providers": {"mine": mine}})
        done = ctxweb("check", "mine", cloud.cloud.model, "--yes", MY_KEY=TOKEN)

    assert (done.returncode, cloud.refusals) == (0, []), done.stdout + done.stderr
    assert verdicts(done.stdout)["summary"] == verdicts(done.stdout)["fold"] == "ok"
