"""The CPU time that it takes to build one checkpoint for a long history."""

import json
import random
import time
from itertools import chain, islice

from bench import conversations
from ctxweb.core.config import RichIndexing, Settings
from ctxweb.core.history import History
from ctxweb.core.messages import Kind, Message, Part, Role
from ctxweb.core.window import Source, Window
from ctxweb.policy import decide
from ctxweb.policy.actions import Pin
from ctxweb.policy.events import Asked
from ctxweb.policy.state import Conditions, State
from ctxweb.policy.view import Originals, View
from ctxweb.protocols import PROTOCOLS

STEPS = 3_000


def history() -> list[Message]:
    """Reads of many files, and after every third an edit of one of its lines."""
    rng, made = random.Random(1), []
    items = list(chain.from_iterable(islice(conversations.messages("long"), STEPS * 3 // 4 + 1)))
    for at, item in enumerate(items[1:], 1):
        made.append(PROTOCOLS["chat"].read(item))
        if item["role"] == "tool" and int(item["tool_call_id"].removeprefix("call_")) % 3 == 0:
            path = json.loads(items[at - 1]["tool_calls"][0]["function"]["arguments"])
            line = rng.choice(item["content"].splitlines())
            arguments = json.dumps(
                path | {"oldText": line, "newText": conversations.source(rng, 300)}
            )
            made.append(
                Message(Role.ASSISTANT, (Part(Kind.CALL, arguments, f"edit_{at}", "edit"),))
            )
            made.append(Message(Role.USER, (Part(Kind.RESULT, "Edited.", f"edit_{at}"),)))
    return made


def main() -> None:
    messages = history()
    view = View(History.of(messages), text=Originals(messages))
    settings = Settings(rich_indexing=RichIndexing(summaries=False))
    started = time.process_time()
    _, actions = decide(
        State(), view, Conditions(settings, Window(200_000, Source.SETTINGS)), Asked(), 0
    )
    seconds = time.process_time() - started
    [made] = [each.job.checkpoint for each in actions if isinstance(each, Pin) and each.job]
    totals = view.history.tallies[-1]
    print(
        f"A checkpoint of {made.tokens:,} tokens for {totals.steps:,} steps "
        f"({totals.tokens:,} tokens): {seconds:.2f} s of CPU"
    )


if __name__ == "__main__":
    main()
