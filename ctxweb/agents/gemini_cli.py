"""Google's Gemini CLI."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ctxweb.agents.base import Agent, Headers, Purpose, Signs, Thread, directory_after
from ctxweb.agents.effects import Effect, Read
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
    merged,
    text_at,
)
from ctxweb.agents.toolkit import Arguments, Toolkit
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.window import Window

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
APPENDED = re.compile(r"\n\n--- Newly Discovered Project Context ---|\n+<system-reminder>\n")
EXCERPT = re.compile(
    r"(?:\s*IMPORTANT: The file content has been truncated\.\nStatus: )?"
    r"Showing lines (?P<first>\d{1,9})-.{0,600}?\n---(?: FILE CONTENT \(truncated\) ---|\n)\n",
    re.DOTALL,
)
OUTPUT = re.compile(
    r"^Output: (.*?)(?=\n(?:Error: [^\n]*\n)?(?:Exit Code|Process Group PGID): )",
    re.DOTALL | re.MULTILINE,
)
CHANGED = re.compile(r"Successfully |Created new file|The file: [^\n]+ has been updated")
EXIT_CODE = re.compile(r"\n(?:Error: [^\n]*\n)?Exit Code: [1-9]")

BASE_URL, HEADERS = "GOOGLE_GEMINI_BASE_URL", "GEMINI_CLI_CUSTOM_HEADERS"
AUTH_TYPE, API_KEY = ("security", "auth", "selectedType"), "gemini-api-key"
NEEDS_A_KEY = (
    "Gemini CLI signs in with {}, and ctxweb takes only an API key: Google's terms forbid other "
    'software to use a login. Choose "Use Gemini API Key" with /auth in Gemini CLI'
)


@dataclass(frozen=True)
class PlainToolkit(Toolkit):
    """Its reads have no line numbers, and a command's output stands between lines of its own."""

    failure: re.Pattern[str] = re.compile(
        r"Failed to |Error(?: \w+)*:|File (?:not found|path)|Could not |Cannot |params "
        r'|Path not in |\[Operation Cancelled\]|Tool "[^"]+" |Tool execution '
    )
    reason: re.Pattern[str] = re.compile(r"(?s)Plan rejected\. User feedback: (.+?)\n\n")

    def understand(self, tool: str, arguments: Arguments, result: str) -> Iterator[Effect]:
        result = APPENDED.split(result, maxsplit=1)[0]
        path = text_at(arguments, "file_path") or text_at(arguments, "absolute_path")
        if tool == "read_file" and path and not self.failure.match(result):
            excerpt = EXCERPT.match(result)
            first = int(excerpt["first"]) if excerpt else 1
            text = result[excerpt.end() :].removesuffix("\n") + "\n" if excerpt else result
            yield Read(path, text, first, not excerpt)
            return
        if tool in ("replace", "edit", "write_file") and not CHANGED.match(result):
            return
        if tool == "run_shell_command":
            output = None if "too large" in result[:200] else OUTPUT.search(result)
            is_whole = output and not EXIT_CODE.match(result, output.end())
            result = f"{output[1]}\n" if output and is_whole else "Error:"
        everywhere = {"replace_all": True} if arguments.get("allow_multiple") else {}
        yield from super().understand(tool, arguments | everywhere, result)


class GeminiCli(Agent):
    name = "gemini"
    label = "Gemini CLI"
    names_threads = False
    toolkit = PlainToolkit()
    log_reader = GeminiCliLog
    caveat = (
        "Gemini CLI reads that address only in a trusted folder with no .env file in or above it. "
        "Elsewhere it goes past ctxweb, unless you start it with `ctxweb run gemini`."
    )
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

    def auth_type(self, setup: Setup) -> str:
        files = [folder / ".gemini" / "settings.json" for folder in setup.project[-1:]]
        return text_at(merged(map(setup.read, [self.settings_file(setup), *files])), *AUTH_TYPE)

    def variables(self, setup: Setup) -> Document:
        """The environment, over the first .env file that it finds."""
        folders = [*reversed(setup.project), self.configuration(setup).parent.parent]
        files = (folder / name for folder in folders for name in (".gemini/.env", ".env"))
        first = next(filter(setup.exists, files), None)
        return (setup.read(first) if first else {}) | dict(setup.env)

    def routed(self, setup: Setup, gateway: Gateway) -> dict[str, str]:
        variables, auth_type = self.variables(setup), self.auth_type(setup)
        for switch, way in (("GCA", "oauth-personal"), ("VERTEXAI", "vertex-ai")):
            if not auth_type and variables.get(f"GOOGLE_GENAI_USE_{switch}") == "true":
                auth_type = way
        if auth_type not in ("", API_KEY, "gateway"):
            raise CannotConnect(NEEDS_A_KEY.format(auth_type))
        upstream = text_at(variables, BASE_URL) or "https://generativelanguage.googleapis.com"
        ours = {BASE_URL: gateway.through(upstream, "gemini")}
        if gateway.headers:
            theirs = text_at(variables, HEADERS).split(",")
            kept = [each for each in theirs if each.split(":")[0].strip() not in gateway.headers]
            added = [f"{name}: {value}" for name, value in gateway.headers.items()]
            ours[HEADERS] = ",".join(filter(None, kept + added))
        return ours

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        path = self.configuration(setup)
        if BASE_URL in setup.env:
            raise CannotConnect(f"{BASE_URL} in your environment outranks {path}; move it there")
        others = path.parent.with_name(".env")
        if not setup.exists(path) and any(map(is_its_own, setup.read(others))):
            raise CannotConnect(
                f"{path} would hide Gemini's variables in {others}; move them there"
            )
        return {(name,): value for name, value in self.routed(setup, gateway).items()}

    def managed(self, setup: Setup, gateway: Gateway) -> dict[Path, Values]:
        # With a base URL and no way of signing in chosen, it refuses to run headless.
        sign_in: Values = {AUTH_TYPE: self.auth_type(setup) or API_KEY}
        return super().managed(setup, gateway) | {self.settings_file(setup): sign_in}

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
