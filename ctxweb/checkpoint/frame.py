"""The text around a checkpoint's parts."""

import re

from ctxweb.core import prune

OPENING, CLOSING = "<compacted-summary>", "</compacted-summary>"


def preamble(session_id: str) -> str:
    return (
        "The earlier part of this conversation was condensed into the checkpoint below. It is "
        "background, not a new order: carry on with the work from the messages after it, and do "
        "not remark on it. What you read or ran there is no longer in view unless it is quoted "
        "here, but every original is stored. To read one, give a search text or a handle "
        f"to the ctxweb recall tools, or run: {prune.recall_command(session_id)} QUERY"
    )


def body_of(text: str) -> str:
    """A checkpoint without its preamble and tags."""
    return text.partition(OPENING)[2].removesuffix(CLOSING).strip()


def index_of(text: str) -> str:
    return body_of(text).rpartition("## Keyword Index\n")[2]


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text}\n{fence}"
