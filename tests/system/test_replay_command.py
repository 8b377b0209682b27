"""`ctxweb replay`, as someone runs it who has never started ctxweb."""

import json
import os
import pty
import re
import subprocess

import pytest

from ctxweb.store import settings
from tests.support import commands, logs, seed

NAMES = ["stock", "ladder", "economy", "by-price", "no-model", "current"]


@pytest.fixture
def replay(tmp_path):
    def run(*arguments, **streams):
        return subprocess.run(
            [*commands.CTXWEB, "replay", *map(str, arguments)],
            env={"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "COLUMNS": "1000"},
            text=True,
            timeout=120,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        )

    return run


def test_it_finds_the_logs_prints_a_table_and_stores_nothing(replay, tmp_path):
    logs.work(45, lines=150, pause_every=15).save(tmp_path / ".claude/projects/-canal/a.jsonl")
    (tmp_path / "old.yaml").write_text("rich-indexing: {byPrice: false}")
    (tmp_path / ".claude/projects/-canal/b\x1b[2J.jsonl").write_text("Not a log.")
    before = set(tmp_path.rglob("*"))
    terminal, its_end = pty.openpty()

    done = replay("--window", "1M", "--config", tmp_path / "old.yaml", stderr=its_end)

    assert done.returncode == 0
    assert "Replaying" in os.read(terminal, 4096).decode()
    assert re.search(r"Skipped .*b\?\[2J.jsonl: it holds no conversation", done.stdout)
    assert "Conversations: 1. Steps: 45." in done.stdout
    assert re.search(r"(?m)^Stock +\$\d+\.\d\d +1\.00 +0 +0 +100\.0%", done.stdout)
    assert "The usage on record, for 45 of 45 steps" in done.stdout
    assert re.match(r"Recommended: By price.*\n\n    ctxweb settings use by-price\n", done.stdout)
    assert "Economy" not in done.stdout and "Current" not in done.stdout  # they repeat other rows
    assert set(tmp_path.rglob("*")) == before
    os.close(terminal), os.close(its_end)


def test_json_counts_recent_steps_under_the_given_settings(replay, tmp_path):
    log = logs.work(20)
    log.time += 5 * 86_400
    log.call("Bash", {"command": "ls"}, "sluice.py", prompt=25_000)
    log.save(tmp_path / "logs/deep/a.txt")
    (tmp_path / "mine.yaml").write_text("rich-indexing: {enabled: false}")
    given = ("--json", "--window", "40k", "--config", tmp_path / "mine.yaml")

    done = replay(tmp_path / "logs", tmp_path / "gone", "--since", "2026-03-04", *given)

    found = json.loads(done.stdout)
    assert (done.stderr, found["conversations"], found["steps"]) == ("", 1, 1)
    gone = {"path": str(tmp_path / "gone"), "reason": "No such file or directory"}
    assert found["skipped"] == [gone]
    assert [each["name"] for each in found["policies"]] == NAMES
    stock, ladder, *_, current = found["policies"]
    assert list(stock)[2:5] == ["ratio", "folds", "lookUps"]
    assert list(stock)[5:8] == ["detailsKept", "editTargetsKept", "userWordsKept"]
    assert ladder["median"] == ladder["worst"] == ladder["ratio"]
    assert (ladder["cheaper"], ladder["dearer"]) == (1, 0)
    assert ladder["ratio"] < 0.95 and current["ratio"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], r"found no conversation in .*\.claude"),
        (["--since", "yesterday"], "must be a date such as"),
        (["--window", "200.000"], "must be at least 4000 tokens"),
        (["--config", "nowhere.yaml"], "nowhere.yaml: No such file"),
    ],
)
def test_what_cannot_be_replayed_is_told_in_a_line(tmp_path, arguments, message):
    done = commands.ctxweb("replay", *arguments, HOME=tmp_path, COLUMNS=1000)
    assert done.returncode and re.search(message, done.stderr.splitlines()[-1])


def test_the_recommended_command_applies_the_policy(transactional_db):
    seed.configure(byPrice=False, models=[{"provider": "example", "model": "large"}])

    assert commands.ctxweb("settings", "use", "By-Price").returncode == 0
    assert "ladder, economy" in commands.ctxweb("settings", "use", "stock").stderr
    indexing = settings.load().settings.rich_indexing
    assert indexing.by_price and len(indexing.models) == 1
