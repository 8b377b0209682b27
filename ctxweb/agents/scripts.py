"""Code mode: one tool takes a script, and the script calls the others."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from ctxweb.agents import shell
from ctxweb.agents.effects import Effect, Listed, Read
from ctxweb.agents.toolkit import Arguments, Toolkit, text_at

STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\[\s\S])*+`)"""
LITERAL = re.compile(STRING)
CALL = re.compile(r"\btools\.(\w+)\(")
MEMBER = re.compile(rf"""\b(cmd|workdir|step|status)["']?\s*:\s*({STRING})""")
ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[\s\S])")
ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass(frozen=True)
class ScriptedToolkit(Toolkit):
    script_tool: str = "exec"

    def understand(self, tool: str, arguments: Arguments, result: str) -> Iterator[Effect]:
        script = text_at(arguments, ("input", "code")) if tool == self.script_tool else None
        if script is None:
            yield from super().understand(tool, arguments, result)
            return
        header = self.before_output.match(result)
        printed = result[header.end() if header else 0 :].lstrip("\n")
        _, *pieces = CALL.split(script)
        calls = list(zip(pieces[::2], map(members_in, pieces[1::2]), strict=True))
        commands = [dict(members) for name, members in calls if name == "exec_command"]
        outputs = outputs_in(printed) or [printed] * (len(calls) == 1)
        for at, given in enumerate(commands):
            can_tell = len(outputs) == len(commands)
            output = outputs[at] if can_tell else ""
            for effect in shell.effects_of(given.get("cmd", ""), output, given.get("workdir", "")):
                yield Read(effect.path) if isinstance(effect, Read) and not can_tell else effect
        for members in (members for name, members in calls if name == "update_plan"):
            steps, states = ([v for k, v in members if k == key] for key in ("step", "status"))
            yield Listed(tuple(zip(states, steps, strict=False)))
        went_wrong = result.startswith("Script failed") or self.failure.match(printed)
        if any(name == "apply_patch" for name, _ in calls) and not went_wrong:
            for literal in LITERAL.findall(script):
                if literal[1:].lstrip().startswith("*** Begin Patch"):
                    yield from shell.patched(value_of(literal), "")


def value_of(literal: str) -> str:
    def unescaped(found: re.Match[str]) -> str:
        code = found[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else ESCAPED.get(code, code)

    text = ESCAPE.sub(unescaped, literal[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def members_in(code: str) -> list[tuple[str, str]]:
    return [(key, value_of(literal)) for key, literal in MEMBER.findall(code)]


def outputs_in(printed: str) -> list[str]:
    """A script that prints a command's whole result prints it as a line of JSON."""
    outputs = []
    for line in (each for each in printed.split("\n") if each.startswith("{")):
        with suppress(ValueError):
            outputs.append(text_at(msgspec.json.decode(line), ["output"]))
    return [output for output in outputs if output is not None]
