"""Times a search of one project of 1,000 sessions and 500 MB: python -m bench.search [MEGABYTES]

The text is pieces of Python's own library, each made distinct, and a twelfth of it is prose.
CTXWEB_TEST_DATABASE_URL picks PostgreSQL.
"""

import statistics
import sys
import sysconfig
import time
from datetime import datetime, timedelta
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from ctxweb.core.history import digest_of
from ctxweb.store import sql, vocabulary
from ctxweb.store.models import Content, Original
from tests.support import seed

SESSIONS, FILES_A_SESSION, RUNS = 1_000, 40, 3
WORKSPACE, NEEDLE = "/srv/shop", "ledger_overflow_4711"
FIRST_PAGE, NOTHING, LARGEST_DATABASE = 0.5, 2.0, 1.5  # seconds, and times the text
QUERIES = {
    "exception": "a word of most sessions",
    "raise ValueError": "a phrase of most outputs",
    NEEDLE: "one hit, in the oldest session",
    "kubernetes_ingress": "a word that is nowhere",
    "数据库迁移": "Chinese that is nowhere",
    "self.return.import": "nowhere, but its pieces are everywhere",
}


def fill(megabytes: int) -> int:
    """Returns the bytes of text."""
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    files = [path.read_text("utf-8", "replace") for path in paths if path.stat().st_size > 10_000]
    random, prose, total = Random(1), "".join(topics.values()), 0

    def piece(text: str, usual: int) -> str:
        length = round(random.expovariate(1 / usual))
        start = random.randrange(max(len(text) - length, 1))
        return f"{random.getrandbits(32):x} {text[start : start + length]}"

    for number in range(SESSIONS):
        at_hand = random.sample(files, FILES_A_SESSION)
        parts = [] if number else [("result", f"Error: {NEEDLE}")]
        while total < megabytes * 10**6 * (number + 1) / SESSIONS:
            step = [
                (random.choice(["typed", "said", "said"]), piece(prose, 400)),
                ("call", piece(random.choice(at_hand), 400)),
                ("result", piece(random.choice(at_hand), 4_000)),
            ]
            parts += step
            total += sum(len(text.encode()) for _, text in step)
        store(parts, timezone.now() - timedelta(hours=SESSIONS - number))
    return total


@transaction.atomic
def store(parts: list[tuple[str, str]], at: datetime) -> None:
    session = seed.session(workspace=WORKSPACE, active_at=at)
    texts = Content.objects.bulk_create(Content(digest=digest_of(t), text=t) for _, t in parts)
    Original.objects.bulk_create(
        Original(
            session=session,
            position=position,
            trail=content.digest,
            role=seed.ROLES.get(kind, "assistant"),
            kind=kind,
            characters=len(text),
            tokens=len(text) // 4,
            content=content,
        )
        for position, ((kind, text), content) in enumerate(zip(parts, texts, strict=True))
    )


def database_bytes() -> int:
    if connection.vendor == "postgresql":
        sql.row("ANALYZE")
        return sql.value("SELECT pg_database_size(current_database())")
    return sql.value("PRAGMA page_count") * sql.value("PRAGMA page_size")


def is_quick(query: str) -> bool:
    client, times, cpu_times = Client(), [], []
    for _ in range(RUNS):
        started, cpu_before = time.perf_counter(), time.process_time()
        hits = client.get("/api/search", {"q": query, "workspace": WORKSPACE}).json()["hits"]
        times.append(time.perf_counter() - started)
        cpu_times.append(time.process_time() - cpu_before)
    median, cpu = statistics.median(times), statistics.median(cpu_times)
    print(f"{QUERIES[query]:42}{len(hits):5}{median:8.2f}{cpu:8.2f}")
    return median <= (FIRST_PAGE if hits else NOTHING)


def main() -> None:
    database = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)
    try:
        text = fill(int(sys.argv[1]) if sys.argv[1:] else 500)
        cpu_before = time.process_time()
        for session_id in vocabulary.due():  # as the worker does
            vocabulary.write(session_id)
        print(f"The vocabularies took {time.process_time() - cpu_before:.0f} s of CPU.")
        ratio = database_bytes() / text
        print(f"{text / 1e6:.0f} MB of text, and a database of {ratio:.2f} times that.")
        print(f"{'seconds on ' + connection.vendor:42} hits  median     CPU")
        missed = [about for query, about in QUERIES.items() if not is_quick(query)]
        missed += ["the database's size"] * (ratio > LARGEST_DATABASE)
    finally:
        connection.creation.destroy_test_db(database, verbosity=0)
    sys.exit(f"over the limit: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
