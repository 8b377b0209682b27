"""A tool search that answers in text, as Qwen Code's does, with a line for each definition."""

import re

from ctxweb.core.gate import Gate
from ctxweb.gate import rows
from ctxweb.protocols.declarations import NONE_LOADED

TOOL = "tool_search"
DEFINITION = re.compile(r'^<function>\{\s*+"name":\s*+"([^"\n]++)"[^\n]*+\n?', re.MULTILINE)
FURTHER_NAMES = re.compile(r"^(Truncated by max_results[^:\n]*+: )([^\n]++)", re.MULTILINE)


def narrowed(answer: str, gate: Gate) -> str:
    def is_hidden(name: str) -> bool:
        return gate.hides(rows.tool(name, ""))

    def names_left(line: re.Match[str]) -> str:
        left = ", ".join(name for name in line[2].split(", ") if not is_hidden(name))
        return left and line[1] + left

    answer = DEFINITION.sub(lambda line: "" if is_hidden(line[1]) else line[0], answer)
    return FURTHER_NAMES.sub(names_left, answer).replace("<functions>\n</functions>", NONE_LOADED)
