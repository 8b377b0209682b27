"""Where an agent that is set up for a cloud sends its requests."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ctxweb.agents.setup import CannotConnect, Gateway
from ctxweb.core.config import ProtocolName
from ctxweb.protocols.clouds import VERTEX, signed

Variables = Mapping[str, Any]

BEDROCK = "https://bedrock-runtime.{}.amazonaws.com"
MANTLE = "https://bedrock-mantle.{}.api.aws"
BEDROCK_KEY = "AWS_BEARER_TOKEN_BEDROCK"
AWS_REGION = ("AWS_REGION", "AWS_DEFAULT_REGION")
FOUNDRY_RESOURCE = "ANTHROPIC_FOUNDRY_RESOURCE"


def is_on(env: Variables, name: str) -> bool:
    return str(env.get(name)).strip().lower() in ("1", "true", "yes", "on")


def address(template: str, env: Variables, *names: str) -> str:
    """A region is never guessed, since it decides where the user's source may go."""
    part = next(filter(None, (str(env.get(name) or "").strip() for name in names)), "")
    if names and not part:
        raise CannotConnect(f"ctxweb needs {names[0]} to know where the agent's requests go")
    return template.format(part)


@dataclass(frozen=True)
class ClaudeCloud:
    name: str  # as in CLAUDE_CODE_USE_<name>
    variable: str  # of its base URL
    usual: str  # its base URL where that is not set
    made_with: tuple[str, ...] = ()  # the variables that may fill `usual` in
    protocol: ProtocolName = "messages"
    key: str = ""  # without this variable, Claude Code signs with SigV4

    def routed(self, env: Variables, gateway: Gateway) -> dict[str, str]:
        if self.key and not env.get(self.key) and not is_on(env, self.skips_auth):
            raise CannotConnect(signed(self.key))
        upstream = str(env.get(self.variable) or address(self.usual, env, *self.made_with))
        # Claude Code refuses a resource beside a base URL.
        emptied = {FOUNDRY_RESOURCE: ""} if FOUNDRY_RESOURCE in self.made_with else {}
        return {self.variable: gateway.through(upstream, self.protocol), **emptied}

    @property
    def skips_auth(self) -> str:
        return f"CLAUDE_CODE_SKIP_{self.name}_AUTH"


ANTHROPIC = ClaudeCloud("", "ANTHROPIC_BASE_URL", "https://api.anthropic.com")
GOOGLE_CLOUD_URL = "ANTHROPIC_GOOGLE_CLOUD_BASE_URL"
CLAUDE_CLOUDS = (
    ClaudeCloud(
        "FOUNDRY",
        "ANTHROPIC_FOUNDRY_BASE_URL",
        "https://{}.services.ai.azure.com/anthropic",
        (FOUNDRY_RESOURCE,),
    ),
    ClaudeCloud("VERTEX", "ANTHROPIC_VERTEX_BASE_URL", f"{VERTEX}/v1", protocol="vertex"),
    ClaudeCloud(
        "BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL", BEDROCK, AWS_REGION, "bedrock", BEDROCK_KEY
    ),
    ClaudeCloud(
        "MANTLE",
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        f"{MANTLE}/anthropic",
        AWS_REGION,
        key=BEDROCK_KEY,
    ),
    ClaudeCloud(
        "ANTHROPIC_AWS",
        "ANTHROPIC_AWS_BASE_URL",
        "https://aws-external-anthropic.{}.api.aws",
        AWS_REGION,
        key="ANTHROPIC_AWS_API_KEY",
    ),
    ClaudeCloud("ANTHROPIC_GOOGLE_CLOUD", GOOGLE_CLOUD_URL, "{}", (GOOGLE_CLOUD_URL,)),
)


def claude_clouds(env: Variables) -> list[ClaudeCloud]:
    """Bedrock and Mantle can be on together, each for its own models."""
    return [cloud for cloud in CLAUDE_CLOUDS if is_on(env, f"CLAUDE_CODE_USE_{cloud.name}")]
