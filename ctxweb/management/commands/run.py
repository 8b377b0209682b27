import os
import secrets
import shlex
import sys
from argparse import REMAINDER, ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from ctxweb import agents
from ctxweb.agents.base import Agent
from ctxweb.agents.setup import CannotConnect
from ctxweb.management import base
from ctxweb.management.findings import one_line
from ctxweb.management.statusline import failures, money
from ctxweb.store import projects
from ctxweb.takeover import launch, reports, server
from ctxweb.takeover import options as shared
from ctxweb.takeover.routing import Router
from ctxweb.takeover.status import option, url_option


class Command(base.Command):
    help = "Starts an agent through ctxweb, for one run. None of the agent's files is changed."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--session", metavar="ID", help="start in a session made beforehand")
        parser.add_argument(
            "--workspace", default="", metavar="NAME", help="(default: the working directory)"
        )
        parser.add_argument(
            "--from",
            dest="source",
            metavar="ID",
            help="begin with what that session knew; `last` is this project's latest",
        )
        parser.add_argument(
            "--allow-private", action="store_true", help="even if its provider is a private one"
        )
        shared.add_to(parser)
        parser.add_argument("arguments", nargs=REMAINDER, help="for the agent").required = False

    def handle(self, *, url: str, arguments: list[str], **options: Any) -> None:
        agent = agents.named(options["agent"])
        launch.program_of(agent)
        for line in server.ensure_up(url):
            self.say(line)
        if options["session"]:
            refuse_anothers(url, options["session"], agent)
        projects.remember(str(Path.cwd()))
        session = options["session"] or f"run-{secrets.token_hex(6)}"
        workspace = options["workspace"] or ("" if agent.states_directory else str(Path.cwd()))
        router = Router(url, options["provider"], workspace, session)
        if options["source"] is not None:
            source = source_named(url, options["source"].strip(), options["workspace"])
            router.source, router.allows_private = source["id"], options["allow_private"]
            self.say(
                one_line(f"Handing over {source['id']} ({source['agent']}): {source['title']}")
            )
        is_scripted = any(each.partition("=")[0] in agent.scripted_by for each in arguments)
        watched = os.isatty(0) and not is_scripted
        status = launch.run(agent, arguments, router, self.say, options["status_line"], watched)
        with suppress(CannotConnect, OSError):  # the server or the terminal is gone
            if watched and (last := reports.session(url, session, latest=True)) and last["steps"]:
                self.say(last_line(last, agent, options | {"url": url}))
        sys.exit(status)

    def say(self, line: str) -> None:
        print(f"ctxweb: {line}", file=sys.stderr)  # standard output is the agent's


def source_named(url: str, public_id: str, workspace: str) -> dict[str, Any]:
    if public_id != "last":
        found = [reports.session(url, public_id)]
    elif workspace or projects.is_project(str(Path.cwd())):
        listed = reports.sessions(url, workspace or str(Path.cwd()))
        found = [each for each in listed if not each["subagent"]]
    else:
        raise CommandError(f"{Path.cwd()} is no project, so give --from an id")
    if source := next((each for each in found if each and each["steps"]), None):
        return source
    which = "in this project" if public_id == "last" else repr(public_id)
    raise CommandError(f"there is no session {which} to hand over; `ctxweb sessions` lists them")


def refuse_anothers(url: str, public_id: str, agent: Agent) -> None:
    found = reports.session(url, public_id)
    if found and found["steps"] and found["agent"] != agent.name:
        command = shlex.join(["ctxweb", "run", *option("--from", public_id), agent.name])
        raise CommandError(
            f"{public_id} is another agent's conversation ({found['agent']}), which "
            f"{agent.label} cannot join. To hand the work over, run: {command}"
        )


def last_line(session: dict[str, Any], agent: Agent, options: dict[str, Any]) -> str:
    """An agent that is resumed without ctxweb sends its whole history again."""
    facts = [f"{session['folds']} fold{'s' * (session['folds'] != 1)}", *money(session["usage"])]
    facts += [failures(session["failedSummaries"])] if session["failedSummaries"] else []
    kept = [name for name in ("provider", "workspace", "session") if options[name]]
    command = ["ctxweb", "run", *url_option(options["url"])]
    command += [word for name in kept for word in option(f"--{name}", options[name])]
    command += [agent.name, *(word.format_map(session) for word in agent.resumes_by.split())]
    how = "To resume" if agent.resumes_by else "To resume, pick the session in"
    return one_line(f"{' · '.join(facts)}. {how}: {shlex.join(command)}")
