"""How a person uses each real agent: set it up, give it a task, resume, compact."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread, Timer

import httpx
import tomlkit

from tests.support.commands import free_port
from tests.system.real_agents.bench import PATIENCE, answers, ctxweb, eventually, write
from tests.system.real_agents.wire import Reply

KEY = "made-up-key"
ALMANAC = {"command": sys.executable, "args": [str(Path(__file__).with_name("almanac.py"))]}


def drain(screen):
    with suppress(OSError):  # the terminal has closed
        while os.read(screen, 65_536):
            pass
    os.close(screen)


class Driver:
    name = model = ""
    protocol = "chat"

    def __init__(self, bench):
        self.bench = bench
        self.connected = False  # then the agent is started by itself

    def command(self, *arguments):
        if self.connected:
            return [self.name, *arguments]
        return ctxweb("run", "--url", self.bench.entrance, self.name, *arguments)

    def run(self, *arguments):
        return self.bench.run(self.command(*arguments))

    def shell(self, command):
        return Reply(tool="bash", arguments={"command": command, "description": "Run it"})

    def use_mcp(self, server, tool, **arguments):
        return [Reply(tool=f"mcp__{server}__{tool}", arguments=arguments)]

    def load_skill(self, name):
        return Reply(tool="skill", arguments={"name": name})

    def thread_id(self, header):
        return self.bench.seen["step"][-1].headers[header]

    @contextmanager
    def served(self, *arguments, probe):
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        with (
            self.bench.background(self.command(*arguments, "--port", str(port))),
            httpx.Client(base_url=url, timeout=PATIENCE) as client,
        ):
            eventually(lambda: answers(url + probe))
            yield client

    @contextmanager
    def json_lines(self, *arguments):
        """Yields `ask(message, until)`, which returns the first answer that holds `until`."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self.bench.background(self.command(*arguments), **pipes) as agent:

            def ask(message, until):
                print(json.dumps(message), file=agent.stdin, flush=True)
                return json.loads(next(line for line in agent.stdout if until in line))

            watchdog = Timer(PATIENCE, agent.terminate)
            watchdog.start()
            try:
                yield ask
            finally:
                watchdog.cancel()


class Dsh(Driver):
    name, model = "dsh", "deepseek-v4-flash"
    patches = ()

    def configure(self):
        self.bench.env |= {"DEEPSEEK_BASE_URL": self.bench.provider.url, "DEEPSEEK_API_KEY": KEY}

    def add_almanac(self):
        server = {"serverName": "almanac", "transport": "stdio", **ALMANAC}
        client = {"id": "mcp-almanac", "name": "@deepseek-ai/dsh-mcp-client", "config": server}
        write(self.bench.folder / "almanac.yml", [{"insert": [client]}])
        self.patches = ["--patch", str(self.bench.folder / "almanac.yml")]

    def prompt(self, text):
        self.run(*self.patches, "--profile", "headless", text)

    def resume(self, text):
        steps = self.bench.seen["step"]
        with self.web() as call:
            prompt = {"mode": "queue", "content": [{"type": "text", "text": text}]}
            call("session.prompt", {"sessionId": self.session(), **prompt})
            eventually(lambda: text in steps[-1].text and not self.bench.script)
            eventually(
                lambda: not any(item["running"] for item in call("session.list", {})["items"])
            )

    def compact(self):
        with self.web() as call:
            arguments = {"agentId": self.session(), "line": "/compact", "images": []}
            call("commands/execute", {"args": arguments})

    def delegate(self, task):
        arguments = {"description": "Count", "prompt": task, "run_in_background": False}
        return [Reply(tool="subagent", arguments=arguments)]

    def session(self):
        return self.thread_id("x-deepseek-harness-session-id")

    @contextmanager
    def web(self):
        """Only the web app resumes a session or takes a command."""
        with self.served("web", "--no-open", probe="/") as client:

            def call(method, payload):
                body = {
                    "type": "client-request",
                    "rpcId": "1",
                    "method": method,
                    "payload": payload,
                }
                result = (
                    client.post(f"/api/{method}", json=body).raise_for_status().json()["result"]
                )
                assert result["ok"], result
                return result.get("value")

            eventually(lambda: client.post("/api/session.list", json={}).status_code != 404)
            yield call


