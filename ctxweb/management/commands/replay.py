import json
import os
import re
import shutil
import sys
import textwrap
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import click
from django.conf import settings as deployment
from django.core.management.base import CommandError
from django.db import DatabaseError, connection

from ctxweb.core import config, config_file
from ctxweb.management import base
from ctxweb.replay import files, policies, run, wording
from ctxweb.replay.compare import SMALLEST_WINDOW, Options
from ctxweb.replay.report import Report
from ctxweb.store.models import SettingsDocument

COLUMNS = ("Cost", "x stock", "Folds", "Look-ups", "Details", "Edit targets", "Words")
HEADINGS = ("Policy", *COLUMNS, "Cheaper", "Dearer")
KEY = (
    "A look-up is an extra step to fetch what the prompt lacks. The shares say what was still in "
    "the prompt when it was needed. Cheaper and Dearer count conversations, by more than 5%."
)
MOST_NAMED = 20  # skipped files; --json names all
BAR = 1_000


class Command(base.Command):
    help = (
        "Shows what ctxweb would have done for you, from your agents' own logs. "
        "It needs no server, key or network, and stores nothing."
    )
    migrates = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("paths", nargs="*", type=Path, metavar="PATH", help="default: where agents keep logs")
        add("--window", type=window_size, default=0, metavar="N", help="default: each model's")
        add("--since", type=start, default=0, metavar="DATE", help="such as 2026-03-01, or 30d")
        add("--config", type=Path, metavar="FILE", help="settings to try as the current ones")
        add("--json", action="store_true", dest="as_json", help="print the figures as JSON")

    def handle(self, *, paths: list[Path], window: int, since: float, **given: Any) -> None:
        options = Options(current_settings(given["config"]), window, since)
        logs = files.files_in(paths) if paths else files.usual_logs(os.environ, Path.home())
        try:
            with progress_bar() as progress:
                report = run.of_logs(logs, options, progress)
        except KeyboardInterrupt:
            raise CommandError("stopped", returncode=130) from None
        except BrokenExecutor:
            raise CommandError("a worker process died; memory may have run out") from None
        if given["as_json"]:
            self.tell([json.dumps(report.as_json(), indent=2)])
        else:
            self.tell([*(described(report) if report.steps else ()), *skipped_in(report)])
        if not report.steps and not (given["as_json"] and logs):
            places = paths or files.usual_folders(os.environ, Path.home())
            recent = " that is recent enough" if since else ""
            raise CommandError(f"found no conversation{recent} in {', '.join(map(str, places))}")


def window_size(text: str) -> int:
    found = re.fullmatch(r"(\d{1,10}(?:\.\d+(?=[km]))?)([km]?)", re.sub("[,_ ]", "", text.lower()))
    size = round(float(found[1]) * {"k": 10**3, "m": 10**6, "": 1}[found[2]]) if found else 0
    if size < SMALLEST_WINDOW:
        raise ArgumentTypeError(f"must be at least {SMALLEST_WINDOW} tokens, such as 200k or 1M")
    return size


def start(text: str) -> float:
    """A date without a zone is in this machine's."""
    try:
        if days := re.fullmatch(r"(?i)(\d+)d", text.strip()):
            return (datetime.now() - timedelta(days=int(days[1]))).timestamp()
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ArgumentTypeError("must be a date such as 2026-03-01, or days such as 30d") from None


def current_settings(file: Path | None) -> config.Settings:
    """A database is only read, and none is made."""
    database = deployment.DATABASES["default"]["NAME"]
    current = config.Settings()
    try:
        if connection.vendor != "sqlite" or Path(str(database)).exists():
            stored = SettingsDocument.objects.values_list("document", flat=True)
            current = config.validate(stored.first() or {})
    except DatabaseError as error:
        print(f"The default settings stand in for yours: {error}".strip(), file=sys.stderr)
    if file is None:
        return current
    with base.settings_file(file), file.open("rb") as source:
        return config_file.read(source.read(config_file.MAX_BYTES + 1)).laid_over(current)


@contextmanager
def progress_bar() -> Iterator[run.Progress]:
    hidden = not sys.stderr.isatty()
    with click.progressbar(length=BAR, label="Replaying", file=sys.stderr, hidden=hidden) as bar:
        yield lambda done, total: bar.update(round(BAR * done / max(total, 1)) - bar.pos)
        bar.update(BAR - bar.pos)


def skipped_in(report: Report) -> Iterator[str]:
    for path, reason in sorted(report.skipped.items())[:MOST_NAMED]:
        yield printable(f"Skipped {path}: {reason}")
    if (more := len(report.skipped) - MOST_NAMED) > 0:
        yield f"Skipped {more:,} more, which --json names."


def described(report: Report) -> Iterator[str]:
    yield paragraph(wording.verdict(report)).lstrip()
    if report.recommended in policies.CHOICES:
        yield f"\n    ctxweb settings use {report.recommended}"
    yield f"\nConversations: {report.conversations:,}. Steps: {report.steps:,}.\n\n"
    yield from table_of(report)
    yield paragraph(KEY)
    yield paragraph(" ".join([wording.check(report), *wording.caveats(report)]))


def table_of(report: Report) -> Iterator[str]:
    """Of rows with the same figures, only the one that matters most is shown."""
    cells = {name: cells_of(report, name) for name in report.scores}
    by_importance = (policies.STOCK, report.in_use, report.recommended, *cells)
    shown = {cells[name]: name for name in reversed(by_importance)}.values()
    labels = wording.LABELS | {report.in_use: f"{wording.LABELS[report.in_use]} (in use)"}
    rows = [HEADINGS, *((labels[name], *cells[name]) for name in cells if name in shown)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for label, *figures in rows:
        yield "  ".join([label.ljust(first), *map(str.rjust, figures, widths)])


def cells_of(report: Report, name: str) -> tuple[str, ...]:
    score, spread = report.scores[name], report.spread(name)
    return (
        wording.dollars(score.cost),
        f"{report.ratio(name):.2f}",
        f"{score.folds:,}",
        f"{score.look_ups:,}",
        *(f"{share.value:.1%}" for share in score.shares),
        f"{spread.cheaper:,}",
        f"{spread.dearer:,}",
    )


def paragraph(text: str) -> str:
    width = min(shutil.get_terminal_size().columns, 100)
    return "\n" + textwrap.fill(printable(text), width, break_on_hyphens=False)


def printable(text: str) -> str:
    """Names from a log or a folder must not steer the terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)
