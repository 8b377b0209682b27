"""Has a release connect its agents and export its settings, and records the files."""

import json
import subprocess
import tempfile

from ctxweb import agents
from tests.integration.test_takeover import OWN, own_file
from tests.support.servers import Process
from tests.system.upgrade.folder import texts_in


def connected(python, saved_as):
    with tempfile.TemporaryDirectory() as scratch:
        release = Process(scratch)
        release.python = python
        for agent in OWN if saved_as else ():
            own_file(release.home, agent, saved_as)
        before = texts_in(release.home)
        for agent in (each.name for each in agents.KNOWN[:5]):
            subprocess.run(**release.command("connect", agent), check=True, timeout=120)
        settings = subprocess.check_output(**release.command("settings", "export"), timeout=120)
        return {"before": before, "after": texts_in(release.home), "settings": settings.decode()}


def record_homes(python, kept):
    homes = {how or "absent": connected(python, how) for how in ("plain", "on Windows", None)}
    (kept / "homes.json").write_text(json.dumps(homes, indent=1))
