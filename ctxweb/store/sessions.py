"""Finding, making and changing a session's row."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection
from django.db.models import Q
from django.db.models.functions import Coalesce

from ctxweb.core.history import History
from ctxweb.prompt.conversation import Caller
from ctxweb.store import sql
from ctxweb.store.models import Alias, Edit, Session, Workspace

RUN_PREFIX = "run-"  # an id that `ctxweb run` made up: it names a launch, which may be a resume
LONGEST_ID = 200


def is_id(text: str) -> bool:
    return 0 < len(text) <= LONGEST_ID and text.isprintable() and text.strip(".") != ""


def find(any_id: str) -> Session | None:
    """By an id of ctxweb's, else by the agent's own id for the thread."""
    if not is_id(any_id):
        return None
    return by_public_id(any_id) or by_thread("", any_id)


def to_recall(any_id: str) -> Session | None:
    """A fork's checkpoint names the session that wrote it, which may have been deleted since."""
    if (found := find(any_id)) or not is_id(any_id):
        return found
    inherited = Edit.objects.filter(compaction__isnull=False, details__session=any_id)
    furthest = inherited.select_related("session").order_by("depth").last()
    return furthest.session if furthest else None


def latest_of_launch(named: Session, given_id: str) -> Session:
    """After /clear, an agent goes on in a new thread under the same id."""
    threads = Session.objects.filter(given_id=given_id, subagent=False)
    return max([named, *threads], key=lambda session: session.active_at)


def lineage(session: Session) -> list[Session]:
    """It, and the sessions that were handed over to it one after the other."""
    line = [session]
    while (source := line[-1].source) and source not in line:
        line.append(source)
    return line


def by_public_id(public_id: str) -> Session | None:
    if not is_id(public_id):
        return None
    by_alias = "id IN (SELECT session_id FROM store_alias WHERE name = %s)"
    return sql.first(Session, "public_id = %s", public_id) or sql.first(
        Session, by_alias, public_id
    )


def locked(session_id: int) -> Session:
    """The row, held against other writers until the transaction ends."""
    lock = "FOR NO KEY UPDATE" if connection.vendor == "postgresql" else ""
    if session := sql.first(Session, f"id = %s {lock}", session_id):
        return session
    raise Session.DoesNotExist


@contextmanager
def changing(session_id: int) -> Iterator[Session]:
    """The locked row, in a transaction at whose end the columns that were changed are saved."""
    with sql.writing():
        session = locked(session_id)
        before = vars(session).copy()
        yield session
        changed = [name for name, value in before.items() if vars(session)[name] != value]
        sql.save(session, changed)


def get(session_id: int) -> Session:
    if session := sql.first(Session, "id = %s", session_id):
        return session
    raise Session.DoesNotExist


def by_thread(given_id: str, thread: str) -> Session | None:
    if thread and (not given_id or given_id.startswith(RUN_PREFIX)):
        latest = "thread = %s AND branch = 0 ORDER BY active_at DESC LIMIT 1"
        return sql.first(Session, latest, thread)
    return sql.first(Session, "thread = %s AND given_id = %s AND branch = 0", thread, given_id)


def opening(caller: Caller, history: History) -> dict[str, object]:
    return {
        "given_id": caller.given_id,
        "thread": caller.thread.id,
        "agent": caller.agent,
        "subagent": caller.thread.subagent,
        "root": history.root,
        "depth": history.end.depth,
        "digest": history.end.digest,
    }


def create(caller: Caller, history: History, fields: dict[str, object]) -> Session:
    fields = fields | opening(caller, history)
    named = by_public_id(caller.given_id)
    if named and not caller.thread.subagent:
        made_on_the_dashboard = Session.objects.filter(pk=named.pk, given_id="", thread="", root="")
        if made_on_the_dashboard.update(**fields):
            return Session.objects.get(pk=named.pk)

    parent = parent_of(caller, named)
    workspace = parent.workspace if parent else caller.workspace
    wanted = (caller.given_id, caller.thread.id)
    free = (name for name in wanted if is_id(name) and not by_public_id(name))
    session = Session(
        public_id=next(free, secrets.token_hex(6)),
        workspace=workspace,
        parent=parent,
        selections=first_selections(caller),
        **fields,
    )
    with sql.queued():
        sql.save(session)
    return session


def follows_parent(session: Session) -> bool:
    """Whether it has its parent's gate, because it was given none of its own."""
    is_child = (session.subagent or session.branch > 0) and session.parent_id is not None
    return is_child and not session.gate_revision


def first_selections(caller: Caller) -> dict[str, bool]:
    """The gate that this caller's new session starts with."""
    named = by_public_id(caller.given_id)
    if named and not (named.given_id or named.thread or named.root):  # made on the dashboard
        return named.selections
    parent = parent_of(caller, named)
    while parent and follows_parent(parent):
        parent = parent.parent
    template = parent or latest_choice(caller.workspace, caller.given_id, named)
    return template.selections if template else {}


def latest_choice(
    workspace: str, given_id: str, named: Session | None
) -> Session | Workspace | None:
    """Whose gate a conversation starts with. After /clear, its launch has had others before it."""
    template = sql.first(Workspace, "name = %s", workspace)
    if named is None:
        return template
    launch = Session.objects.filter(Q(given_id=given_id) | Q(pk=named.pk), subagent=False)
    chosen = launch.filter(workspace=workspace).annotate(at=Coalesce("gate_saved_at", "created_at"))
    latest = chosen.order_by("at").last()
    if latest is None or (template and template.saved_at and template.saved_at > latest.at):
        return template
    return latest


def parent_of(caller: Caller, named: Session | None) -> Session | None:
    if not caller.thread.subagent:
        return None
    if caller.thread.parent:
        return by_thread(caller.given_id, caller.thread.parent) or named
    roots = Session.objects.filter(agent=caller.agent, workspace=caller.workspace, subagent=False)
    roots = roots.order_by("-active_at")  # one launch may hold several conversations
    return roots.filter(given_id=caller.given_id).first() or named or roots.first()


def remember_id(session: Session, given_id: str) -> None:
    """A resumed thread also answers to its new launch's id, and now belongs to that launch.

    Within `changing`.
    """
    if given_id in ("", session.given_id) or session.subagent or session.branch:
        return
    if not by_public_id(given_id):
        Alias.objects.get_or_create(name=given_id, defaults={"session": session})
    is_free = not session.given_id or session.given_id.startswith(RUN_PREFIX)
    if is_free and not Session.objects.filter(thread=session.thread, given_id=given_id).exists():
        session.given_id = given_id
