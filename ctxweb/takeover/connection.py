"""Writes ctxweb into an agent's own configuration, and takes it out again."""

import os
import stat
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from django.db import DatabaseError
from django.db.models import OuterRef, Subquery
from django.utils import timezone

from ctxweb import agents
from ctxweb.agents.base import Agent
from ctxweb.agents.setup import CannotConnect, Gateway, Values, lookup
from ctxweb.core.phrases import phrase
from ctxweb.store import settings as stored
from ctxweb.store import windows
from ctxweb.store.models import Session, Step
from ctxweb.takeover import itself, patch, record, unrecorded
from ctxweb.takeover.addresses import is_local
from ctxweb.takeover.files import PRIVATE, File, naming, read_document, user_setup
from ctxweb.takeover.formats import format_of
from ctxweb.takeover.record import Record, Written
from ctxweb.takeover.routing import Router
from ctxweb.takeover.settings import Stored


@dataclass
class Report:
    lines: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Draft:
    """One file as it is, and as it will be."""

    file: File
    text: str
    written: Written

    @property
    def is_news(self) -> bool:
        form = format_of(self.file.path)
        return form.load(self.text) != form.load(self.file.text)


def connect(agent: Agent, router: Router, status_line: bool | None = None) -> Report:
    """With `status_line` None, the status line stays as it is."""
    gateway, report = router.gateway(), Report()
    # Recall reads the database itself.
    has_recall = is_local(router.server_url) or bool(os.environ.get("CTXWEB_DATABASE_URL"))
    with record.lock():
        earlier = record.load(agent.name)
        with suppress(CannotConnect):
            earlier = earlier or unrecorded.rebuild(agent)
        known = {file.path: file for file in (earlier.files if earlier else [])}
        wanted = values_for(agent, gateway, known, has_recall, status_line)
        drafts = [
            draft(path, values, known.pop(str(path), None)) for path, values in wanted.items()
        ]
        report.lines += router.save()
        for left in known.values():  # the agent's folder has moved
            restore(left, report)
        if earlier and not known and not any(each.is_news for each in drafts):
            earlier.program = sys.executable
            record.save(agent.name, earlier)
            report.lines.append(f"{agent.label} is connected already, in {earlier.path}.")
        else:
            commit(agent, drafts, earlier, private=bool(gateway.headers))
            report.lines.append(f"Connected {agent.label}, in {' and '.join(map(str, wanted))}.")
            for each in drafts:
                report.lines += word_on_mode(each.file)
    if status_line and not itself.has_status_line(wanted):
        report.lines.append(itself.no_status_line(agent.label))
    report.lines += caveats_here(agent)
    if has_recall:
        report.lines += itself.put_on_path(itself.lasting_command())
    else:
        report.lines.append("It has no recall: that needs the server's CTXWEB_DATABASE_URL here.")
    return report


def caveats_here(agent: Agent) -> list[str]:
    try:
        return [f"{agent.label}: {text}" for text in agent.caveats(user_setup([Path.cwd()]))]
    except CannotConnect as error:
        return [f"{agent.label}: {error}"]


def values_for(
    agent: Agent,
    gateway: Gateway,
    known: dict[str, Written],
    has_recall: bool,
    status_line: bool | None,
) -> dict[Path, Values]:
    """The file with the base URL comes first."""
    setup, command = user_setup(), itself.lasting_command()
    path = agent.configuration(setup).absolute()
    with naming(path):
        wanted = {file.absolute(): values for file, values in agent.managed(setup, gateway).items()}
        # A status line that ctxweb wrote earlier is not the user's own.
        theirs = format_of(path).load(original_of(File.read(path), known.get(str(path))))
    unconnected = replace(setup, read=lambda _: theirs)
    line = agent.status_line(unconnected, itself.status_line(command))
    if status_line or (status_line is None and any(lookup(read_document(path), *k) for k in line)):
        wanted[path] |= line
    if has_recall:
        for other, values in agent.recall_for_good(setup, itself.recall_server(command)).items():
            wanted.setdefault(other.absolute(), {}).update(values)
    return wanted


def original_of(file: File, earlier: Written | None) -> str:
    return patch.revert(format_of(file.path), file.text, earlier.patch) if earlier else file.text


