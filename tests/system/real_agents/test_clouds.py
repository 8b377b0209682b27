"""The real agents on each cloud, through its stand-in. No hosted service is called."""

import httpx
import pytest

from tests.support.clouds import TOKEN, StandIn
from tests.system.real_agents.bench import Bench, eventually, write
from tests.system.real_agents.drivers import ClaudeCode, CodexWithToolSearch
from tests.system.real_agents.more_drivers import GeminiCli
from tests.system.real_agents.test_connected import connect
from tests.system.real_agents.test_real_agents import TASK, checkpoints, only_root

# So that no SDK looks for credentials at a metadata address.
NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true", "METADATA_SERVER_DETECTION": "none"}
AWS = {"AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": TOKEN}


def claude(switch, variable, path="", **env):
    def set_up(bench, cloud):
        settings = {"model": cloud.cloud.model, "permissions": {"allow": ["Bash"]}}
        write(bench.home / ".claude/settings.json", settings)
        bench.env |= {f"CLAUDE_CODE_USE_{switch}": "1", variable: cloud.url + path, **env}
        return ClaudeCode(bench)

    return set_up


def codex(provider, path, more=""):
    def set_up(bench, cloud):
        config = f'model = "{cloud.cloud.model}"\nmodel_provider = "{provider}"\n'
        config += f'[model_providers.{provider}]\nbase_url = "{cloud.url}{path}"\n{more}'
        write(bench.home / ".codex/config.toml", config)
        bench.env |= AWS | {"AZURE_KEY": TOKEN}
        return CodexWithToolSearch(bench)

    return set_up


def gemini(bench, cloud):
    driver = GeminiCli(bench)
    driver.configure()
    driver.settings["security"]["auth"]["selectedType"] = "vertex-ai"
    write(bench.home / ".gemini/settings.json", driver.settings)
    write(bench.home / ".gemini/.env", f"GOOGLE_VERTEX_BASE_URL={cloud.url}\n")
    bench.env |= {"GOOGLE_API_KEY": TOKEN, "GEMINI_API_KEY_AUTH_MECHANISM": "bearer"}
    return driver


SET_UPS = {
    "foundry": claude(
        "FOUNDRY",
        "ANTHROPIC_FOUNDRY_BASE_URL",
        "/anthropic",
        ANTHROPIC_FOUNDRY_API_KEY=TOKEN,
        ANTHROPIC_FOUNDRY_RESOURCE="harbour",
    ),
    "mantle": claude("MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "/anthropic", **AWS),
    "bedrock": claude("BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL", **AWS),
    "anthropic-aws": claude(
        "ANTHROPIC_AWS",
        "ANTHROPIC_AWS_BASE_URL",
        AWS_REGION="eu-west-1",
        ANTHROPIC_AWS_API_KEY=TOKEN,
        ANTHROPIC_AWS_WORKSPACE_ID="wrkspc_harbour",
    ),
    "vertex": claude(
        "VERTEX",
        "ANTHROPIC_VERTEX_BASE_URL",
        "/v1",
        CLAUDE_CODE_SKIP_VERTEX_AUTH="1",
        ANTHROPIC_CUSTOM_HEADERS=f"Authorization: Bearer {TOKEN}",
        ANTHROPIC_VERTEX_PROJECT_ID="harbour",
        CLOUD_ML_REGION="europe-west1",
    ),
    "azure": codex(
        "azure",
        "/openai",
        'name = "Azure"\nenv_key = "AZURE_KEY"\nquery_params.api-version = "2025-04-01-preview"\n',
    ),
    "bedrock-openai": codex("amazon-bedrock", "/openai/v1"),
    "vertex-gemini": gemini,
}
CONNECTED = ("mantle", "vertex", "bedrock-openai", "vertex-gemini")  # the others are under `run`


@pytest.mark.parametrize("name", SET_UPS)
def test_an_agent_folds_with_a_summary_through_its_cloud(tmp_path, name):
    with Bench(tmp_path) as bench, StandIn(name, bench.provider.url) as cloud:
        bench.env |= NO_METADATA
        driver, steps = SET_UPS[name](bench, cloud), bench.seen["step"]
        path = "/anthropic" * (name in ("foundry", "mantle")) + "/openai" * (driver.name == "codex")
        bench.serve(driver.protocol, cloud.cloud.model, url=cloud.url + path)
        if name in CONNECTED:
            connect(driver)

        def after_a_summary():
            root = only_root(bench)
            httpx.post(f"{bench.url}/api/rich-indexing/compact", json={"sessionId": root["id"]})
            eventually(lambda: bench.state(root)["session"]["engine"]["lastRoute"])
            return driver.shell("echo folded")

        bench.script += [driver.shell(f"seq -f 'Barge {n}x%g is moored.' 400") for n in range(8)]
        bench.script.append(after_a_summary)
        driver.prompt(TASK)

        root = only_root(bench)
        usage = bench.state(root)["session"]["usage"]
    assert cloud.refusals == bench.refusals == [] and not bench.script
    [checkpoint] = checkpoints(steps[-1:])
    assert "The ledgers are being read." in checkpoint
    assert (root["agent"], root["steps"]) == (driver.name, len(steps))
    assert usage["cost"] > 0
