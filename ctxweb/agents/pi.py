"""pi."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ctxweb.agents import logs
from ctxweb.agents.base import Agent, Headers, Purpose, Signs, Thread, directory_after
from ctxweb.agents.injected import EVENT, SUMMARY, Injected
from ctxweb.agents.setup import (
    CannotConnect,
    Gateway,
    Launch,
    Run,
    Setup,
    Values,
    as_document,
    last_option,
    lookup,
    members,
    merged,
    only_provider,
    text_at,
)
from ctxweb.agents.toolkit import Toolkit
from ctxweb.core.config import ProtocolName
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.usage import Usage
from ctxweb.protocols import content
from ctxweb.protocols.wire import Json, at, number, object_in

SHELL_RUN = re.compile(r"Ran `.*`\n(?:```\n|\(no output\))")  # the person's `!command`
PROMPT_OPENINGS = ("operating inside pi", "You are a context summarization assistant")
PROMPT_ENDING = re.compile(r"\nCurrent date: [\d-]+\nCurrent working directory: .*\s*\Z")

APIS: dict[str, ProtocolName] = {
    "openai-completions": "chat",
    "anthropic-messages": "messages",
    "openai-responses": "responses",
}
BUILT_IN = {
    "anthropic": {"baseUrl": "https://api.anthropic.com", "api": "anthropic-messages"},
    "openai": {"baseUrl": "https://api.openai.com/v1", "api": "openai-responses"},
    "deepseek": {"baseUrl": "https://api.deepseek.com", "api": "openai-completions"},
    "openrouter": {"baseUrl": "https://openrouter.ai/api/v1", "api": "openai-completions"},
}
# pi has no flag or variable for a base URL, but an extension may change the model in use.
EXTENSION = """\
const { providers, headers } = %s;

function route(_event, { model, sessionManager, hasUI, ui }) {
  if (!model) return;
  const provider = providers[model.provider];
  const baseUrl = provider?.models?.[model.id]?.baseUrl ?? provider?.baseUrl;
  if (!baseUrl) {
    const warning = `${model.provider} bypasses ctxweb: set its baseUrl in models.json`;
    return hasUI ? ui.notify(warning, "warning") : console.error(warning);
  }
  const session = { "x-session-affinity": sessionManager.getSessionId() };
  Object.assign(model, { baseUrl, headers: { ...model.headers, ...headers, ...session } });
}

