"""Google's Gemini CLI."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ctxweb.agents.base import Agent, Headers, Purpose, Signs, Thread, directory_after
from ctxweb.agents.effects import Effect, Read
from ctxweb.agents.file_tools import Use
from ctxweb.agents.gemini_logs import GeminiCliLog
from ctxweb.agents.injected import EVENT, Injected, standing
from ctxweb.agents.setup import (
    RECALL_SERVER,
    CannotConnect,
    Document,
    Gateway,
    Launch,
    McpServer,
    Run,
    Setup,
    Values,
    lookup,
    merged,
    text_at,
)
from ctxweb.agents.toolkit import Toolkit
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.window import Window
from ctxweb.protocols.clouds import VERTEX

COMPACTION_REQUEST = re.compile(
    r"Then, generate the updated <state_snapshot>\.\Z|\ACritically evaluate the <state_snapshot>"
)
NOTICES = (
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "I ran the following shell command:",
    "System: Potential loop detected",
    "System: Please continue",
)
FILES_START, FILES_END = "--- Content from referenced files ---", "--- End of content ---"
MCP_TOOL = re.compile(r"mcp_([^_]+)_")
APPENDED = re.compile(
    r"\n\n--- Newly Discovered Project Context ---|(?<!\n)\n++<system-reminder>\n"
)
EXCERPT = re.compile(
    r"(?:\s*IMPORTANT: The file content has been truncated\.\nStatus: )?"
    r"Showing lines (?P<first>\d{1,9})-.{0,600}?\n---(?: FILE CONTENT \(truncated\) ---|\n)\n",
    re.DOTALL,
)
OUTPUT = re.compile(
    r"(?>.*?^Output: )(.*?)(?=\n(?:Error: [^\n]*+\n)?(?:Exit Code|Process Group PGID): )",
    re.DOTALL | re.MULTILINE,
)
FAILURE = re.compile(
    r'File path|params |Path not in |\[Operation Cancelled\]|Tool (?:"|execution )'
)
EXIT_CODE = re.compile(r"\n(?:Error: [^\n]*\n)?Exit Code: [1-9]")

HEADERS = "GEMINI_CLI_CUSTOM_HEADERS"
AUTH_TYPE, API_KEY = ("security", "auth", "selectedType"), "gemini-api-key"
SKIPS_PROJECTS_ENV = ("advanced", "ignoreLocalEnv")
GEMINI_API = "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"
# For each way of signing in: the variable of its base URL, and the usual value.
WAYS = {API_KEY: GEMINI_API, "gateway": GEMINI_API, "vertex-ai": ("GOOGLE_VERTEX_BASE_URL", VERTEX)}
NEEDS_A_KEY = (
    "Gemini CLI signs in with {}, and Google's terms forbid other software to use that login. "
    'Choose "Use Gemini API Key" or "Vertex AI" with /auth in Gemini CLI'
)


@dataclass(frozen=True)
class PlainToolkit(Toolkit):
    """Its reads have no line numbers, and a command's output stands between lines of its own."""

    numbering: re.Pattern[str] | None = None
    lasting_shell: bool | None = False
    flags_failures: bool = True

    def understand(self, use: Use) -> Iterator[Effect]:
        result = APPENDED.split(use.result, maxsplit=1)[0]
        failed = use.failed or bool(FAILURE.match(result))
        if use.tool == "read_file" and not failed and (excerpt := EXCERPT.match(result)):
            text = result[excerpt.end() :].removesuffix("\n") + "\n"
            yield Read(use.path, None if "[truncated]" in text else text, int(excerpt["first"]))
            return
        if use.tool == "run_shell_command":
            output = None if "too large" in result[:200] else OUTPUT.match(result)
            failed = not output or bool(EXIT_CODE.match(result, output.end()))
            result = output[1] if output and output[1] != "(empty)" else ""
        yield from super().understand(replace(use, result=result, failed=failed))


