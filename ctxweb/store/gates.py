"""What the user has switched off: in one session, and in a workspace's template."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from django.db.models import F, Sum, TextField
from django.db.models.functions import Cast
from django.utils import timezone
from pydantic import AfterValidator, Field, StrictBool

from ctxweb.core.gate import Gate, Row, Selections
from ctxweb.store import sessions
from ctxweb.store.models import Catalog, Session, Use, Workspace

MOST_NAMES = 5_000
LONGEST_NAME = 1_000
STORABLE = r"^[^\x00]*$"  # PostgreSQL holds no NUL


def only_off(selections: Selections) -> dict[str, bool]:
    return {key: False for key, on in selections.items() if not on}


WorkspaceName = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME, pattern=STORABLE)]
CheckedSelections = Annotated[
    dict[Annotated[str, Field(max_length=LONGEST_NAME, pattern=STORABLE)], StrictBool],
    Field(max_length=MOST_NAMES),
    AfterValidator(only_off),
]


class Stale(Exception):
    """Someone else saved first."""


class Locked(Exception):
    """The session has started, and the change was not forced."""


@dataclass(frozen=True)
class Status:
    locked: bool
    gated_count: int

    @property
    def dot(self) -> Literal["green", "orange", "gray"]:
        return "gray" if self.locked else "orange" if self.gated_count else "green"


def has_started(session: Session) -> bool:
    return bool(session.step_count or session.root)


def is_locked(session: Session) -> bool:
    return has_started(session) and not session.gate_forced


def follows_parent(session: Session) -> bool:
    return session.subagent and session.parent_id is not None and not session.gate_revision


def rows_of(session: Session) -> list[Row]:
    return rows_by_catalog({session.catalog_id}).get(session.catalog_id, [])


def rows_by_catalog(ids: set[int | None]) -> dict[int | None, list[Row]]:
    catalogs = Catalog.objects.filter(pk__in=[pk for pk in ids if pk])
    # As text, which msgspec reads several times faster than a JSONField does.
    texts = catalogs.values_list("pk", Cast("rows", TextField()))
    return {pk: msgspec.json.decode(text, type=list[Row]) for pk, text in texts}


def selections_of(session: Session) -> dict[str, bool]:
    return selections_of_each([session])[0]


def selections_of_each(listed: Sequence[Session]) -> list[dict[str, bool]]:
    """A subagent has those of its root ancestor, until it is given its own."""
    known = {session.pk: session for session in listed}
    climbing = list(filter(follows_parent, listed))
    while climbing:
        above = {session.parent_id for session in climbing if session.parent_id}
        parents = Session.objects.in_bulk(above)
        known |= parents
        climbing = [parent for parent in parents.values() if parent.subagent]

    def root_of(session: Session) -> Session:
        while session.subagent and session.parent_id in known:
            session = known[session.parent_id]
        return session

    return [(root_of(each) if follows_parent(each) else each).selections for each in listed]


def statuses(listed: Sequence[Session]) -> list[Status]:
    keys = [
        (session.catalog_id, Gate.of(selections))
        for session, selections in zip(listed, selections_of_each(listed), strict=True)
    ]
    # Sessions mostly share their catalog and their gate, so each pair is counted once.
    rows = rows_by_catalog({catalog for catalog, gate in keys if gate})
    counts = {(pk, gate): len(gate.hidden(rows.get(pk, []))) for pk, gate in set(keys)}
    return [Status(is_locked(each), counts[key]) for each, key in zip(listed, keys, strict=True)]


def save(session: Session, selections: Selections, revision: int, forced: bool) -> Session:
    with sessions.changing(session.pk) as session:
        if session.gate_revision != revision:
            raise Stale
        session.gate_forced |= forced
        if is_locked(session):
            raise Locked
        session.selections, session.gate_revision = selections, revision + 1
        session.gate_saved_at = timezone.now()
    return session


def template_of(workspace: str) -> Workspace:
    return Workspace.objects.filter(name=workspace).first() or Workspace(name=workspace)


def save_template(workspace: str, selections: Selections, revision: int) -> Workspace:
    if not revision:
        Workspace.objects.get_or_create(name=workspace)
    unchanged = Workspace.objects.filter(name=workspace, revision=revision)
    if not unchanged.update(selections=selections, revision=F("revision") + 1):
        raise Stale
    return Workspace(name=workspace, selections=selections, revision=revision + 1)


def uses_in(workspace: str) -> dict[str, int]:
    uses = Use.objects.filter(session__workspace=workspace)
    return dict(uses.values_list("key").annotate(Sum("count")))


def steps_in(workspace: str) -> int:
    of_workspace = Session.objects.filter(workspace=workspace)
    return of_workspace.aggregate(steps=Sum("step_count", default=0))["steps"]


def new_session(workspace: str, agent: str) -> Session:
    """One that waits for its agent, with the catalog that the workspace saw last."""
    earlier = Session.objects.filter(workspace=workspace, subagent=False, step_count__gt=0)
    earlier = earlier.exclude(catalog=None).order_by("-active_at")
    last = earlier.filter(agent=agent).first() or earlier.first()
    return Session.objects.create(
        public_id=secrets.token_hex(6),
        workspace=workspace,
        agent=agent,
        catalog_id=last.catalog_id if last else None,
        selections=template_of(workspace).selections,
    )
