import os
import sys
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from ctxweb.management import base
from ctxweb.recall.answers import Recall, Refused
from ctxweb.store import schema, sessions

OPTIONS = ("--session", "--lines", "--column", "--within", "--skip", "--help", "-h", "--")


class Command(base.Command):
    help = "Searches all that a session has said, or prints one text by its handle."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("query", nargs="+", metavar="QUERY", help="plain text, or a handle")
        add("--session", required=True, metavar="ID", help="the session to search")
        add("--lines", metavar="A-B", help="with a handle: these lines only, numbered")
        add("--column", type=int, metavar="N", help="with --lines: where to start in a long line")
        add("--within", metavar="HANDLE", help="list every matching line of this one text")
        add("--skip", type=int, default=0, metavar="N", help="leave out the first N matches")

    def run_from_argv(self, argv: list[str]) -> None:
        # A query such as -Werror is not an option.
        *before, last = argv
        if last.startswith("-") and last.split("=")[0] not in OPTIONS and before[-1] not in OPTIONS:
            argv = [*before, "--", last]
        super().run_from_argv(argv)

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            # An agent's sandbox may let it read the data folder but not write there.
            with suppress(OSError):
                schema.prepare()
            return BaseCommand.execute(self, *args, **options)
        except DatabaseError as error:
            raise CommandError(f"cannot read the database: {error}") from error
        except Refused as error:
            raise CommandError(error) from error

    def handle(self, *, session: str, query: list[str], **options: Any) -> None:
        found = sessions.to_recall(session.strip())
        if found is None:
            raise CommandError(f"no session has the id {session!r}; the dashboard lists them")
        recall = Recall(found, option=lambda name, value: f"--{name} {value}")
        text = answer(recall, " ".join(query), options)
        try:
            sys.stdout.buffer.write(text.removesuffix("\n").encode() + b"\n")
            sys.stdout.flush()
        except BrokenPipeError:  # as after `| head`; Python flushes once more at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def answer(recall: Recall, query: str, options: dict[str, Any]) -> str:
    if options["within"]:
        return recall.search_within(options["within"], query, options["skip"])
    if options["lines"] or options["column"]:
        return recall.read(query, options["lines"] or "", options["column"] or 1)
    original = recall.by_handle(query)
    return original.content.text if original else recall.search(query, options["skip"])
