"""A secret goes to the provider that the agent sent it to, and stays in the database."""

import logging
import re
from importlib import import_module
from types import SimpleNamespace

from django.apps import apps
from django.db import connection

from ctxweb.checkpoint import frame
from ctxweb.core.phrases import phrase
from ctxweb.core.secrets import MASK
from ctxweb.store import notices
from ctxweb.store.models import Attempt, Compaction, Notice, Session
from tests.support import seed
from tests.support.agent import source_file
from tests.support.climbing import route
from tests.support.provider import SUMMARY, completion, failure
from tests.support.secrets import ten_kinds

IN_FILES, IN_COMMANDS, TYPED = ten_kinds(1), ten_kinds(2), ten_kinds(3)
TOO_LONG = "prompt is too long: 40000 tokens > 38000 maximum"
VALUES = [each.value for planted in (IN_FILES, IN_COMMANDS, TYPED) for each in planted.values()]


def leaked(text):
    """A piece of a secret counts too."""
    return [v for v in VALUES if any(v[at : at + 12] in text for at in range(len(v) - 11))]


def all_of(planted):
    return "\n".join(each.text for each in planted.values())


def working_with_secrets(server):
    agent = server.agent(opening=f"{'Deploy the shop now. ' * 4}{all_of(TYPED)}")
    agent.step(all_of(IN_FILES), "read", {"path": "/shop/.env"})
    for number, (_, text) in enumerate(IN_FILES.values()):
        file = f"{source_file(number, 200)}{text}\n"
        agent.add_step(file, "read", {"path": f"/shop/config_{number}.py"})
    agent.add_step("1\tdef harmless_total(): ...", "read", {"path": "/shop/totals.py"})
    for kind, (_, text) in IN_COMMANDS.items():
        command = f"./deploy {'-' * 120} '{text}' > /shop/totals.py.log"
        agent.add_step(f"connected with {IN_FILES[kind].value}", "bash", {"command": command})
    return agent


def fold(server, agent):
    for _ in range(5):
        agent.step()
    server.compact()
    server.settled()
    agent.step()
    server.drain()


def test_ten_kinds_of_secrets_stay_where_the_agent_sent_them(server, provider, other, caplog):
    caplog.set_level(logging.INFO)
    agent = working_with_secrets(server)
    assert len(leaked(agent.send().request.content.decode())) == 30
    assert provider.steps[-1].body == agent.body()

    # The conversation's own model writes the first summary, and repeats a password in it.
    repeated = SUMMARY.replace("</", f"It logs in with {IN_FILES['password'].value}.\n</")
    provider.on_summary = lambda call: completion(call, repeated)
    fold(server, agent)
    server.configure("rich_indexing", models=[route("down"), route("cheap")])
    quoting = failure(500, f"Could not read {TYPED['github'].text}")
    other.on_summary = lambda call: call.model == "down" and quoting
    for planted in (IN_FILES, IN_COMMANDS):
        agent.add_step(all_of(planted) + source_file(1, 9_000), "bash", {"command": "env"})
        fold(server, agent)

    assert Attempt.objects.filter(model="cheap", error="").count() >= 2
    assert f"logs in with {MASK}" in other.summaries[1].text
    export = server.get("/sessions/s1/export")
    assert export.json()["maskedSecrets"] >= 30
    handoff = server.text("/sessions/s1/handoff")
    assert re.search(r"\d\d secrets are", handoff)
    checkpoints = list(Compaction.objects.exclude(text="").values_list("text", flat=True))
    files, index = (
        "".join(frame.section_of(text, title) for text in checkpoints)
        for title in (frame.FILES, frame.INDEX)
    )
    assert "harmless_total" in files and "/shop/.env (holds a secret)" in files
    assert MASK not in files + index and "/shop/config_5.py" in index
    places = {
        "working files": files,
        "index": index,
        "summary calls": "".join(call.text for call in other.calls),
        "title": server.sessions()[0]["title"],
        "errors": "".join(Attempt.objects.values_list("error", flat=True)),
        "log": caplog.text,
        "export": export.text,
        "hand-off": handoff,
    }
    assert {place: leaked(text) for place, text in places.items() if leaked(text)} == {}
    assert len(leaked(server.text("/sessions/s1/export", secrets="keep"))) == 30


def test_the_step_lines_of_a_checkpoint_without_a_model_hold_no_secret(server, provider):
    provider.on_summary = lambda call: failure(500, "Down")
    agent = working_with_secrets(server)
    agent.history[1:1] = [
        {"said": all_of(IN_FILES), "calls": [], "signature": None},
        {"user": "On."},
    ]
    for _ in range(4):
        agent.add_step(source_file(2, 6_000))
    provider.on_step = lambda call: not call.checkpoint and failure(400, TOO_LONG)
    agent.send()

    titles = (frame.STEPS, frame.CONCLUSIONS, frame.FILES, frame.INDEX)
    steps, said, *rest = (frame.section_of(provider.steps[-1].checkpoint, each) for each in titles)
    assert f"connected with {MASK}" in steps and MASK in said
    assert leaked("".join([steps, said, *rest])) == []


def test_a_notice_and_a_line_of_the_log_are_masked(db):
    notices.add(phrase("{route}: {error}", route="a", error=all_of(TYPED)))
    notices.save()
    [stored] = Notice.objects.values_list("text", flat=True)
    assert MASK in stored and not leaked(stored)

    [formatter] = {h.formatter for h in logging.getLogger().handlers if h.name == "stderr"}
    line = formatter.format(logging.makeLogRecord({"msg": "%s", "args": (all_of(TYPED),)}))
    assert MASK in line and not leaked(line)


def test_an_upgrade_masks_the_titles_that_were_stored_before(db):
    seed.session(title=f"Deploy with {TYPED['stripe'].text} now")
    migration = import_module("ctxweb.store.migrations.0018_masked_titles")
    migration.mask_titles(apps, SimpleNamespace(connection=connection))
    assert Session.objects.get().title == f"Deploy with {MASK} now"
