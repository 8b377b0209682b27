from typing import Annotated, Any, Literal

from django.http import HttpRequest
from ninja import Query, Router, Status
from pydantic import Field, StrictBool

from ctxweb.core.errors import Stale
from ctxweb.core.gate import Channel
from ctxweb.store import gates
from ctxweb.store.models import Session
from ctxweb.web.api.base import BAD_INPUT, BAD_SESSION, Problem, Revision, Shape, found

SessionId = Annotated[str, Query(alias="sessionId")]

router = Router(tags=["Gate"], by_alias=True)


class Item(Shape):
    key: str
    name: str
    group: str
    critical: bool = Field(description="The agent can hardly work without it.")
    locked: bool = Field(description="It cannot be named reliably, so it is always on.")
    characters: int
    tokens: int
    note: str = Field(description="Why it is locked, or how the agent can reach it when it is off.")


class Catalog(Shape):
    tools: list[Item]
    skills: list[Item]
    sections: list[Item]


class Template(Shape):
    revision: Revision
    selections: gates.CheckedSelections = Field(
        description="What is off, by `tool:NAME`, `skill:NAME`, `section:NAME` or `group:NAME`.",
        examples=[{"group:browser": False, "tool:WebFetch": False}],
    )


class Selection(Template):
    forced: StrictBool = Field(False, description="Unlocks a session that has started, for good.")


class StaleTemplate(Problem, Template):
    pass


class RefusedSelection(Problem, Selection):
    pass


class GateStatus(Shape):
    locked: bool
    gated_count: int = Field(description="The catalog's items that are hidden.")
    dot: Literal["green", "orange", "gray"]


class InWorkspace(Shape):
    workspace: gates.WorkspaceName = "default"


def selection_of(session: Session) -> dict[str, Any]:
    return {
        "revision": session.gate_revision,
        "selections": gates.selections_of(session),
        "forced": session.gate_forced,
    }


@router.get("/catalog", response={200: Catalog, **BAD_SESSION})
def read_catalog(request: HttpRequest, session_id: SessionId) -> Any:
    """What the session's last request offered, hidden or not."""
    rows = gates.rows_of(found(session_id))
    return {f"{channel}s": [row for row in rows if row.channel is channel] for channel in Channel}


@router.get("/selection", response={200: Selection, **BAD_SESSION})
def read_selection(request: HttpRequest, session_id: SessionId) -> Any:
    """A subagent has the selections of its parent, until it is given its own."""
    return selection_of(found(session_id))


@router.put(
    "/selection",
    response={200: Selection, 409: RefusedSelection, 423: RefusedSelection, **BAD_SESSION},
)
def save_selection(request: HttpRequest, session_id: SessionId, body: Selection) -> Any:
    """Saves, if `revision` is still the current one. It applies from the session's next step."""
    try:
        saved = gates.save(found(session_id), body.selections, body.revision, body.forced)
        return selection_of(saved)
    except Stale:
        status, detail = 409, f"revision {body.revision} is stale"
    except gates.Locked:
        status, detail = 423, "the session has started: send `forced: true` to change its gate"
    return Status(status, selection_of(found(session_id)) | {"detail": detail})


@router.get("/status", response={200: GateStatus, **BAD_SESSION})
def read_status(request: HttpRequest, session_id: SessionId) -> Any:
    """The dot is gray when locked, else orange if anything is hidden, else green."""
    return gates.statuses([found(session_id)])[0]


@router.get("/defaults", response={200: Template, **BAD_INPUT})
def read_defaults(request: HttpRequest, where: Query[InWorkspace]) -> Any:
    """The template that a workspace's new sessions copy. Revision 0 before the first save."""
    return gates.template_of(where.workspace)


@router.put("/defaults", response={200: Template, 409: StaleTemplate, **BAD_INPUT})
def save_defaults(request: HttpRequest, where: Query[InWorkspace], body: Template) -> Any:
    """Saves, if `revision` is still the current one. Sessions that have started keep their gate."""
    try:
        return gates.save_template(where.workspace, body.selections, body.revision)
    except Stale:
        current = dict(Template.model_validate(gates.template_of(where.workspace)))
        return Status(409, current | {"detail": f"revision {body.revision} is stale"})
