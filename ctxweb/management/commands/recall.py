import os
import sys
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from ctxweb.core.errors import Refused
from ctxweb.management import base, scope
from ctxweb.recall import which_session
from ctxweb.recall.answers import Recall
from ctxweb.store import projects, schema, sessions
from ctxweb.takeover.itself import RUN_VARIABLE

WITH_VALUES = ("--session", "--workspace", "--scope", "--lines", "--column", "--within", "--skip")
OPTIONS = (*WITH_VALUES, "--all", "--help", "-h", "--")


class Command(base.Command):
    help = "Searches this project's sessions or one session, or prints one text by its handle."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("query", nargs="+", metavar="QUERY", help="plain text, or a handle")
        scope.add_to(parser).add_argument("--session", metavar="ID", help="this session alone")
        add("--scope", choices=["project"], help="with --session: what its model may search")
        add("--lines", metavar="A-B", help="with a handle: these lines only, numbered")
        add("--column", type=int, metavar="N", help="with --lines: where to start in a long line")
        add("--within", metavar="HANDLE", help="list every matching line of this one text")
        add("--skip", type=int, default=0, metavar="N", help="leave out the first N matches")

    def run_from_argv(self, argv: list[str]) -> None:
        # A query such as -Werror is not an option.
        *before, last = argv
        is_unknown = last.startswith("-") and last.split("=")[0] not in OPTIONS
        if is_unknown and before[-1] not in (*WITH_VALUES, "--"):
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

    def handle(self, *, query: list[str], **options: Any) -> None:
        text = answer(recall_for(options), " ".join(query), options)
        try:
            sys.stdout.buffer.write(text.removesuffix("\n").encode() + b"\n")
            sys.stdout.flush()
        except BrokenPipeError:  # as after `| head`; Python flushes once more at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def recall_for(options: dict[str, Any]) -> Recall:
    def spelled(name: str, value: object) -> str:
        return f"--{name} {value}"

    if (public_id := options["session"]) is not None:
        if (found := sessions.to_recall(public_id.strip())) is None:
            raise CommandError(f"no session has the id {public_id!r}; `ctxweb sessions` lists them")
        return Recall(spelled, found, projects.open_to(found))
    if run := os.environ.get(RUN_VARIABLE):  # the model asks, in the shell that `run` gave it
        if options["all"] or options["workspace"]:
            raise CommandError("an agent searches its own project only")
        return Recall(spelled, own := which_session.of_run(run), projects.open_to(own))
    return Recall(spelled, None, scope.sessions_in(options))


def answer(recall: Recall, query: str, options: dict[str, Any]) -> str:
    if options["within"]:
        return recall.search_within(options["within"], query, options["skip"])
    if options["lines"] or options["column"]:
        return recall.read(query, options["lines"] or "", options["column"] or 1)
    if original := recall.by_handle(query):
        return recall.whole(original)
    if options["scope"] or options["session"] is None:
        return recall.search_project(query, options["skip"])
    return recall.search(query, options["skip"])
