"""Scripted agents that send what the real ones without a session id do, in invented words."""

import json

from tests.support.lookalikes import (
    DIRECTORY,
    OWN_SUMMARY,
    RULE,
    SKILL,
    SKILL_ABOUT,
    SKILLS_AS_XML,
    Lookalike,
    reminder,
    turns,
)


class Threadless(Lookalike):
    user_agent = "generic/1"
    subagent_prompt = ""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.system = self.subagent_prompt if self.parent else self.prompt

    def identity(self):
        return {"user-agent": self.user_agent}


class GeminiCli(Threadless):
    name, wire, user_agent = "gemini", "gemini", "GeminiCLI/1.0/test-model (linux; x64)"
    prompt = f"You help with ledgers.\n\n{SKILLS_AS_XML}"
    subagent_prompt = "You run errands. End each with `complete_task`."

    def opening(self, task):
        place = f"- **Workspace Directories:**\n  - {DIRECTORY}"
        return turns(f"<session_context>\n{place}\n{RULE}\n</session_context>", task)

    def title_call(self):
        return self.side_call("How hard is this task?")

    def compact(self):
        call = self.own_compaction("Think. Then, generate the updated <state_snapshot>.")
        call.tools = []
        call.send()
        self.history = self.opening(f"<state_snapshot>{OWN_SUMMARY}</state_snapshot>")


class QwenCode(Threadless):
    name, user_agent = "qwen", "QwenCode/0.1.0 (linux; x64)"
    prompt = f"You are Qwen Code, and help with ledgers.\n\n{RULE}"
    subagent_prompt = "- You operate in non-interactive mode: do not ask the user questions."
    DATE = reminder("The current date is: the second of January.")

    def opening(self, task):
        skill = f"<skill>\n<name>\n{SKILL}\n</name>\n<description>\n{SKILL_ABOUT}\n</description>"
        listed = f"<available_skills>\n{skill}\n</skill>\n</available_skills>"
        place = f"This is the Qwen Code.\nI'm currently working in the directory: {DIRECTORY}"
        skills = f"The following skills are available for use with the Skill tool.\n\n{listed}"
        return turns(reminder(skills), reminder(place), self.DATE, task)

    def start(self, server, launch):
        """A resume drops the old reminder of the date."""
        super().start(server, launch)
        self.history = [turn for turn in self.history if turn.get("user") != self.DATE]

    def title_call(self):
        """Its memory subagent, which has the same history and tools of its own."""
        call = self.own_compaction("Save what is worth keeping.")
        call.system = "You are now acting as the managed memory keeper."
        return call

    def compact(self):
        self.own_compaction("Think. Then, produce the <state_snapshot> XML.").send()
        self.history = self.opening(
            f"{OWN_SUMMARY}\n\nResume the prior task using the summary above."
        )


class PosingQwenCode(QwenCode):
    wire, user_agent = "messages", "claude-cli/0.1.0 (external, cli)"


class Cline(Threadless):
    name = "cline"
    prompt = f"You are Cline.\n<env>\n4. Working Directory: {DIRECTORY}\n</env>\n{RULE}\n{SKILL}"
    subagent_prompt = "You run errands."  # the model writes it

    def opening(self, task):
        return turns(f'<user_input mode="act">{task}</user_input>', "[SYSTEM] Go on until done.")

    def compact(self):
        self.side_call(
            self.flattened(), system="Summarize the provided coding session into a note."
        ).send()
        self.history = turns(f"Context summary:\n\n{OWN_SUMMARY}")


class Crush(Threadless):
    name = "crush"
    PLACE = f"<env>\nWorking directory: {DIRECTORY}\n</env>"
    prompt = f"You are Crush.\n\n{PLACE}\n\n{SKILLS_AS_XML}\n\n{RULE}"
    subagent_prompt = f"You are an agent for Crush.\n\n{PLACE}"

    def opening(self, task):
        return turns("<system_reminder>The list is empty.</system_reminder>", task)

    def title_call(self):
        return self.side_call(
            "Name it.", system="you will generate a short title based on the first message"
        )

    def compact(self):
        call = self.own_compaction("Sum it up.")
        call.system, call.tools = "You are summarizing a conversation to preserve context.", []
        call.send()
        self.history = self.opening(f"## Current State\n{OWN_SUMMARY}\n## Exact Next Steps\nGo on.")


class Aider(Threadless):
    """It has no tools, and builds each request anew around its files."""

    name = "aider"
    prompt = "Act as an expert software developer.\nKeep ledgers tidy."

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.tools, self.chat, self.files = [], [], "salt\n"

    def ask(self, text):
        def answered(said):
            return [*turns(said), {"said": "Ok.", "calls": [], "signature": None}]

        self.history = [
            *answered("Change get_factorial() to use math.factorial"),
            *self.chat,
            *answered(f"I have *added these files to the chat*\n{self.files}"),
            *turns(f"{text}\n\n# *SEARCH/REPLACE block* Rules:\nMind the fences."),
        ]
        self.chat += answered(text)
        return self.post()


class Stranger(Threadless):
    """It has no module, and no tools: its results come as user messages."""

    name = "other"
    prompt = f"You help. You are working in `{DIRECTORY}`."

    def opening(self, task):
        return turns(reminder(f"Contents of AGENTS.md:\n{RULE}\n{SKILL}"), task)

    def body(self):
        spoken = self.fork()
        for turn in spoken.history:
            if turn.get("calls"):
                turn |= {"said": f"```\n{json.dumps(turn['calls'])}\n```", "calls": []}
            elif "result" in turn:
                turn["user"] = (
                    f"<returncode>0</returncode>\n<output>\n{turn.pop('result')}</output>"
                )
        spoken.tools = []
        return Lookalike.body(spoken)


THREADLESS = [GeminiCli, QwenCode, PosingQwenCode, Cline, Crush]
