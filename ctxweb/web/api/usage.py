"""A report's rows as programs get them: the API's fields, and the same as CSV."""

import csv
import re
from io import StringIO

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import Field

from ctxweb.core.figures import Figures
from ctxweb.core.misses import Cause, Misses
from ctxweb.store.spending import By, Report
from ctxweb.web.api.base import BAD_INPUT, Shape
from ctxweb.web.usage import query

router = Router(tags=["Usage"], by_alias=True)

DIGITS = 8  # of a dollar: sums of floats end in noise
# A spreadsheet runs such a cell as a formula, or reads it as a number or a date.
NOT_PLAIN_TEXT = re.compile(r"[\s=+\-@'＝＋－＠\d.]")


class CacheMisses(Shape):
    count: int = Field(description="Steps that did not find their history in the cache.")
    cost: float | None = Field(description="US dollars above a hit; null if none had a price.")


class Row(Shape):
    key: str = Field(description="The day, workspace, model or agent.")
    steps: int = Field(description="Steps that were answered. A retry is not another.")
    prompt_tokens: int = Field(description="All input. Cache reads and writes are parts of it.")
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost: float | None = Field(description="US dollars with summaries; null if no call had a cost.")
    summary_cost: float | None = Field(description="The part of `cost` for ctxweb's summaries.")
    saved: float | None = Field(description="US dollars against the stock policy: an estimate.")
    partial: bool = Field(description="Calls are unpriced, unreported, approximate or undated.")
    cache_hit_rate: float
    saved_tokens: int = Field(description="Prompt tokens against the stock policy: an estimate.")
    calls: int = Field(description="Steps, retries, side calls and summaries.")
    failed_calls: int = Field(description="Requests that ended in an error. Not among `calls`.")
    subscription_calls: int = Field(description="Their cost is at list prices, and not a bill.")
    unpriced_calls: int = Field(description="No price is known, so `cost` leaves them out.")
    unreported_calls: int = Field(description="The provider's usage was missing or cut short.")
    approximate_calls: int = Field(description="At standard rates, where others may apply.")
    undated_steps: int = Field(description="From release 0.1.0: under their session's last day.")
    cache_misses: dict[Cause, CacheMisses] = Field(description="A part of `cost`, by each cause.")


class Table(Shape):
    rows: list[Row]
    total: Row


def row_of(key: str, figures: Figures, misses: dict[Cause, Misses]) -> Row:
    def dollars(amount: float, of: Figures | Misses = figures) -> float | None:
        return round(amount, DIGITS) + 0.0 if of.has_cost else None  # + 0.0: never -0.0

    return Row(
        key=key,
        steps=figures.steps,
        prompt_tokens=figures.prompt_tokens,
        cache_read_tokens=figures.cache_read_tokens,
        cache_write_tokens=figures.cache_write_tokens,
        output_tokens=figures.output_tokens,
        cost=dollars(figures.cost),
        summary_cost=dollars(figures.summary_cost),
        saved=dollars(figures.saved),
        partial=figures.partial,
        cache_hit_rate=round(figures.cache_hit_rate, 4),
        saved_tokens=figures.saved_tokens,
        calls=figures.calls,
        failed_calls=figures.failed,
        subscription_calls=figures.subscribed,
        unpriced_calls=figures.unpriced,
        unreported_calls=figures.unreported,
        approximate_calls=figures.approximate,
        undated_steps=figures.undated,
        cache_misses={
            cause: CacheMisses(count=each.count, cost=dollars(each.cost, each))
            for cause, each in (dict.fromkeys(Cause, Misses()) | misses).items()
        },
    )


def table_of(report: Report, by: By) -> Table:
    misses = report.misses(by)
    rows = [row_of(key, figures, misses[key]) for key, figures in report.rows(by).items()]
    return Table(rows=rows, total=row_of("total", report.total, report.misses()[""]))


def as_csv(report: Report, by: By, line_end: str = "\r\n") -> str:
    text = StringIO()
    # Every text is quoted, since some spreadsheets split a line at a semicolon too.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator=line_end)
    writer.writerow(cells_of(row_of("", Figures(), {})))
    for row in table_of(report, by).rows:
        if by != "day" and NOT_PLAIN_TEXT.match(row.key):
            row.key = f"'{row.key}"
        writer.writerow(cells_of(row).values())
    return text.getvalue()


def cells_of(row: Row) -> dict[str, object]:
    cells = row.model_dump(by_alias=True)
    for cause, misses in cells.pop("cacheMisses").items():
        cells |= {f"cacheMisses.{cause}.{name}": value for name, value in misses.items()}
    return cells


@router.get("/usage", response={200: Table, **BAD_INPUT})
def usage(request: HttpRequest, asked: Query[query.Query]) -> Table:
    """Tokens, cost and savings over a range of days. A group without a call has no row."""
    return table_of(asked.report(), asked.by)
