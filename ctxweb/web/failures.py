"""What went wrong, in words: as a page, or as JSON for a script and for the pages' own."""

import sys

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from ctxweb import access
from ctxweb.store.models import Session

GONE = "This session, or this part of it, is not there. It may have been deleted or have expired."


def answer(request: HttpRequest, status: int, title: str, reason: str) -> HttpResponse:
    if "HX-Request" in request.headers or not access.is_page(request.path):
        return JsonResponse({"ok": False, "detail": reason}, status=status)
    return render(request, "failure.html", {"title": title, "reason": reason}, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    limits: dict[type, str] = {
        RequestDataTooBig: f"{settings.DATA_UPLOAD_MAX_MEMORY_SIZE / 2**20:g} MB",
        TooManyFieldsSent: f"{settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields",
    }
    if limit := limits.get(type(exception)):
        return answer(request, 413, "Too large", f"A form holds up to {limit}. Shorten it.")
    reason = "ctxweb could not read this form. Reload the page and try again."
    return answer(request, 400, "Not understood", reason)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    of_a_session = request.path.startswith("/sessions/")
    reason = GONE if of_a_session else "There is nothing at this address."
    return answer(request, 404, "Not found", reason)


def server_error(request: HttpRequest) -> HttpResponse:
    """Only a database error's first line is quoted: any other message may hold content."""
    error = sys.exception()
    if isinstance(error, Session.DoesNotExist):  # deleted while the view was at work
        return answer(request, 404, "Not found", GONE)
    reason = "ctxweb met a fault of its own. The server's log has the details."
    if isinstance(error, Error):
        cause = str(error).partition("\n")[0][:200]
        reason = f"ctxweb could not use its database ({cause})."
    return answer(request, 500, "That did not work", reason)
