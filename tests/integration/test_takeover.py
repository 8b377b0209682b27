"""`ctxweb connect` and `ctxweb release`, in an empty environment with a throwaway home."""

import codecs
import io
import json
import os
import shlex
import shutil
from unittest import mock

import pytest
from django.core.management import CommandError, call_command

from ctxweb import takeover
from ctxweb.agents.setup import lookup
from ctxweb.store import settings as stored
from ctxweb.takeover.files import read_document
from tests.support import commands, seed

pytestmark = pytest.mark.django_db(transaction=True)

GATEWAY = "http://127.0.0.1:8787"
UPSTREAM = "http://127.0.0.1:9"
# Each agent's file as a person keeps it, and where its base URL stands.
OWN = {
    "dsh": (
        ".dsh/settings.yaml",
        f"# café\nllm-deepseek:\n  baseURL: {UPSTREAM}  # at work\n  models:\n"
        "    - id: small\n      contextWindow: 64000\n\ntheme: light\n",
        ("llm-deepseek", "baseURL"),
    ),
    "claude": (
        ".claude/settings.json",
        f'{{\n\t"theme": "light",\n\t"env": {{\n\t\t"ANTHROPIC_BASE_URL": "{UPSTREAM}/"\n\t}}\n}}',
        ("env", "ANTHROPIC_BASE_URL"),
    ),
    "codex": (
        ".codex/config.toml",
        "theme = 'light' # café\nmodel_provider = 'work'\n\n[model_providers.work]\n"
        f"base_url = '{UPSTREAM}/v1' # at work\n",
        ("model_providers", "work", "base_url"),
    ),
    "opencode": (
        ".config/opencode/opencode.jsonc",
        '{\n  // café\n  "theme": "light",\n  "provider": {\n    "work": {\n'
        f'      "options": {{"baseURL": "{UPSTREAM}/v1",}}, /* at work */\n    }},\n  }},\n}}\n',
        ("provider", "work", "options", "baseURL"),
    ),
    "pi": (
        ".pi/agent/models.json",
        '{\n  "theme": "light",\n  "providers": {\n    "work": {\n'
        f'      "api": "openai-completions",\n      "baseUrl": "{UPSTREAM}/v1"\n    }}\n  }}\n}}\n',
        ("providers", "work", "baseUrl"),
    ),
    "gemini": (
        ".gemini/.env",
        f"# café\nTHEME=light\n\nexport GOOGLE_GEMINI_BASE_URL='{UPSTREAM}'  # at work\nA=b",
        ("GOOGLE_GEMINI_BASE_URL",),
    ),
    "qwen": (
        ".qwen/settings.json",
        '{\n  "theme": "light",\n  "security": {"auth": {"selectedType": "openai"}},\n'
        '  "model": {"name": "small"},\n  "modelProviders": {\n    "openai": [\n'
        f'      {{"id": "small", "baseUrl": "{UPSTREAM}/v1"}}\n    ]\n  }}\n}}\n',
        ("modelProviders", "openai", "small", "baseUrl"),
    ),
    "cline": (
        ".cline/data/settings/providers.json",
        '{\n  "theme": "light",\n  "lastUsedProvider": "work",\n  "providers": {\n'
        f'    "work": {{"settings": {{"baseUrl": "{UPSTREAM}/v1"}}}}\n  }}\n}}\n',
        ("providers", "work", "settings", "baseUrl"),
    ),
    "crush": (
        ".config/crush/crush.json",
        '{\n  "theme": "light",\n  "providers": {\n'
        f'    "work": {{"base_url": "{UPSTREAM}/v1"}}\n  }}\n}}\n',
        ("providers", "work", "base_url"),
    ),
    "aider": (
        ".aider.conf.yml",
        f"# café\ncode-theme: light\nopenai-api-base: {UPSTREAM}/v1  # at work\n",
        ("openai-api-base",),
    ),
}
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "with CR": lambda text: text.replace("\n", "\r").encode(),
    "on Windows": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
}
each_agent = pytest.mark.parametrize("agent", OWN)


@pytest.fixture(autouse=True)
def home(tmp_path, settings):
    home = tmp_path / "home"
    home.mkdir()
    settings.CTXWEB_HOME = tmp_path / "ctxweb"
    settings.CTXWEB_HOME.mkdir()
    with mock.patch.dict(os.environ, {"HOME": str(home), "USERPROFILE": str(home)}, clear=True):
        yield home


