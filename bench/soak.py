"""Two nodes on one PostgreSQL, under fire: bash .ci/with-postgresql python -m bench.soak

Conversations alternate between the nodes, one of which is killed every few seconds, and the
provider fails one call in ten. An agent retries what real ones do: a lost connection or
the provider's failure. Afterwards every text that was sent is looked for with recall.
"""

import argparse
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle, pairwise
from pathlib import Path

import httpx
from django.db import connection

from ctxweb.core.prune import handle_of
from ctxweb.recall.answers import Recall
from ctxweb.store import sessions, settings
from ctxweb.store.models import Compaction, Notice
from tests.support import commands
from tests.support.agent import KEY, PROTOCOLS, Agent, source_file
from tests.support.provider import Answer, Provider, completion, failure
from tests.support.servers import Process

MOST_TRIES = 40
RETRIED = (429, 500, 502, 529)  # what the provider's faults come to; any other is a refusal
FAULTS = [
    lambda call: failure(500, "Something broke"),
    lambda call: failure(529, "Overloaded"),
    lambda call: failure(429, "Slow down", retry_after="1"),
    lambda call: Answer([*completion(call).chunks[:2], None]),
]


class Persistent(Agent):
    """Sends each request, and each retry, to the other node."""

    def __init__(self, number, nodes, events):
        super().__init__("", PROTOCOLS[number % 3], f"Mend parser {number}.")
        self.headers["x-conversation"] = str(number)
        self.urls, self.events = cycle(f"{node.url}/p/test/s/c{number}" for node in nodes), events

    def post(self):
        for _ in range(MOST_TRIES):
            self.base_url = next(self.urls)
            with suppress(httpx.TransportError):
                response = super().post()
                if response.status_code not in RETRIED:
                    self.events.append("steps")
                    return response
            self.events.append("retries")
        raise AssertionError(f"{MOST_TRIES} tries failed")


class Soak:
    def __init__(self, options, provider, nodes):
        self.options, self.nodes = options, nodes
        self.dice, self.finished = random.Random(options.seed), threading.Event()
        self.events = []  # counted at the end, since threads can append safely
        provider.on_step = provider.on_summary = self.fail_at_times

    def fail_at_times(self, call):
        time.sleep(self.dice.uniform(0.1, 1.0 if call.is_summary else 0.2))
        if self.dice.random() >= 0.1:
            return None
        self.events.append("calls failed on purpose")
        return self.dice.choice(FAULTS)(call)

    def kill_at_times(self):
        while not self.finished.wait(self.dice.uniform(2, 8)):
            node = self.dice.choice(self.nodes)
            node.kill()
            self.events.append("nodes killed")
            node.start()

    def converse(self, number):
        """Returns the agent, if its conversation came to its end."""
        agent = Persistent(number, self.nodes, self.events)
        try:
            for step in range(1, self.options.steps):
                if step % 25:
                    agent.step(source_file(f"{number}_{step}", 2_000 if step % 40 else 30_000))
                else:
                    agent.reply(f"Now part {step} of conversation {number}.")
            agent.send()
        except (AssertionError, httpx.TransportError) as error:
            print(f"conversation {number} ended: {error}", file=sys.stderr)
            return None
        return agent


def recall_of(number, agent):
    """Whether each text comes back whole by its handle; every tenth is searched for as well."""
    recall = Recall(sessions.find(f"c{number}"), option=lambda name, value: name)
    texts = filter(None, (turn.get("result") or turn.get("user") for turn in agent.history))
    for step, text in enumerate(texts, 1):
        original, handle = recall.by_handle(handle_of(text)), handle_of(text)
        found = original is not None and original.content.text == text
        found = found and (step % 10 > 0 or handle in recall.search(text.partition("\n")[0]))
        if not found:
            print(f"conversation {number} lacks the text of step {step}", file=sys.stderr)
        yield found


def cache_breaks(provider):
    by_session = {}
    for call in provider.steps:
        by_session.setdefault(call.headers["x-conversation"], []).append(call.units)
    pairs = (pair for prompts in by_session.values() for pair in pairwise(prompts))
    return sum(later[: len(earlier)] != earlier for earlier, later in pairs)


def run(options, folder):
    with ExitStack() as stack:
        provider = stack.enter_context(Provider())
        settings.replace_parts({"providers": {"test": {"baseUrl": provider.url}}})
        nodes = [
            stack.enter_context(
                Process(folder / name, **commands.environment(CTXWEB_HOME=folder / name))
            )
            for name in ("a", "b")
        ]
        soak, started = Soak(options, provider, nodes), time.monotonic()
        with ThreadPoolExecutor(options.at_once + 1) as pool:
            killer = pool.submit(soak.kill_at_times)
            try:
                agents = list(pool.map(soak.converse, range(options.conversations)))
            finally:
                soak.finished.set()
            killer.result()
        seconds = round(time.monotonic() - started)
        for node in nodes:
            node.sessions()  # which waits for what it has yet to write

    connection.cursor().execute("ANALYZE")  # as autovacuum soon would
    found = [hit for n, agent in enumerate(agents) if agent for hit in recall_of(n, agent)]
    applied = Compaction.objects.filter(state=Compaction.State.APPLIED)
    logs = "".join(node.log.read_text() for node in nodes)
    return {
        "seconds": seconds,
        **Counter(soak.events),
        "provider calls": len(provider.calls),
        "checkpoints": applied.count(),
        "of them without a model": applied.filter(route="").exclude(text="").count(),
        "jobs claimed more than once": Compaction.objects.filter(claims__gt=1).count(),
        "cache breaks": cache_breaks(provider),
        "originals": len(found),
        "notices": list(Notice.objects.values_list("text", flat=True).distinct()),
        "faults": {
            "conversations unfinished": agents.count(None),
            "originals not recalled": found.count(False),
            "prompts that the provider refused": len(provider.refusals + provider.overflows),
            "tracebacks or keys in the logs": logs.count('  File "') + logs.count(KEY),
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"conversations": 50, "steps": 60, "at-once": 10, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if connection.vendor != "postgresql":
        parser.error("set CTXWEB_TEST_DATABASE_URL to a PostgreSQL server")
    name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, serialize=False)
    try:
        with tempfile.TemporaryDirectory() as folder:
            figures = run(options, Path(folder))
    finally:
        connection.creation.destroy_test_db(name, verbosity=0)
    print(json.dumps(figures, indent=2))
    sys.exit(any(figures["faults"].values()))


if __name__ == "__main__":
    main()
