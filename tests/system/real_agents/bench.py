"""A throwaway home and project, a scripted provider and a ctxweb server, for one real agent."""

import json
import os
import signal
import subprocess
import time
from collections import deque
from contextlib import ExitStack, contextmanager, suppress

import httpx

from ctxweb import agents
from ctxweb.agents.base import Purpose, Signs
from ctxweb.checkpoint.laws import SECTIONS
from tests.support import rules
from tests.support.commands import CTXWEB, free_port
from tests.system.real_agents.wire import Provider, Reply, Tap

WINDOW = 80_000
PATIENCE = 120  # seconds
RULE = "Name every ledger after a river."
SKILL = "fold-paper-cranes"
SUMMARY = "".join(f"## {heading}\nThe ledgers are being read.\n\n" for heading in SECTIONS)
OWN_SUMMARY = "The agent folded its own history."


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def answers(url):
    try:
        return httpx.get(url, timeout=2).is_success
    except httpx.HTTPError:
        return False


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


class Bench(ExitStack):
    """Put the main thread's next replies, or functions that give them, into `script`.

    `seen` sorts what the provider got. The folder has it too, to look at when a test has failed.
    """

    def __init__(self, folder):
        super().__init__()
        self.folder = folder.resolve()
        self.home, self.project = self.folder / "home", self.folder / "river ledgers"
        self.port = free_port()
        self.url = self.entrance = f"http://127.0.0.1:{self.port}"
        self.script = deque()
        self.refusals = []  # what a strict provider would have refused
        self.seen = {kind: [] for kind in ("step", "subagent", "side", "summary", "compaction")}
        self.provider = self.enter_context(Provider(self.answer))
        self.env = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([os.environ["CTXWEB_TEST_AGENTS"], os.defpath]),
            "DSH_TELEMETRY_DISABLED": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "PI_OFFLINE": "1",
        }
        self.home.mkdir()
        for name in ("AGENTS.md", "CLAUDE.md"):
            write(self.project / name, f"# Rules\n\n{RULE}\n")
        self.add_skill(SKILL, "Folds cranes.", "Crease along the diagonal first.")
        subprocess.run(["git", "init", "-q", self.project], env=self.env, check=True)

    def add_skill(self, name, description, body, folder="."):
        text = f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"
        for own in (".agents", ".claude", ".qwen"):
            write(self.project / folder / own / "skills" / name / "SKILL.md", text)

    def answer(self, request):
        kind = kind_of(request)
        self.seen[kind].append(request)
        kept = {"headers": request.headers, "body": request.body}
        write(self.folder / f"requests/{kind}-{len(self.seen[kind])}.json", kept)
        # Codex itself sends an empty `tools`, and a `tool_choice` for tools inside `input`.
        checked = request.body | {"tools": request.body.get("tools") or None}
        checked.pop("tool_choice", None)
        if refusal := rules.refusal(rules.protocol_of(request.path), checked):
            self.refusals.append(f"{kind} {len(self.seen[kind])}: {refusal}")
        if kind == "step":
            reply = self.script.popleft() if self.script else Reply("All done.")
            return reply() if callable(reply) else reply
        if kind == "compaction" and "<state_snapshot>" in request.text:
            return Reply(f"<state_snapshot>{OWN_SUMMARY}</state_snapshot>")
        if "responseJsonSchema" in request.text:  # Gemini CLI asks whether it goes in circles
            return Reply(
                '{"unproductive_state_analysis": "No.", "unproductive_state_confidence": 0}'
            )
        if kind == "subagent" and "complete_task" in request.text:
            return Reply(tool="complete_task", arguments={"result": {"response": "Very well"}})
        texts = {"summary": SUMMARY, "compaction": OWN_SUMMARY}
        return Reply(f"<summary>{texts[kind]}</summary>" if kind in texts else "Very well")

    def serve(self, protocol, *models, url=""):
        provider = {"baseUrl": url or self.provider.url, "protocol": protocol}
        provider["models"] = {model: {"contextWindow": WINDOW} for model in models}
        write(self.folder / "settings.yaml", {"providers": {"scripted": provider}})
        options = ["--port", str(self.port), "--config", str(self.folder / "settings.yaml")]
        self.enter_context(self.background(ctxweb("serve", *options)))
        eventually(lambda: answers(f"{self.url}/healthz"))

    def tap(self):
        """From here on, agents come through a Tap."""
        tap = self.enter_context(Tap(self.url))
        self.entrance = tap.url
        return tap

    def run(self, command, stdin=subprocess.DEVNULL):
        done = subprocess.run(
            command,
            env=self.env,
            cwd=self.project,
            stdin=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    @contextmanager
    def background(self, command, **streams):
        options = {"stdin": subprocess.DEVNULL, "start_new_session": True} | streams
        with subprocess.Popen(command, env=self.env, cwd=self.project, text=True, **options) as job:
            try:
                yield job
            finally:
                with suppress(ProcessLookupError):  # Cline's launcher passes no signal on
                    os.killpg(job.pid, signal.SIGTERM)

    def get(self, path, **query):
        return httpx.get(self.url + path, params=query).raise_for_status().json()

    def put(self, path, body, **query):
        httpx.put(self.url + path, params=query, json=body).raise_for_status()

    def state(self, session):
        return self.get("/api/rich-indexing/state", sessionId=session["id"])["state"]

    def sessions(self):
        return self.get("/api/sessions")["sessions"]


def ctxweb(*arguments):
    return [*CTXWEB, *arguments]


def kind_of(request):
    if request.headers.get("x-ctxweb-purpose") == "compaction":
        return "summary"
    system = "\n\n".join(request.texts("system", "developer"))
    agent, has_tools = agents.recognise(request.headers, system), bool(request.body.get("tools"))
    last_text = (request.texts("user") or [""])[-1]
    purpose = agent.purpose(Signs(request.headers, system, has_tools, last_text))
    if purpose is Purpose.STEP and agent.thread(request.headers, system).subagent:
        return "subagent"
    return purpose.name.lower()
