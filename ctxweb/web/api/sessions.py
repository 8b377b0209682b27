from datetime import datetime

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import Field

from ctxweb.store import settings
from ctxweb.store.models import Session
from ctxweb.web import pressure
from ctxweb.web.api.base import BAD_INPUT, Shape
from ctxweb.web.bill import Bill

router = Router(tags=["Sessions"], by_alias=True)


class Usage(Shape):
    prompt_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost: float | None = Field(description="US dollars; null where the price is unknown.")
    saved: float | None = Field(description="US dollars against the stock policy: an estimate.")
    saved_tokens: int = Field(description="Prompt tokens against the stock policy: an estimate.")
    partial: bool = Field(description="Some calls had no usage, no price or no exact price.")


class Summary(Shape):
    id: str
    parent_id: str | None
    subagent: bool
    title: str
    workspace: str
    agent: str
    provider: str
    model: str
    steps: int
    tokens: int
    window: int | None
    room: int | None = Field(description="The window, less an output cap that counts against it.")
    fraction: float | None = Field(description="Pressure: tokens over room.")
    tier_pointer: int
    usage: Usage
    error: str | None = Field(description="Why its latest request failed, if it did.")
    created_at: datetime
    active_at: datetime


class Page(Shape):
    sessions: list[Summary]
    total: int
    next_offset: int | None


class Paging(Shape):
    limit: int = Field(100, ge=1, le=1_000)
    offset: int = Field(0, ge=0, le=2_000_000_000)


def summary(level: pressure.Pressure) -> Summary:
    session = level.session
    return Summary(
        id=session.public_id,
        parent_id=session.parent.public_id if session.parent else None,
        subagent=session.subagent,
        title=session.title,
        workspace=session.workspace,
        agent=session.agent,
        provider=session.provider,
        model=session.model,
        steps=session.step_count,
        tokens=session.tokens,
        window=level.window.size if level.window else None,
        room=level.room,
        fraction=level.fraction,
        tier_pointer=session.tier_pointer,
        usage=Usage.model_validate(Bill.of(session)),
        error=session.failure or None,
        created_at=session.created_at,
        active_at=session.active_at,
    )


@router.get("/sessions", response={200: Page, **BAD_INPUT})
def list_sessions(request: HttpRequest, paging: Query[Paging]) -> Page:
    """Every session, subagents included, the most recently active first."""
    sessions = Session.objects.select_related("parent").order_by("-active_at", "-pk")
    total, end = sessions.count(), paging.offset + paging.limit
    levels = pressure.of(list(sessions[paging.offset : end]), settings.load().settings)
    return Page(
        sessions=[summary(level) for level in levels],
        total=total,
        next_offset=end if end < total else None,
    )