export default function (pi) {
  pi.on("model_select", route);
  pi.on("before_agent_start", route);
  pi.on("session_before_compact", route);
  pi.on("session_before_tree", route);
}
"""
RESERVE = 16_384  # tokens


class PiLog(logs.LogReader):
    @staticmethod
    def folder(env: Mapping[str, str], home: Path) -> Path:
        return Path(env.get("PI_CODING_AGENT_DIR") or home / ".pi/agent") / "sessions"

    @staticmethod
    def recognises(line: Json) -> bool:
        return line.get("type") == "message" and at(line, "message", "role") is not None

    def read(self, line: Json) -> Iterator[logs.Record]:
        said = object_in(line.get("message"))
        record = logs.Record(
            time=logs.moment(line.get("timestamp")),
            id=logs.text(line.get("id")),
            parent=logs.text(line.get("parentId")),
        )
        if said.get("role") != "assistant":
            parts = self.from_the_user_side(line, said)
            yield replace(record, message=Message(Role.USER, tuple(parts)))
            return
        blocks = content.blocks_of(said.get("content"))
        names = ("input", "cacheRead", "cacheWrite", "output")
        plain, read, written, output = (number(at(said, "usage", name)) for name in names)
        yield replace(
            record,
            message=Message(Role.ASSISTANT, tuple(p for b in blocks for p in self.said_in(b))),
            reply=record.id or logs.text(line.get("timestamp")),
            usage=Usage(plain + read + written, read, written, output),
            model=logs.text(said.get("model")),
            provider=logs.text(said.get("provider")),
        )

    def said_in(self, block: Json) -> list[Part]:
        if block.get("type") == "toolCall":
            arguments = block.get("arguments") or "{}"
            return [content.part(Kind.CALL, arguments, block.get("id"), block.get("name"))]
        if block.get("type") == "thinking":
            return [content.thinking(block.get("thinking"), block.get("thinkingSignature"))]
        return content.read_block(block, Role.ASSISTANT)

    def from_the_user_side(self, line: Json, said: Json) -> list[Part]:
        match said.get("role") or line.get("type"):
            case "user":
                return content.read(said.get("content"), Role.USER)
            case "toolResult":
                return content.read_result(*map(said.get, ("toolCallId", "content", "isError")))
            case "bashExecution" if not said.get("excludeFromContext"):
                ran = f"Ran `{said.get('command')}`\n{logs.text(said.get('output'))}"
                return [content.part(Kind.EVENT, ran)]
            case "custom_message":
                return [content.part(Kind.EVENT, content.text_of(line.get("content")))]
            case "branch_summary":
                return [content.part(Kind.EVENT, line.get("summary"))]
        return []


class Pi(Agent):
    name = "pi"
    label = "pi"
    toolkit = Toolkit(numbering=None, lasting_shell=False)
    log_reader = PiLog
    directory = directory_after("^Current working directory: ")
    injected = Injected(
        openings={
            "The conversation history before this point was compacted": SUMMARY,
            "The following is a summary of a branch": EVENT,
            "Attached image(s) from tool result": EVENT,
        },
        tags={"skill": EVENT, "file": EVENT},
    )

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        """pi sends its SDK's user agent. Its prompt may be the user's, but for the last lines."""
        return (
            any(opening in system_prompt[:300] for opening in PROMPT_OPENINGS)
            or ("x-session-affinity" in headers and "x-client-request-id" in headers)
            or bool(PROMPT_ENDING.search(system_prompt[-1000:]))
        )

    def thread(self, headers: Headers, system_prompt: str) -> Thread:
        return Thread(headers.get("x-session-affinity") or headers.get("x-client-request-id", ""))

    def purpose(self, signs: Signs) -> Purpose:
        flattened = not signs.has_tools and signs.last_text.startswith("<conversation>")
        return Purpose.COMPACTION if flattened else Purpose.STEP

    def sort(self, role: Role, text: str) -> list[Part]:
        return [Part(Kind.EVENT, text)] if SHELL_RUN.match(text) else super().sort(role, text)

    def compacts_at(self, own_window: int, output_cap: int) -> int:
        return own_window - RESERVE

    def configuration(self, setup: Setup) -> Path:
        return setup.folder("PI_CODING_AGENT_DIR", ".pi/agent") / "models.json"

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        configured = members(setup.read(self.configuration(setup)).get("providers"))
        providers = merged([BUILT_IN, configured])
        if gateway.provider_named:
            name = only_provider(self.chosen_provider(setup), configured)
            providers = {name: providers.get(name)}
        values: Values = {}
        for name, provider in providers.items():
            protocol = APIS.get(text_at(provider, "api") or "openai-completions")
            if not protocol or not text_at(provider, "baseUrl"):
                continue
            models = members(lookup(provider, "models"))
            for key in [("baseUrl",), *(("models", model, "baseUrl") for model in models)]:
                if upstream := text_at(provider, *key):
                    values["providers", name, *key] = gateway.through(upstream, protocol)
            if protocol == "chat":
                values["providers", name, "compat", "sendSessionAffinityHeaders"] = True
            for header, value in gateway.headers.items():
                values["providers", name, "headers", header] = value
        if not values:
            raise CannotConnect(f"pi's provider needs a baseUrl in {self.configuration(setup)}")
        return values

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        routes = as_document(self.routing(setup, gateway)) | {"headers": gateway.headers}
        extension = run.scratch / "ctxweb.js"
        return Launch(
            arguments=["--extension", str(extension), *setup.arguments],
            files={extension: EXTENSION % json.dumps(routes)},
        )

    def chosen_provider(self, setup: Setup) -> str:
        settings = setup.read(self.configuration(setup).with_name("settings.json"))
        prefix, slash, _ = last_option(setup.arguments, "--model").partition("/")
        return (
            last_option(setup.arguments, "--provider")
            or (prefix if slash else "")
            or text_at(settings, "defaultProvider")
        )
