"""Time and memory of `ctxweb replay` on invented logs: python -m bench.replay [STEPS]

Each line gives a figure and its limit, and the exit status says whether all were kept.
"""

import json
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from bench import conversations
from tests.support.commands import CTXWEB
from tests.support.logs import ClaudeLog

STEPS, SECONDS, MEGABYTES = 3_000, 30, 500
STEPS_A_LOG = 250
SAME_MEMORY = 1.15


def write(path: Path, steps: int) -> None:
    """About 3,000 characters a step, with a pause that outlasts the cache every 30 steps."""
    rng, log = random.Random(path.name), ClaudeLog(path.stem)
    files: dict[str, str] = {}
    for step in range(steps):
        if step % 10 == 0:
            log.time += 600 * (step % 30 == 0)
            log.user(f"Now see to the {' and the '.join(rng.sample(conversations.WORDS, 3))}.")
        if step % 4 == 3:
            name = rng.choice(list(files)[-40:])
            old = rng.choice(files[name].splitlines())
            log.call("Edit", {"file_path": name, "old_string": old, "new_string": old}, "Edited.")
        else:
            name = f"/work/src/{'/'.join(rng.sample(conversations.WORDS, 2))}.py"
            files[name] = conversations.source(rng, rng.randrange(500, 7_500))
            log.call("Read", {"file_path": name}, files[name])
    log.save(path)


def measure(logs: int, steps: int) -> tuple[float, float]:
    """Seconds, and the peak in megabytes of the command and its workers together."""
    with TemporaryDirectory() as folder:
        for number in range(logs):
            write(Path(folder, f"{number}.jsonl"), steps)
        started, peak = time.monotonic(), 0
        command = [*CTXWEB, "replay", "--json", folder]
        with psutil.Popen(command, env={"HOME": folder}, stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    family = [process, *process.children()]
                    peak = max(peak, sum(each.memory_info().rss for each in family))
                time.sleep(0.2)
            assert json.load(process.stdout)["steps"] == logs * steps
    return time.monotonic() - started, peak / 1e6


def report(name: str, found: tuple[float, float], seconds: float, megabytes: float) -> bool:
    is_over = found[0] > seconds or found[1] > megabytes
    limits = f"{'OVER' if is_over else 'limit'} {seconds:.0f} s, {megabytes:.0f} MB"
    print(f"replay: {name}: {found[0]:.1f} s, {found[1]:.0f} MB ({limits})", flush=True)
    return is_over


def main(steps: int) -> bool:
    logs = max(steps // STEPS_A_LOG, 1)
    seconds, megabytes = first = measure(logs, STEPS_A_LOG)
    missed = report(f"{logs} logs of {STEPS_A_LOG} steps", first, SECONDS, MEGABYTES)
    more = measure(10 * logs, STEPS_A_LOG)
    missed |= report("ten times as many", more, 12 * seconds, SAME_MEMORY * megabytes)
    return report(f"one log of {steps:,} steps", measure(1, steps), SECONDS, MEGABYTES) or missed


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else STEPS))