def ctxweb(command, *arguments):
    """No server is started or asked: `test_connect_server.py` has those cases."""
    output = io.StringIO()
    call_command(command, *["--offline"] * (command == "connect"), *arguments, stdout=output)
    return output.getvalue()


def own_file(home, agent, saved_as="plain"):
    name, text, _ = OWN[agent]
    path = home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(SAVED_AS[saved_as](text))
    return path


def base_url(home, agent):
    name, _, key = OWN[agent]
    return lookup(read_document(home / name), *key)


@each_agent
@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_connect_then_release_gives_the_file_back_byte_for_byte(home, agent, saved_as):
    path = own_file(home, agent, saved_as)
    original = path.read_bytes()

    assert "needs the server" in ctxweb("connect", agent)

    suffix = "" if agent in ("dsh", "claude", "gemini") else "/v1"
    assert base_url(home, agent) == f"{GATEWAY}/p/127.0.0.1-9{suffix}"
    assert stored.load().settings.providers["127.0.0.1-9"].base_url == UPSTREAM
    written = path.read_bytes()
    assert (b"managed:rich-indexing" in written) == (path.suffix != ".json")
    if saved_as == "on Windows":
        assert written.startswith(codecs.BOM_UTF8)
        assert written.count(b"\n") == written.count(b"\r\n")

    ctxweb("release")

    assert path.read_bytes() == original
    assert list(path.parent.iterdir()) == [path]


@each_agent
@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_release_keeps_an_edit_made_in_between(home, agent, saved_as):
    path = own_file(home, agent, saved_as)
    original = path.read_bytes()
    ctxweb("connect", agent)
    path.write_bytes(path.read_bytes().replace(b"light", b"dark"))

    ctxweb("release", agent)

    assert path.read_bytes() == original.replace(b"light", b"dark")


@each_agent
def test_connecting_again_changes_nothing_but_the_address_given(home, agent):
    path = own_file(home, agent)
    original = path.read_bytes()
    ctxweb("connect", agent)
    first = path.read_bytes()

    assert "already" in ctxweb("connect", agent)
    assert path.read_bytes() == first
    ctxweb("connect", "--port", "4000", agent)
    assert path.read_bytes() == first.replace(b":8787", b":4000")
    ctxweb("release")
    assert path.read_bytes() == original


@pytest.mark.parametrize("agent", sorted(OWN.keys() - {"cline"}))  # which needs its file
def test_files_and_folders_that_connect_made_go_again(home, agent):
    os.environ.update(OPENAI_API_KEY="made-up", OPENAI_MODEL="small")
    ctxweb("connect", agent)
    [status] = [each for each in takeover.statuses(GATEWAY) if each.name == agent]
    assert GATEWAY in status.files[0].read_text()
    assert not stored.load().settings.providers or agent in ("opencode", "qwen")

    assert f"Removed {status.files[0]}" in ctxweb("release")

    assert not list(home.iterdir())


def test_crush_without_a_provider_is_told_so(home):
    with pytest.raises(CommandError, match="has no provider yet"):
        ctxweb("connect", "crush")


def test_a_file_that_connect_made_stays_once_the_user_has_added_to_it(home):
    ctxweb("connect", "claude")
    path = home / OWN["claude"][0]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"theme": "dark"}, indent=2))

    ctxweb("release")

    assert path.read_text() == '{\n  "theme": "dark"\n}'


def test_a_base_url_that_the_user_changed_stays(home):
    path = own_file(home, "claude")
    ctxweb("connect", "claude")
    path.write_text(path.read_text().replace(GATEWAY, "http://127.0.0.1:7"))

    assert "Kept your own value of env.ANTHROPIC_BASE_URL" in ctxweb("release")
    assert read_document(path)["env"] == {"ANTHROPIC_BASE_URL": "http://127.0.0.1:7/p/127.0.0.1-9"}


def test_release_does_not_bring_back_a_deleted_file(home):
    path = own_file(home, "codex")
    ctxweb("connect", "codex")
    shutil.rmtree(path.parent)

    ctxweb("release")

    assert not list(home.iterdir())
    assert takeover.state_of("codex") == "not connected"


