from argparse import ArgumentParser
from typing import Any

from django.utils.timesince import timesince

from ctxweb.management import base, scope
from ctxweb.management.findings import one_line
from ctxweb.web import formats
from ctxweb.web.api.sessions import Summary, page_of

HEADINGS = ["id", "age", "agent", "steps", "cost", "title"]


class Command(base.Command):
    help = "Lists this project's sessions, newest first. It needs no running server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        scope.add_to(parser)
        parser.add_argument("--json", action="store_true", help="print what /api/sessions returns")

    def handle(self, *, json: bool, **options: Any) -> None:
        sessions = scope.sessions_in(options)
        page = page_of(sessions, 0, sessions.count())
        rows = [cells(each) for each in page.sessions if not (each.subagent and each.parent_id)]
        if json:
            self.stdout.write(page.model_dump_json(by_alias=True))
        elif rows:
            widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
            self.tell(
                ["  ".join(map(str.ljust, row, widths)).rstrip() for row in [HEADINGS, *rows]]
            )
        else:
            self.stdout.write(
                "There is no session here." + " --all lists all." * (not options["all"])
            )


def cells(session: Summary) -> list[str]:
    cost = "-" if session.usage.cost is None else formats.money(session.usage.cost)
    age, title = timesince(session.active_at, depth=1), one_line(session.title)
    return [session.id, one_line(age), session.agent, str(session.steps), cost, title]
