from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandError
from pydantic import ValidationError

from ctxweb.core.figures import Figures
from ctxweb.core.misses import dearest_first
from ctxweb.management import base
from ctxweb.store.spending import By, Report
from ctxweb.web import formats
from ctxweb.web.api import usage
from ctxweb.web.usage.query import Query

HEADINGS = ("steps", "prompt", "cached", "output", "cost", "summaries", "saved")
REMARKS = {
    "unpriced": "* Calls without a known price: {:,}. Set one on the Usage page.",
    "unreported": "* Calls whose usage the provider did not report in full: {:,}.",
    "approximate": "* Calls priced at the standard rates, although others may apply: {:,}.",
    "undated": "* Steps from an earlier release, counted under their session's last day: {:,}.",
    "subscribed": "Calls under a subscription, whose cost is a list price and not a bill: {:,}.",
    "failed": "Requests that failed, and are not counted: {:,}.",
}


class Command(base.Command):
    help = "Prints tokens, cost and savings. It needs no running server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--by", default="day", help="day (the default), workspace, model or agent")
        add("--since", metavar="DATE", help="the first day, such as 2026-12-01")
        add("--until", metavar="DATE", help="the last day, which is included")
        add("--tz", default="", metavar="ZONE", help="such as Europe/Berlin; else this machine's")
        form = parser.add_mutually_exclusive_group()
        form.add_argument("--json", action="store_true", help="print what /api/usage returns")
        form.add_argument("--csv", action="store_true", help="print the rows as CSV")

    def handle(self, *, json: bool, csv: bool, **options: Any) -> None:
        try:
            query = Query.model_validate(options)
        except ValidationError as error:
            problems = (f"--{each['loc'][0]}: {each['msg']}" for each in error.errors())
            raise CommandError("; ".join(problems)) from None
        report = query.report()
        if json:
            self.stdout.write(usage.table_of(report, query.by).model_dump_json(by_alias=True))
        elif csv:
            self.stdout.write(usage.as_csv(report, query.by, line_end="\n"))
        else:
            self.tell(list(as_text(report, query.by)))


def as_text(report: Report, by: By) -> Iterator[str]:
    if not (rows := report.rows(by)):
        yield "No calls were made in this range."
        return
    table = [[by, *HEADINGS], *(cells(*row) for row in [*rows.items(), ("total", report.total)])]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for key, *figures in table:
        yield "  ".join([key.ljust(first), *map(str.rjust, figures, widths)])
    yield "\nSavings are an estimate against the stock policy. The cost includes the summaries."
    for cause, misses in dearest_first(report.misses()[""]).items():
        cost = f", which cost {formats.money(misses.cost)} extra" if misses.has_cost else ""
        yield f"Cache misses with the cause {cause}: {misses.count:,}{cost}."
    for name, remark in REMARKS.items():
        if count := getattr(report.total, name):
            yield remark.format(count)


def cells(key: str, figures: Figures) -> list[str]:
    dollars = figures.cost, figures.summary_cost, figures.saved
    shown = "".join(each if each.isprintable() else "?" for each in key)
    return [
        shown + " *" * figures.partial,
        f"{figures.steps:,}",
        formats.tokens(figures.prompt_tokens),
        formats.percent(figures.cache_hit_rate),
        formats.tokens(figures.output_tokens),
        *(formats.money(each) if figures.has_cost else "-" for each in dollars),
    ]