def test_a_link_stays_a_link_and_a_mode_stays(home, tmp_path):
    path = own_file(home, "codex")
    target = path.rename(tmp_path / "dotfile")
    target.chmod(0o440)
    path.symlink_to(target)
    original = target.read_bytes()

    for command, connected in (("connect", True), ("release", False)):
        ctxweb(command, "codex")
        assert path.is_symlink()
        assert target.stat().st_mode & 0o777 == 0o440
        assert (target.read_bytes() != original) == connected


@pytest.mark.parametrize("agent", sorted(OWN.keys() - {"gemini"}))  # in .env, any line may stand
@pytest.mark.parametrize("fault", [b"\t}: = {", b"# caf\xe9"])
def test_a_file_that_cannot_be_parsed_is_left_alone_and_named(home, agent, fault):
    path = own_file(home, agent)
    first, rest = path.read_bytes().split(b"\n", 1)
    broken = b"\n".join([first, fault, rest])
    path.write_bytes(broken)

    with pytest.raises(CommandError) as refusal:
        ctxweb("connect", agent)

    assert f"{path}, line 2: " in str(refusal.value)
    assert path.read_bytes() == broken
    assert takeover.state_of(agent) == "not connected"
    assert stored.load().revision == 0


def test_one_broken_file_holds_up_no_other_and_is_released_once_mended(home):
    paths = [own_file(home, agent) for agent in ("dsh", "pi")]
    originals = [path.read_bytes() for path in paths]
    ctxweb("connect", "dsh")
    ctxweb("connect", "pi")
    written = paths[0].read_bytes()
    paths[0].write_bytes(b"\t" + written)

    with pytest.raises(CommandError, match=r"still connected: .*settings\.yaml, line 1"):
        ctxweb("release")
    assert paths[1].read_bytes() == originals[1]

    paths[0].write_bytes(written)
    ctxweb("release")
    assert paths[0].read_bytes() == originals[0]


def test_a_base_url_in_the_environment_becomes_the_upstream(home):
    seed.configure()
    os.environ["ANTHROPIC_BASE_URL"] = UPSTREAM + "/team"
    os.environ["DEEPSEEK_BASE_URL"] = UPSTREAM + "/v1"
    ctxweb("connect", "claude")
    ctxweb("connect", "dsh")

    assert base_url(home, "claude") == f"{GATEWAY}/p/127.0.0.1-9"
    assert base_url(home, "dsh") == f"{GATEWAY}/p/example/v1"
    providers = stored.load().settings.providers
    assert providers["127.0.0.1-9"].protocol == "messages"
    assert providers["example"].models


def test_a_base_url_with_a_password_is_refused_and_not_repeated(home):
    os.environ["ANTHROPIC_BASE_URL"] = "http://me:hunter2@127.0.0.1:9"

    with pytest.raises(CommandError, match="password") as refusal:
        ctxweb("connect", "claude")

    assert "hunter2" not in str(refusal.value)
    assert not list(home.iterdir())


@each_agent
def test_a_named_provider_takes_the_place_of_the_agents_own(home, agent):
    own_file(home, agent)
    with pytest.raises(CommandError, match=r"no provider olama; there are .*ollama"):
        ctxweb("connect", "--provider", "olama", agent)

    ctxweb("connect", "--provider", "ollama", agent)

    assert base_url(home, agent).removesuffix("/v1") == f"{GATEWAY}/p/ollama"
    assert (home / OWN[agent][0]).read_text().count("/p/ollama") == 1


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode", "pi"])
def test_a_file_that_holds_the_token_is_private_until_release(home, settings, agent):
    settings.CTXWEB_TOKEN = "made-up-token"
    path = own_file(home, agent)
    path.chmod(0o644)

    ctxweb("connect", agent)
    assert "made-up-token" in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o600
    assert "made-up-token" not in repr(takeover.statuses(GATEWAY))

    ctxweb("release")
    assert path.read_text() == OWN[agent][1]
    assert path.stat().st_mode & 0o777 == 0o644


def test_an_agent_is_pending_until_its_first_request_after_connect(home):
    seed.session(agent="pi")
    assert takeover.state_of("pi") == "not connected"
    ctxweb("connect", "pi")
    seed.session(agent="codex")
    assert takeover.state_of("pi") == "pending restart"
    seed.session(agent="pi")
    assert takeover.state_of("pi") == "active"
    (home / OWN["pi"][0]).write_text("{}")
    assert takeover.state_of("pi") == "not connected"


