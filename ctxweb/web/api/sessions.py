from collections import Counter
from datetime import datetime

from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest
from ninja import Query, Router
from pydantic import Field

from ctxweb.recall import project
from ctxweb.recall.answers import handle_of
from ctxweb.store import projects, settings
from ctxweb.store.models import Attempt, Compaction, Session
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
    failed_summaries: int = Field(description="Compactions in a row for which every route failed.")
    created_at: datetime
    active_at: datetime


class Page(Shape):
    sessions: list[Summary]
    total: int
    next_offset: int | None


class Paging(Shape):
    limit: int = Field(100, ge=1, le=1_000)
    offset: int = Field(0, ge=0, le=2_000_000_000)
    workspace: str = Field("", description="Only the sessions of its project.")

    def sessions(self) -> QuerySet[Session]:
        return projects.sessions_of(self.workspace) if self.workspace else Session.objects.all()


class Search(Paging):
    q: str = Field(pattern=r"\S", description="Plain text.")
    limit: int = Field(20, ge=1, le=1_000)


class Hit(Shape):
    session_id: str
    agent: str
    handle: str
    at: datetime
    text: str = Field(description="The lines that match best, with their context.")


class Hits(Shape):
    hits: list[Hit]
    next_offset: int | None


def failed_summaries(sessions: list[Session]) -> Counter[int]:
    ended = Compaction.objects.exclude(state__in=Compaction.UNDER_WAY)
    tried = Attempt.objects.filter(compaction=OuterRef("pk")).exclude(error="")
    written_since = ended.filter(session=OuterRef("session"), pk__gte=OuterRef("pk")).exclude(
        route=""
    )
    failed = ended.filter(Exists(tried), ~Exists(written_since), session__in=sessions)
    return Counter(failed.values_list("session", flat=True))


def summary(level: pressure.Pressure, failed: Counter[int]) -> Summary:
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
        failed_summaries=failed[session.pk],
        created_at=session.created_at,
        active_at=session.active_at,
    )


def page_of(sessions: QuerySet[Session], offset: int, limit: int) -> Page:
    newest_first = sessions.select_related("parent").order_by("-active_at", "-pk")
    total, end = sessions.count(), offset + limit
    shown = list(newest_first[offset:end])
    levels, failed = pressure.of(shown, settings.load().settings), failed_summaries(shown)
    return Page(
        sessions=[summary(level, failed) for level in levels],
        total=total,
        next_offset=end if end < total else None,
    )


@router.get("/sessions", response={200: Page, **BAD_INPUT})
def list_sessions(request: HttpRequest, paging: Query[Paging]) -> Page:
    """Subagents included, the most recently active first."""
    return page_of(paging.sessions(), paging.offset, paging.limit)


@router.get("/search", response={200: Hits, **BAD_INPUT})
def search_sessions(request: HttpRequest, asked: Query[Search]) -> Hits:
    """The person's and the model's words first, the newest first. Secrets are masked."""
    found, more = project.page(asked.sessions(), asked.q, asked.offset, asked.limit)
    hits = [
        Hit(
            session_id=hit.original.session.public_id,
            agent=hit.original.session.agent,
            handle=handle_of(hit.original),
            at=hit.original.at,
            text="\n".join(line.text for line in hit.excerpt.lines),
        )
        for hit in found
    ]
    return Hits(hits=hits, next_offset=asked.offset + asked.limit if more else None)
