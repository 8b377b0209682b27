"""Spreads a replay over all cores, in processes that give way to a running gateway."""

import gc
import math
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Thread, main_thread
from typing import Any, TypeVar

from ctxweb.core.phrases import phrase
from ctxweb.replay import files, policies, survey
from ctxweb.replay.compare import Options, compare
from ctxweb.replay.report import Report
from ctxweb.replay.script import Script

T = TypeVar("T")
Progress = Callable[[float, int], None]  # steps played, of so many. It may raise, to stop the run.

TICK = 0.2  # seconds between two words on progress
NICENESS = 5
COLLECT_AFTER = 100_000  # new objects: a checkpoint makes that many, and hardly any cycles
MOST_WORKERS = 60  # Windows allows no more

played: Any = None  # in a worker: the count of steps that all of them share


class Stopped(Exception):
    """The run was given up."""


def of_logs(paths: Sequence[Path], options: Options, progress: Progress) -> Report:
    report = Report(policies.name_of(options.settings))
    with workers() as pool:
        tasks = (partial(survey.survey, path, options) for path in paths)
        surveys = list(pool.results(tasks, lambda _: progress(0, 0)))
        survey.mark_copies(surveys)
        report.skipped = {str(each.path): each.skipped for each in surveys if each.skipped}
        sized = [(steps, each) for each in surveys if (steps := each.steps)]
        total = sum(steps for steps, _ in sized)
        shares = (
            partial(play_log, each.path, each.left_out, slice(first, None, stride), options)
            for steps, each in sorted(sized, key=lambda pair: pair[0], reverse=True)
            for stride in [min(math.ceil(pool.size * steps / total), each.scripts)]
            for first in range(stride)
        )
        for each in pool.results(shares, lambda done: progress(done, total)):
            report.add(each)
    return report


def of_scripts(
    scripts: Iterable[Script], total: int, options: Options, progress: Progress
) -> Report:
    """Only a few scripts are in memory at a time."""
    report = Report(policies.name_of(options.settings))
    with workers() as pool:
        tasks = (partial(play, script, script.title, options) for script in scripts)
        for each in pool.results(tasks, lambda done: progress(done, total)):
            report.add(each)
    return report


def play_log(path: Path, left_out: frozenset[int], share: slice, options: Options) -> Report:
    report = Report()
    try:
        for script in islice(files.scripts_in(path, options.window), share.start, None, share.step):
            report.add(play(survey.counted(script, left_out, options), str(path), options))
    except files.NoLog as refusal:  # it has gone since the survey
        report.skipped[str(path)] = refusal.args[0]
    return report


def play(script: Script, name: str, options: Options) -> Report:
    try:
        return compare(script, options, advance)
    except Stopped:
        raise
    except Exception as error:  # one odd conversation must not cost the user all the others
        return Report(skipped={name: phrase("ctxweb failed on it: {error}", error=repr(error))})


def advance(steps: float) -> None:
    with played.get_lock():
        if played.value < 0:
            raise Stopped
        played.value += steps


def begin(count: Any) -> None:
    global played
    played = count
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    gc.set_threshold(COLLECT_AFTER)
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    Thread(target=end_with_parent, daemon=True).start()


def end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@dataclass(frozen=True)
class Workers:
    executor: ProcessPoolExecutor
    size: int
    played: Any

    def results(
        self, tasks: Iterator[Callable[[], T]], tell: Callable[[float], None]
    ) -> Iterator[T]:
        running: set[Future[T]] = set()
        while running := running | {
            self.submit(task) for task in islice(tasks, 2 * self.size - len(running))
        }:
            done, running = wait(running, TICK, FIRST_COMPLETED)
            yield from (each.result() for each in done)
            if not main_thread().is_alive():
                raise Stopped
            tell(self.played.value)

    def submit(self, task: Callable[[], T]) -> Future[T]:
        """A worker that starts here inherits the mask, so Ctrl-C cannot break its imports."""
        if not hasattr(signal, "pthread_sigmask"):
            return self.executor.submit(task)
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return self.executor.submit(task)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def workers() -> Iterator[Workers]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    size, context = min(cores or 1, MOST_WORKERS), multiprocessing.get_context("spawn")
    count = context.Value("d")
    executor = ProcessPoolExecutor(size, context, begin, (count,))
    try:
        yield Workers(executor, size, count)
    finally:
        count.value = -1
        executor.shutdown(cancel_futures=True)
