"""Times each page with 1,000 sessions, one of them of 5,000 steps: python -m bench.pages

A refresh asks for the same URL as its page, so one figure stands for both. Every session has
a gate, over one of 10 catalogs of 500 rows. The Usage page has a year of 1,000 steps a day.
CTXWEB_TEST_DATABASE_URL picks PostgreSQL.
"""

import statistics
import sys
import time
from collections import Counter
from datetime import timedelta
from random import Random

from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.support import seed

SESSIONS, STEPS, STEPS_A_CHECKPOINT, RUNS = 1_000, 5_000, 50, 15
STEPS_A_DAY = 1_000
LIMIT_MS, SEARCH_LIMIT_MS = 100, 200  # a search reads all of the session's 10 MB
PAGES = [
    "/",
    "/?page=20",
    "/?q=parser+77",
    "/sessions/long",
    "/sessions/long/checkpoints",
    "/sessions/long/conversation",
    "/sessions/long/conversation?page=200",
    "/sessions/long/conversation?only=sent",
    "/sessions/long/conversation?q=src/step_2500/",
    "/sessions/long/conversation?q=passed",
    "/sessions/long/inject",
    "/usage",
    "/usage?range=365&tz=Asia/Kathmandu",
    "/usage?range=365&tz=America/New_York&by=workspace",
    "/api/usage?tz=Europe/Berlin",
    "/metrics",
    "/settings",
    "/release",
    "/api/sessions",
    "/api/rich-indexing/state?sessionId=long",
]


def fill() -> None:
    seed.configure(models=[{"provider": "example", "model": "small"}])
    rows = [seed.row(f"tool:job_{at}", f"server {at // 25}", mcp=True) for at in range(500)]
    gates = [
        {"catalog": seed.catalog(rows), "selections": {"group:server 1": False}} for _ in range(10)
    ]
    for number in range(SESSIONS // 5):
        about = {"title": f"Port parser {number}", "workspace": f"/home/dev/app{number % 30}"}
        about |= gates[number % len(gates)]
        parent = seed.session(cost=1.5, stock_cost=2, prompt_tokens=10**6, **about)
        for _ in range(4 - (number == 0)):
            seed.session(parent=parent, subagent=True, **about)

    makeup = {"system": 9_000, "rest": 41_000}
    long = seed.session("long", step_count=STEPS, makeup=makeup, **gates[0])
    seed.steps(
        long, [(30_000 + at % STEPS_A_CHECKPOINT * 3_000, at * 3_000) for at in range(STEPS)]
    )
    body = "\n".join(f"- `src/step_{at}/parser.py` now reads **nested** lists" for at in range(600))
    for step in range(STEPS_A_CHECKPOINT, STEPS, STEPS_A_CHECKPOINT):
        made = seed.checkpoint(long, body, step_number=step + 1, folded=3 * step - 30)
        made.attempts.create(provider="example", model="small", error="429: slow down")
        made.attempts.create(provider="example", model="large", own_route=True)
    parts = []
    for at in range(STEPS):
        result = "\n".join(f"src/step_{at}/test_{line}.py passed" for line in range(60))
        parts += [("said", f"On to step {at}."), ("call", f"pytest {at}"), ("result", result)]
    seed.conversation(long, parts)


@transaction.atomic
def spend_a_year() -> None:
    """Each day's steps fall at random into 14 hours, and on 5 of 30 workspaces and 3 models."""
    random, today = Random(1), timezone.now().replace(hour=7, minute=0)
    for day in range(365):
        workspaces = [f"/home/dev/app{number}" for number in random.sample(range(30), 5)]
        steps = Counter(
            (random.randrange(14 * 4), random.choice(workspaces), random.choice("abc"))
            for _ in range(STEPS_A_DAY)
        )
        for (quarter, workspace, model), count in steps.items():
            at = today - timedelta(days=day + 1, minutes=-15 * quarter)
            counts = dict.fromkeys(["steps", "calls", "priced"], count)
            tokens = {"prompt_tokens": 60_000 * count, "cache_read_tokens": 55_000 * count}
            money = {"cost": 0.04 * count, "stock_cost": 0.06 * count}
            seed.spend(at, workspace=workspace, model=model, **counts, **tokens, **money)


def measure(client: Client, url: str) -> float:
    times, cpu_times = [], []
    for _ in range(RUNS):
        with CaptureQueriesContext(connection) as queries:
            started, cpu_before = time.perf_counter(), time.process_time()
            response = client.get(url)
            times.append(1000 * (time.perf_counter() - started))
            cpu_times.append(1000 * (time.process_time() - cpu_before))
        assert response.status_code == 200, url
    median, cpu = statistics.median(times), statistics.median(cpu_times)
    size = len(response.content) / 1000
    print(f"{url:48}{median:8.1f}{cpu:8.1f}{times[0]:8.1f}{len(queries):9}{size:6.0f}")
    return median


def main() -> None:
    database = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)
    try:
        fill()
        spend_a_year()
        print(f"{'ms on ' + connection.vendor:48}  median     CPU   first  queries    kB")
        slow = [
            url
            for url in PAGES
            if measure(Client(), url) >= (SEARCH_LIMIT_MS if "conversation?q" in url else LIMIT_MS)
        ]
    finally:
        connection.creation.destroy_test_db(database, verbosity=0)
    sys.exit(f"too slow: {', '.join(slow)}" if slow else 0)


if __name__ == "__main__":
    main()