class ClaudeCode(Driver):
    name, model, protocol = "claude", "claude-opus-5-6", "messages"

    def configure(self):
        env = {"ANTHROPIC_BASE_URL": self.bench.provider.url}
        allowed = ["Bash", "Skill", "mcp__almanac"]
        settings = {"model": self.model, "env": env, "permissions": {"allow": allowed}}
        write(self.bench.home / ".claude/settings.json", settings)
        self.bench.env["ANTHROPIC_API_KEY"] = KEY

    def add_almanac(self):
        write(self.bench.home / ".claude.json", {"mcpServers": {"almanac": ALMANAC}})

    def prompt(self, text):
        self.run("-p", text)

    def resume(self, text):
        self.run("--continue", "-p", text)

    def compact(self):
        self.resume("/compact")

    @contextmanager
    def in_a_terminal(self, task):
        answered = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY]},
            "projects": {str(self.bench.project): {"hasTrustDialogAccepted": True}},
        }
        write(self.bench.home / ".claude.json", answered)
        screen, terminal = os.openpty()
        command = self.command("--permission-mode", "default", task)
        Thread(target=drain, args=[screen], daemon=True).start()
        with self.bench.background(command, stdin=terminal, stdout=terminal, stderr=terminal):
            os.close(terminal)
            yield

    def read(self, path):
        return Reply(tool="Read", arguments={"file_path": str(path)})

    def shell(self, command):
        return Reply(tool="Bash", arguments={"command": command})

    def delegate(self, task):
        return [Reply(tool="Agent", arguments={"description": "Count", "prompt": task})]

    def use_mcp(self, server, tool, **arguments):
        search = Reply(tool="ToolSearch", arguments={"query": f"select:mcp__{server}__{tool}"})
        return [search, *super().use_mcp(server, tool, **arguments)]

    def load_skill(self, name):
        return Reply(tool="Skill", arguments={"skill": name})


class ClaudeCodeWithReminders(ClaudeCode):
    """For this model, what it injects is in tagged blocks and not in system messages."""

    model = "claude-sonnet-4-5"


class Codex(Driver):
    name, model, protocol = "codex", "scripted-model", "responses"

    def configure(self):
        config = (
            f'model = "{self.model}"\nmodel_provider = "mine"\n\n[model_providers.mine]\n'
            f'name = "Mine"\nbase_url = "{self.bench.provider.url}/v1"\nenv_key = "MY_KEY"\n'
        )
        write(self.bench.home / ".codex/config.toml", config)
        self.bench.env["MY_KEY"] = KEY
        # Its login shell may reset PATH, so ctxweb is there as an installer would put it.
        write(self.bench.home / ".profile", f'PATH="$PATH:{Path(sys.executable).parent}"\n')

    def add_almanac(self):
        server = ALMANAC | {"default_tools_approval_mode": "approve", "required": True}
        with (self.bench.home / ".codex/config.toml").open("a") as config:
            config.write(tomlkit.dumps({"mcp_servers": {"almanac": server}}))

    def prompt(self, text):
        self.run("exec", text)

    def resume(self, text):
        self.run("exec", "resume", "--last", text)

    def compact(self):
        """What the terminal app's /compact sends; `exec` has no commands."""
        thread = {"threadId": self.thread_id("thread-id")}
        client = {"clientInfo": {"name": "codex_test", "version": "1"}}
        with self.json_lines("app-server") as ask:
            ask({"id": 1, "method": "initialize", "params": client}, '"id":1')
            ask({"id": 2, "method": "thread/resume", "params": thread}, '"id":2')
            ask({"id": 3, "method": "thread/compact/start", "params": thread}, "turn/completed")

    def shell(self, command):
        return Reply(tool="exec_command", arguments={"cmd": command})

    def delegate(self, task):
        return [Reply(tool="spawn_agent", arguments={"message": task}, namespace="multi_agent_v1")]

    def use_mcp(self, server, tool, **arguments):
        return [Reply(tool=tool, arguments=arguments, namespace=f"mcp__{server}")]

    def load_skill(self, name):
        return self.shell(f"cat .agents/skills/{name}/SKILL.md")


