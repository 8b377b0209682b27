"""Has a release write a data folder, and records what that release shows of it and sends next.

The stories are those of the latest recording, 0.2.0.
"""

import json
import shutil
import subprocess
import tarfile
import tempfile
import threading
import time
from pathlib import Path

from tests.support.agent import HTTP, PROTOCOLS, source_file
from tests.support.climbing import climb, climb_to_checkpoint
from tests.support.lookalikes import LOOKALIKES, SKILL, ClaudeCode, Codex
from tests.support.more_lookalikes import THREADLESS, Stranger
from tests.support.provider import MODEL, Provider, failure
from tests.support.servers import Process, until
from tests.system.upgrade.folder import BACKUP, DATABASE, NEEDLE, NOTE, sent_upstream
from tests.system.upgrade.record_homes import record_homes

LONG_RESULT = f"{source_file('head', 7_000)}{NEEDLE} 金额\n{source_file('tail', 7_000)}"
WINDOW = 20_000
TRIM = "/api/context-trim"


class Stories:
    """Each leaves a session running, with its last request sent and its next one ready."""

    def __init__(self, server, provider):
        self.server, self.provider = server, provider
        self.requests = {"last": {}, "next": {}}
        self.released = threading.Event()

    def tell(self):
        for protocol in PROTOCOLS:
            self.below_the_first_tier(protocol)
            self.with_two_checkpoints(protocol)
            self.without_an_id(protocol)
            self.with_a_pruned_result(protocol)
            self.without_a_model(protocol)
            self.with_a_gate(protocol)
            self.with_a_ready_checkpoint(protocol)
        for kind in (*LOOKALIKES, *THREADLESS, Stranger):
            self.as_an_agent_looks(kind, f"run-{kind.__name__}")
        for kind in (ClaudeCode, Codex, Stranger):
            self.as_an_agent_looks(kind, None)
        self.with_a_working_set()
        self.after_its_own_compaction()
        self.with_a_subscription()
        self.with_a_refused_reminder()
        self.with_a_learnt_window()
        self.with_a_summary_in_reserve()
        self.with_a_rewritten_result()
        self.with_an_undone_checkpoint()
        self.with_repaired_thinking()
        self.from_a_template()
        self.with_a_queued_job()

    def agent(self, protocol, session, **options):
        return self.server.agent(protocol, session, opening=f"Mend «{session}».", **options)

    def leave(self, story, agent, session):
        self.requests["last"][story] = self.request_of(agent)
        agent.step()
        self.requests["next"][story] = self.request_of(agent)
        self.server.drain(session)

    def request_of(self, agent):
        path = agent.url().removeprefix(self.server.url)
        # Agents differ in how they write JSON, and what is not edited keeps its spelling.
        terse = {"ensure_ascii": False, "separators": (",", ":")}
        body = json.dumps(agent.body(), **terse if agent.protocol == "messages" else {})
        return {"path": path, "headers": agent.headers, "body": body}

    def fold(self, agent, session):
        climb_to_checkpoint(self.server, agent, self.provider, session)

    def newest_session(self, agent):
        known = {each["id"] for each in self.server.sessions()}
        for _ in range(2):  # one step without tools is not listed yet
            agent.step()
        [session] = until(lambda: {each["id"] for each in self.server.sessions()} - known)
        return session

    def submit(self, path, **fields):
        HTTP.post(self.server.url + path, data=fields).raise_for_status()

    def switch_off(self, route, *keys, **more):
        url = f"{self.server.url}{TRIM}/{route}"
        saved = {
            "revision": HTTP.get(url).json()["revision"],
            "selections": dict.fromkeys(keys, False),
        }
        HTTP.put(url, json=saved | more).raise_for_status()

    def below_the_first_tier(self, protocol):
        agent = self.agent(protocol, session := f"short-{protocol}")
        climb(self.server, agent, 3 + PROTOCOLS.index(protocol), session)
        self.leave(session, agent, session)

    def with_two_checkpoints(self, protocol):
        agent = self.agent(protocol, session := f"long-{protocol}")
        agent.step()
        self.submit(f"/sessions/{session}/notes", text=NOTE)
        self.fold(agent, session)
        agent.reply("Now the totals, in 円.")
        self.fold(agent, session)
        climb(self.server, agent, 4, session)
        fork = agent.fork(base_url=f"{self.server.url}/p/test/s/fork-{protocol}")
        self.leave(session, agent, session)
        fork.add_step("The fork went another way.")
        self.leave(f"fork-{protocol}", fork, f"fork-{protocol}")

    def without_an_id(self, protocol):
        agent = self.server.agent(protocol, None, opening=f"A nameless task over {protocol}.")
        self.fold(agent, session := self.newest_session(agent))
        self.leave(f"nameless-{protocol}", agent, session)

    def with_a_pruned_result(self, protocol):
        agent = self.agent(protocol, session := f"pruned-{protocol}")
        agent.options["model"] = "large"
        for _ in range(36):
            agent.add_step()
        agent.step(LONG_RESULT, "bash", {"command": "make report"})
        agent.step()
        agent.send()
        self.server.compact(session)
        self.server.drain(session)
        agent.add_step()
        self.leave(session, agent, session)
        assert "ctxweb pruned" in self.provider.steps[-1].text

    def without_a_model(self, protocol):
        agent = self.agent(protocol, session := f"model-free-{protocol}")
        agent.base_url = agent.base_url.replace("/p/test/", "/p/down/")
        self.provider.on_summary = lambda call: failure(400, "No summaries today.")
        for _ in range(45):
            agent.add_step()
        self.leave(session, agent, session)
        assert "## Steps Since the Summary" in self.provider.steps[-1].checkpoint
        self.provider.on_summary = lambda call: None

    def with_a_gate(self, protocol):
        agent = self.agent(protocol, session := f"gated-{protocol}")
        agent.system = "You help.\n\n# Manners\nBe brief.\n\n# Safety\nAsk first.\n"
        climb(self.server, agent, 2, session)
        off = ("tool:edit", "section:Manners")
        self.switch_off(f"selection?sessionId={session}", *off, forced=True)
        climb(self.server, agent, 2, session)
        self.leave(session, agent, session)
        assert "Manners" not in self.provider.steps[-1].text

    def with_a_ready_checkpoint(self, protocol):
        agent = self.agent(protocol, session := f"ready-{protocol}")
        climb(self.server, agent, 7, session)
        self.leave(session, agent, session)
        self.server.compact(session)
        assert self.server.settled(session)["engine"]["pending"]["state"] == "ready"

    def as_an_agent_looks(self, kind, launch):
        story = launch or f"connected-{kind.__name__}"
        agent = kind(self.server, launch, f"Reconcile the ledgers of {story}")
        session = self.newest_session(agent)
        self.switch_off(f"selection?sessionId={session}", f"skill:{SKILL}", forced=True)
        self.fold(agent, session)
        agent.reply("Now total them")
        self.leave(story, agent, session)
        if kind in (ClaudeCode, Codex):
            child = kind(self.server, launch, f"Count the barges of {story}", agent)
            self.leave(f"{story}-subagent", child, self.newest_session(child))

    def with_a_working_set(self):
        agent = self.agent("chat", session := "working-set")
        agent.step("Moor on the left.", "skill", {"name": "mooring"})
        agent.step("Noted.", "todowrite", {"todos": [{"content": "Dredge", "status": "pending"}]})
        agent.step("Written.", "write", {"path": "dock.py", "content": "DEPTH = 4"})
        self.fold(agent, session)
        self.leave(session, agent, session)
        assert "Dredge" in self.provider.steps[-1].checkpoint

    def after_its_own_compaction(self):
        agent = ClaudeCode(self.server, session := "run-compacted", "Count the locks")
        self.fold(agent, session)
        agent.compact()
        climb(self.server, agent, 2, session)
        self.leave(session, agent, session)

    def with_a_subscription(self):
        login = {"authorization": "Bearer sk-ant-oat01-made-up"}
        agent = self.agent("messages", session := "subscribed", headers=login)
        self.fold(agent, session)
        self.leave(session, agent, session)

    def with_a_refused_reminder(self):
        agent = self.agent("chat", session := "refused")
        self.provider.on_step = lambda call: "Context window:" in call.text and failure(400, "No.")
        climb(self.server, agent, 8, session)
        self.leave(session, agent, session)
        self.provider.on_step = lambda call: None

    def with_a_learnt_window(self):
        agent = self.agent("chat", session := "overflowed")
        agent.options["model"] = "unlisted"
        for _ in range(25):
            agent.add_step(source_file(0, 20_000))
        self.leave(session, agent, session)
        assert self.provider.overflows

    def with_a_summary_in_reserve(self):
        agent = self.server.agent("chat", session := "paused", "brief", opening="Wait for me.")
        self.server.configure("rich_indexing", byPrice=True)
        for _ in range(30):
            agent.add_step("it went well " * 250, "bash", {"command": "make"})
        self.leave(session, agent, session)
        until(lambda: "in reserve" in self.server.text(f"/sessions/{session}"))
        self.server.configure("rich_indexing", byPrice=False)

    def with_a_rewritten_result(self):
        agent = self.agent("chat", session := "rewritten")
        self.fold(agent, session)
        agent.history[2]["result"] = agent.history[-3]["result"] = "[output removed]"
        self.leave(session, agent, session)

    def with_an_undone_checkpoint(self):
        agent = self.agent("responses", session := "undone")
        self.fold(agent, session)
        self.submit(f"/sessions/{session}/undo")
        self.leave(session, agent, session)
        assert not self.provider.steps[-1].checkpoint

    def with_repaired_thinking(self):
        agent = self.agent("messages", session := "repaired")
        climb(self.server, agent, 3, session)
        agent.history[1]["signature"] = "of another model"
        agent.step()
        self.leave(session, agent, session)
        assert "of another model" not in self.provider.steps[-1].text

    def from_a_template(self):
        self.switch_off("defaults?workspace=harbour", "tool:bash")
        where = {"x-ctxweb-workspace": "harbour"}
        self.leave("templated", self.agent("chat", "templated", headers=where), "templated")
        self.requests["next"]["new"] = self.request_of(self.agent("chat", "new", headers=where))

    def with_a_queued_job(self):
        agent = self.agent("messages", session := "queued")
        climb(self.server, agent, 7, session)
        self.leave(session, agent, session)
        agent.add_step()
        self.requests["after the job"] = self.request_of(agent)
        asked = len(self.provider.summaries)
        self.provider.on_summary = lambda call: self.released.wait(600) and None
        self.server.compact(session)
        until(lambda: self.provider.summaries[asked:])