def test_only_releasing_every_agent_switches_to_the_stock_policy():
    seed.configure(maxTokens=999)
    ctxweb("release", "pi")
    assert stored.load().settings.rich_indexing.enabled

    ctxweb("release")

    section = stored.load().settings.rich_indexing
    assert (section.enabled, section.max_tokens) == (False, 999)
    assert "Tiered compaction is off" in ctxweb("connect", "pi")


def test_release_first_hands_off_the_sessions_that_no_longer_fit(settings):
    seed.configure()
    for name, unedited in (("fits", seed.WINDOW), ("outgrown", seed.WINDOW + 1)):
        session = seed.session(name)
        seed.steps(session, [(900, 10 * seed.WINDOW), (900, unedited)])
        seed.conversation(session, [("typed", "Porting the parser.")])
        seed.checkpoint(session)

    said = ctxweb("release")

    assert [session.public_id for session in takeover.at_risk()] == ["outgrown"]
    [path] = (settings.CTXWEB_HOME / "hand-off").iterdir()
    assert "Porting the parser." in path.read_text()
    assert said.index(str(path)) < said.index("No agent is connected")


def test_release_restores_the_files_when_the_database_is_gone(home, settings):
    path = own_file(home, "claude")
    ctxweb("connect", "claude")
    (settings.CTXWEB_HOME / "ctxweb.sqlite3").write_text("not a database, and long enough to tell")
    os.environ.update(CTXWEB_DATABASE_URL="", CTXWEB_HOME=str(settings.CTXWEB_HOME))

    done = commands.ctxweb("release", HOME=home, USERPROFILE=home)

    assert path.read_text() == OWN["claude"][1]
    assert done.returncode == 1
    assert "could not be switched off" in done.stderr


def test_a_start_command_keeps_a_workspace_as_one_word():
    workspace = "/srv/it's; $(here)"
    words = shlex.split(takeover.start_command("codex", "-s1", workspace))

    assert words == ["ctxweb", "run", "--session=-s1", "--workspace", workspace, "codex"]


def test_gemini_cli_with_a_google_login_is_refused_with_the_reason(home):
    settings = home / ".gemini/settings.json"
    settings.parent.mkdir()
    settings.write_text('{"security": {"auth": {"selectedType": "oauth-personal"}}}')

    with pytest.raises(CommandError, match="Google's terms"):
        ctxweb("connect", "gemini")
    assert list(settings.parent.iterdir()) == [settings]


def test_gemini_cli_gets_a_way_to_sign_in(home):
    ctxweb("connect", "gemini")

    settings = read_document(home / ".gemini/settings.json")
    assert base_url(home, "gemini") == f"{GATEWAY}/p/gemini"
    assert lookup(settings, "security", "auth", "selectedType") == "gemini-api-key"
    ctxweb("release", "gemini")
    assert not (home / ".gemini").exists()


def test_qwen_code_that_is_set_up_by_variables_gets_one_entry_that_outranks_them(home):
    os.environ.update(OPENAI_API_KEY="k", OPENAI_MODEL="small", OPENAI_BASE_URL=f"{UPSTREAM}/v1")
    ctxweb("connect", "qwen")
    ctxweb("connect", "--port", "9999", "qwen")

    [entry] = read_document(home / ".qwen/settings.json")["modelProviders"]["openai"]
    assert (entry["id"], entry["baseUrl"]) == ("small", "http://127.0.0.1:9999/p/127.0.0.1-9/v1")
    ctxweb("release", "qwen")
    assert not (home / ".qwen").exists()


def test_aider_keeps_its_other_variables_and_each_vendors_address(home):
    (home / ".aider.conf.yml").write_text(f"set-env:\n- A=b\n- ANTHROPIC_API_BASE={UPSTREAM}\n")
    ctxweb("connect", "aider")

    assigned = read_document(home / ".aider.conf.yml")["set-env"]
    assert assigned[:2] == ["A=b", f"ANTHROPIC_API_BASE={GATEWAY}/p/127.0.0.1-9"]
    assert f"OPENAI_API_BASE={GATEWAY}/p/openai/v1" in assigned
    assert takeover.state_of("aider") == "pending restart"


@pytest.mark.parametrize(("agent", "advice"), [("cline", "cline auth"), ("qwen", "/auth")])
def test_an_agent_without_a_key_is_told_how_to_get_one(agent, advice):
    with pytest.raises(CommandError, match=advice):
        ctxweb("connect", agent)