class CodexWithToolSearch(Codex):
    model = "gpt-5.5"

    def use_mcp(self, server, tool, **arguments):
        search = Reply(tool="tool_search", arguments={"query": f"{server} {tool}"})
        return [search, *super().use_mcp(server, tool, **arguments)]


class CodexInCodeMode(Codex):
    """Its default model calls tools from a script."""

    model = "gpt-6.3-astra"

    def shell(self, command):
        return self.script("exec_command", {"cmd": command})

    def use_mcp(self, server, tool, **arguments):
        return [self.script(f"mcp__{server}__{tool}", arguments)]

    def delegate(self, task):
        arguments = {"task_name": "count", "message": task}
        return [
            Reply(tool="spawn_agent", arguments=arguments, namespace="collaboration"),
            Reply(tool="wait_agent", namespace="collaboration"),
        ]

    def script(self, tool, arguments):
        return Reply(tool="exec", arguments=f"text(await tools.{tool}({json.dumps(arguments)}))")


class Opencode(Driver):
    name, model = "opencode", "scripted-model"

    def configure(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.bench.provider.url}/v1", "apiKey": KEY},
            "models": {self.model: {"limit": {"context": 200_000, "output": 8_000}}},
        }
        config = {"$schema": "https://opencode.ai/config.json", "model": f"mine/{self.model}"}
        config["provider"] = {"mine": provider}
        write(self.bench.home / ".config/opencode/opencode.json", config)

    def add_almanac(self):
        server = {"type": "local", "command": [ALMANAC["command"], *ALMANAC["args"]]}
        write(self.bench.project / "opencode.json", {"mcp": {"almanac": server}})

    def prompt(self, text):
        self.run("run", *text.split())  # it puts quotes around an argument with spaces

    def resume(self, text):
        self.run("run", "--continue", *text.split())

    def compact(self):
        with self.served("serve", probe="/global/health") as client:
            path = f"/session/{self.thread_id('x-session-id')}/summarize"
            client.post(path, json={"providerID": "mine", "modelID": self.model}).raise_for_status()

    def delegate(self, task):
        arguments = {"description": "Count", "prompt": task, "subagent_type": "general"}
        return [Reply(tool="task", arguments=arguments)]

    def use_mcp(self, server, tool, **arguments):
        return [Reply(tool=f"{server}_{tool}", arguments=arguments)]


class Pi(Driver):
    name, model = "pi", "scripted-model"

    def configure(self):
        provider = {"baseUrl": f"{self.bench.provider.url}/v1", "api": "openai-completions"}
        provider |= {"apiKey": KEY, "models": [{"id": self.model, "contextWindow": 200_000}]}
        folder = self.bench.home / ".pi/agent"
        write(folder / "models.json", {"providers": {"mine": provider}})
        write(folder / "settings.json", {"defaultProvider": "mine", "defaultModel": self.model})

    def prompt(self, text):
        self.run("-p", text)

    def resume(self, text):
        self.run("--continue", "-p", text)

    def compact(self):
        with self.json_lines("--continue", "--mode", "rpc") as ask:
            assert ask({"type": "compact"}, '"command":"compact"')["success"]

    def add_almanac(self):
        """It takes no MCP servers."""

    def delegate(self, task):
        return []

    def use_mcp(self, server, tool, **arguments):
        return []

    def load_skill(self, name):
        return Reply(tool="read", arguments={"path": f".agents/skills/{name}/SKILL.md"})


DRIVERS = {
    "dsh": Dsh,
    "claude": ClaudeCode,
    "claude-reminders": ClaudeCodeWithReminders,
    "codex": Codex,
    "codex-tool-search": CodexWithToolSearch,
    "codex-code-mode": CodexInCodeMode,
    "opencode": Opencode,
    "pi": Pi,
}
