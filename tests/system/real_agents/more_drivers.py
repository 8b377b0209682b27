"""The drivers of the agents that send no session id."""

import os
import select
import termios
import time
from threading import Thread

from tests.system.real_agents.bench import PATIENCE, RULE, eventually, write
from tests.system.real_agents.drivers import ALMANAC, KEY, Driver, drain
from tests.system.real_agents.wire import Reply


class GeminiCli(Driver):
    name, model, protocol = "gemini", "gemini-3-flash-preview", "gemini"

    def configure(self):
        variables = f"GEMINI_API_KEY={KEY}\nGOOGLE_GEMINI_BASE_URL={self.bench.provider.url}\n"
        write(self.bench.home / ".gemini/.env", variables)
        write(self.bench.project / "GEMINI.md", f"# Rules\n\n{RULE}\n")
        self.bench.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        self.settings = {
            "model": {"name": self.model},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.settings["security"] = {"auth": {"selectedType": "gemini-api-key"}}
        write(self.bench.home / ".gemini/settings.json", self.settings)

    def add_almanac(self):
        servers = {"mcpServers": {"almanac": ALMANAC}}
        write(self.bench.home / ".gemini/settings.json", self.settings | servers)

    def prompt(self, text):
        self.run("--yolo", "-p", text)

    def resume(self, text):
        self.run("--yolo", "--resume", "latest", "-p", text)

    def compact(self):
        """Headless, it takes /compress for a prompt, so its threshold is lowered for one run."""
        own = self.bench.project / ".gemini/settings.json"
        write(own, {"model": {"compressionThreshold": 0.001}})
        self.resume("Carry on")
        own.unlink()

    def shell(self, command):
        return Reply(tool="run_shell_command", arguments={"command": command})

    def read(self, path):
        return Reply(tool="read_file", arguments={"file_path": str(path)})

    def edit(self, path, old, new):
        change = {"old_string": old, "new_string": new, "instruction": "Change it"}
        return Reply(tool="replace", arguments={"file_path": str(path), **change})

    def delegate(self, task):
        return [Reply(tool="invoke_agent", arguments={"agent_name": "generalist", "prompt": task})]

    def use_mcp(self, server, tool, **arguments):
        if server == "ctxweb" and not self.connected:
            return []  # it takes servers only from its settings
        return [Reply(tool=f"mcp_{server}_{tool}", arguments=arguments)]

    def load_skill(self, name):
        return Reply(tool="activate_skill", arguments={"name": name})


class QwenCode(Driver):
    name, model = "qwen", "scripted-model"

    def configure(self):
        self.bench.env |= {"OPENAI_API_KEY": KEY, "OPENAI_MODEL": self.model}
        self.bench.env["OPENAI_BASE_URL"] = f"{self.bench.provider.url}/v1"

    def add_almanac(self):
        write(self.bench.project / ".qwen/settings.json", {"mcpServers": {"almanac": ALMANAC}})

    def prompt(self, text):
        self.run("--yolo", "-p", text)

    def resume(self, text):
        self.run("--yolo", "--continue", "-p", text)

    def compact(self):
        self.resume("/compress")

    read = GeminiCli.read

    def shell(self, command):
        """On a busy machine, it loses the output of a command that ends at once."""
        return GeminiCli.shell(self, f"{command} && sleep 0.3")

    def edit(self, path, old, new):
        change = {"old_string": old, "new_string": new}
        return Reply(tool="edit", arguments={"file_path": str(path), **change})

    def delegate(self, task):
        arguments = {"description": "Count", "prompt": task, "subagent_type": "general-purpose"}
        return [Reply(tool="agent", arguments=arguments | {"run_in_background": False})]

    def use_mcp(self, server, tool, **arguments):
        name = f"mcp__{server}__{tool}"
        return [
            Reply(tool="tool_search", arguments={"query": f"select:{name}"}),
            Reply(tool="tool_call", arguments={"name": name, "arguments": arguments}),
        ]

    def load_skill(self, name):
        return Reply(tool="skill", arguments={"skill": name})


class QwenCodeOnMessages(QwenCode):
    """Here it poses as Claude Code."""

    protocol = "messages"

    def configure(self):
        entry = {"id": self.model, "envKey": "MY_KEY", "baseUrl": self.bench.provider.url}
        entry["generationConfig"] = {"samplingParams": {"max_tokens": 8_000}, "reasoning": False}
        settings = {"modelProviders": {"anthropic": [entry]}, "model": {"name": self.model}}
        settings["security"] = {"auth": {"selectedType": "anthropic"}}
        write(self.bench.home / ".qwen/settings.json", settings | {"$version": 4})
        self.bench.env["MY_KEY"] = KEY


class Cline(Driver):
    name, model = "cline", "scripted-model"

    def configure(self):
        self.bench.env["CLINE_SESSION_BACKEND_MODE"] = "local"  # so that no daemon is left behind
        where = ["-b", f"{self.bench.provider.url}/v1", "-m", self.model, "-k", KEY]
        self.bench.run(["cline", "auth", "-p", "openai-compatible", *where])

    def add_almanac(self):
        servers = self.bench.home / ".cline/data/settings/cline_mcp_settings.json"
        write(servers, {"mcpServers": {"almanac": ALMANAC | {"timeout": PATIENCE}}})

    def prompt(self, text):
        self.run("--act", text)

    def resume(self, text):
        """Only its terminal app resumes."""
        steps = self.bench.seen["step"]
        expected = len(steps) + len(self.bench.script) + 1
        [session] = (self.bench.home / ".cline/data/sessions").iterdir()
        screen, terminal = os.openpty()
        termios.tcsetwinsize(terminal, (40, 120))
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
        with self.bench.background(self.command("--id", session.name), **streams):
            os.close(terminal)
            shown = b""
            while b"Thinking" not in shown:  # of the steps so far
                assert select.select([screen], [], [], PATIENCE)[0], shown[-2000:]
                shown += os.read(screen, 65_536)
            Thread(target=drain, args=[screen], daemon=True).start()
            for keys in (text, "\r"):
                time.sleep(3)  # it takes keys that come at once for a paste
                os.write(screen, keys.encode())
            eventually(lambda: len(steps) == expected)

    compact = None

    def shell(self, command):
        return Reply(tool="run_commands", arguments={"commands": [command]})

    def read(self, path):
        return Reply(tool="read_files", arguments={"files": [{"path": str(path)}]})

    def edit(self, path, old, new):
        return Reply(tool="editor", arguments={"path": str(path), "old_text": old, "new_text": new})

    def delegate(self, task):
        return []

    def use_mcp(self, server, tool, **arguments):
        return [Reply(tool=f"{server}__{tool}", arguments=arguments)]

    def load_skill(self, name):
        return Reply(tool="skills", arguments={"skill": name})


class Crush(Driver):
    name, model = "crush", "scripted-model"
    resume = compact = None  # only its terminal app's menus have them

    def configure(self):
        model = {"id": self.model, "name": "Mine", "context_window": 200_000}
        provider = {"type": "openai-compat", "base_url": f"{self.bench.provider.url}/v1"}
        provider |= {"api_key": KEY, "models": [model | {"default_max_tokens": 4_000}]}
        options = {"skills_paths": [str(self.bench.project / ".agents/skills")]}
        options |= {"disable_provider_auto_update": True, "disable_metrics": True}
        config = {"providers": {"mine": provider}, "options": options}
        write(self.bench.home / ".config/crush/crush.json", config)

    def add_almanac(self):
        write(self.bench.project / "crush.json", {"mcp": {"almanac": {"type": "stdio", **ALMANAC}}})

    def prompt(self, text):
        self.run("run", text)

    def read(self, path):
        return Reply(tool="view", arguments={"file_path": str(path)})

    edit = QwenCode.edit

    def delegate(self, task):
        return [Reply(tool="agent", arguments={"prompt": task})]

    def use_mcp(self, server, tool, **arguments):
        return [Reply(tool=f"mcp_{server}_{tool}", arguments=arguments)]

    def load_skill(self, name):
        return self.read(self.bench.project / f".agents/skills/{name}/SKILL.md")


class Aider(Driver):
    name, model = "aider", "scripted-model"

    def configure(self):
        options = f"model: openai/{self.model}\nopenai-api-base: {self.bench.provider.url}/v1\n"
        options += "edit-format: diff\nyes-always: true\nmap-tokens: 0\n"
        quiet = (
            "fancy-input",
            "check-update",
            "analytics",
            "show-model-warnings",
            "show-release-notes",
        )
        options += "".join(f"{name}: false\n" for name in quiet)
        write(self.bench.home / ".aider.conf.yml", options)
        self.bench.env |= {"OPENAI_API_KEY": KEY, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

    def prompt(self, text):
        self.run("--message", text)

    def chat(self, *lines, resume=False):
        write(self.bench.folder / "typed.txt", "".join(f"{line}\n" for line in lines))
        with (self.bench.folder / "typed.txt").open() as typed:
            self.bench.run(self.command(*["--restore-chat-history"] * resume), stdin=typed)


MORE_DRIVERS = {
    "gemini": GeminiCli,
    "qwen": QwenCode,
    "qwen-messages": QwenCodeOnMessages,
    "cline": Cline,
    "crush": Crush,
}