def draft(path: Path, values: Values, earlier: Written | None) -> Draft:
    with naming(path):
        file = File.read(path)
        text, made = patch.apply(format_of(path), original_of(file, earlier), values)
    if earlier and file.mode is not None:
        return Draft(file, text, Written(str(path), made, earlier.mode, earlier.folders))
    folders = [str(folder) for folder in path.resolve().parents if not folder.exists()]
    return Draft(file, text, Written(str(path), made, file.mode, folders))


def commit(agent: Agent, drafts: list[Draft], earlier: Record | None, private: bool) -> None:
    """Writes all of the files or none. `private`: the first one holds the token."""
    first, *others = (each.written for each in drafts)
    new = Record(first.path, first.patch, first.mode, first.folders, timezone.now(), others)
    new.program = sys.executable
    with ExitStack() as undo:
        with naming(record.path_of(agent.name)):
            record.save(agent.name, new)  # first: no change may exist that release does not know of
        undo.callback(record.save, agent.name, earlier)
        for each in drafts:
            file, secret = each.file, private and each is drafts[0]
            with naming(file.path):
                file.write(each.text, PRIVATE if secret or file.mode is None else file.mode)
            if file.mode is None:
                undo.callback(file.path.resolve().unlink)
            else:
                undo.callback(file.write, file.text, file.mode)
        undo.pop_all()


def word_on_mode(file: File) -> list[str]:
    if file.mode is None or file.mode & stat.S_IWUSR:
        return []
    return [
        phrase(
            "{path} was read-only and has been replaced. If a tool generates it, tell it too.",
            path=file.path,
        )
    ]


def restore(written: Written, report: Report) -> None:
    path = Path(written.path)
    form, done = format_of(path), phrase("Restored {path}.", path=path)
    with naming(path):
        file = File.read(path)
        document = form.load(file.text)
        text = original_of(file, written)
        if written.mode is None and "".join(text.split()) in ("", "{}"):
            path.resolve().unlink(missing_ok=True)
            done = phrase("Removed {path}, which ctxweb had created.", path=path)
            for folder in written.folders:
                with suppress(OSError):  # the agent has put files there since
                    Path(folder).rmdir()
        elif file.mode is not None:
            file.write(text, written.mode if written.mode and file.mode == PRIVATE else file.mode)
    report.lines += [done, *word_on_mode(file)]
    for change in written.patch.changes:
        value = lookup(document, *change.key)
        if value not in (None, change.before) and not change.as_found(document):
            report.lines.append(
                phrase("Kept your own value of {key} there.", key=".".join(change.key))
            )


def release_one(agent: Agent, report: Report, look_in_files: bool) -> None:
    earlier = record.load(agent.name)
    if not earlier and look_in_files and (earlier := unrecorded.rebuild(agent)):
        report.lines.append(
            f"{agent.label}'s record is not in this data folder, so it gets its provider's base "
            "URL, and loses the other values that `connect` writes."
        )
    if earlier:
        for written in reversed(earlier.files):
            restore(written, report)
        record.save(agent.name, None)
        report.lines.append(phrase("Restart {agent} if it is running.", agent=agent.label))
        if not record.any_exists():
            itself.take_off_path()


def release(agent_name: str | None = None, look_in_files: bool = False) -> Report:
    """Releases one agent; or all of them, and then also falls back to the stock policy.

    `look_in_files` also finds agents without a record. Only the user's own shell can tell where
    their files are, so the server does not.
    """
    report = Report()
    with record.lock():
        for agent in [agents.named(agent_name)] if agent_name else agents.KNOWN:
            try:
                release_one(agent, report, look_in_files)
            except (CannotConnect, DatabaseError) as error:
                report.problems.append(
                    phrase("{agent} is still connected: {cause}", agent=agent.label, cause=error)
                )
    if not report.lines and not report.problems:
        one = phrase("{agent} is not connected.", agent=agents.named(agent_name or "").label)
        report.lines.append(one if agent_name else phrase("No agent is connected."))
    if not agent_name:
        try:
            Stored().switch_ladder(False)
            report.lines.append(
                phrase("Tiered compaction is off: the stock policy compacts what still comes.")
            )
        except DatabaseError as error:
            report.problems.append(
                phrase("Tiered compaction could not be switched off: {cause}", cause=error)
            )
    return report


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
        if (window := known.of(session))
        and (session.unedited_tokens or 0) > window.room(session.output_cap)
    ]
