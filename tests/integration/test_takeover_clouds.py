"""`connect` for agents on a cloud, with limits of their own, and in folders that outrank it."""

import json
import os

import pytest
from django.core.management import CommandError

from ctxweb import agents
from ctxweb.agents import claude_limits
from ctxweb.agents.setup import CannotConnect, Gateway, Run, lookup
from ctxweb.core.window import Source, Window
from ctxweb.store import settings as stored
from ctxweb.takeover import addresses
from ctxweb.takeover.connection import caveats_here
from ctxweb.takeover.files import read_document, user_setup
from tests.integration.test_takeover import ctxweb, home  # noqa: F401 (a fixture)
from tests.integration.test_takeover_setups import user, write  # noqa: F401 (a fixture)

pytestmark = pytest.mark.django_db(transaction=True)

KEY = {"AWS_BEARER_TOKEN_BEDROCK": "made-up"}
AWS = KEY | {"AWS_REGION": "eu-west-1"}
QUIET = {"DISABLE_TELEMETRY": "1"}
OPUS, HAIKU = "claude-opus-5-6", "claude-haiku-4-5"


@pytest.fixture
def files(request, tmp_path, monkeypatch):
    """Writes into the throwaway home. The working directory is its folder `app`."""
    folder = request.getfixturevalue("user")
    (folder / "app").mkdir()
    monkeypatch.chdir(folder / "app")
    return lambda name, content: write(
        folder / name, content if isinstance(content, str) else json.dumps(content)
    )


def use(*clouds):
    return {f"CLAUDE_CODE_USE_{cloud}": "1" for cloud in clouds}


def connected(agent):
    """Where each base URL in the agent's file leads, by its name."""
    ctxweb("connect", agent)
    document = read_document(agents.named(agent).configuration(user_setup()))
    providers = stored.load().settings.all_providers
    return {
        key[-1]: providers[address.provider].base_url + address.version
        for key, address in addresses.within(document).items()
    }


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (
            use("FOUNDRY") | {"ANTHROPIC_FOUNDRY_RESOURCE": "harbour"},
            {"ANTHROPIC_FOUNDRY_BASE_URL": "https://harbour.services.ai.azure.com/anthropic"},
        ),
        (use("VERTEX"), {"ANTHROPIC_VERTEX_BASE_URL": "https://aiplatform.googleapis.com/v1"}),
        (
            use("BEDROCK", "MANTLE") | AWS,
            {
                "ANTHROPIC_BEDROCK_BASE_URL": "https://bedrock-runtime.eu-west-1.amazonaws.com",
                "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": "https://bedrock-mantle.eu-west-1.api.aws/anthropic",
            },
        ),
        (
            use("ANTHROPIC_AWS") | {"ANTHROPIC_AWS_API_KEY": "made-up", "AWS_REGION": "eu-west-1"},
            {"ANTHROPIC_AWS_BASE_URL": "https://aws-external-anthropic.eu-west-1.api.aws"},
        ),
        (
            use("BEDROCK")
            | {"CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1"}
            | {"ANTHROPIC_BEDROCK_BASE_URL": "https://gateway.example/bedrock"},
            {"ANTHROPIC_BEDROCK_BASE_URL": "https://gateway.example/bedrock"},
        ),
    ],
)
def test_claude_code_keeps_its_cloud_and_gets_its_file_back(files, env, expected):
    path = files(".claude/settings.json", {"env": env})
    before = path.read_bytes()

    assert connected("claude") == connected("claude") == expected
    assert not lookup(read_document(path), "env", "ANTHROPIC_FOUNDRY_RESOURCE")
    assert caveats_here(agents.named("claude")) == []
    ctxweb("release", "claude")
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("provider", "host"),
    [
        ("amazon-bedrock", "mantle.{}.api.aws"),
        ("amazon-bedrock-runtime", "runtime.{}.amazonaws.com"),
    ],
)
def test_codex_keeps_its_bedrock_region(files, provider, host):
    own = f'[model_providers.{provider}.aws]\nregion = "us-west-2"\n'
    files(".codex/config.toml", f'model_provider = "{provider}"\n{own}')
    files(".codex/.env", "AWS_BEARER_TOKEN_BEDROCK=made-up\nAWS_REGION=eu-west-1\n")

    expected = f"https://bedrock-{host.format('us-west-2')}/openai/v1"
    assert connected("codex") == {"base_url": expected}


def test_gemini_cli_keeps_vertex(files):
    os.environ["GOOGLE_GENAI_USE_VERTEXAI"] = "true"
    assert connected("gemini") == {"GOOGLE_VERTEX_BASE_URL": "https://aiplatform.googleapis.com"}


