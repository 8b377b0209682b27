"""`connect` and `release` on set-ups that are less tidy than a first try."""

import json
import os
import shutil

import pytest
from django.core.management import CommandError

from ctxweb import takeover
from ctxweb.agents.setup import lookup
from ctxweb.core.history import digest_of
from ctxweb.management import connections
from ctxweb.store import settings as stored
from ctxweb.takeover.files import read_document
from ctxweb.web.settings import cards, drafts
from tests.integration.test_takeover import (
    GATEWAY,
    OWN,
    UPSTREAM,
    base_url,
    ctxweb,
    home,  # noqa: F401 (a fixture)
    own_file,
)
from tests.support import seed
from tests.support.commands import free_port

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(os.name != "posix", reason="shell scripts and file modes"),
]

RELEASED = ["dsh", "claude", "codex", "opencode", "pi"]
SAVED = "127.0.0.1-9"  # the provider that UPSTREAM becomes
CLAUDE = OWN["claude"][0]


@pytest.fixture
def user(request):
    """The throwaway home folder."""
    return request.getfixturevalue("home")


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def all_in(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("agent", "name", "key"),
    [
        ("claude", ".claude.json", ("mcpServers", "ctxweb")),
        ("codex", OWN["codex"][0], ("mcp_servers", "ctxweb")),
        ("opencode", OWN["opencode"][0], ("mcp", "ctxweb")),
    ],
)
def test_a_connected_agent_has_the_recall_server_until_release(user, agent, name, key):
    own_file(user, agent)

    ctxweb("connect", agent)
    assert "'mcp'" in str(lookup(read_document(user / name), *key))

    ctxweb("release")
    assert lookup(read_document(user / name), *key) is None


def test_claude_codes_own_servers_and_permissions_outlast_its_rewrites(user):
    settings = write(user / CLAUDE, '{"permissions": {"allow": ["Bash"]}}')
    state = write(user / ".claude.json", '{"mcpServers": {"mine": {"command": "true"}}}')
    ctxweb("connect", "claude")
    assert read_document(settings)["permissions"]["allow"] == ["mcp__ctxweb", "Bash"]

    rewritten = read_document(settings)
    rewritten["permissions"]["allow"].append("Read")
    settings.write_text(json.dumps(rewritten, indent=4))
    state.write_text(json.dumps(read_document(state) | {"numStartups": 2}, indent=2))
    ctxweb("release")

    assert read_document(settings) == {"permissions": {"allow": ["Bash", "Read"]}}
    assert read_document(state) == {"mcpServers": {"mine": {"command": "true"}}, "numStartups": 2}


def test_the_doctor_notices_that_ctxweb_has_moved_since(user, monkeypatch):
    def gone():
        return [each for each in connections.connected_agents(True) if "is gone" in each.text]

    connect = ["connect", "--port", str(free_port()), "pi"]
    with monkeypatch.context() as earlier:
        earlier.setattr("sys.executable", str(user / "old/python"))
        ctxweb(*connect)
    assert [each.level for each in gone()] == ["problem"]

    ctxweb(*connect)
    assert not gone()


def test_a_ctxweb_that_an_installer_put_there_is_left_alone(user):
    theirs = write(user / ".local/bin/ctxweb", "#!/bin/sh\n", 0o755)

    ctxweb("connect", "pi")
    ctxweb("release")

    assert theirs.read_text() == "#!/bin/sh\n"


def test_the_status_line_is_offered_stays_and_can_be_taken_out(user):
    path = own_file(user, "claude")
    assert "Add --status-line" in ctxweb("connect", "claude")
    assert "statusLine" not in read_document(path)

    assert "No status line" not in ctxweb("connect", "--status-line", "claude")
    assert "--status-line" not in ctxweb("connect", "claude")
    assert read_document(path)["statusLine"]["command"].endswith(" statusline")

    ctxweb("connect", "--no-status-line", "claude")
    assert "statusLine" not in read_document(path)


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_users_own_status_line_is_never_replaced(user, when):
    own = {"statusLine": {"type": "command", "command": "date"}}
    if when == "after":
        ctxweb("connect", "--status-line", "claude")
    path = write(user / CLAUDE, json.dumps(read_document(user / CLAUDE) | own))

    assert "No status line was added" in ctxweb("connect", "--status-line", "claude")
    assert read_document(path)["statusLine"] == own["statusLine"]
    ctxweb("release")
    assert read_document(path) == own


@pytest.mark.parametrize("store", ["keyring", "auto", ""])
@pytest.mark.parametrize(
    ("way", "upstream"),
    [("ChatGPT", "https://chatgpt.com/"), ("an API key", "https://api.openai.com")],
)
def test_codex_is_asked_about_a_login_that_is_in_no_file(user, store, way, upstream):
    script = f'#!/bin/sh\ncase "$*" in *"login status") echo "Logged in using {way}" >&2;; esac\n'
    os.environ["PATH"] = str(write(user / "bin/codex", script, 0o755).parent)
    path = write(user / OWN["codex"][0], store and f'cli_auth_credentials_store = "{store}"\n')

    ctxweb("connect", "codex")

    provider = read_document(path)["openai_base_url"].split("/")[4]
    assert stored.load().settings.all_providers[provider].base_url.startswith(upstream)


def test_connect_keeps_the_proxy_that_the_settings_give_a_vendor(user):
    stored.replace_parts({"providers": {"anthropic": {"baseUrl": UPSTREAM}}})

    ctxweb("connect", "claude")

    assert base_url(user, "claude") == f"{GATEWAY}/p/anthropic"
    assert list(stored.load().settings.providers) == ["anthropic"]


