"""Code mode: one tool takes a script, and the script calls the others."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from ctxweb.agents import patches, results, shell
from ctxweb.agents.effects import Disturbed, Effect, Listed, located
from ctxweb.agents.file_tools import Use, text_at
from ctxweb.agents.toolkit import Toolkit, only_looks

# One that is never closed ends with its line or the script, so that nothing is read twice.
STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|`(?:[^`\\]|\\[\s\S])*+`?)"""
LITERAL = re.compile(rf"(String\.raw)?({STRING})")
CALL = re.compile(r"\btools(?:\.(\w++)\(|\[)")
MEMBER = re.compile(rf"""\b(cmd|workdir|step|status)["']?\s*+:\s*+({STRING})(?=\s*+[,}}])""")
PRINT = re.compile(r"\btext\((await tools\.|\w++(?:\.output)?\))?")  # the group: as it is
MAY_SKIP = re.compile(r"\b(?:if|catch|allSettled)\b")  # a call, or its failure
ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[\s\S])")
ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass(frozen=True)
class ScriptedToolkit(Toolkit):
    def understand(self, use: Use) -> Iterator[Effect]:
        script = text_at(use.arguments, ("input", "code")) if use.tool == "exec" else None
        if script is None:
            yield from super().understand(use)
            return
        printed = results.printed(use.result).lstrip("\n")
        worked = results.has_finished_well(use.result) and not results.FAILURE.match(printed)
        worked = worked and not MAY_SKIP.search(LITERAL.sub("", script))
        _, *pieces = CALL.split(script)
        names = pieces[::2]
        outputs = outputs_in(printed)
        if not outputs and len(names) == 1 and list(map(bool, PRINT.findall(script))) == [True]:
            outputs = [(printed, True)]
        outputs = outputs[::-1] if len(outputs) == names.count("exec_command") else []
        patch_texts = list(patches_in(script))[::-1]
        can_patch = len(patch_texts) == names.count("apply_patch")
        for name, code in zip(names, pieces[1::2], strict=True):
            members = [(key, value_of(literal)) for key, literal in MEMBER.findall(code)]
            given = dict(reversed(members))
            if name == "exec_command":
                output, exited_well = outputs.pop() if outputs else ("", False)
                is_stated = given.get("workdir") or "workdir" not in code
                folder = located(use.directory, given.get("workdir", "")) if is_stated else None
                command = given.get("cmd") or "a script's command"
                yield from shell.effects_of(command, output, folder, worked and exited_well)
            elif name == "apply_patch" and can_patch:
                yield from patches.effects_of(patch_texts.pop(), use.directory, worked)
            elif name == "update_plan":
                steps, states = ([v for k, v in members if k == key] for key in ("step", "status"))
                yield from [Listed(tuple(zip(states, steps, strict=False)))] if worked else ()
            elif not only_looks(name or ""):
                yield Disturbed(f"a call of {name or 'a tool'}")


def value_of(literal: str) -> str:
    """Empty if the script puts values into it."""

    def unescaped(found: re.Match[str]) -> str:
        code = found[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else ESCAPED.get(code, code)

    if literal.startswith("`") and "${" in ESCAPE.sub("", literal):
        return ""
    text = ESCAPE.sub(unescaped, literal[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def patches_in(script: str) -> Iterator[str]:
    for is_raw, literal in LITERAL.findall(script):
        if literal[1:].lstrip().startswith(patches.OPENING) and (value := value_of(literal)):
            yield literal[1:-1] if is_raw else value


def outputs_in(printed: str) -> list[tuple[str, bool]]:
    """A script that prints a command's whole result prints it as a line of JSON."""
    outputs = []
    for line in (each for each in printed.split("\n") if each.startswith("{")):
        with suppress(ValueError, RecursionError):
            result = msgspec.json.decode(line, type=dict)
            if (output := text_at(result, ("output",))) is not None:
                outputs.append((output, result.get("exit_code") == 0))
    return outputs