@pytest.mark.parametrize(
    ("agent", "env", "more", "advice"),
    [
        ("claude", use("BEDROCK") | {"AWS_REGION": "eu-west-1"}, "", "Bedrock API key"),
        ("claude", use("MANTLE") | {"AWS_PROFILE": "work"}, "", "AWS_BEARER_TOKEN_BEDROCK"),
        ("claude", use("ANTHROPIC_AWS") | AWS, "", "ANTHROPIC_AWS_API_KEY"),
        ("claude", use("BEDROCK") | KEY, "", "needs AWS_REGION"),
        ("claude", use("ANTHROPIC_GOOGLE_CLOUD"), "", "needs ANTHROPIC_GOOGLE_CLOUD_BASE_URL"),
        ("codex", {"AWS_REGION": "eu-west-1"}, "", "Bedrock API key"),
        ("codex", AWS, 'model_providers.amazon-bedrock.aws.profile = "work"', "no aws.profile"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(files, agent, env, more, advice):
    os.environ.update(env)
    path = files(".codex/config.toml", f'model_provider = "amazon-bedrock"\n{more}')
    before = path.read_bytes()

    with pytest.raises(CommandError, match=advice):
        ctxweb("connect", agent)
    assert path.read_bytes() == before and not (path.parent.parent / ".claude").exists()


@pytest.mark.parametrize(
    ("own", "env", "written", "opus", "alone", "haiku"),
    [
        ({}, {}, 1_000_000, 967, 967, 167),
        ({}, QUIET, 1_000_000, 967, 367, 167),
        ({}, use("VERTEX"), 1_000_000, 967, 367, 167),
        ({"autoCompactWindow": 1_000_000}, QUIET, 1_000_000, 967, 967, 167),
        ({"autoCompactWindow": 500_000}, QUIET, 500_000, 467, 467, 167),
        ({"modelSettings": {OPUS: {"autoCompactWindow": 250_000}}}, {}, None, 217, 217, 167),
        ({}, {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "150000"}, None, 117, 117, 117),
        ({}, {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}, 1_000_000, 167, 167, 167),
        ({}, {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}, 1_000_000, 490, 490, 90),
    ],
)
def test_claude_codes_window_is_the_users_or_else_the_one_that_is_assumed(
    files, own, env, written, opus, alone, haiku
):
    os.environ.update(env)
    path, claude = files(".claude/settings.json", own), agents.named("claude")
    ctxweb("connect", "claude")
    assert "connected already" in ctxweb("connect", "claude")

    now, model = read_document(path), Window(1_000_000, Source.CATALOG)
    lines = now["env"].get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    headers = dict(line.split(": ") for line in lines)
    windows = [claude.own_window(name, headers, model) for name in (f"eu.anthropic.{OPUS}", HAIKU)]
    windows.insert(1, claude.window_alone(OPUS, headers))
    assert [claude.compacts_at(each, 0) / 1_000 for each in windows] == [opus, alone, haiku]
    assert (now.get("autoCompactWindow"), now["idleCompaction"]) == (written, False)
    assert caveats_here(claude) == []


@pytest.mark.parametrize("typed", ["600k", "600", "0.6M", "600000"])
def test_a_window_on_the_command_line_outranks_the_settings(typed):
    arguments = ["--autocompact", typed]
    assert claude_limits.settle({"autoCompactWindow": 200_000}, {}, arguments)[1] == "window=600000"


def test_headers_from_the_shell_are_not_copied_into_the_settings(files):
    os.environ.update(QUIET, ANTHROPIC_CUSTOM_HEADERS="Authorization: Bearer made-up")
    path = files(".claude/settings.json", {"autoCompactWindow": 300_000})

    assert "Move ANTHROPIC_CUSTOM_HEADERS" in ctxweb("connect", "claude")
    assert "made-up" not in path.read_text()


@pytest.mark.parametrize(
    ("name", "content", "env", "words"),
    [
        ("app/.claude/settings.json", {"autoCompactWindow": 300_000}, {}, "when it compacts"),
        ("app/a.txt", "", use("VERTEX"), "ANTHROPIC_VERTEX_BASE_URL is not ctxweb's"),
        ("app/a.txt", "", {"ANTHROPIC_CUSTOM_HEADERS": "a: b"}, "hide this shell's"),
    ],
)
def test_what_has_changed_for_claude_code_since_connect_is_named(files, name, content, env, words):
    os.environ.update(QUIET)
    ctxweb("connect", "claude")
    files(name, content)
    os.environ.update(env)

    [caveat] = caveats_here(agents.named("claude"))
    assert words in caveat


@pytest.mark.parametrize(
    ("trust", "name", "text", "words"),
    [
        ("TRUST_FOLDER", "app/.env", "DEBUG=1", ""),
        ("TRUST_FOLDER", "app/.env", "GEMINI_API_KEY=made-up", "does not read Gemini's variables"),
        ("TRUST_FOLDER", "app/.gemini/.env", "DEBUG=1", ".env outranks"),
        ("DO_NOT_TRUST", "app/a.txt", "", "only in a folder that you have trusted"),
    ],
)
def test_gemini_cli_is_told_to_skip_a_projects_env_and_the_user_where_that_fails(
    files, trust, name, text, words
):
    folder = files(name, text).parents[name.count("/")]
    files(".gemini/trustedFolders.json", {str(folder / "app"): trust})
    said = ctxweb("connect", "gemini")

    assert read_document(folder / ".gemini/settings.json")["advanced"] == {"ignoreLocalEnv": True}
    assert words in said and ("Gemini CLI: " in said) == bool(words)


@pytest.mark.parametrize(
    ("model", "window"),
    [("gpt-6.2-sol", 500_000), ("us.openai.gpt-6.1-terra", 500_000), ("gpt-6.2-astra", 272_000)],
)
def test_codex_takes_500k_for_three_models(model, window):
    assert agents.named("codex").own_window(model, {}, Window(1_050_000, Source.CATALOG)) == window


def test_the_token_never_goes_on_codexs_command_line_for_bedrock(files, tmp_path):
    os.environ.update(AWS)
    files(".codex/config.toml", 'model_provider = "amazon-bedrock"\n')
    gateway = Gateway(lambda url, _: url, False, {"x-ctxweb-token": "made-up"})
    run = Run(tmp_path, {"command": "ctxweb", "args": []})

    with pytest.raises(CannotConnect, match="ctxweb connect codex"):
        agents.named("codex").launch(user_setup(), gateway, run)