def test_an_import_keeps_the_provider_of_a_connected_agent(user):
    own_file(user, "claude")
    ctxweb("connect", "claude")
    file = write(user / "new.yaml", "providers:\n  other: {baseUrl: 'http://127.0.0.1:7'}\n")

    assert f"Kept the provider {SAVED}: Claude Code" in ctxweb("settings", "import", str(file))
    assert set(stored.load().settings.providers) == {"other", SAVED}

    ctxweb("release", "claude")
    ctxweb("settings", "import", str(file))
    assert set(stored.load().settings.providers) == {"other"}


def test_neither_page_nor_api_takes_a_connected_agents_provider_away(user, client):
    own_file(user, "claude")
    ctxweb("connect", "claude")
    before = stored.load()
    renamed = {"providers": {"renamed": {"baseUrl": UPSTREAM}}}

    body = {"revision": before.revision, "settings": renamed}
    refusal = client.put("/api/settings", body, content_type="application/json")
    assert refusal.status_code == 422 and "Claude Code is connected" in refusal.json()["detail"]

    card = cards.fresh(drafts.KINDS["providers"], before.settings)
    next(row for row in card.draft.rows if row.name == SAVED).name = "renamed"
    assert "Claude Code is connected" in cards.save(card, card.base).problems[f"providers.{SAVED}"]
    assert stored.load() == before

    with write(user / "new.yaml", json.dumps(renamed)).open() as file:
        assert f"Kept the provider {SAVED}" in client.post("/settings/import", {"file": file}).text
    assert set(stored.load().settings.providers) == {"renamed", SAVED}


def test_an_agent_whose_provider_is_gone_is_not_shown_as_active(user):
    own_file(user, "claude")
    ctxweb("connect", "claude")
    seed.session(agent="claude")
    assert takeover.state_of("claude") == "active"

    stored.replace_parts({"providers": {}})

    assert takeover.state_of("claude") == "cut off"


@pytest.mark.parametrize("agent", RELEASED)
def test_release_works_without_its_record(user, settings, agent):
    path = own_file(user, agent)
    ctxweb("connect", "--status-line", agent)
    shutil.rmtree(settings.CTXWEB_HOME / "takeover")

    assert "record is not in this data folder" in ctxweb("release", agent)

    assert base_url(user, agent).removesuffix("/v1") == UPSTREAM
    assert read_document(path)["theme"] == "light"
    assert not [word for word in (GATEWAY, "ctxweb", "managed:") if word in all_in(user)]


def test_without_record_or_provider_release_says_what_to_do(user, settings):
    path = own_file(user, "claude")
    ctxweb("connect", "claude")
    written = path.read_bytes()
    shutil.rmtree(settings.CTXWEB_HOME / "takeover")
    stored.replace_parts({"providers": {}})

    with pytest.raises(CommandError, match=r"still connected: .* Set CTXWEB_HOME"):
        ctxweb("release", "claude")
    assert path.read_bytes() == written


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        ("claude", '{"env": {"ANTHROPIC_API_KEY": "SECRET", "ANTHROPIC_BASE_URL": "@"}}'),
        ("claude", '{"env": {"ANTHROPIC_CUSTOM_HEADERS": "x-key: SECRET"}}'),
        ("pi", '{"providers": {"w": {"baseUrl": "@/v1", "apiKey": "SECRET"}}}'),
        ("opencode", '{"provider": {"w": {"options": {"baseURL": "@", "apiKey": "SECRET"}}}}'),
        ("codex", "model_provider='w'\nmodel_providers.w = {base_url='@', token='SECRET'}\n"),
    ],
)
def test_no_key_is_copied_into_the_record(user, settings, agent, text):
    settings.CTXWEB_TOKEN = "SECRET-token"
    original = text.replace("@", UPSTREAM)
    path = write(user / OWN[agent][0], original)

    ctxweb("connect", agent)
    assert "SECRET" not in all_in(settings.CTXWEB_HOME)

    ctxweb("release")
    assert path.read_text() == original


def test_a_record_of_version_0_1_gives_the_file_back(user, settings):
    before = f'{{"env": {{"A_KEY": "SECRET", "ANTHROPIC_BASE_URL": "{UPSTREAM}"}}}}\n'
    after = before.replace(UPSTREAM, f"{GATEWAY}/p/{SAVED}")
    path = write(user / CLAUDE, after)
    change = {
        "key": ["env", "ANTHROPIC_BASE_URL"],
        "before": UPSTREAM,
        "after": base_url(user, "claude"),
    }
    hunk = {"line": 0, "before": [before], "after": [after]}
    record = {"path": str(path), "mode": 0o644, "folders": [], "written_at": "2026-01-01T00:00:00Z"}
    record["patch"] = {"changes": [change], "hunks": [hunk], "digest": digest_of(after)}
    write(settings.CTXWEB_HOME / "takeover/claude.json", json.dumps(record))

    assert "record is not" not in ctxweb("release")

    assert path.read_text() == before


def test_a_read_only_file_is_not_replaced_without_a_word(user):
    path = own_file(user, "codex")
    path.chmod(0o444)

    for command in ("connect", "release"):
        assert f"{path} was read-only" in ctxweb(command, "codex")


def test_the_file_that_a_variable_moved_is_named_without_that_variable(user):
    os.environ["CODEX_HOME"] = str(user / "elsewhere")
    ctxweb("connect", "codex")
    del os.environ["CODEX_HOME"]

    [status] = [each for each in takeover.statuses(GATEWAY) if each.name == "codex"]

    assert status.files == [user / "elsewhere/config.toml"]


def test_after_release_connect_offers_to_switch_compaction_on():
    ctxweb("release")

    assert "repeat this with --enable" in ctxweb("connect", "pi")
    assert not stored.load().settings.rich_indexing.enabled
    ctxweb("connect", "--enable", "pi")
    assert stored.load().settings.rich_indexing.enabled
