"""Two nodes on one PostgreSQL, under fire: bash .ci/with-postgresql python -m bench.soak

Each request goes to the other node than the last, a node is killed now and then, and the provider
fails one call in ten. An agent retries what real ones do: a lost connection or the provider's
failure. It also hangs up at times. Folding by price is on, and most histories do not simply grow.

No step whose reply an agent has received may be missing: its request, its reply or its bill.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count, cycle
from pathlib import Path

import httpx
from django.db import connection
from django.db.models import Count, Q

from ctxweb.core.history import digest_of
from ctxweb.store import search, settings
from ctxweb.store.models import Compaction, Content, Notice, Session, Step
from tests.support import commands
from tests.support.agent import HTTP, KEY, PROTOCOLS, Agent, source_file
from tests.support.provider import MODEL, Answer, Provider, completion, failure
from tests.support.servers import Process, until

WINDOW, CACHE_SECONDS = 60_000, 4
PRICE = {"input": 3, "output": 3, "cacheRead": 2, "cacheWrite": 3}  # so that folds pay early
KINDS = ("plain", "anonymous", "passing text", "branches", "shared id")
STUCK_SECONDS = 300
HANGS_UP = 0.02  # of its tries
RETRIED = (429, 500, 502, 529)  # what the provider's faults come to; any other is a refusal
FAULTS = [
    lambda call: failure(500, "Something broke"),
    lambda call: failure(529, "Overloaded"),
    lambda call: failure(429, "Slow down", retry_after="1"),
    lambda call: Answer([*completion(call).chunks[:2], None]),
]


def said_at(line, step):
    return f"This is answer {step} of line {line}."


class Tally(Counter):
    lock = threading.Lock()

    def add(self, name, times=1):
        with self.lock:
            self[name] += times


class Unsteady(Provider):
    """Keeps nothing of a call but what tells whether its retry has the same bytes."""

    def __init__(self, tally, faults, dice):
        super().__init__(WINDOW)
        self.tally, self.faults, self.dice = tally, faults, dice
        self.first_tries = defaultdict(dict)
        self.on_step = self.on_summary = self.fail_at_times

    def fail_at_times(self, call):
        if call.is_summary:
            time.sleep(self.dice.uniform(0.1, 1.0))
        else:
            tries, prompt = self.first_tries[call.headers["x-line"]], hash(call.raw)
            if tries.setdefault(call.headers["x-step"], prompt) != prompt:
                self.faults.add("retries with other bytes")
                print("other bytes:", *map(call.headers.get, ("x-line", "x-step")), file=sys.stderr)
            time.sleep(self.dice.uniform(0, 0.15))
        if self.dice.random() >= 0.1:
            return None
        self.tally.add("calls failed on purpose")
        return self.dice.choice(FAULTS)(call)

    def answer(self, call):
        answer = super().answer(call)
        if "x-line" in call.headers and not call.is_summary:
            said = said_at(call.headers["x-line"], call.headers["x-step"]).encode()
            answer.chunks = [each and each.replace(b"Noted.", said) for each in answer.chunks]
        self.tally.add("summary calls" if call.is_summary else "other provider calls")
        for seen in (self.calls, self.steps, self.summaries):
            seen.clear()
        return answer


class Persistent(Agent):
    """One line of history. Sends each request, and each retry, to the other node."""

    def __init__(self, soak, number, line):
        self.soak, self.kind, self.line = soak, KINDS[number % len(KINDS)], f"{number}{line}"
        super().__init__("", PROTOCOLS[number % len(PROTOCOLS)], f"Mend parser {self.line}.")
        place = f"/w/c{number}" + f"/s/c{number}" * (self.kind != "anonymous")
        self.replies, self.points = [], set()  # of the requests whose answer it has had
        self.urls = cycle(f"{node.url}/p/test{place}" for node in soak.nodes)

    def body(self):
        if self.kind != "passing text":
            return super().body()
        self.history.append({"user": f"Status: {len(self.history)} messages so far."})
        try:
            return super().body()
        finally:
            self.history.pop()

    def post(self):
        deadline = time.monotonic() + STUCK_SECONDS
        while time.monotonic() < deadline:
            self.base_url = next(self.urls)
            dice, step = self.soak.dice, str(len(self.history))
            patience = dice.uniform(0.001, 0.1) if dice.random() < HANGS_UP else 60
            headers = self.headers | {"x-line": self.line, "x-step": step}
            with suppress(httpx.TransportError):
                response = HTTP.post(
                    self.url(), json=self.body(), headers=headers, timeout=patience
                )
                if response.status_code not in RETRIED:
                    self.soak.tally.add("steps")
                    self.replies.append(said_at(self.line, step))
                    self.points.add(hash(response.request.content))
                    return response
            self.soak.tally.add("retries")
            time.sleep(0.01)
        raise AssertionError("it is stuck")

    def take_step(self, step):
        self.send()
        if self.kind == "passing text":
            self._signature = None  # it covers the text that the next request leaves out
        if step % 25:
            self.add_step(source_file(f"{self.line}_{step}", 2_000 if step % 40 else 30_000))
            self.history[-2]["said"] = self.replies[-1]
        else:
            self.history.append(
                {"said": self.replies[-1], "calls": [], "signature": self._signature}
            )
            self.history.append({"user": f"Now part {step} of conversation {self.line}."})


class Soak:
    def __init__(self, options, provider, nodes):
        self.options, self.provider, self.nodes = options, provider, nodes
        self.tally, self.faults, self.dice = provider.tally, provider.faults, provider.dice
        self.numbers, self.finished = count(), threading.Event()
        self.ends_at = time.monotonic() + 60 * options.minutes
        self.unchecked, self.kills = [], []

    def kill_at_times(self):
        while not self.finished.wait(self.options.kill_every * self.dice.uniform(0.4, 1.6)):
            node = self.dice.choice(self.nodes)
            node.kill()
            self.kills.append(time.monotonic())
            node.start(seconds=STUCK_SECONDS)

    def work(self):
        while self.tally["steps"] < self.options.steps and time.monotonic() < self.ends_at:
            number = next(self.numbers)
            try:
                self.unchecked.append((number, *self.converse(number)))
            except AssertionError as error:
                self.faults.add("conversations stuck or refused")
                print(f"conversation {number} ended: {error}", file=sys.stderr)

    def converse(self, number):
        """Returns the digests of each line's texts, and how many different steps were answered."""
        lines, length = [Persistent(self, number, "a")], self.options.length
        kind = lines[0].kind
        for step in range(1, length):
            if (kind, step) in (("shared id", 1), ("branches", length // 2)):
                lines.append(Persistent(self, number, "b"))
                if kind == "branches":
                    lines[1].history = lines[0].history.copy()
            for line in lines:
                line.take_step(step)
            if self.dice.random() < 0.005:
                time.sleep(CACHE_SECONDS + 1)
        for line in lines:
            line.send()
            del self.provider.first_tries[line.line]
        self.tally.add(f"conversations: {kind}")
        texts = (
            [*(turn.get("result") or turn.get("user") for turn in a.history), *a.replies]
            for a in lines
        )
        points = set().union(*(line.points for line in lines))
        return [[digest_of(text) for text in line if text] for line in texts], len(points)

    def check_originals(self, number, lines, steps):
        """Each text must come back whole by its handle, and the opening one by a search."""
        sessions = Session.objects.filter(workspace=f"c{number}")
        held = Content.objects.filter(original__session__in=sessions).distinct()
        whole = {digest_of(text) for text in held.values_list("text", flat=True)}
        billed = Step.objects.filter(session__in=sessions, prompt_tokens__gt=0)
        missing = max(steps - billed.values("digest").distinct().count(), 0)
        self.faults.add("answered steps without a bill", missing)
        for digests in lines:
            self.tally.add("originals", len(digests))
            lost = [at for at, digest in enumerate(digests) if digest not in whole]
            self.faults.add("originals lost", len(lost))
            if lost:
                print(f"conversation {number} lacks its texts {lost}", file=sys.stderr)
        if not any(search.matching(each, f"parser {number}a").exists() for each in sessions):
            self.faults.add("searches that missed")
        self.faults.add("conversations split over several sessions", len(sessions) > len(lines))
        if len(sessions) > len(lines):
            print(f"conversation {number} has {len(sessions)} sessions", file=sys.stderr)


def compactions(faults):
    """A summary that is ready when its conversation ends had no request left to serve."""
    jobs = Compaction.objects.all()
    paid = jobs.annotate(written=Count("attempts", filter=Q(attempts__error="")))
    unused = paid.filter(written__gt=0, state__in=["skipped", "failed"])
    interrupted, unused = unused.filter(claims__gt=1), unused.filter(claims__lte=1)
    faults.add("summaries paid for and dropped", unused.count())
    for job in unused[:20]:
        print(f"unused in {job.session.workspace}: {job.pk}: {job.error}", file=sys.stderr)
        beside = jobs.filter(session__workspace=job.session.workspace).order_by("pk")
        columns = ("pk", "session", "trigger", "state", "base", "cut_depth", "step_number")
        print(*beside.values_list(*columns), sep="\n", file=sys.stderr)
    # One that needs the caller's key waits for that caller's next request.
    stuck = jobs.filter(state__in=Compaction.UNDER_WAY, needs_key=False)
    with suppress(AssertionError):
        until(lambda: not stuck.exists(), 60)
    faults.add("compactions stuck", stuck.count())
    applied = jobs.filter(state=Compaction.State.APPLIED)
    return {
        "compactions": Counter(jobs.values_list("state", flat=True)),
        "checkpoints": Counter(applied.values_list("trigger", flat=True)),
        "checkpoints without a model": applied.filter(route="").count(),
        "summaries lost with a killed node": interrupted.count(),
        "compactions claimed more than once": jobs.filter(claims__gt=1).count(),
    }


def count_keys(folder, faults):
    url = commands.environment()["CTXWEB_DATABASE_URL"]
    with subprocess.Popen(["pg_dump", url], stdout=subprocess.PIPE) as dump:
        faults.add("keys in the database", sum(KEY.encode() in line for line in dump.stdout))
    assert dump.returncode == 0
    files = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    faults.add("keys in the nodes' files", files.count(KEY.encode()))
    faults.add("tracebacks in the logs", files.count(b"Traceback"))


def run(options, folder):
    tally, faults = Tally(), Tally()
    with ExitStack() as stack:
        provider = stack.enter_context(Unsteady(tally, faults, random.Random(options.seed)))
        models = {MODEL: {"contextWindow": WINDOW, "price": PRICE}}
        test = {"baseUrl": provider.url, "cacheSeconds": CACHE_SECONDS, "models": models}
        settings.replace_parts({"providers": {"test": test}, "rich-indexing": {"byPrice": True}})
        nodes = [
            Process(folder / name, **commands.environment(CTXWEB_HOME=folder / name))
            for name in ("a", "b")
        ]
        for node in nodes:
            stack.callback(node.start(seconds=STUCK_SECONDS).kill)
        soak, started = Soak(options, provider, nodes), time.monotonic()
        with ThreadPoolExecutor(options.at_once + 1) as pool:
            killer = pool.submit(soak.kill_at_times)
            try:
                for worker in [pool.submit(soak.work) for _ in range(options.at_once)]:
                    worker.result()
            finally:
                soak.finished.set()
            killer.result()
        seconds = round(time.monotonic() - started)
        connection.cursor().execute("ANALYZE")  # as autovacuum soon would
        figures = compactions(faults)

    for conversation in soak.unchecked:
        soak.check_originals(*conversation)
    count_keys(folder, faults)
    faults.add("prompts that the provider refused", len(provider.refusals + provider.overflows))
    return {
        "seconds": seconds,
        "nodes killed": len(soak.kills),
        **dict(sorted(tally.items())),
        **figures,
        "refusals": Counter(provider.refusals).most_common(3),
        "notices": list(Notice.objects.values_list("text", flat=True).distinct()),
        "faults": faults,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default, meaning in [
        ("steps", 3_000, "no conversation starts after this many"),
        ("minutes", 600, "nor after this time"),
        ("length", 60, "steps of a conversation"),
        ("at-once", 10, "conversations"),
        ("kill-every", 10, "seconds, on average"),
        ("seed", 1, ""),
    ]:
        parser.add_argument(f"--{name}", type=int, default=default, help=meaning)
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
