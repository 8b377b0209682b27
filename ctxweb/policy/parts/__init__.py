"""The parts of a checkpoint that ctxweb writes itself, from the originals."""

import re


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text}\n{fence}"
