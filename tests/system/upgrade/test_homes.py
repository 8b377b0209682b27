"""An agent that a release connected gets its files back, and its settings file imports whole."""

import json

import pytest
import yaml

from tests.support import forked
from tests.support.servers import command
from tests.system.upgrade.folder import HOME, as_far_as, texts_in


def ctxweb(home, *arguments, **options):
    done = forked.run(**command(home, *arguments), **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def unpacked(files, saved_as, home):
    recorded = json.loads(files["homes.json"])[saved_as]
    for name, text in recorded["after"].items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.replace(HOME, home.as_posix()).encode())
    assert texts_in(home) != recorded["before"]
    return recorded


@pytest.mark.parametrize("saved_as", ["plain", "on Windows", "absent"])
def test_release_gives_back_what_a_release_connected(files, tmp_path, saved_as):
    recorded = unpacked(files, saved_as, tmp_path)

    ctxweb(tmp_path, "release")

    assert texts_in(tmp_path) == recorded["before"]


def test_so_it_does_after_the_settings_are_imported_and_agents_connected_again(files, tmp_path):
    recorded = unpacked(files, "plain", tmp_path)
    exported = yaml.safe_load(recorded["settings"])

    ctxweb(tmp_path, "settings", "import", "-", input=recorded["settings"])
    assert as_far_as(exported, yaml.safe_load(ctxweb(tmp_path, "settings", "export"))) == exported
    for agent in ("claude", "codex"):
        ctxweb(tmp_path, "connect", "--offline", agent)
    ctxweb(tmp_path, "release")

    assert texts_in(tmp_path) == recorded["before"]
