"""DeepSeek Harness."""

import re
from pathlib import Path

import yaml

from ctxweb.agents.base import Agent, Headers, Purpose, Signs, Thread, directory_after
from ctxweb.agents.injected import EVENT, SUMMARY, Injected, standing
from ctxweb.agents.setup import (
    RECALL_SERVER,
    CannotConnect,
    Document,
    Gateway,
    Launch,
    Run,
    Setup,
    Values,
    as_document,
    last_option,
    lookup,
    members,
    text_at,
    with_values,
)
from ctxweb.agents.toolkit import Toolkit
from ctxweb.core.messages import Kind, Part, Role

SESSION_HEADER = "x-deepseek-harness-session-id"
SUBAGENT_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # a root's has a prefix
INSTRUCTION_FILE = re.compile(
    r"^(?:(?:Additional|Updated) instructions from|Instructions removed): (.*)", re.MULTILINE
)
NOTICES = (
    "Background subagent ",
    *(f"background job {kind}-" for kind in ("bash", "pwsh", "subagent")),
    "Its closing message:",
    "It left no closing message.",
    "The approval policy changed from",
    "The user switched this session",
    "Time sampled while preparing",
    "tmux location (turn",
    "You are repeating the exact same tool call",
    "Repeated tool call detected:",
    "[SCHEDULE REMINDER",
)

SECTION = "llm-deepseek"
# dsh compacts by the size of its own, uncut history, and `dsh web` has no switch for that.
ENDLESS_WINDOW = 1_000_000_000
# Its built-in models state their windows. Named again without, they take the default one.
MODELS = [
    {"id": "deepseek-v4-flash", "name": "DeepSeek-V4-Flash"},
    {"id": "deepseek-v4-pro", "name": "DeepSeek-V4-Pro"},
]


class Dsh(Agent):
    name = "dsh"
    label = "DeepSeek Harness"
    scripted_by, resumes_by = ("headless",), "web"
    toolkit = Toolkit(always_numbers=True, lasting_shell=False)
    directory = directory_after("[Ww]orking directory(?: is|:) ")
    injected = Injected(
        openings={
            "This is an automatically generated checkpoint": SUMMARY,
            "<compacted-summary>": SUMMARY,
            "</compacted-summary>": EVENT,
            "Current runtime context": standing("runtime"),
            **dict.fromkeys(NOTICES, EVENT),
        },
        tags={
            "system-reminder": standing(),
            "compacted-summary": SUMMARY,
            **dict.fromkeys(["skill_content", "goal_round", "goal_complete"], EVENT),
        },
    )

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        return (
            SESSION_HEADER in headers
            or headers.get("user-agent", "").startswith("deepseek-harness/")
            or system_prompt.startswith("You are an AI agent powered by DeepSeek Harness")
        )

    def thread(self, headers: Headers, system_prompt: str) -> Thread:
        session = headers.get(SESSION_HEADER, "")
        return Thread(session, subagent=bool(SUBAGENT_ID.fullmatch(session)))

    def purpose(self, signs: Signs) -> Purpose:
        if "x-deepseek-harness-compact" in signs.headers or signs.last_text.startswith(
            "You are now acting as a compaction engine"
        ):
            return Purpose.COMPACTION
        if not signs.has_tools and signs.last_text.startswith("Generate the session title"):
            return Purpose.SIDE
        return Purpose.STEP

    def sort(self, role: Role, text: str) -> list[Part]:
        return [
            Part(part.kind, part.text, name=part.name or topic_of(part.text))
            if part.kind is Kind.STANDING
            else part
            for part in super().sort(role, text)
        ]

    def working_directory(self, text: str) -> str:
        return super().working_directory(text).removesuffix(".")

    def configuration(self, setup: Setup) -> Path:
        return setup.folder("DSH_HOME", ".dsh") / "settings.yaml"

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        if gateway.headers:
            raise CannotConnect("dsh cannot send a header of ours, so it cannot use CTXWEB_TOKEN")
        section = setup.read(self.configuration(setup)).get(SECTION)
        upstream = text_at(section, "baseURL") or setup.env.get("DEEPSEEK_BASE_URL")
        values: Values = {
            (SECTION, "baseURL"): gateway.through(upstream or "https://api.deepseek.com", "chat"),
            (SECTION, "defaultContextWindow"): ENDLESS_WINDOW,
        }
        models = lookup(section, "models")
        if models in (None, MODELS):
            values[SECTION, "models"] = MODELS
        for name, model in members(models).items():
            if lookup(model, "contextWindow"):
                values[SECTION, "models", name, "contextWindow"] = ENDLESS_WINDOW
        return values

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        values, settings = self.routing(setup, gateway), setup.read(self.configuration(setup))
        patch, copy = run.scratch / "patch.yml", run.scratch / "settings.yaml"
        rows: list[Document] = []
        files, note = {}, ""
        if any(lookup(settings, *key) is not None for key in values):  # settings beat a patch
            rows.append({"id": "settings", "config": {"path": str(copy)}})
            files[copy] = yaml.safe_dump(with_values(settings, values))
            note = "dsh runs on a copy of its settings: changes to them last for this run only."
        else:
            rows.append({"id": SECTION, "config": as_document(values)[SECTION]})
        arguments = list(setup.arguments)
        web = arguments[:1] == ["web"]
        # Recall serves one session, and the web app holds many.
        if not web and last_option(arguments, "--profile") != "web":
            server = {"serverName": RECALL_SERVER, "transport": "stdio", **run.recall}
            client = {"id": "mcp-ctxweb", "name": "@deepseek-ai/dsh-mcp-client", "config": server}
            rows.append({"insert": [client]})
        arguments[web:web] = ["--patch", str(patch)]
        env = {"DEEPSEEK_BASE_URL": values[SECTION, "baseURL"]}
        return Launch(arguments, env, files | {patch: yaml.safe_dump(rows)}, note)


def topic_of(reminder: str) -> str:
    """Each reminder replaces the last one on the same files, or the whole catalog."""
    if files := INSTRUCTION_FILE.findall(reminder):
        return " ".join(files)
    if "workspace instruction" in reminder[:200].lower():
        return "instructions"
    return "skills" if "<available_skills>" in reminder else ""