class GeminiCli(Agent):
    name = "gemini"
    label = "Gemini CLI"
    resumes_by = "--resume latest"
    names_threads = False
    toolkit = PlainToolkit()
    log_reader = GeminiCliLog
    shortened = re.compile(rb"<tool_output_masked>|\[Tool output collapsed from previous turn")
    directory = directory_after(
        r"\*\*Workspace Directories:\*\*\n +- |currently working in the directory: "
    )
    injected = Injected(
        openings={**dict.fromkeys(NOTICES, EVENT), "This is the Gemini CLI.": standing("session")},
        tags={
            "session_context": standing("session"),
            "loaded_context": standing("context"),
            "hook_context": EVENT,
        },
    )

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        user_agent = headers.get("user-agent", "")
        return user_agent.startswith("GeminiCLI") or "proxy_client=geminicli" in user_agent

    def thread(self, headers: Headers, system_prompt: str) -> Thread:
        return Thread(subagent="`complete_task`" in system_prompt[-2_000:])

    def purpose(self, signs: Signs) -> Purpose:
        if signs.has_tools:  # its web search and fetch have one of Google's own tools and no prompt
            return Purpose.STEP if signs.system_prompt else Purpose.SIDE
        compacts = COMPACTION_REQUEST.search(signs.last_text[:999])
        return Purpose.COMPACTION if compacts else Purpose.SIDE

    def sorted(self, message: Message) -> Message:
        return super().sorted(Message(message.role, (*files_as_events(message.parts),)))

    def sort(self, role: Role, text: str) -> list[Part]:
        if text.rstrip("`\n ").endswith("</state_snapshot>"):
            return [Part(Kind.SUMMARY, text)]
        return super().sort(role, text)

    def server_of(self, tool: str) -> str:
        return found[1] if (found := MCP_TOOL.match(tool)) else ""

    def own_window(self, model: str, headers: Headers, window: Window) -> int:
        return 1_048_576

    def compacts_at(self, own_window: int, output_cap: int) -> int:
        return own_window // 2

    def configuration(self, setup: Setup) -> Path:
        return setup.folder("GEMINI_CLI_HOME", ".") / ".gemini" / ".env"

    def settings_file(self, setup: Setup) -> Path:
        return self.configuration(setup).with_name("settings.json")

    def settings(self, setup: Setup) -> Document:
        files = [folder / ".gemini" / "settings.json" for folder in setup.project[-1:]]
        return merged(map(setup.read, [self.settings_file(setup), *files]))

    def env_file(self, setup: Setup, skips_projects: bool) -> Path | None:
        """It reads only the first that it finds, from the working directory upwards."""
        home = self.configuration(setup).parent.parent
        folders = [each for here in setup.project[-1:] for each in (here, *here.parents)]
        for folder in (*folders, home):
            names = [".gemini/.env"] + [".env"] * (folder == home or not skips_projects)
            if found := next(filter(setup.exists, (folder / name for name in names)), None):
                return found
        return None

    def variables(self, setup: Setup) -> Document:
        first = self.env_file(setup, bool(lookup(self.settings(setup), *SKIPS_PROJECTS_ENV)))
        return (setup.read(first) if first else {}) | dict(setup.env)

    def auth_type(self, setup: Setup) -> str:
        variables = self.variables(setup)
        switches = {"GOOGLE_GENAI_USE_GCA": "oauth-personal"}
        switches |= {"GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai"}
        switched = (way for switch, way in switches.items() if variables.get(switch) == "true")
        return text_at(self.settings(setup), *AUTH_TYPE) or next(switched, "")

    def routed(self, setup: Setup, gateway: Gateway) -> dict[str, str]:
        variables, auth_type = self.variables(setup), self.auth_type(setup) or API_KEY
        if auth_type not in WAYS:
            raise CannotConnect(NEEDS_A_KEY.format(auth_type))
        variable, usual = WAYS[auth_type]
        ours = {variable: gateway.through(text_at(variables, variable) or usual, "gemini")}
        if gateway.headers:
            theirs = text_at(variables, HEADERS).split(",")
            kept = [each for each in theirs if each.split(":")[0].strip() not in gateway.headers]
            added = [f"{name}: {value}" for name, value in gateway.headers.items()]
            ours[HEADERS] = ",".join(filter(None, kept + added))
        return ours

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        path, variable = self.configuration(setup), WAYS.get(self.auth_type(setup), GEMINI_API)[0]
        if variable in setup.env:
            raise CannotConnect(f"{variable} in your environment outranks {path}; move it there")
        others = path.parent.with_name(".env")
        if not setup.exists(path) and any(map(is_its_own, setup.read(others))):
            raise CannotConnect(
                f"{path} would hide Gemini's variables in {others}; move them there"
            )
        return {(name,): value for name, value in self.routed(setup, gateway).items()}

    def managed(self, setup: Setup, gateway: Gateway) -> dict[Path, Values]:
        # With a base URL and no way of signing in chosen, it refuses to run headless.
        ours: Values = {AUTH_TYPE: self.auth_type(setup) or API_KEY}
        ours[SKIPS_PROJECTS_ENV] = True  # a project's .env would be read in place of ctxweb's
        return super().managed(setup, gateway) | {self.settings_file(setup): ours}

    def caveats(self, setup: Setup) -> list[str]:
        path, variable = self.configuration(setup), WAYS.get(self.auth_type(setup), GEMINI_API)[0]
        past = "Here it goes past ctxweb, because {}. `ctxweb run gemini` works everywhere."
        if not self.is_trusted(setup):
            return [past.format(f"it reads {path} only in a folder that you have trusted")]
        address = setup.read(path).get(variable)
        if self.auth_type(setup) not in WAYS or not address:
            return [past.format("it signs in otherwise than when it was connected")]
        if self.variables(setup).get(variable) != address:
            skips = bool(lookup(self.settings(setup), *SKIPS_PROJECTS_ENV))
            other = variable if variable in setup.env else self.env_file(setup, skips)
            return [past.format(f"{other} outranks {path}")]
        skipped = self.env_file(setup, False)
        if skipped and skipped != path and any(map(is_its_own, setup.read(skipped))):
            return [f"It does not read Gemini's variables in {skipped}. Move them to {path}."]
        return []

    def is_trusted(self, setup: Setup) -> bool:
        if forced := setup.env.get("GEMINI_CLI_TRUST_WORKSPACE"):
            return forced == "true"
        if lookup(self.settings(setup), "security", "folderTrust", "enabled") is False:
            return True
        rules = setup.read(self.configuration(setup).with_name("trustedFolders.json"))
        for name, rule in sorted(rules.items(), key=lambda each: -len(each[0])):
            folder = Path(name).parent if rule == "TRUST_PARENT" else Path(name)
            if setup.project[-1].is_relative_to(folder):
                return rule != "DO_NOT_TRUST"
        return False

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        # It takes MCP servers only from its settings, so recall is the checkpoint's command.
        chosen = {} if self.auth_type(setup) else {"GEMINI_CLI_AUTH_OVERRIDE": API_KEY}
        return Launch(list(setup.arguments), self.routed(setup, gateway) | chosen)

    def recall_for_good(self, setup: Setup, recall: McpServer) -> dict[Path, Values]:
        server = {**recall, "trust": True}  # the tools only read
        return {self.settings_file(setup): {("mcpServers", RECALL_SERVER): server}}


def is_its_own(variable: str) -> bool:
    return variable.startswith(("GEMINI_", "GOOGLE_"))


def files_as_events(parts: Iterable[Part]) -> Iterator[Part]:
    """The files that a prompt names with @ follow it, as texts between two markers."""
    inside = False
    for part in parts:
        if part.kind is not Kind.TYPED:
            yield part
            continue
        inside |= part.text.lstrip().startswith(FILES_START)
        yield Part(Kind.EVENT, part.text) if inside else part
        inside &= not part.text.rstrip().endswith(FILES_END)
