"""Has a release connect its agents and export its settings, and records the files."""

import json
import subprocess
import tempfile
from functools import partial

from tests.integration.test_takeover import OWN, own_file
from tests.support.servers import Process
from tests.system.upgrade.folder import texts_in

NEED_NO_FILE = ("dsh", "claude", "codex", "opencode", "pi", "gemini")
SETTINGS = """
rich-indexing:
  tiers: [{ratio: 0.4, retainRatio: 0.1, law: standard}]
  models: [{provider: house, model: small, reasoningEffort: low}]
  maxTokens: 4096
  byPrice: true
  summaries: false
context-window-reminder: {everySteps: 7, includeSubagents: false}
providers:
  house:
    baseUrl: http://127.0.0.1:1
    apiKeyEnv: HOUSE_KEY
    private: true
    cacheSeconds: 600
    models: {small: {contextWindow: 32000, price: {input: 1, output: 2, cacheWrite: 1.5}}}
sessions: {expireIdleDays: 90}
"""


def output_of(release, *arguments, **options):
    return subprocess.check_output(**release.command(*arguments), **options, text=True, timeout=120)


def connected(python, saved_as):
    with tempfile.TemporaryDirectory() as scratch:
        release = Process(scratch)
        release.python = python
        for agent in OWN if saved_as else ():
            own_file(release.home, agent, saved_as)
        before = texts_in(release.home)
        run = partial(output_of, release)
        run("settings", "import", "-", input=SETTINGS)
        for agent in OWN if saved_as else NEED_NO_FILE:
            run("connect", "--offline", "--status-line", agent)
        settings = run("settings", "export")
        return {"before": before, "after": texts_in(release.home), "settings": settings}


def record_homes(python, kept):
    homes = {how or "absent": connected(python, how) for how in ("plain", "on Windows", None)}
    (kept / "homes.json").write_text(json.dumps(homes, indent=1))
