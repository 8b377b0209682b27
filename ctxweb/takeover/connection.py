"""Writes ctxweb into an agent's own configuration, and takes it out again."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.db import DatabaseError, transaction
from django.db.models import OuterRef, Subquery
from django.utils import timezone

from ctxweb import agents
from ctxweb.agents.base import Agent
from ctxweb.agents.setup import CannotConnect, lookup
from ctxweb.store import settings as stored
from ctxweb.store import windows
from ctxweb.store.models import Session, Step
from ctxweb.takeover import patch, record
from ctxweb.takeover.files import PRIVATE, File, naming, user_setup
from ctxweb.takeover.formats import format_of
from ctxweb.takeover.record import Record
from ctxweb.takeover.routing import Router


@dataclass
class Report:
    lines: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def connect(agent: Agent, router: Router) -> Report:
    setup, gateway = user_setup(), router.gateway()
    path = agent.configuration(setup).absolute()
    form, report = format_of(path), Report()
    with record.lock(), naming(path):
        values = agent.managed(setup, gateway)
        earlier = record.load(agent.name)
        if earlier and earlier.path != str(path):  # the agent's folder has moved
            restore(agent, earlier, report)
            earlier = None
        file = File.read(path)
        original = patch.revert(form, file.text, earlier.patch) if earlier else file.text
        text, made = patch.apply(form, original, values)
        report.lines += router.save()
        if earlier and form.load(text) == form.load(file.text):
            report.lines.append(f"{agent.label} is connected already, in {path}.")
            return report
        folders = [str(folder) for folder in path.resolve().parents if not folder.exists()]
        new = Record(str(path), made, file.mode, folders, timezone.now())
        if earlier and file.mode is not None:
            new.mode, new.folders = earlier.mode, earlier.folders
        record.save(agent.name, new)  # first: no change may exist that release does not know of
        try:
            file.write(text, PRIVATE if gateway.headers or file.mode is None else file.mode)
        except OSError:
            record.save(agent.name, earlier)
            raise
    report.lines.append(f"Connected {agent.label}, in {path}.")
    return report


def restore(agent: Agent, earlier: Record, report: Report) -> None:
    path = Path(earlier.path)
    form = format_of(path)
    with naming(path):
        file = File.read(path)
        document = form.load(file.text)
        text = patch.revert(form, file.text, earlier.patch)
        if earlier.mode is None and "".join(text.split()) in ("", "{}"):
            path.resolve().unlink(missing_ok=True)
            for folder in earlier.folders:
                with suppress(OSError):  # the agent has put files there since
                    Path(folder).rmdir()
        elif file.mode is not None:
            file.write(text, earlier.mode if earlier.mode and file.mode == PRIVATE else file.mode)
    record.save(agent.name, None)
    report.lines.append(f"Restored {path}. Restart {agent.label} if it is running.")
    for change in earlier.patch.changes:
        if lookup(document, *change.key) not in (None, change.before, change.after):
            report.lines.append(f"Kept your own value of {'.'.join(change.key)} there.")


def release(agent_name: str | None = None) -> Report:
    """Releases one agent; or all of them, and then also falls back to the stock policy."""
    report = Report()
    with record.lock():
        for agent in [agents.named(agent_name)] if agent_name else agents.KNOWN:
            try:
                if earlier := record.load(agent.name):
                    restore(agent, earlier, report)
            except CannotConnect as error:
                report.problems.append(f"{agent.label} is still connected: {error}")
    if not report.lines and not report.problems:
        who = f"{agents.named(agent_name).label} is not" if agent_name else "No agent is"
        report.lines.append(f"{who} connected.")
    if not agent_name:
        try:
            switch_off()
            report.lines.append("rich-indexing is off: the stock policy compacts what still comes.")
        except DatabaseError as error:
            report.problems.append(f"rich-indexing could not be switched off: {error}")
    return report


def switch_off() -> None:
    with transaction.atomic():
        section = stored.replace_parts({}).settings.rich_indexing.model_dump()
        stored.replace_parts({"rich-indexing": section | {"enabled": False}})


def at_risk() -> list[Session]:
    """The sessions whose whole history no longer fits their window, latest first."""
    latest = Step.objects.filter(session=OuterRef("pk")).order_by("-number", "-id")
    sessions = (
        Session.objects.filter(subagent=False, checkpoint__isnull=False)
        .annotate(unedited_tokens=Subquery(latest.values("unedited_tokens")[:1]))
        .order_by("-active_at")
    )
    known = windows.load(stored.load().settings)
    return [
        session
        for session in sessions
        if (window := known.find(session.provider, session.model))
        and (session.unedited_tokens or 0) > window.room(session.output_cap)
    ]
