"""How many texts of agents' logs hold a secret, and what finding them costs. It prints no value.

python -m bench.secrets [LOGS...]
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

from ctxweb.core import secrets
from ctxweb.core.secrets import Secrets
from ctxweb.replay import files

# Repeated on one line, each keeps a rule as busy as it can be. # counts up.
WORST = ("a", "sk-", "key=", "key:a_", 'password="', "://a:", "curl ", "PASSWORD=abc#x ")


def flagged(paths: list[Path]) -> None:
    texts = characters = by_rule = hidden = 0
    seconds = 0.0
    for path in files.files_in(paths):
        with suppress(files.NoLog):
            messages = [turn.message for each in files.scripts_in(path) for turn in each.turns]
            distinct = {part.text for message in messages for part in message.parts}
            started = time.process_time()
            known = Secrets.of(messages)
            seconds += time.process_time() - started
            texts, characters = texts + len(distinct), characters + sum(map(len, distinct))
            by_rule += sum(map(Secrets().found_in, distinct))
            hidden += sum(map(known.found_in, distinct))
    print(f"{texts:,} texts of {characters:,} characters, scanned in {seconds:.1f} s of CPU")
    print(f"{by_rule} are flagged by themselves, and {hidden} with the values of their log")


def worst_cases() -> None:
    for unit in WORST:
        seconds = []
        for size in (25_000, 100_000):
            text = "".join(unit.replace("#", str(at)) for at in range(size // len(unit)))
            started = time.process_time()
            secrets.mask(text)
            seconds.append(time.process_time() - started)
        print(f"{unit!r:20} 25 kB: {seconds[0]:.2f} s, 100 kB: {seconds[1]:.2f} s")


if __name__ == "__main__":
    flagged([Path(each) for each in sys.argv[1:]]) if sys.argv[1:] else worst_cases()
