"""What the user has switched off: in one session, and in a workspace's template."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from django.db.models import Exists, OuterRef, Q, Sum, TextField
from django.db.models.functions import Cast
from django.utils import timezone
from pydantic import AfterValidator, Field, StrictBool

from ctxweb.core.errors import Refused, Stale
from ctxweb.core.gate import Gate, Row, Selections
from ctxweb.store import sessions, sql
from ctxweb.store.models import Catalog, Session, Use, Workspace
from ctxweb.store.sessions import follows_parent

MOST_NAMES = 5_000
MOST_CATALOGS = 100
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


class Locked(Refused):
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


def is_cached(session: Session) -> bool:
    """Whether a change of its gate costs a rewrite of the provider's cache."""
    return has_started(session) and not session.only_refused


def is_locked(session: Session) -> bool:
    return is_cached(session) and not session.gate_forced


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
    """A subagent has those of its parent, until it is given its own."""
    known = {session.pk: session for session in listed}
    climbing = list(filter(follows_parent, listed))
    while climbing:
        above = {session.parent_id for session in climbing if session.parent_id}
        parents = Session.objects.in_bulk(above)
        known |= parents
        climbing = list(filter(follows_parent, parents.values()))

    def followed(session: Session) -> Session:
        while follows_parent(session) and session.parent_id in known:
            session = known[session.parent_id]
        return session

    return [followed(each).selections for each in listed]


def statuses(listed: Sequence[Session]) -> list[Status]:
    keys = [
        (session.catalog_id, Gate.of(selections))
        for session, selections in zip(listed, selections_of_each(listed), strict=True)
    ]
    # Sessions mostly share their catalog and their gate, so each pair is counted once.
    rows = rows_by_catalog({catalog for catalog, gate in keys if gate})
    counts = {(pk, gate): len(gate.hidden(rows.get(pk, []))) for pk, gate in set(keys)}
    return [Status(is_locked(each), counts[key]) for each, key in zip(listed, keys, strict=True)]


def held(session: Session) -> AbstractContextManager[Session]:
    """For a caller that decides what to save by what is saved."""
    return sessions.changing(session.pk)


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


@contextmanager
def held_template(workspace: str) -> Iterator[Workspace]:
    with sql.writing():
        yield Workspace.objects.select_for_update().get_or_create(name=workspace)[0]


def save_template(workspace: str, selections: Selections, revision: int) -> Workspace:
    """Sessions that still wait for their agent follow, unless they were given their own gate."""
    with held_template(workspace) as template:
        if template.revision != revision:
            raise Stale
        template.selections, template.revision = selections, revision + 1
        template.saved_at = timezone.now()
        template.save()
        waiting = Session.objects.filter(workspace=workspace, step_count=0, gate_revision=0)
        for pk in waiting.values_list("pk", flat=True):
            with suppress(Session.DoesNotExist), sessions.changing(pk) as session:
                if not has_started(session) and not session.gate_revision:
                    session.selections = selections
    return template


def gated_workspaces() -> set[str]:
    """Those whose template, or one of whose sessions, has anything switched off."""
    templates = Workspace.objects.exclude(selections={}).values_list("name", flat=True)
    own = Session.objects.exclude(selections={}).values_list("workspace", flat=True).distinct()
    return {*templates, *own}


def uses_in(workspace: str) -> dict[str, int]:
    uses = Use.objects.filter(Q(session__workspace=workspace) | Q(workspace=workspace))
    return dict(uses.values_list("key").annotate(Sum("count")))


def steps_in(workspace: str) -> int:
    of_workspace = Session.objects.filter(workspace=workspace)
    return of_workspace.aggregate(steps=Sum("step_count", default=0))["steps"]


def steps_offering(workspace: str, rows: list[Row]) -> Counter[str]:
    """For each row's key, the steps in which the model could have been seen to use it.

    A session without any use tells nothing: it was refused, or its calls were not counted.
    """
    telling = Session.objects.filter(Exists(Use.objects.filter(session=OuterRef("pk"))))
    by_catalog = telling.filter(workspace=workspace).values_list("catalog")
    longest = by_catalog.annotate(total=Sum("step_count")).order_by("-total")[:MOST_CATALOGS]
    steps: dict[int | None, int] = dict(longest)
    offered = rows_by_catalog(set(steps))
    counted: Counter[str] = Counter()
    for catalog, count in steps.items():
        counted.update({row.key: count for row in offered.get(catalog, rows)})
    return counted


def last_catalog(workspace: str, agent: str) -> int | None:
    """What the agent offered last: in this workspace, or else in any."""
    earlier = Session.objects.filter(agent=agent, subagent=False, step_count__gt=0)
    catalogs = (
        earlier.exclude(catalog=None).order_by("-active_at").values_list("catalog", flat=True)
    )
    return catalogs.filter(workspace=workspace).first() or catalogs.first()


def with_catalog(session: Session) -> Session:
    """A session may have been made before its agent was ever seen."""
    if session.catalog_id or has_started(session):
        return session
    found = last_catalog(session.workspace, session.agent)
    with sessions.changing(session.pk) as session:
        session.catalog_id = session.catalog_id or found
    return session


def new_session(workspace: str, agent: str, public_id: str) -> Session:
    """One that waits for its agent. Asking again with the same id makes no second one."""
    fields = {
        "workspace": workspace,
        "agent": agent,
        "catalog_id": last_catalog(workspace, agent),
        "selections": template_of(workspace).selections,
    }
    return Session.objects.get_or_create(public_id=public_id, defaults=fields)[0]
