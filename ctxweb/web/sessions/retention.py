"""Export and Delete."""

from collections.abc import AsyncIterator, Iterator
from itertools import islice

from asgiref.sync import sync_to_async
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.utils.text import slugify
from django.views.decorators.http import require_http_methods, require_safe
from django_htmx.http import HttpResponseClientRedirect

from ctxweb.store import retention
from ctxweb.store.export import document
from ctxweb.web.sessions import frame

PIECES_A_CHUNK = 100


@require_safe
def export(request: HttpRequest, public_id: str) -> StreamingHttpResponse:
    whole = request.GET.get("secrets") == "keep"
    pieces = document(frame.found(public_id), whole)
    name = f"ctxweb-{slugify(public_id)[:60] or 'session'}{'-with-secrets' * whole}.json"
    return StreamingHttpResponse(
        streamed(pieces),
        content_type="application/json",
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


async def streamed(pieces: Iterator[str]) -> AsyncIterator[str]:
    """Given a plain iterator, Django on ASGI would gather the whole export in memory first."""
    while chunk := await sync_to_async("".join)(islice(pieces, PIECES_A_CHUNK)):
        yield chunk


@require_http_methods(["GET", "POST"])
def delete(request: HttpRequest, public_id: str) -> HttpResponse:
    session = frame.found(public_id)
    if request.method == "GET":
        context = {"session": session, "subagents": len(retention.family(session)) - 1}
        return render(request, "sessions/delete.html", context)
    retention.delete(session)
    return HttpResponseClientRedirect("/")
