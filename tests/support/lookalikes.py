"""Scripted agents that send what the five real ones do: the same shapes, in invented words."""

import json
import uuid

from tests.support.agent import Agent

DIRECTORY = "/srv/river ledgers"
TASK = "Reconcile the river ledgers"
RULE = "Name every ledger after a river."
SKILL, SKILL_ABOUT = "fold-cranes", "Folds paper cranes."
OWN_SUMMARY = "The agent folded its own history."
SKILLS_AS_XML = (
    f"<available_skills>\n  <skill>\n    <name>{SKILL}</name>\n"
    f"    <description>{SKILL_ABOUT}</description>\n  </skill>\n</available_skills>"
)


class System(str):
    """A text in the history that goes out with the system's role."""


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def turns(*texts):
    return [{"user": text} for text in texts]


def words_in(checkpoint):
    """The lines that a checkpoint gives as typed by the person."""
    section = checkpoint.partition("## User Messages\n")[2].partition("\n## ")[0]
    return [line for line in section.splitlines() if line and not line.startswith("### Message")]


class Lookalike(Agent):
    name, wire = "", "chat"
    prompt = "You help with ledgers."
    summary_opening = ""

    def __init__(self, server, launch="run-1", task=TASK, parent=None):
        """`launch` is the id that `ctxweb run` gives; a connected agent has none."""
        self.thread, self.parent = str(uuid.uuid4()), parent
        super().__init__("", self.wire, headers=self.identity())
        self.start(server, launch)
        self.system, self.history = self.prompt, self.opening(task)

    def start(self, server, launch):
        self.base_url = f"{server.url}/p/test" + (f"/s/{launch}" if launch else "")

    def opening(self, task):
        return turns(task)

    def side_call(self, *texts, system="You name things."):
        call = self.fork()
        call.system, call.tools, call.history = system, [], turns(*texts)
        return call

    def own_compaction(self, instruction, headers=None):
        call = self.fork()
        call.history += turns(instruction)
        call.headers |= headers or {}
        return call

    def compact(self):
        self.compaction_call().send()
        self.history = self.opening(f"{self.summary_opening}\n{OWN_SUMMARY}")

    def flattened(self):
        said = (turn.get("user") or turn.get("result") or "" for turn in self.history)
        return "<conversation>\n" + "\n".join(said) + "\n</conversation>\nSum it up."


class Dsh(Lookalike):
    name = "dsh"
    prompt = f"You help with ledgers. Your working directory is {DIRECTORY}.\n\nBe brief."
    summary_opening = "This is an automatically generated checkpoint of the work."

    def identity(self):
        return {"x-deepseek-harness-session-id": ("" if self.parent else "session-") + self.thread}

    def opening(self, task):
        skills = f"<available_skills>\n- `{SKILL}`: {SKILL_ABOUT}\n</available_skills>"
        runtime = "Current runtime context. Files may be changed."
        return turns(task, self.rules(RULE), runtime, reminder(f"Skills:\n\n{skills}"))

    def rules(self, text):
        return reminder(f"Mind these workspace instructions.\n\nInstructions from: A.md\n\n{text}")

    def title_call(self):
        return self.side_call(f"Generate the session title for: {TASK}")

    def compaction_call(self):
        return self.own_compaction("Sum it up.", {"x-deepseek-harness-compact": "1"})


