"""aider."""

import re
from pathlib import Path

from ctxweb.agents.base import Agent, Headers, Purpose, Signs
from ctxweb.agents.injected import EVENT, Injected
from ctxweb.agents.setup import (
    CannotConnect,
    Document,
    Gateway,
    Launch,
    Run,
    Setup,
    Values,
    last_option,
    merged,
    take_option,
    text_at,
)
from ctxweb.core.config import ProtocolName
from ctxweb.core.messages import Kind, Part, Role

CHAT_PROMPT = re.compile(
    r"^(?:Act as an expert (?:software developer(?:\.| who edits| and make changes)|code analyst\."
    r"|architect engineer and provide direction)|You are an expert on the AI coding tool called A)",
    re.MULTILINE,
)
SIDE_PROMPTS = (
    "You are an expert software engineer that generates concise, one-line Git commit messages",
    "*Briefly* summarize this partial conversation about programming",
)
OWN_TEXTS = (
    *("Change get_factorial() to use math.factorial", "Refactor hello() into its own file."),
    *("Replace is_prime with a call to sympy.", "Change the greeting to be more casual"),
    "I switched to a new code base.",
    "I spoke to you previously about a number of things.",
    "I have *added these files to the chat*",
    "I am not sharing any files",
    "I am working with you on code in a git repository",
    "I committed the changes with git hash",
    "I updated the files.",
    "I edited the files myself.",
    "I added these files to the chat:",
    "I ran this command:",
    "I did `git reset --hard HEAD~1`",
    "I didn't see any properly formatted edits",
    "Don't try and edit any existing code",
    "Here are summaries of some files",
    "Here are some READ ONLY files",
    "# Fix any errors below, if possible.",
)
# Added to the newest message, and gone from it in the next request.
RULES = re.compile(
    r"(?<!\n)\n\n++"
    r"(?=# (?:\*SEARCH/REPLACE block\* Rules|File editing rules|V4A Diff Format Rules):"
    r"|To suggest changes to a file you MUST return|NEVER RETURN CODE!|Reply in [A-Z]\w+\.\s*\Z)"
)

# By the prefix of a model's name: the variable that holds the base URL, its default, the protocol.
ROUTES: dict[str, tuple[str, str, ProtocolName]] = {
    "openai": ("OPENAI_API_BASE", "https://api.openai.com/v1", "chat"),
    "anthropic": ("ANTHROPIC_API_BASE", "https://api.anthropic.com", "messages"),
    "deepseek": ("DEEPSEEK_API_BASE", "https://api.deepseek.com", "chat"),
    "openrouter": ("OPENROUTER_API_BASE", "https://openrouter.ai/api/v1", "chat"),
}
CLAUDE = re.compile("claude|sonnet|opus|haiku")


class Aider(Agent):
    name = "aider"
    label = "aider"
    scripted_by = ("-m", "--msg", "--message", "-f", "--message-file")
    resumes_by = "--restore-chat-history"
    foldable = False
    states_directory = False
    injected = Injected(openings=dict.fromkeys(OWN_TEXTS, EVENT))

    def recognises(self, headers: Headers, system_prompt: str) -> bool:
        return system_prompt.startswith(SIDE_PROMPTS) or bool(
            CHAT_PROMPT.search(system_prompt[:300])
        )

    def purpose(self, signs: Signs) -> Purpose:
        return Purpose.SIDE if signs.system_prompt.startswith(SIDE_PROMPTS) else Purpose.STEP

    def sort(self, role: Role, text: str) -> list[Part]:
        if role is not Role.USER or CHAT_PROMPT.match(text):
            return [Part(Kind.EVENT, text)]
        said, *rules = RULES.split(text, maxsplit=1)
        return [*self.injected.split(said, Kind.TYPED), *(Part(Kind.EVENT, each) for each in rules)]

    def working_directory(self, text: str) -> str:
        return ""  # its prompt holds whole files, and what they say is not about aider

    def configuration(self, setup: Setup) -> Path:
        return setup.home / ".aider.conf.yml"

    def options(self, setup: Setup) -> Document:
        """Those that bear on where it sends its requests."""
        folders = [*setup.project[:1], *setup.project[-1:]]
        files = [self.configuration(setup), *(folder / ".aider.conf.yml" for folder in folders)]
        given = last_option(setup.arguments, "--config", "-c")
        options = merged(map(setup.read, [*files, *([Path(given)] if given else [])]))
        for name in ("model", "openai-api-base"):
            variable = setup.env.get(f"AIDER_{name.upper().replace('-', '_')}")
            options[name] = (
                last_option(setup.arguments, f"--{name}") or variable or options.get(name)
            )
        assigned = take_option(setup.arguments, "--set-env")[0] or options.get("set-env") or []
        options["set-env"] = [assigned] if isinstance(assigned, str) else list(map(str, assigned))
        return options

    def routing(self, setup: Setup, gateway: Gateway) -> Values:
        if gateway.headers:
            raise CannotConnect("aider cannot send a header of ours, so it cannot use CTXWEB_TOKEN")
        options = self.options(setup)
        assigned = {
            name.strip(): url for name, _, url in (a.partition("=") for a in options["set-env"])
        }
        folders = [setup.home, *setup.project[:1], *setup.project[-1:]]
        env = merged([dict(setup.env), *(setup.read(each / ".env") for each in folders), assigned])
        if own_url := text_at(options, "openai-api-base"):
            env["OPENAI_API_BASE"] = own_url

        ours = {}
        for prefix, (variable, default, protocol) in ROUTES.items():
            if gateway.provider_named and prefix != prefix_of(text_at(options, "model")):
                continue
            other_name = variable.replace("API_BASE", "BASE_URL")
            upstream = env.get(variable) or env.get(other_name) or default
            ours[variable] = gateway.through(upstream, protocol)
            if other_name in env:
                ours[other_name] = ours[variable]
        if not ours:
            raise CannotConnect(f"with --provider, aider's model must be of {', '.join(ROUTES)}")
        values: Values = {}
        if own_url and "OPENAI_API_BASE" in ours:
            values["openai-api-base",] = ours.pop("OPENAI_API_BASE")
        if ours:  # this option outranks the environment and its .env files
            values["set-env",] = [f"{name}={url}" for name, url in (assigned | ours).items()]
        return values

    def launch(self, setup: Setup, gateway: Gateway, run: Run) -> Launch:
        values = self.routing(setup, gateway)
        replaced = [f"--{name}" for (name,) in values]
        ours = [f"--set-env={assignment}" for assignment in values.pop(("set-env",), [])]
        ours += [f"--{name}={value}" for (name,), value in values.items()]
        return Launch([*ours, *take_option(setup.arguments, *replaced)[1]])


def prefix_of(model: str) -> str:
    prefix, slash, _ = model.partition("/")
    if slash:
        return prefix
    return "anthropic" if CLAUDE.search(model) else "deepseek" if "deepseek" in model else "openai"