def shown_by(server):
    sessions = server.sessions()
    for session in sessions:
        del session["usage"]["saved"], session["usage"]["savedTokens"]  # estimates may improve
    paths = ["/api/settings", f"{TRIM}/defaults?workspace=harbour"]
    for session in sessions:
        paths.append(f"/sessions/{session['id']}/export")
        paths += [f"{TRIM}/{name}?sessionId={session['id']}" for name in ("selection", "status")]
    return {"sessions": sessions, "answers": {path: server.get(path).json() for path in paths}}


def record(python, scratch):
    kept = scratch / "kept"
    kept.mkdir()
    with Provider(window=100_000) as provider:
        models = {MODEL: {"contextWindow": WINDOW}, "large": {"contextWindow": 100_000}}
        models["large"]["price"] = {"input": 3, "output": 15, "cacheRead": 0.3}
        usual = {"baseUrl": provider.url, "models": models}
        brief = {"cacheSeconds": 3, "models": {MODEL: {"contextWindow": 1_000_000}}}
        settings = {
            "providers": {"test": usual, "down": usual | {"private": True}, "brief": usual | brief},
            "context-window-reminder": {"everySteps": 3},
        }
        server = Process(scratch / "home", settings)
        server.python = python
        with server:
            stories = Stories(server, provider)
            stories.tell()
            subprocess.run(**server.command("backup", kept / BACKUP), check=True, timeout=120)
            server.process.terminate()  # which hands the running job back to the queue
            server.process.wait(60)

        for file in server.home.glob(f"data/{DATABASE}*"):
            shutil.copy(file, kept)
        recorded = {"provider": provider.url, "at": time.time(), **stories.requests}
        server.options = []
        for moment in ("last", "next"):
            shutil.rmtree(server.home / "data")
            shutil.copytree(kept, server.home / "data", ignore=shutil.ignore_patterns(BACKUP))
            with server:
                recorded |= shown_by(server)
                for request in recorded[moment].values():
                    request["upstream"] = sent_upstream(server, provider, request)
        stories.released.set()
    (kept / "recorded.json").write_text(json.dumps(recorded, indent=1))
    return kept


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(python, archive):
    with tempfile.TemporaryDirectory() as scratch:
        kept = record(Path(python).absolute(), Path(scratch))
        record_homes(Path(python).absolute(), kept)
        with tarfile.open(archive, "w:xz", preset=9) as packed:
            for file in sorted(kept.iterdir()):
                packed.add(file, file.name, filter=anonymous)