class ClaudeCode(Lookalike):
    """With `tagged`, what it injects is in the user's messages, as for older models."""

    name, wire = "claude", "messages"
    summary_opening = "This session is being continued from a previous conversation."
    tagged = False

    def identity(self):
        if self.parent:
            return self.parent.identity() | {"x-claude-code-agent-id": self.thread[:8]}
        return {"x-claude-code-session-id": self.thread}

    def opening(self, task):
        context = (
            f"# Environment\n - Primary working directory: {DIRECTORY}",
            "The following deferred tools can be loaded:\nmcp__almanac__tides",
            self.skills(f"- {SKILL}: {SKILL_ABOUT}"),
        )
        return turns(self.rules(RULE), task, *map(System, context))

    def rules(self, text):
        return reminder(f"Codebase and user instructions:\n\nContents of /srv/A.md:\n\n{text}")

    def skills(self, lines):
        return f"The following skills are ready for the Skill tool:\n\n{lines}"

    def body(self):
        body = super().body()
        messages, body["messages"] = body["messages"], []
        for message in messages:
            blocks = message["content"]
            injected = [b["text"] for b in blocks if isinstance(b.get("text"), System)]
            own = [block for block in blocks if not isinstance(block.get("text"), System)]
            body["messages"].append(message | {"content": own})
            if injected and not self.tagged:
                body["messages"].append({"role": "system", "content": "\n\n".join(injected)})
            elif injected and own[0]["type"] == "tool_result":
                own[0]["content"] += "".join(f"\n\n{reminder(text)}" for text in injected)
            else:
                own[:0] = [{"type": "text", "text": reminder(text)} for text in injected]
        return body

    def title_call(self):
        return self.side_call(TASK)

    def compaction_call(self):
        return self.own_compaction("Sum it up.", {"x-claude-code-request-class": "compaction"})


class TaggedClaudeCode(ClaudeCode):
    tagged = True


class Codex(Lookalike):
    name, wire = "codex", "responses"
    summary_opening = "Another language model started to solve this problem."

    def identity(self):
        parent = {"x-codex-parent-thread-id": self.parent.thread} if self.parent else {}
        return {"originator": "codex_exec", "thread-id": self.thread, **parent}

    def opening(self, task):
        inherited = self.parent.fork().history if self.parent else None
        place = f"<environment_context>\n  <cwd>{DIRECTORY}</cwd>\n</environment_context>"
        return [*(inherited or turns(self.skills(SKILL), self.rules(RULE), place)), *turns(task)]

    def rules(self, text):
        return f"# AGENTS.md instructions for /srv\n\n<INSTRUCTIONS>\n{text}\n</INSTRUCTIONS>"

    def skills(self, name):
        listed = f"### Available skills\n- {name}: (file: r1/{name}/SKILL.md)"
        return System(f"<skills_instructions>\n{listed}\n</skills_instructions>")

    def body(self):
        body = super().body()
        prompt = [{"type": "input_text", "text": System(body.pop("instructions"))}]
        body["input"].insert(0, {"role": "user", "content": prompt})
        for item in body["input"]:
            text = item["content"][0]["text"] if item.get("role") == "user" else ""
            if isinstance(text, System):
                item["role"] = "developer"
            elif isinstance(text, dict):  # an item of a type of its own
                item.clear()
                item.update(text)
        return body

    def compaction_call(self):
        metadata = json.dumps({"request_kind": "compaction"})
        return self.own_compaction("Sum it up.", {"x-codex-turn-metadata": metadata})


class Opencode(Lookalike):
    name = "opencode"
    prompt = f"You help.\n<env>\n  Working directory: {DIRECTORY}\n</env>\n{RULE}\n{SKILLS_AS_XML}"

    def identity(self):
        parent = {"x-parent-session-id": self.parent.thread} if self.parent else {}
        return {"x-opencode-session-id": self.thread, **parent}

    def title_call(self):
        return self.side_call("Find a title:\n", TASK)

    def compact(self):
        self.side_call(f"So far:\n\n{self.flattened()}").send()
        self.history = [*turns("What did we do so far?"), {"said": OWN_SUMMARY, "calls": []}]


class Pi(Lookalike):
    name = "pi"
    prompt = (
        f"You help.\n\nAvailable tools:\n- read: Reads\n- edit: Edits\n\n{RULE}\n\n{SKILLS_AS_XML}"
        f"\nCurrent date: 2031-01-02\nCurrent working directory: {DIRECTORY}"
    )
    summary_opening = "The conversation history before this point was compacted:"

    def identity(self):
        return {"x-session-affinity": self.thread}

    def compaction_call(self):
        return self.side_call(self.flattened(), system="You are a context summarization assistant.")


LOOKALIKES = [Dsh, ClaudeCode, TaggedClaudeCode, Codex, Opencode, Pi]
